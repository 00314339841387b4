/* The CPU back end of search.c. A launch is a call on the caller's thread. */

enum { DEPTH = 1, LAUNCH_NS = 4000000, WARM_NS = 20000000, TURN_NS = 300000, TURNS = 12 };

typedef struct {
    experience experience;
} device;

#if defined(__x86_64__)
#include <cpuid.h>

static int has_all(uint32_t word, uint32_t bits) { return (word & bits) == bits; }

/* AVX2 and AVX512 stand for the levels x86-64-v3 and v4, and the system must save their registers. */
static int supported(enum instructions needed) {
    uint32_t a, b = 0, c = 0, d, leaf1, leaf7 = 0, extended = 0, saved = 0;
    __cpuid(1, a, b, leaf1, d);
    __get_cpuid_count(7, 0, &a, &leaf7, &c, &d);
    __get_cpuid(0x80000001, &a, &b, &extended, &d);
    if (leaf1 & bit_OSXSAVE) __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    const int v2 = has_all(leaf1, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT);
    const int v3 = v2 && has_all(leaf1, bit_AVX | bit_FMA | bit_F16C | bit_MOVBE) &&
                   has_all(leaf7, bit_AVX2 | bit_BMI | bit_BMI2) && extended & bit_LZCNT && has_all(saved, 0x06);
    const uint32_t v4 = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
    switch (needed) {
    case SHA: return v2 && leaf7 & bit_SHA;
    case AVX2: return v3;
    case AVX512: return v3 && has_all(leaf7, v4) && has_all(saved, 0xe6);
    default: return 1;
    }
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

static int supported(enum instructions needed) { return needed != SHA3 || getauxval(AT_HWCAP) & 1 << 17; }
#elif defined(__ARM_FEATURE_SHA3) /* As on every Mac. */
static int supported(enum instructions needed) { return (void)needed, 1; }
#else
static int supported(enum instructions needed) { return needed != SHA3; }
#endif

static device *device_of(const puzzle_options *options) {
    static device processor;
    (void)options;
    return &processor;
}

static uint32_t load(device *on, int kernel) {
    (void)on;
    return supported(KERNEL_TABLE[kernel].needs) ? KERNEL_TABLE[kernel].lanes : 0;
}

/* Only the SHA extensions can beat a wider vector. */
static int is_rival(int kernel, int usual) {
    const enum instructions own = KERNEL_TABLE[kernel].needs, widest = KERNEL_TABLE[usual].needs;
    return own == widest || own == SHA || (widest != AVX2 && widest != AVX512);
}

static int start(device *on, int slot, int kernel, const uint32_t *tasks, size_t words, uint32_t *results) {
    (void)on, (void)slot, (void)words;
    if (KERNEL_TABLE[kernel].code) KERNEL_TABLE[kernel].code(tasks, results);
    else puzzle_scalar_search(tasks, results);
    return 0;
}

static int finish(device *on, int slot, uint32_t *results) {
    (void)on, (void)slot, (void)results;
    return 0;
}
