/*
 * What bare processes reach when they hand nothing to anyone.
 *
 *     limits PROCESSES WARM_UP SECONDS gather FILE OFFSET STRIDE SIZE BATCH_SIZE AHEAD
 *     limits PROCESSES WARM_UP SECONDS unpack|parse FILE...
 *
 * gather copies random samples of SIZE bytes, which begin every STRIDE bytes from OFFSET, into one batch. It
 * prefetches the sample that is AHEAD places on. unpack decodes zstd and finds the lines; parse also gives each
 * to cJSON and finds its "text".
 */
#include <err.h>
#include <fcntl.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cJSON.h>
#include <zstd.h>

#include "../rig/child.h"
#include "../rig/timing.h"
#include "cli/common/console.h"
#include "outcome.h"

enum { CACHE_LINE = 64, TEXT_BUFFER = 1 << 18 };

typedef struct {
    _Alignas(CACHE_LINE) _Atomic uint64_t samples;
} counter;

typedef struct {
    size_t count;
    counter *counters;
} crew;

static size_t whole(const char *text)
{
    return strtoul(text, NULL, 10);
}

static void count_up(counter *c, uint64_t samples)
{
    atomic_fetch_add_explicit(&c->samples, samples, memory_order_relaxed);
}

static char *map_file(const char *path, size_t *size)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0)
        err(1, "%s", path);
    *size = (size_t)status.st_size;

    char *data = mmap(NULL, *size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
    if (data == MAP_FAILED)
        err(1, "%s", path);
    close(fd);
    return data;
}

static uint64_t draw_below(uint64_t *state, uint64_t bound)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 32) * bound >> 32;
}

static noreturn void gather(char **arguments, uint64_t seed, counter *done)
{
    const size_t offset = whole(arguments[1]), stride = whole(arguments[2]), size = whole(arguments[3]);
    const size_t rows = whole(arguments[4]), ahead = whole(arguments[5]);
    size_t file_size;
    const char *first = map_file(arguments[0], &file_size) + offset;
    const uint64_t length = (file_size - offset - size) / stride + 1;
    char *batch = allocated(aligned_alloc(CACHE_LINE, rows * size));
    uint64_t scout = seed; /* draws the same samples, sooner */

    for (size_t i = 0; i < ahead; i++)
        draw_below(&scout, length);
    for (;; count_up(done, rows)) {
        for (size_t i = 0; i < rows; i++) {
            const char *coming = first + draw_below(&scout, length) * stride;

            for (size_t at = 0; at < size; at += CACHE_LINE)
                __builtin_prefetch(coming + at);
            memcpy(batch + i * size, first + draw_below(&seed, length) * stride, size);
        }
        /* Nothing reads the batch, so the compiler would drop the copies. */
        __asm__ volatile("" : : "r"(batch) : "memory");
    }
}

static void parse_line(const char *line, size_t size)
{
    cJSON *record = cJSON_ParseWithLength(line, size);

    if (!cJSON_IsString(cJSON_GetObjectItemCaseSensitive(record, "text")))
        errx(1, "a record has no text");
    cJSON_Delete(record);
}

/* Leaves the unfinished last line at the start of the buffer. */
static uint64_t take_lines(ZSTD_outBuffer *text, bool parse)
{
    const char *line = text->dst, *end = line + text->pos;
    uint64_t lines = 0;

    for (const char *stop; (stop = memchr(line, '\n', (size_t)(end - line))); line = stop + 1, lines++)
        if (parse)
            parse_line(line, (size_t)(stop - line));
    text->pos = (size_t)(end - line);
    memmove(text->dst, line, text->pos);
    return lines;
}

static noreturn void unpack(char **paths, size_t count, size_t first, bool parse, counter *done)
{
    ZSTD_DCtx *decoder = allocated(ZSTD_createDCtx());
    ZSTD_outBuffer text = {allocated(malloc(TEXT_BUFFER)), TEXT_BUFFER, 0};

    for (size_t i = first;; i++) {
        size_t size;
        char *data = map_file(paths[i % count], &size);

        for (ZSTD_inBuffer packed = {data, size, 0}; packed.pos < size; count_up(done, take_lines(&text, parse)))
            if (ZSTD_isError(ZSTD_decompressStream(decoder, &text, &packed)))
                errx(1, "%s: not zstd", paths[i % count]);
        munmap(data, size);
    }
}

static uint64_t watch(void *context)
{
    const crew *c = context;
    uint64_t samples = 0;

    sleep_for(0.01);
    for (size_t i = 0; i < c->count; i++)
        samples += atomic_load_explicit(&c->counters[i].samples, memory_order_relaxed);
    return samples;
}

static void await_first_sample(pid_t child, counter *done)
{
    while (atomic_load(&done->samples) == 0) {
        if (waitpid(child, NULL, WNOHANG) != 0)
            errx(1, "a process ended before its first sample");
        sleep_for(0.001);
    }
}

int main(int argc, char **argv)
{
    const bool gathers = argc == 11 && strcmp(argv[4], "gather") == 0;
    const bool parses = argc > 5 && strcmp(argv[4], "parse") == 0;

    if (!gathers && !parses && !(argc > 5 && strcmp(argv[4], "unpack") == 0))
        errx(2, "usage: limits PROCESSES WARM_UP SECONDS gather|unpack|parse ARGUMENT...");

    crew c = {whole(argv[1]), map_shared(whole(argv[1]) * sizeof(counter))};
    pid_t *children = allocated(calloc(c.count, sizeof *children));

    for (size_t i = 0; i < c.count; i++) {
        if ((children[i] = child_start()) != 0)
            continue;
        if (gathers)
            gather(argv + 5, i, &c.counters[i]);
        unpack(argv + 5, (size_t)argc - 5, i, parses, &c.counters[i]);
    }
    for (size_t i = 0; i < c.count; i++)
        await_first_sample(children[i], &c.counters[i]);
    outcome_measure(watch, &c, strtod(argv[2], NULL), strtod(argv[3], NULL), NAN);
    for (size_t i = 0; i < c.count; i++)
        child_kill(children[i]);
    free(children);
    return 0;
}
