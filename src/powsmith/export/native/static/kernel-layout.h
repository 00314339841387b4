/* How a kernel is launched. search.c goes by this, and so can a host of your own.
 *
@cpu@ *     void kernel(const uint32_t *tasks, uint32_t *results)
@cuda@ *     search(const uint32_t *tasks, uint32_t *results, void *unused, void *unused, uint32_t one)
@opencl@ *     __kernel void search(__global const uint *tasks, __global uint *results, uint one)
@gpu@ *
@gpu@ * Each kernel-N file is a whole kernel, and all find the same. `one` must be 1. A group of threads must have
@gpu@ * the size that KERNEL_TABLE gives. Any number of groups covers a task, since each thread strides through it.
 *
 * Both arrays are of little-endian 32-bit words. `tasks` is only read: a header, one task for each rectangle
 * of rows and nonces, and then the data that the tasks point to. `results` has STATUS_WORDS for each task,
 * which must start as zeros, and then the hits. A hit is two words: its row and its nonce, each counted from
 * the task's first. Hits come in no order, and all of them meet the whole condition.
 *
 * kernel-facts.h has the condition's words and how a target goes into them, MOST_HEIGHT, and the kernels.
 */
#pragma once

enum {
    HEADER_TASKS = @HEADER_TASKS@, /* How many. The header's other words are not read. */
    HEADER_WORDS = @HEADER_WORDS@
};

enum {
    TASK_ONLY_ONE = @TASK_FIRST@, /* 1: stop at the first hit. */
    TASK_CONDITION = @TASK_CONDITION@, /* Where in `tasks` the condition's words start. */
    TASK_NONCE_LOW = @TASK_NONCE_LOW@,
    TASK_NONCE_HIGH = @TASK_NONCE_HIGH@,
    TASK_COUNT = @TASK_COUNT@, /* Nonces: at most 2^31, and not across a multiple of 2^32. */
    TASK_ROW = @TASK_ROW@,
    TASK_HEIGHT = @TASK_ROWS@, /* Rows: from 1 to MOST_HEIGHT. */
    TASK_DATA = @TASK_DATA@, /* Where in `tasks` the data start. Zeros fill their last word. */
    TASK_ROW_DATA = @TASK_ROW_DATA@, /* Where the data end, and the rows' data start if there are any. */
    TASK_ROW_WORDS = @TASK_ROW_WORDS@, /* Of each row. */
    TASK_HITS = @TASK_HITS@, /* Where in `results` the hits go. */
    TASK_CAPACITY = @TASK_CAPACITY@, /* How many fit there. */
    TASK_WORDS = @TASK_WORDS@
};

enum {
    STATUS_STOP = @STATUS_STOP@, /* Set by the hit of an ONLY_ONE task, or by the host to end the task early. */
    STATUS_FOUND = @STATUS_FOUND@, /* Counts every hit, including those that did not fit. */
    STATUS_FAULT = @STATUS_FAULT@, /* Not zero: the hash read past its data or past a table, so no hit holds. */
    STATUS_WORDS = @STATUS_WORDS@
};

/* search.c makes launches of one task, with room for this many hits. */
enum { CAPACITY = 4096, RESULT_WORDS = STATUS_WORDS + 2 * CAPACITY };
