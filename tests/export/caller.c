/* Calls the library named `tested` as each line of standard input says:
 *   VERB KERNEL DATA TARGET TABLE ROW ROWS START COUNT
 * "-" is NULL. It prints each hit, and then "= OUTCOME". */
#include "tested.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char text[3][1 << 15];

static uint8_t *decoded(const char *hex) {
    uint8_t *bytes = strcmp(hex, "-") ? malloc(strlen(hex) / 2) : NULL;
    for (size_t k = 0; k < strlen(hex) / 2; k++)
        bytes[k] = (uint8_t)strtoul((char[]){hex[2 * k], hex[2 * k + 1], 0}, NULL, 16);
    return bytes;
}

static int print(void *stop, const tested_hit *hit) {
    printf("%" PRIu64 " %" PRIu64 " ", hit->row, hit->nonce);
    for (int k = 0; k < TESTED_DIGEST_SIZE; k++) printf("%02x", hit->digest[k]);
    puts("");
    if (stop) *(int *)stop = 1;
    return 0;
}

int main(int argc, char **argv) {
    char verb[16], kernel[16];
    uint64_t start, count;
    tested_options options = {0};
    if (argc > 1) {
        for (int k = 0; tested_kernel(k); k++) puts(tested_kernel(k));
        return argv == NULL;
    }
#ifdef ON_GPU
    if (!(options.gpu = tested_open(0, text[0], sizeof text[0]))) return fputs(text[0], stderr), 1;
#endif
    while (scanf("%15s %15s %32767s %32767s %32767s %" SCNu64 " %" SCNu64 " %" SCNu64 " %" SCNu64, verb, kernel,
               text[0], text[1], text[2], &options.row, &options.rows, &start, &count) == 9) {
        uint8_t *data = decoded(text[0]), *target = decoded(text[1]), *table = decoded(text[2]);
        const size_t size = strlen(text[0]) / 2;
        int outcome, stop = 0;
        tested_hit hit;
        options.kernel = strcmp(kernel, "-") ? kernel : NULL;
        options.table = table;
        options.stop = &stop;
        if (!strcmp(verb, "solve")) {
            if ((outcome = tested_solve(data, size, target, start, count, &options, &hit)) == 1) print(NULL, &hit);
        } else if (!strcmp(verb, "verify")) {
            if ((outcome = tested_verify(data, size, target, start, &options, &hit)) >= 0) print(NULL, &hit);
        } else {
            outcome = tested_scan(data, size, target, start, count, &options, print, strcmp(verb, "stop") ? NULL : &stop);
        }
        printf("= %d\n", outcome);
        free(data), free(target), free(table);
    }
#ifdef ON_GPU
    tested_close(options.gpu);
#endif
    return 0;
}
