/* The search, on any back end: cut the range into launches, choose a kernel, and check what it finds.
 *
 * It keeps DEPTH launches in flight, of LAUNCH_NS each. After WARM_NS of work, the kernels first race, for TURNS
 * turns of TURN_NS. back-end.h supplies those constants, the type `device`, and these:
 *   device_of(options)                                  the device, or NULL
 *   load(device, kernel)                                the nonces that fill it, or 0 if it cannot run that
 *   is_rival(kernel, usual)                             whether it might be faster than the usual one
 *   start(device, slot, kernel, tasks, words, results)  begin a launch, and be done with `tasks`
 *   finish(device, slot, results)                       wait for it
 */
#ifndef _WIN32
#define _POSIX_C_SOURCE 200809L
#endif

#include "puzzle.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifdef _WIN32
#include <windows.h>
#endif

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the kernels need a little-endian processor"
#endif

#include "kernel-facts.h"
#include "kernel-layout.h"

/* What has been learnt about a device. Threads may overwrite each other here: every value is a true one. */
typedef struct {
    _Atomic uint32_t lanes[KERNEL_COUNT]; /* 0 until a kernel is tried, and UNFIT if it then failed. */
    _Atomic float pace[KERNEL_COUNT];     /* Nanoseconds for a hash in its best turn so far, or 0. */
    _Atomic uint32_t worked_us;
    _Atomic int races;
    _Atomic int fastest; /* The kernel's number plus one. */
} experience;

#include "back-end.h"

#define UNFIT UINT32_MAX
#define RACES 3
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef struct {
    uint64_t row, nonce;
    uint32_t rows, nonces;
} area;

typedef struct {
    uint32_t *tasks, *results;
    area area;
    uint64_t began;
    int whole; /* The range's end did not shorten it, so its time says how wide the next should be. */
} launch;

typedef struct {
    device *device;
    puzzle_options options;
    launch launches[DEPTH];
    int kernel;
    uint64_t start, count; /* The nonces of every row. */
    uint64_t row, done;    /* The next launch starts in this row, after so many of those. */
    uint64_t width;        /* And takes about this many. */
} search;

typedef int (*receiver)(void *context, const puzzle_hit *hit);

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

static uint64_t now_ns(void) {
#ifdef _WIN32
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    return (uint64_t)((double)ticks.QuadPart * 1e9 / (double)frequency.QuadPart);
#else
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
#endif
}

static int stopped(const search *s) {
    return s->options.stop && __atomic_load_n(s->options.stop, __ATOMIC_RELAXED);
}

/* Launches */

/* Fill in all that a search's launches have in common. A `target`, if there is one, goes into the condition. */
static int lay_out(search *s, const uint32_t *condition, size_t condition_words, const uint8_t *target,
    const uint8_t *data, size_t size) {
    const size_t at_condition = HEADER_WORDS + TASK_WORDS, at_data = at_condition + condition_words;
    const size_t at_rows = at_data + (size + 3) / 4, words = at_rows + MOST_HEIGHT * (PUZZLE_ROW_SIZE / 4);
    uint32_t *memory = malloc(DEPTH * (RESULT_WORDS + words) * 4);
    if (!memory) return PUZZLE_NO_MEMORY;

    for (int slot = 0; slot < DEPTH; slot++) {
        s->launches[slot].results = memory + slot * (RESULT_WORDS + words);
        uint32_t *tasks = s->launches[slot].tasks = s->launches[slot].results + RESULT_WORDS;
        uint32_t *task = tasks + HEADER_WORDS;
        memset(tasks, 0, at_rows * 4);
        tasks[HEADER_TASKS] = 1;
        task[TASK_CONDITION] = (uint32_t)at_condition;
        task[TASK_DATA] = (uint32_t)at_data;
        task[TASK_ROW_DATA] = (uint32_t)at_rows;
        task[TASK_ROW_WORDS] = PUZZLE_ROW_SIZE / 4;
        task[TASK_HITS] = STATUS_WORDS;
        memcpy(tasks + at_condition, condition, condition_words * 4);
        for (int k = 0; target && k < PUZZLE_TARGET_SIZE; k++)
            ((uint8_t *)(tasks + at_condition))[TARGET_PLACES[k]] = target[k] ^ TARGET_FLIPS[k];
        if (size) memcpy(tasks + at_data, data, size);
    }
    return 0;
}

static void release(search *s) { free(s->launches[0].results); }

/* Point the task at an area, and give the number of words in use. */
static size_t aim(const search *s, uint32_t *tasks, area where, int only_one, uint32_t capacity) {
    uint32_t *task = tasks + HEADER_WORDS;
    const size_t bytes = (size_t)where.rows * PUZZLE_ROW_SIZE;
    task[TASK_ONLY_ONE] = (uint32_t)only_one;
    task[TASK_NONCE_LOW] = (uint32_t)where.nonce;
    task[TASK_NONCE_HIGH] = (uint32_t)(where.nonce >> 32);
    task[TASK_COUNT] = where.nonces;
    task[TASK_ROW] = (uint32_t)where.row;
    task[TASK_HEIGHT] = where.rows;
    task[TASK_CAPACITY] = capacity;
    if (bytes)
        memcpy(tasks + task[TASK_ROW_DATA], s->options.table + (where.row - s->options.row) * PUZZLE_ROW_SIZE, bytes);
    return task[TASK_ROW_DATA] + bytes / 4;
}

static int begin(search *s, int slot, int kernel, area where, int only_one) {
    launch *l = &s->launches[slot];
    const size_t words = aim(s, l->tasks, where, only_one, CAPACITY);
    memset(l->results, 0, STATUS_WORDS * 4);
    l->area = where;
    l->began = now_ns();
    return start(s->device, slot, kernel, l->tasks, words, l->results);
}

static int run_alone(search *s, int slot, int kernel, area where) {
    const int failure = begin(s, slot, kernel, where, 0);
    return failure ? failure : finish(s->device, slot, s->launches[slot].results);
}

/* By the scalar kernels: whether the hit's row and nonce solve, and their digest. */
static int check(const search *s, uint32_t *tasks, puzzle_hit *hit) {
    uint32_t tested[STATUS_WORDS] = {0}, hashed[STATUS_WORDS + (PUZZLE_DIGEST_SIZE + 3) / 4] = {0};
    aim(s, tasks, (area){hit->row, hit->nonce, 1, 1}, 0, 0);
    puzzle_scalar_search(tasks, tested);
    puzzle_scalar_digest(tasks, hashed);
    if (tested[STATUS_FAULT] || hashed[STATUS_FAULT]) return PUZZLE_BAD_INDEX;
    memcpy(hit->digest, hashed + STATUS_WORDS, PUZZLE_DIGEST_SIZE);
    return tested[STATUS_FOUND] != 0;
}

/* Choosing a kernel */

/* 1 if it finds exactly the solutions of a job that the exporter solved. The slot must be idle. */
static int prove(device *on, int slot, int kernel) {
    search s = {.device = on, .options = {.table = KNOWN_ROW}};
    int failure = lay_out(&s, KNOWN_CONDITION, COUNT_OF(KNOWN_CONDITION), NULL, KNOWN_DATA, KNOWN_DATA_BYTES);
    if (failure) return failure;
    const uint32_t *results = s.launches[slot].results;
    uint64_t seen = 0;
    int right = !run_alone(&s, slot, kernel, (area){0, 0, 1, KNOWN_NONCES});
    if (right && results[STATUS_FOUND] == KNOWN_FOUND)
        for (int k = 0; k < KNOWN_FOUND; k++) seen |= (uint64_t)1 << results[STATUS_WORDS + 2 * k + 1] % 64;
    release(&s);
    return right && seen == KNOWN_SOLUTIONS;
}

/* The nonces that fill the device with this kernel, or 0 if it is of no use there. */
static uint32_t lanes_of(device *on, int slot, int kernel) {
    uint32_t lanes = on->experience.lanes[kernel];
    if (!lanes) {
        lanes = load(on, kernel);
        const int proved = lanes ? prove(on, slot, kernel) : 0;
        if (proved < 0) return 0; /* Memory ran out, which says nothing of the kernel. */
        on->experience.lanes[kernel] = lanes = proved ? lanes : UNFIT;
    }
    return lanes == UNFIT ? 0 : lanes;
}

static int is_named(int kernel, const char *name) {
    const char *own = KERNEL_TABLE[kernel].name;
    const size_t length = strlen(name);
    return !strncmp(own, name, length) && (!own[length] || own[length] == '.');
}

/* The table has the likeliest first. */
static int choose(device *on, const char *name) {
    if (!name && on->experience.fastest) return on->experience.fastest - 1;
    for (int kernel = 0; kernel < KERNEL_COUNT; kernel++)
        if ((!name || is_named(kernel, name)) && lanes_of(on, 0, kernel)) return kernel;
    return PUZZLE_NO_KERNEL;
}

/* A number of nonces that leaves no lane idle, if there is one. */
static uint32_t filling(uint64_t nonces, uint32_t lanes) {
    nonces = least(nonces, (uint64_t)1 << 31);
    return (uint32_t)(nonces > lanes ? nonces - nonces % lanes : nonces);
}

/* Time the kernels in turns on an area of the real job. Each one's best turn counts: it was least disturbed.
 * Gives 0 if the search was stopped meanwhile. */
static int race(search *s, int slot, area where) {
    _Atomic float *pace = s->device->experience.pace;
    int leader = s->kernel;
    for (int turn = 0; turn < TURNS; turn++) {
        for (int kernel = 0; kernel < KERNEL_COUNT; kernel++) {
            if (stopped(s)) return 0;
            const uint32_t lanes = is_rival(kernel, s->kernel) ? lanes_of(s->device, slot, kernel) : 0;
            if (!lanes || (turn > 1 && pace[kernel] > 1.3 * pace[leader])) continue;
            area part = where;
            part.nonces = filling(where.nonces, lanes);
            if (run_alone(s, slot, kernel, part)) return 1;
            const float taken = (float)(now_ns() - s->launches[slot].began + 1) / part.nonces / part.rows;
            if (!pace[kernel] || taken < pace[kernel]) pace[kernel] = taken;
            if (pace[kernel] < pace[leader]) leader = kernel;
        }
    }
    s->device->experience.fastest = leader + 1;
    return 1;
}

/* The best kernel differs from one machine to the next. A race is worth its time once there has been much work.
 * Other programs can disturb the whole of one, so it is repeated after 16 and 256 times as much. */
static void tune(search *s, int slot, uint64_t took) {
    experience *known = &s->device->experience;
    area where = s->launches[slot].area;
    const int races = known->races;
    if (s->options.kernel) return;
    if (races < RACES && known->worked_us < (uint32_t)(WARM_NS / 1000) << 4 * races) {
        known->worked_us = known->worked_us + (uint32_t)(least(took, WARM_NS) / 1000);
    } else if (races < RACES && took >= TURN_NS / 2) {
        known->races = races + 1;
        where.nonces = (uint32_t)least(where.nonces, (uint64_t)where.nonces * TURN_NS / took + 1);
        if (!race(s, slot, where)) known->races = races;
    }
    if (known->fastest) s->kernel = known->fastest - 1;
}

/* Searching */

static int begin_next(search *s, int slot, int only_one) {
    const uint64_t nonce = s->start + s->done, before_carry = ((uint64_t)1 << 32) - (uint32_t)nonce;
    const uint32_t wanted = filling(s->width, s->device->experience.lanes[s->kernel]);
    const area where = {
        .row = s->row,
        .nonce = nonce,
        .rows = (uint32_t)least(MOST_HEIGHT, s->options.row + s->options.rows - s->row),
        .nonces = (uint32_t)least(wanted, least(s->count - s->done, before_carry)),
    };
    s->launches[slot].whole = where.nonces == wanted;
    s->done += where.nonces;
    if (s->done == s->count) {
        s->row += where.rows;
        s->done = 0;
    }
    return begin(s, slot, s->kernel, where, only_one);
}

/* A launch should last LAUNCH_NS and fill the device, but use at most half of its room for hits. */
static void resize(search *s, const launch *l, uint64_t took) {
    const uint64_t nonces = l->area.nonces, lanes = s->device->experience.lanes[s->kernel];
    if (l->whole) {
        /* Only half the way, or two launches in flight might settle as a long one and a short one. */
        s->width = (s->width + least(16 * nonces, nonces * LAUNCH_NS / took)) / 2;
        if (s->width < lanes) s->width = lanes;
    }
    if (l->results[STATUS_FOUND]) s->width = least(s->width, nonces * (CAPACITY / 2) / l->results[STATUS_FOUND]);
    if (!s->width) s->width = 1;
}

static int by_row_and_nonce(const void *left, const void *right) {
    const uint32_t *a = left, *b = right;
    const int word = a[0] == b[0];
    return (a[word] > b[word]) - (a[word] < b[word]);
}

static int deliver(const search *s, launch *l, receiver found, void *context) {
    const size_t count = (size_t)least(l->results[STATUS_FOUND], CAPACITY);
    uint32_t *pair = l->results + STATUS_WORDS;
    qsort(pair, count, 8, by_row_and_nonce);
    for (size_t k = 0; k < count; k++, pair += 2) {
        puzzle_hit hit = {.row = l->area.row + pair[0], .nonce = l->area.nonce + pair[1]};
        if (pair[0] >= l->area.rows || pair[1] >= l->area.nonces || (k && !by_row_and_nonce(pair - 2, pair)))
            return PUZZLE_WRONG_RESULT;
        const int solves = check(s, l->tasks, &hit);
        if (solves <= 0) return solves ? solves : PUZZLE_WRONG_RESULT;
        if (found(context, &hit)) return 1;
    }
    return 0;
}

/* Keep DEPTH launches in flight until the range ends, or until there is an outcome other than 0. */
static int run(search *s, int only_one, receiver found, void *context) {
    int oldest = 0, flying = 0, void_launches = 0, outcome = 0;
    for (;;) {
        while (!outcome && flying < DEPTH && s->row < s->options.row + s->options.rows) {
            outcome = stopped(s) ? PUZZLE_STOPPED : begin_next(s, (oldest + flying) % DEPTH, only_one);
            flying += !outcome;
        }
        if (!flying) return outcome;

        const int slot = oldest;
        launch *l = &s->launches[slot];
        const int failure = finish(s->device, slot, l->results);
        const uint64_t took = (now_ns() - l->began) / DEPTH + 1; /* It waited for the others. */
        oldest = (oldest + 1) % DEPTH;
        flying--;
        if (!outcome) outcome = failure;
        if (!outcome && l->results[STATUS_FAULT]) outcome = PUZZLE_BAD_INDEX;
        if (outcome) continue;
        if (void_launches) {
            void_launches--;
            continue;
        }

        resize(s, l, took);
        if (l->results[STATUS_FOUND] > CAPACITY && !only_one) {
            /* Hits were lost. Go back, and ignore the later launches, so that the order holds. */
            if (l->area.nonces == 1) outcome = PUZZLE_WRONG_RESULT;
            s->row = l->area.row;
            s->done = l->area.nonce - s->start;
            void_launches = flying;
        } else if (!(outcome = deliver(s, l, found, context))) {
            tune(s, slot, took);
        }
    }
}

static int accept_job(search *s, const uint8_t *data, size_t size, const uint8_t *target, uint64_t nonce,
    const puzzle_options *options) {
    const uint64_t last_nonce = PUZZLE_LAST_NONCE;
    const size_t extra = size - PUZZLE_DATA_SIZE; /* Too few bytes wrap around to too many. */
    *s = (search){.start = nonce};
    if (options) s->options = *options;
    if (!s->options.rows) s->options.rows = 1;
    s->row = s->options.row;
    if (extra > EXTRA_DATA_BYTES || extra % EXTRA_DATA_STEP || nonce > last_nonce) return PUZZLE_BAD_INPUT;
    if (s->row >= ROW_LIMIT || s->options.rows > ROW_LIMIT - s->row) return PUZZLE_BAD_INPUT;
    if ((size && !data) || (PUZZLE_TARGET_SIZE != 0 && !target) || (PUZZLE_ROW_SIZE != 0 && !s->options.table))
        return PUZZLE_BAD_INPUT;
    return lay_out(s, CONDITION, COUNT_OF(CONDITION), target, data, size);
}

static int seek(const uint8_t *data, size_t size, const uint8_t *target, uint64_t first_nonce, uint64_t count,
    const puzzle_options *options, int only_one, receiver found, void *context) {
    search s;
    int outcome = accept_job(&s, data, size, target, count ? first_nonce : 0, options);
    if (outcome) return outcome;
    if (!found || !(s.device = device_of(&s.options))) outcome = PUZZLE_BAD_INPUT;
    else if ((s.kernel = choose(s.device, s.options.kernel)) < 0) outcome = s.kernel;
    else if (count) {
        s.count = least(count - 1, PUZZLE_LAST_NONCE - s.start) + 1;
        s.width = s.device->experience.lanes[s.kernel];
        outcome = run(&s, only_one, found, context);
    }
    release(&s);
    return outcome;
}

static int keep(void *kept, const puzzle_hit *hit) {
    *(puzzle_hit *)kept = *hit;
    return 1;
}

int puzzle_solve(const uint8_t *data, size_t size, const uint8_t *target, uint64_t first_nonce, uint64_t count,
    const puzzle_options *options, puzzle_hit *hit) {
    return seek(data, size, target, first_nonce, count, options, 1, hit ? keep : NULL, hit);
}

int puzzle_scan(const uint8_t *data, size_t size, const uint8_t *target, uint64_t first_nonce, uint64_t count,
    const puzzle_options *options, receiver found, void *context) {
    return seek(data, size, target, first_nonce, count, options, 0, found, context);
}

int puzzle_verify(const uint8_t *data, size_t size, const uint8_t *target, uint64_t nonce,
    const puzzle_options *options, puzzle_hit *hit) {
    search s;
    int outcome = accept_job(&s, data, size, target, nonce, options);
    if (outcome) return outcome;
    puzzle_hit own = {.row = s.row, .nonce = nonce};
    outcome = check(&s, s.launches[0].tasks, &own);
    if (hit && outcome >= 0) *hit = own;
    release(&s);
    return outcome;
}

const char *puzzle_kernel(int index) { return index >= 0 && index < KERNEL_COUNT ? KERNEL_TABLE[index].name : NULL; }

const char *puzzle_error(int failure) {
    switch (failure) {
    case PUZZLE_STOPPED: return "the search was stopped";
    case PUZZLE_BAD_INPUT: return "the data's size, the nonce or the rows are not this puzzle's, or a pointer is NULL";
    case PUZZLE_BAD_INDEX: return "the hash read past its data or past a table";
    case PUZZLE_NO_MEMORY: return "out of memory";
    case PUZZLE_NO_KERNEL: return "no such kernel runs here and gives the known answer";
    case PUZZLE_WRONG_RESULT: return "a kernel gave a wrong result";
    case PUZZLE_DRIVER_FAILED: return "the driver failed";
    default: return "no failure";
    }
}
@gpu@
@gpu@puzzle_gpu *puzzle_open(int index, char *why, size_t why_size) {
@gpu@    device *gpu = calloc(1, sizeof *gpu);
@gpu@    int outcome = gpu ? open_card(gpu, index) : PUZZLE_NO_MEMORY;
@gpu@    if (!outcome && (outcome = choose(gpu, NULL)) >= 0) return gpu;
@gpu@    if (why) snprintf(why, why_size, "%s", gpu && *gpu->log ? gpu->log : puzzle_error(outcome));
@gpu@    puzzle_close(gpu);
@gpu@    return NULL;
@gpu@}
@gpu@
@gpu@const char *puzzle_log(const puzzle_gpu *gpu) { return gpu->log; }
@gpu@
@gpu@void puzzle_close(puzzle_gpu *gpu) {
@gpu@    if (gpu) close_card(gpu);
@gpu@    free(gpu);
@gpu@}
