/* @title@
 * Written by powsmith @version@. Each find is hashed and tested again by a separate scalar kernel.
@cpu@ * Any number of threads may call these at once. Each call works on its caller's thread alone.
@gpu@ * A puzzle_gpu serves one search at a time. Threads that each open their own may all search at once.
 */
#ifndef PUZZLE_H
#define PUZZLE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `data` is @data_meaning@. */
#define PUZZLE_DATA_SIZE @data_size@
/* `target` is @target_meaning@. */
#define PUZZLE_TARGET_SIZE @target_size@
#define PUZZLE_DIGEST_SIZE @digest_size@
#define PUZZLE_LAST_NONCE UINT64_C(@last_nonce@)
/* @rows_meaning@ */
#define PUZZLE_ROWS UINT64_C(@rows@)
#define PUZZLE_ROW_SIZE @row_size@
@prefix@/* The message holds the number FIRST + row * (LAST_NONCE + 1) + nonce, as @number_meaning@. */
@prefix@#define PUZZLE_FIRST UINT64_C(@first@)

@gpu@typedef struct puzzle_gpu puzzle_gpu;
@gpu@
typedef struct {
    uint64_t row, nonce;
    uint8_t digest[PUZZLE_DIGEST_SIZE];
} puzzle_hit;

@cpu@/* Zeros are the defaults, and so is a NULL pointer to this. */
@gpu@/* Zeros are the defaults, but a search needs `gpu`. */
typedef struct {
    uint64_t row, rows;   /* The first row and how many. 0 rows count as 1. */
    const uint8_t *table; /* ROW_SIZE bytes for each of those rows. */
    const int *stop;      /* Set it from any thread, and the search ends within milliseconds. */
    const char *kernel;   /* A name from puzzle_kernel(), or its part before the dot. Default: the fastest. */
@gpu@    puzzle_gpu *gpu;
} puzzle_options;

/* Failures are negative. */
enum {
    PUZZLE_STOPPED = -1,
    PUZZLE_BAD_INPUT = -2,
    PUZZLE_BAD_INDEX = -3, /* The hash read past its data or past a table. */
    PUZZLE_NO_MEMORY = -4,
    PUZZLE_NO_KERNEL = -5,
    PUZZLE_WRONG_RESULT = -6,
    PUZZLE_DRIVER_FAILED = -7
};
const char *puzzle_error(int failure);

/* Try `count` nonces from `start` on, or as many as follow. 1: `hit` is a solution. 0: there is none. */
int puzzle_solve(const uint8_t *data, size_t size, const uint8_t *target, uint64_t start, uint64_t count,
    const puzzle_options *options, puzzle_hit *hit);

/* Give `found` every solution once, each row's in ascending order. 0: done. 1: `found` returned non-zero. */
int puzzle_scan(const uint8_t *data, size_t size, const uint8_t *target, uint64_t start, uint64_t count,
    const puzzle_options *options, int (*found)(void *context, const puzzle_hit *hit), void *context);

/* 1: this nonce, in the options' first row, solves. 0: it does not. Either way, a `hit` gets its digest. */
int puzzle_verify(const uint8_t *data, size_t size, const uint8_t *target, uint64_t nonce,
    const puzzle_options *options, puzzle_hit *hit);

/* The names of the kernels that were built in, from index 0 until NULL. */
const char *puzzle_kernel(int index);
@gpu@
@gpu@/* Cards count from 0. On failure it gives NULL, and writes the reason into `why`. */
@gpu@puzzle_gpu *puzzle_open(int index, char *why, size_t why_size);
@gpu@/* The driver's words about its latest failure. */
@gpu@const char *puzzle_log(const puzzle_gpu *gpu);
@gpu@void puzzle_close(puzzle_gpu *gpu);

#ifdef __cplusplus
}
#endif
#endif
