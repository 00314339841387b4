/* Prints every solving nonce in a range, in ascending order, as `powsmith scan` does. */
#include "puzzle.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char USAGE[] = "usage: example [--rows FIRST COUNT] [--kernel NAME] "
@gpu@                            "[--device N] "
                            "DATA@row_arguments@ TARGET START COUNT";
@table@static const uint8_t EXPORTED_TABLE[] = {@table@};

static void fail(int status, const char *what, const char *why) {
    fprintf(stderr, "example: %s%s\n", what, why);
    exit(status);
}

static void *allocate(size_t size) {
    void *memory = calloc(size + 1, 1);
    if (!memory) fail(1, "out of memory", "");
    return memory;
}

/* Hex, with or without 0x and spaces around it. A number is widened to `*size`; any other text sets that. */
static uint8_t *from_hex(const char *text, const char *what, size_t *size, int is_number) {
    while (isspace((unsigned char)*text)) text++;
    if (text[0] == '0' && tolower((unsigned char)text[1]) == 'x') text += 2;
    size_t digits = strspn(text, "0123456789abcdefABCDEF");
    if (text[digits + strspn(text + digits, " \t\r\n")] || (is_number && !digits)) fail(2, what, " must be hex");
    if (!is_number && digits % 2) fail(2, what, " must have two hex digits for each byte");
    if (!is_number) *size = digits / 2;
    for (; digits > 2 * *size; digits--)
        if (*text++ != '0') fail(2, what, " is too large");
    uint8_t *bytes = allocate(*size);
    for (size_t place = 2 * *size - digits; place < 2 * *size; place++) {
        const char digit[] = {*text++, 0};
        bytes[place / 2] |= (uint8_t)(strtoul(digit, NULL, 16) << (place % 2 ? 0 : 4));
    }
    return bytes;
}

static uint64_t from_decimal(const char *text, const char *what) {
    char *end;
    errno = 0;
    const uint64_t number = strtoull(text, &end, 10);
    if (errno || end == text || end[strspn(end, " \t\r\n")] || strchr(text, '-'))
        fail(2, what, " must be a decimal number below 2^64");
    return number;
}

static int labelled; /* Each line starts with its row. */

static int print(void *unused, const puzzle_hit *hit) {
    (void)unused;
    if (labelled) printf("%" PRIu64 " ", hit->row);
    return printf("%" PRIu64 "\n", hit->nonce) < 0;
}

/* Rows are searched side by side, so the solutions of several are gathered and sorted. */
enum { ROOM = 1 << 16, BAND = 256 };
static struct { uint64_t row, nonce; } gathered[ROOM];
static size_t gathered_count;

static int gather(void *unused, const puzzle_hit *hit) {
    (void)unused;
    gathered[gathered_count].row = hit->row;
    gathered[gathered_count].nonce = hit->nonce;
    return ++gathered_count == ROOM;
}

static int ascending(const void *left, const void *right) {
    const uint64_t *a = left, *b = right;
    const int word = a[0] == b[0];
    return (a[word] > b[word]) - (a[word] < b[word]);
}

static int scan(const uint8_t *data, size_t size, const uint8_t *target, uint64_t start, uint64_t count,
    puzzle_options all) {
    for (uint64_t done = 0, height = BAND; done < all.rows;) {
        puzzle_options band = all;
        band.row += done;
        band.rows = all.rows - done < height ? all.rows - done : height;
        if (all.table) band.table += done * PUZZLE_ROW_SIZE;
        gathered_count = 0;
        const int outcome = puzzle_scan(data, size, target, start, count, &band, band.rows > 1 ? gather : print, NULL);
        if (outcome == 1 && band.rows > 1) {
            height = band.rows / 2;
            continue;
        }
        if (outcome) return outcome;
        qsort(gathered, gathered_count, sizeof *gathered, ascending);
        for (size_t k = 0; k < gathered_count; k++)
            if (print(NULL, &(puzzle_hit){.row = gathered[k].row, .nonce = gathered[k].nonce})) return 1;
        done += band.rows;
    }
    return 0;
}

int main(int argc, char **argv) {
    puzzle_options options = {.rows = PUZZLE_ROWS};
    int rows_chosen = 0;
@gpu@    uint64_t card = 0;
    for (argc--, argv++; argc > 2 && !strncmp(*argv, "--", 2); argc -= 2, argv += 2) {
        if (!strcmp(*argv, "--kernel")) options.kernel = argv[1];
@gpu@        else if (!strcmp(*argv, "--device")) card = from_decimal(argv[1], "the device");
        else if (!strcmp(*argv, "--rows")) {
            options.row = from_decimal(argv[1], "the first row");
            options.rows = from_decimal(argv[2], "the number of rows");
            rows_chosen = 1, argc--, argv++;
        } else fail(2, USAGE, "");
    }
    const int typed_rows = argc - 4;
    if (typed_rows < 0 || (typed_rows && PUZZLE_ROW_SIZE == 0)) fail(2, USAGE, "");

    size_t size, row_size, target_size = PUZZLE_TARGET_SIZE;
    uint8_t *data = from_hex(argv[0], "DATA", &size, 0);
    uint8_t *target = target_size ? from_hex(argv[argc - 3], "TARGET", &target_size, @target_is_number@) : NULL;
    const uint64_t start = from_decimal(argv[argc - 2], "START"), count = from_decimal(argv[argc - 1], "COUNT");
    const uint64_t last = PUZZLE_LAST_NONCE;
    if (target_size != PUZZLE_TARGET_SIZE) fail(2, "TARGET must be @target_size@ bytes: a mask and then a value", "");
    if (!target && strcmp(argv[argc - 3], "-")) fail(2, "TARGET must be -, since the condition is fixed", "");
    if (count && (start > last || count - 1 > last - start)) fail(2, "the nonces end at @last_nonce@", "");

    uint8_t *table = allocate((size_t)typed_rows * PUZZLE_ROW_SIZE);
    for (int k = 0; k < typed_rows; k++) {
        uint8_t *row = from_hex(argv[1 + k], "a row", &row_size, 0);
        if (row_size != PUZZLE_ROW_SIZE) fail(2, "a row must be @row_size@ bytes", "");
        memcpy(table + k * row_size, row, row_size);
        free(row);
    }
    if (typed_rows && rows_chosen && options.rows != (uint64_t)typed_rows) fail(2, "give a ROW for each of --rows", "");
    if (typed_rows) options.table = table, options.rows = (uint64_t)typed_rows;
@table@    else if (options.row < PUZZLE_ROWS && options.rows <= PUZZLE_ROWS - options.row)
@table@        options.table = EXPORTED_TABLE + options.row * PUZZLE_ROW_SIZE;
    if (PUZZLE_ROW_SIZE != 0 && !options.table) fail(2, "give each row's data after DATA", "");
    labelled = options.rows > 1 || rows_chosen;

@gpu@    char why[2048];
@gpu@    options.gpu = puzzle_open(card < 1000 ? (int)card : -1, why, sizeof why);
@gpu@    if (!options.gpu) fail(1, why, "");
    const int outcome = scan(data, size, target, start, count, options);
@gpu@    if (outcome == PUZZLE_DRIVER_FAILED) fail(1, puzzle_log(options.gpu), "");
@gpu@    puzzle_close(options.gpu);
    if (outcome == PUZZLE_BAD_INPUT) fail(2, "DATA must be @data_sizes@, and the rows below @row_limit@", "");
    if (outcome < 0) fail(1, puzzle_error(outcome), "");
    if (outcome || fflush(stdout)) fail(1, "cannot write: ", strerror(errno));
    free(data), free(target), free(table);
    return 0;
}
