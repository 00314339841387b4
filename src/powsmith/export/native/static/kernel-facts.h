/* What search.c knows of this puzzle and its kernels. */
#include <stdint.h>

#define MOST_HEIGHT @max_rows@ /* The rows of one task. */
#define ROW_LIMIT UINT64_C(@row_limit@)
#define EXTRA_DATA_BYTES @extra_data@
#define EXTRA_DATA_STEP @data_step@

/* The condition's words. A target's byte k, XORed with TARGET_FLIPS[k], replaces their byte TARGET_PLACES[k]. */
static const uint32_t CONDITION[] = {@condition@};
static const uint16_t TARGET_PLACES[] = {@places@};
static const uint8_t TARGET_FLIPS[] = {@flips@};

/* A job in row 0, from nonce 0 on. A kernel is used only after it has found just the nonces with a bit here. */
#define KNOWN_SOLUTIONS UINT64_C(@known_solutions@)
enum { KNOWN_NONCES = @known_nonces@, KNOWN_FOUND = @known_found@, KNOWN_DATA_BYTES = @known_size@ };
static const uint32_t KNOWN_CONDITION[] = {@known_condition@};
static const uint8_t KNOWN_DATA[] = {@known_data@};
static const uint8_t KNOWN_ROW[] = {@known_row@};

void puzzle_scalar_search(const uint32_t *tasks, uint32_t *results);
void puzzle_scalar_digest(const uint32_t *tasks, uint32_t *results);

@cpu@#if defined(__x86_64__)
@cpu@#define CONVENTION __attribute__((sysv_abi))
@cpu@#else
@cpu@#define CONVENTION
@cpu@#endif
@cpu@typedef void CONVENTION vector_code(const uint32_t *tasks, uint32_t *results);
@cpu@@declarations@
@cpu@enum instructions { PLAIN, SSE2, SHA, AVX2, AVX512, NEON, SHA3 };
@gpu@#pragma GCC diagnostic ignored "-Woverlength-strings"
static const struct {
    const char *name;
@cpu@    enum instructions needs;
@cpu@    uint32_t lanes;
@cpu@    vector_code *code;
@gpu@    const char *needs; /* An OpenCL extension, or nothing. */
@gpu@    uint32_t threads, each;
@gpu@    const char *code;
} KERNEL_TABLE[] = {
@entries@};
enum { KERNEL_COUNT = sizeof KERNEL_TABLE / sizeof *KERNEL_TABLE };
