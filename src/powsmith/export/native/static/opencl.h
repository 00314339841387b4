/* The OpenCL 1.2 back end of search.c.
 *
 * Each of two slots has a queue of its own, so that the next launch fills the card while this one ends.
 */

#define DRIVER(X)                                                                                             \
    X(int, clGetPlatformIDs, uint32_t, void **, uint32_t *)                                                   \
    X(int, clGetDeviceIDs, void *, uint64_t, uint32_t, void **, uint32_t *)                                   \
    X(int, clGetDeviceInfo, void *, uint32_t, size_t, void *, size_t *)                                       \
    X(void *, clCreateContext, const intptr_t *, uint32_t, void **, void *, void *, int *)                    \
    X(void *, clCreateCommandQueue, void *, void *, uint64_t, int *)                                          \
    X(void *, clCreateBuffer, void *, uint64_t, size_t, void *, int *)                                        \
    X(void *, clCreateProgramWithSource, void *, uint32_t, const char **, const size_t *, int *)              \
    X(int, clBuildProgram, void *, uint32_t, void **, const char *, void *, void *)                           \
    X(int, clGetProgramBuildInfo, void *, void *, uint32_t, size_t, void *, size_t *)                         \
    X(void *, clCreateKernel, void *, const char *, int *)                                                    \
    X(int, clSetKernelArg, void *, uint32_t, size_t, const void *)                                            \
    X(int, clEnqueueWriteBuffer, void *, void *, uint32_t, size_t, size_t, const void *, uint32_t, void *,    \
        void **)                                                                                              \
    X(int, clEnqueueReadBuffer, void *, void *, uint32_t, size_t, size_t, void *, uint32_t, void *, void **)  \
    X(int, clEnqueueNDRangeKernel, void *, void *, uint32_t, const size_t *, const size_t *, const size_t *,  \
        uint32_t, void *, void **)                                                                            \
    X(int, clFlush, void *)                                                                                   \
    X(int, clGetEventInfo, void *, uint32_t, size_t, void *, size_t *)                                        \
    X(int, clReleaseEvent, void *)                                                                            \
    X(int, clReleaseKernel, void *)                                                                           \
    X(int, clReleaseProgram, void *)                                                                          \
    X(int, clReleaseMemObject, void *)                                                                        \
    X(int, clReleaseCommandQueue, void *)                                                                     \
    X(int, clReleaseContext, void *)

#include "gpu-driver.h"

#if defined(_WIN32)
#define DRIVER_FILE "OpenCL.dll"
#elif defined(__APPLE__)
#define DRIVER_FILE "/System/Library/Frameworks/OpenCL.framework/OpenCL"
#else
#define DRIVER_FILE "libOpenCL.so.1"
#endif

enum {
    CL_DEVICE_TYPE_CPU = 2,
    CL_DEVICE_TYPE_GPU = 4,
    CL_DEVICE_MAX_COMPUTE_UNITS = 0x1002,
    CL_DEVICE_EXTENSIONS = 0x1030,
    CL_MEM_READ_WRITE = 1,
    CL_MEM_READ_ONLY = 4,
    CL_PROGRAM_BUILD_LOG = 0x1183,
    CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11d3,
    MOST_LISTED = 64
};

typedef struct {
    void *queue, *event, *tasks, *results;
    size_t bytes; /* Of `tasks`. */
} card_slot;

struct puzzle_gpu {
    experience experience;
    driver api;
    char log[LOG_BYTES];
    void *card, *context, *kernels[KERNEL_COUNT];
    uint32_t threads; /* That fill the card: a guess, since OpenCL does not tell. */
    card_slot slots[DEPTH];
};

static int failed(device *gpu, const char *call, int status) {
    if (status) snprintf(gpu->log, LOG_BYTES, "%s: OpenCL error %d", call, status);
    return status ? PUZZLE_DRIVER_FAILED : 0;
}
#define FAILS(call, ...) failed(gpu, #call, gpu->api.call(__VA_ARGS__))
#define CANNOT_MAKE(made, call, ...) (made = gpu->api.call(__VA_ARGS__, &status), failed(gpu, #call, status))

/* The GPUs of all platforms come first, and then the CPUs. */
static int find_card(device *gpu, int index) {
    static const struct { uint64_t type; uint32_t threads_per_unit; } kinds[] = {
        {CL_DEVICE_TYPE_GPU, 2048}, {CL_DEVICE_TYPE_CPU, 256}};
    void *platforms[MOST_LISTED], *cards[MOST_LISTED];
    uint32_t platform_count = 0, units = 0;
    int seen = 0;
    gpu->api.clGetPlatformIDs(MOST_LISTED, platforms, &platform_count);
    for (int kind = 0; kind < 2; kind++) {
        for (uint32_t p = 0; p < platform_count && p < MOST_LISTED; p++) {
            uint32_t count = 0; /* A driver is often installed without its card. */
            if (gpu->api.clGetDeviceIDs(platforms[p], kinds[kind].type, MOST_LISTED, cards, &count)) continue;
            for (uint32_t c = 0; c < count && c < MOST_LISTED; c++) {
                if (seen++ != index) continue;
                gpu->card = cards[c];
                if (FAILS(clGetDeviceInfo, gpu->card, CL_DEVICE_MAX_COMPUTE_UNITS, 4, &units, NULL)) return 0;
                gpu->threads = units * kinds[kind].threads_per_unit;
                return 1;
            }
        }
    }
    snprintf(gpu->log, LOG_BYTES, "there is no OpenCL device %d: there are %d", index, seen);
    return 0;
}

static int open_card(device *gpu, int index) {
    int status;
    if (load_driver(&gpu->api, DRIVER_FILE, gpu->log) || !find_card(gpu, index) ||
        CANNOT_MAKE(gpu->context, clCreateContext, NULL, 1, &gpu->card, NULL, NULL))
        return PUZZLE_DRIVER_FAILED;
    for (card_slot *own = gpu->slots; own < gpu->slots + DEPTH; own++)
        if (CANNOT_MAKE(own->queue, clCreateCommandQueue, gpu->context, gpu->card, 0) ||
            CANNOT_MAKE(own->results, clCreateBuffer, gpu->context, CL_MEM_READ_WRITE, 4 * RESULT_WORDS, NULL))
            return PUZZLE_DRIVER_FAILED;
    return 0;
}

static void close_card(device *gpu) {
    for (card_slot *own = gpu->slots; own < gpu->slots + DEPTH; own++) {
        if (own->tasks) gpu->api.clReleaseMemObject(own->tasks);
        if (own->results) gpu->api.clReleaseMemObject(own->results);
        if (own->queue) gpu->api.clReleaseCommandQueue(own->queue);
    }
    for (int kernel = 0; kernel < KERNEL_COUNT; kernel++)
        if (gpu->kernels[kernel]) gpu->api.clReleaseKernel(gpu->kernels[kernel]);
    if (gpu->context) gpu->api.clReleaseContext(gpu->context);
}

static void log_build(device *gpu, void *program) {
    size_t size = 0;
    gpu->api.clGetProgramBuildInfo(program, gpu->card, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *said = calloc(size + 1, 1);
    if (said && !gpu->api.clGetProgramBuildInfo(program, gpu->card, CL_PROGRAM_BUILD_LOG, size, said, NULL))
        snprintf(gpu->log, LOG_BYTES, "clBuildProgram: %s", said);
    free(said);
}

static int has_extension(device *gpu, const char *name) {
    char names[8192] = "";
    gpu->api.clGetDeviceInfo(gpu->card, CL_DEVICE_EXTENSIONS, sizeof names - 1, names, NULL);
    return strstr(names, name) != NULL;
}

static uint32_t load(device *gpu, int kernel) {
    const char *text = KERNEL_TABLE[kernel].code;
    const uint32_t threads = KERNEL_TABLE[kernel].threads;
    void *program;
    int status;
    if (!has_extension(gpu, KERNEL_TABLE[kernel].needs)) return 0;
    if (!gpu->kernels[kernel]) {
        if (CANNOT_MAKE(program, clCreateProgramWithSource, gpu->context, 1, &text, NULL)) return 0;
        int failure = FAILS(clBuildProgram, program, 1, &gpu->card, "-w", NULL, NULL);
        if (failure) log_build(gpu, program);
        else failure = CANNOT_MAKE(gpu->kernels[kernel], clCreateKernel, program, "search");
        gpu->api.clReleaseProgram(program);
        if (failure) return 0;
    }
    return gpu->threads / threads * threads * KERNEL_TABLE[kernel].each;
}

static int start(device *gpu, int slot, int kernel, const uint32_t *tasks, size_t words, uint32_t *results) {
    card_slot *own = &gpu->slots[slot];
    void *code = gpu->kernels[kernel];
    const uint32_t one = 1;
    const size_t group = KERNEL_TABLE[kernel].threads;
    const size_t threads = group * groups_for(tasks, kernel, gpu->threads / (uint32_t)group);
    int status;
    if (own->bytes < 4 * words) {
        if (own->tasks) gpu->api.clReleaseMemObject(own->tasks);
        own->bytes = 0;
        if (CANNOT_MAKE(own->tasks, clCreateBuffer, gpu->context, CL_MEM_READ_ONLY, 8 * words, NULL))
            return PUZZLE_DRIVER_FAILED;
        own->bytes = 8 * words;
    }
    if (FAILS(clEnqueueWriteBuffer, own->queue, own->tasks, 1, 0, 4 * words, tasks, 0, NULL, NULL) ||
        FAILS(clEnqueueWriteBuffer, own->queue, own->results, 1, 0, 4 * STATUS_WORDS, results, 0, NULL, NULL) ||
        FAILS(clSetKernelArg, code, 0, sizeof own->tasks, &own->tasks) ||
        FAILS(clSetKernelArg, code, 1, sizeof own->results, &own->results) ||
        FAILS(clSetKernelArg, code, 2, sizeof one, &one) ||
        FAILS(clEnqueueNDRangeKernel, own->queue, code, 1, NULL, &threads, &group, 0, NULL, &own->event))
        return PUZZLE_DRIVER_FAILED;
    gpu->api.clFlush(own->queue); /* Its failure would be the event's too. */
    return 0;
}

static void nap(void) {
#ifdef _WIN32
    Sleep(1);
#else
    nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
#endif
}

/* Some drivers wait by spinning, so the results are asked for only once they are there. */
static int finish(device *gpu, int slot, uint32_t *results) {
    card_slot *own = &gpu->slots[slot];
    int failure, state = 0; /* Positive while it is under way. */
    while (!(failure = FAILS(clGetEventInfo, own->event, CL_EVENT_COMMAND_EXECUTION_STATUS, 4, &state, NULL)) &&
           state > 0)
        nap();
    gpu->api.clReleaseEvent(own->event);
    if (failure || failed(gpu, "the kernel", state)) return PUZZLE_DRIVER_FAILED;
    return FAILS(clEnqueueReadBuffer, own->queue, own->results, 1, 0, 4 * RESULT_WORDS, results, 0, NULL, NULL);
}
