/* A stand-in for NVIDIA's driver, built against its real header. It tests the host's side of CUDA, not the PTX.
 *
 * It runs the export's scalar kernel. Nothing in a stream happens until the host waits for it, a call needs a
 * current context, and whatever is left at exit is an error. FAKE_CUDA names a way to misbehave.
 */
#include <cuda.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernel-layout.h"

void tested_scalar_search(const uint32_t *tasks, uint32_t *results);

struct CUstream_st { struct { void *to; const void *from; size_t size; } steps[3]; int count; };
struct CUevent_st { CUstream stream; };
struct CUmod_st { unsigned threads; };

static int alive, current, launches, flying, most_flying;

static int mode(const char *name) { return getenv("FAKE_CUDA") && !strcmp(getenv("FAKE_CUDA"), name); }
static CUresult done(void) { return current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }
static CUresult make(void *place, size_t size) { return alive++, *(void **)place = calloc(size, 1), done(); }
static CUresult drop(void *memory) { return alive--, free(memory), done(); }

__attribute__((destructor)) static void audit(void) {
    if (mode("audit") && (alive || current || flying || most_flying != 2)) {
        fprintf(stderr, "%d left, %d contexts, %d flying, %d at most\n", alive, current, flying, most_flying);
        _exit(9);
    }
}

static CUresult queue(CUstream stream, void *to, const void *from, size_t size) {
    if (stream->count == 3) abort();
    stream->steps[stream->count].to = to, stream->steps[stream->count].from = from;
    stream->steps[stream->count++].size = size;
    return done();
}

CUresult cuInit(unsigned flags) { return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS; }
CUresult cuGetErrorName(CUresult error, const char **name) {
    return *name = error == CUDA_ERROR_INVALID_DEVICE ? "CUDA_ERROR_INVALID_DEVICE" : "CUDA_ERROR", CUDA_SUCCESS;
}
CUresult cuDeviceGet(CUdevice *card, int index) { return *card = 7, index ? CUDA_ERROR_INVALID_DEVICE : 0; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice card) {
    return *value = 3, which != CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT || card != 7;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice card) { return alive++, *context = (void *)&alive, card != 7; }
CUresult cuDevicePrimaryCtxRelease(CUdevice card) { return alive--, card != 7; }
CUresult cuCtxPushCurrent(CUcontext context) { return current++, context != (void *)&alive; }
CUresult cuCtxPopCurrent(CUcontext *context) { return current--, *context = NULL, CUDA_SUCCESS; }
CUresult cuModuleLoadDataEx(CUmodule *module, const void *text, unsigned count, CUjit_option *options, void **values) {
    if (count != 2 || options[0] != CU_JIT_ERROR_LOG_BUFFER || options[1] != CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) abort();
    if (mode("old")) return snprintf(values[0], (size_t)values[1], "Unsupported .version"), CUDA_ERROR_INVALID_PTX;
    make(module, sizeof **module);
    return sscanf(strstr(text, ".maxntid"), ".maxntid %u", &(*module)->threads) != 1;
}
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    return *function = (CUfunction)module, strcmp(name, "search") != 0;
}
CUresult cuModuleUnload(CUmodule module) { return drop(module); }
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads, size_t shared) {
    return *blocks = 2, shared || (unsigned)threads != ((CUmodule)function)->threads;
}
CUresult cuStreamCreate(CUstream *stream, unsigned flags) { return flags != CU_STREAM_NON_BLOCKING || make(stream, sizeof **stream); }
CUresult cuStreamDestroy(CUstream stream) { return drop(stream); }
CUresult cuEventCreate(CUevent *event, unsigned flags) { return !(flags & CU_EVENT_BLOCKING_SYNC) || make(event, sizeof **event); }
CUresult cuEventDestroy(CUevent event) { return drop(event); }
CUresult cuEventRecord(CUevent event, CUstream stream) { return event->stream = stream, done(); }
CUresult cuMemAlloc(CUdeviceptr *memory, size_t size) { return make(memory, size); }
CUresult cuMemFree(CUdeviceptr memory) { return drop((void *)memory); }
CUresult cuMemAllocHost(void **memory, size_t size) { return make(memory, size); }
CUresult cuMemFreeHost(void *memory) { return drop(memory); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) { return queue(stream, (void *)to, from, size); }
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) { return queue(stream, to, (void *)from, size); }

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
    unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void **arguments, void **extra) {
    if (!blocks || blocks > 6 || threads != ((CUmodule)function)->threads) abort();
    if (grid_y * grid_z * block_y * block_z != 1 || shared || extra || *(uint32_t *)arguments[4] != 1) abort();
    if (++flying > most_flying) most_flying = flying;
    return queue(stream, *(void **)arguments[1], *(void **)arguments[0], 0);
}

CUresult cuEventSynchronize(CUevent event) {
    CUstream stream = event->stream;
    const int later = ++launches > 1; /* The first is the known answer. */
    for (int k = 0; k < stream->count; k++) {
        uint32_t *results = stream->steps[k].to;
        if (stream->steps[k].size) memcpy(results, stream->steps[k].from, stream->steps[k].size);
        else if (!mode("blind")) tested_scalar_search(stream->steps[k].from, results);
        if (!stream->steps[k].size && later && mode("liar")) results[STATUS_WORDS + 1] ^= 1;
    }
    stream->count = 0, flying--;
    return later && mode("lost") ? CUDA_ERROR_LAUNCH_FAILED : done();
}
