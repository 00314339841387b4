/* A GPU's driver is loaded at run time. So building needs no toolkit, and a program starts without a card.
 *
 * The back end lists the driver's functions as DRIVER(X), with an X(result, name, parameters...) for each.
 */
#include <stdio.h>

#ifdef _WIN32
#define open_library(name) (void *)LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_SYSTEM32)
#define symbol_of(library, name) GetProcAddress((HMODULE)(library), name)
#define DRIVER_CALL __stdcall
#else
#include <dlfcn.h>
#define open_library(name) dlopen(name, RTLD_NOW)
#define symbol_of(library, name) dlsym(library, name)
#define DRIVER_CALL
#endif

enum { DEPTH = 2, LAUNCH_NS = 5000000, WARM_NS = 500000000, TURN_NS = 5000000, TURNS = 5, LOG_BYTES = 2048 };

typedef struct puzzle_gpu device;

typedef struct {
#define MEMBER(result, name, ...) result(DRIVER_CALL *name)(__VA_ARGS__);
    DRIVER(MEMBER)
} driver;

/* It is never unloaded: drivers keep threads of their own. */
static int load_driver(driver *api, const char *file, char *log) {
    void *library = open_library(file);
    if (!library) {
        snprintf(log, LOG_BYTES, "%s cannot be loaded: is the GPU's driver installed?", file);
        return PUZZLE_DRIVER_FAILED;
    }
#define BIND(result, name, ...)                                                    \
    if (!(*(void **)&api->name = (void *)symbol_of(library, #name))) {             \
        snprintf(log, LOG_BYTES, "%s is too old: it has no %s", file, #name);      \
        return PUZZLE_DRIVER_FAILED;                                               \
    }
    DRIVER(BIND)
    return 0;
}

static device *device_of(const puzzle_options *options) { return options->gpu; }

static int is_rival(int kernel, int usual) { return (void)kernel, (void)usual, 1; }

/* The workgroups that a launch needs, up to those that fill the card. Each thread strides through the task. */
static uint32_t groups_for(const uint32_t *tasks, int kernel, uint32_t most) {
    const uint32_t nonces = KERNEL_TABLE[kernel].threads * KERNEL_TABLE[kernel].each;
    const uint32_t needed = (tasks[HEADER_WORDS + TASK_COUNT] + nonces - 1) / nonces;
    return needed < most ? needed : most;
}
