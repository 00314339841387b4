/* The CUDA back end of search.c, by the driver API. The driver compiles the PTX, and caches the result.
 *
 * A grid is as many blocks as the card holds at once. Each of two slots has a stream of its own, so that the
 * next launch fills the card while this one ends.
 */

#define DRIVER(X)                                                                                             \
    X(int, cuInit, unsigned)                                                                                  \
    X(int, cuGetErrorName, int, const char **)                                                                \
    X(int, cuDeviceGet, int *, int)                                                                           \
    X(int, cuDeviceGetAttribute, int *, int, int)                                                             \
    X(int, cuDevicePrimaryCtxRetain, void **, int)                                                            \
    X(int, cuDevicePrimaryCtxRelease_v2, int)                                                                 \
    X(int, cuCtxPushCurrent_v2, void *)                                                                       \
    X(int, cuCtxPopCurrent_v2, void **)                                                                       \
    X(int, cuModuleLoadDataEx, void **, const void *, unsigned, int *, void **)                               \
    X(int, cuModuleGetFunction, void **, void *, const char *)                                                \
    X(int, cuModuleUnload, void *)                                                                            \
    X(int, cuOccupancyMaxActiveBlocksPerMultiprocessor, int *, void *, int, size_t)                           \
    X(int, cuStreamCreate, void **, unsigned)                                                                 \
    X(int, cuStreamDestroy_v2, void *)                                                                        \
    X(int, cuEventCreate, void **, unsigned)                                                                  \
    X(int, cuEventRecord, void *, void *)                                                                     \
    X(int, cuEventSynchronize, void *)                                                                        \
    X(int, cuEventDestroy_v2, void *)                                                                         \
    X(int, cuMemAlloc_v2, uint64_t *, size_t)                                                                 \
    X(int, cuMemFree_v2, uint64_t)                                                                            \
    X(int, cuMemAllocHost_v2, void **, size_t)                                                                \
    X(int, cuMemFreeHost, void *)                                                                             \
    X(int, cuMemcpyHtoDAsync_v2, uint64_t, const void *, size_t, void *)                                      \
    X(int, cuMemcpyDtoHAsync_v2, void *, uint64_t, size_t, void *)                                            \
    X(int, cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,      \
        void *, void **, void **)

#include "gpu-driver.h"

#ifdef _WIN32
#define DRIVER_FILE "nvcuda.dll"
#else
#define DRIVER_FILE "libcuda.so.1"
#endif

enum {
    CU_MULTIPROCESSOR_COUNT = 16,
    CU_JIT_ERROR_LOG_BUFFER = 5,
    CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6,
    CU_STREAM_NON_BLOCKING = 1,
    CU_EVENT_BLOCKING_SYNC = 1, /* The waiting thread sleeps. */
    CU_EVENT_DISABLE_TIMING = 2
};

typedef struct {
    void *stream, *event;
    void *pinned;    /* The results and then the tasks, in host memory that the card can reach. */
    uint64_t memory; /* The same on the card. */
    size_t bytes;
} card_slot;

struct puzzle_gpu {
    experience experience;
    driver api;
    char log[LOG_BYTES];
    int card, processors;
    void *context, *modules[KERNEL_COUNT], *functions[KERNEL_COUNT];
    uint32_t blocks[KERNEL_COUNT];
    card_slot slots[DEPTH];
};

static int failed(device *gpu, const char *call, int status) {
    const char *name = NULL;
    if (!status) return 0;
    gpu->api.cuGetErrorName(status, &name);
    snprintf(gpu->log, LOG_BYTES, "%s: %s", call, name ? name : "an unknown error");
    return 1;
}
#define FAILS(call, ...) failed(gpu, #call, gpu->api.call(__VA_ARGS__))

/* The primary context is shared with whatever else uses CUDA. The thread's own is put back by `leave`. */
static int enter(device *gpu) { return !FAILS(cuCtxPushCurrent_v2, gpu->context); }

static int leave(device *gpu, int failure) {
    void *ours;
    gpu->api.cuCtxPopCurrent_v2(&ours);
    return failure ? PUZZLE_DRIVER_FAILED : 0;
}

static int open_card(device *gpu, int index) {
    int failure = load_driver(&gpu->api, DRIVER_FILE, gpu->log) || FAILS(cuInit, 0) ||
                  FAILS(cuDeviceGet, &gpu->card, index) ||
                  FAILS(cuDeviceGetAttribute, &gpu->processors, CU_MULTIPROCESSOR_COUNT, gpu->card) ||
                  FAILS(cuDevicePrimaryCtxRetain, &gpu->context, gpu->card) || !enter(gpu);
    if (failure) return PUZZLE_DRIVER_FAILED;
    for (card_slot *own = gpu->slots; own < gpu->slots + DEPTH && !failure; own++)
        failure = FAILS(cuStreamCreate, &own->stream, CU_STREAM_NON_BLOCKING) ||
                  FAILS(cuEventCreate, &own->event, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);
    return leave(gpu, failure);
}

static void free_slot(device *gpu, card_slot *own) {
    if (own->memory) gpu->api.cuMemFree_v2(own->memory);
    if (own->pinned) gpu->api.cuMemFreeHost(own->pinned);
    *own = (card_slot){.stream = own->stream, .event = own->event};
}

static void close_card(device *gpu) {
    if (!gpu->context) return;
    if (enter(gpu)) {
        for (card_slot *own = gpu->slots; own < gpu->slots + DEPTH; own++) {
            free_slot(gpu, own);
            if (own->event) gpu->api.cuEventDestroy_v2(own->event);
            if (own->stream) gpu->api.cuStreamDestroy_v2(own->stream);
        }
        for (int kernel = 0; kernel < KERNEL_COUNT; kernel++)
            if (gpu->modules[kernel]) gpu->api.cuModuleUnload(gpu->modules[kernel]);
        leave(gpu, 0);
    }
    gpu->api.cuDevicePrimaryCtxRelease_v2(gpu->card);
}

static uint32_t load(device *gpu, int kernel) {
    char said[LOG_BYTES / 2] = "";
    int options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES}, resident = 0;
    void *values[] = {said, (void *)(sizeof said - 1)}, **module = &gpu->modules[kernel];
    const uint32_t threads = KERNEL_TABLE[kernel].threads;
    if (!enter(gpu)) return 0;
    const int failure =
        (!*module && FAILS(cuModuleLoadDataEx, module, KERNEL_TABLE[kernel].code, 2, options, values)) ||
        FAILS(cuModuleGetFunction, &gpu->functions[kernel], *module, "search") ||
        FAILS(cuOccupancyMaxActiveBlocksPerMultiprocessor, &resident, gpu->functions[kernel], (int)threads, 0);
    if (leave(gpu, failure)) {
        const size_t used = strlen(gpu->log);
        snprintf(gpu->log + used, LOG_BYTES - used, " %s", said);
        return 0;
    }
    gpu->blocks[kernel] = (uint32_t)(resident * gpu->processors);
    return gpu->blocks[kernel] * threads * KERNEL_TABLE[kernel].each;
}

static int start(device *gpu, int slot, int kernel, const uint32_t *tasks, size_t words, uint32_t *results) {
    card_slot *own = &gpu->slots[slot];
    const size_t split = 4 * RESULT_WORDS, bytes = split + 4 * words;
    if (!enter(gpu)) return PUZZLE_DRIVER_FAILED;
    if (own->bytes < bytes) {
        free_slot(gpu, own);
        if (FAILS(cuMemAlloc_v2, &own->memory, 2 * bytes) || FAILS(cuMemAllocHost_v2, &own->pinned, 2 * bytes))
            return leave(gpu, 1);
        own->bytes = 2 * bytes;
    }
    memcpy(own->pinned, results, 4 * STATUS_WORDS);
    memcpy((char *)own->pinned + split, tasks, 4 * words);

    uint64_t card_tasks = own->memory + split, unused = 0;
    uint32_t one = 1;
    void *arguments[] = {&card_tasks, &own->memory, &unused, &unused, &one};
    const uint32_t blocks = groups_for(tasks, kernel, gpu->blocks[kernel]), threads = KERNEL_TABLE[kernel].threads;
    return leave(gpu,
        FAILS(cuMemcpyHtoDAsync_v2, own->memory, own->pinned, bytes, own->stream) ||
        FAILS(cuLaunchKernel, gpu->functions[kernel], blocks, 1, 1, threads, 1, 1, 0, own->stream, arguments, NULL) ||
        FAILS(cuMemcpyDtoHAsync_v2, own->pinned, own->memory, split, own->stream) ||
        FAILS(cuEventRecord, own->event, own->stream));
}

static int finish(device *gpu, int slot, uint32_t *results) {
    if (!enter(gpu) || leave(gpu, FAILS(cuEventSynchronize, gpu->slots[slot].event))) return PUZZLE_DRIVER_FAILED;
    memcpy(results, gpu->slots[slot].pinned, 4 * RESULT_WORDS);
    return 0;
}
