/* zstd: any number of frames. The library passes over skippable ones, so pzstd's and seekable files are covered. */
#define ZSTD_STATIC_LINKING_ONLY

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/error.h"
#include "base/number.h"
#include "io/codec.h"

/*
 * Matches reach all over a frame's window, so decoding goes as fast as that memory does, and only an allocator can
 * learn where it lies. The call that takes one is experimental, so it is used only in the versions that are known to
 * have it.
 */
#define FIRST_UNKNOWN_VERSION 10600

#define HUGE_PAGE (2 * MIB)
#define LEAST_ASKED (64 * KIB) /* one who asks for less is only looking at the start, and needs no huge page */
enum { MOST_WARMED_FOR_A_BYTE = 5 };

typedef struct {
    ZSTD_DCtx *context;
    unsigned char *window; /* the library's latest allocation: a block of input, and then the window */
    size_t window_size;
    uint64_t decoded; /* of this frame */
    size_t asked;     /* by the call under way */

    void *mapped, *in_map; /* the one allocation that has huge pages */
    size_t mapped_size;
} zstd_decoder;

static bool recognise(const unsigned char magic[CODEC_MAGIC_SIZE])
{
    uint32_t number;

    memcpy(&number, magic, sizeof number);
    number = le32toh(number);
    return number == ZSTD_MAGICNUMBER || (number & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

#if ZSTD_VERSION_NUMBER < FIRST_UNKNOWN_VERSION
#pragma weak ZSTD_createDCtx_advanced

/* The odd part comes first, so that a short frame of unknown size touches no huge page. */
static void *map_huge(zstd_decoder *d, size_t size)
{
    unsigned char *pages = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const size_t odd = align_up(size % HUGE_PAGE, CACHE_LINE);

    if (pages == MAP_FAILED)
        return NULL;

    unsigned char *huge = pages + odd + -(uintptr_t)(pages + odd) % HUGE_PAGE;
    madvise(huge, size - size % HUGE_PAGE, MADV_HUGEPAGE);
    d->mapped = pages;
    d->mapped_size = size + HUGE_PAGE;
    return d->in_map = huge - odd;
}

static void *allocate(void *decoder, size_t size)
{
    zstd_decoder *d = decoder;

    d->window = size < HUGE_PAGE || d->asked < LEAST_ASKED || d->in_map ? malloc(size) : map_huge(d, size);
    d->window_size = d->window ? size : 0;
    return d->window;
}

static void release(void *decoder, void *memory)
{
    zstd_decoder *d = decoder;

    if (memory == d->window)
        d->window_size = 0;
    if (memory && memory == d->in_map) {
        munmap(d->mapped, d->mapped_size);
        d->in_map = NULL;
    } else {
        free(memory);
    }
}

static ZSTD_DCtx *new_context(zstd_decoder *d)
{
    if (ZSTD_createDCtx_advanced && ZSTD_versionNumber() < FIRST_UNKNOWN_VERSION)
        return ZSTD_createDCtx_advanced((ZSTD_customMem){allocate, release, d});
    return ZSTD_createDCtx();
}
#else
#define new_context(d) ZSTD_createDCtx()
#endif

static void *create(const codec_limits *limits)
{
    zstd_decoder *d = calloc(1, sizeof *d);

    if (!d)
        return NULL;
    if (!(d->context = new_context(d))) {
        free(d);
        return NULL;
    }
    ZSTD_DCtx_setParameter(d->context, ZSTD_d_windowLogMax, limits->zstd_window_log);
    return d;
}

/*
 * In a cold window each match waits for its own line of memory, and reading it through in order is several times
 * cheaper. These are loads because a processor drops most of so many prefetches.
 */
static void warm(void *decoder, size_t coming)
{
    const zstd_decoder *d = decoder;
    const volatile unsigned char *window = d->window;
    const size_t size = min_u64(d->window_size, d->decoded);

    if (size / MOST_WARMED_FOR_A_BYTE < coming)
        for (size_t at = 0; at < size; at += CACHE_LINE)
            (void)window[at];
}

static rf_status explain(size_t result, rf_error *error)
{
    switch (ZSTD_getErrorCode(result)) {
    case ZSTD_error_memory_allocation:
        return rfi_error_no_memory(error);
    case ZSTD_error_frameParameter_windowTooLarge:
        return rf_error_set(error, RF_ERR_FORMAT,
                            "a zstd frame needs a larger window than the limit, in each open shard; allow up to 2 GiB "
                            "with the option zstd_window_log=31");
    case ZSTD_error_dictionary_wrong:
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "a zstd frame needs a dictionary; decompress the file with `zstd -d -D DICTIONARY`");
    default:
        return rf_error_set(error, RF_ERR_FORMAT, "the zstd data is damaged: %s", ZSTD_getErrorName(result));
    }
}

static rf_status decode(void *decoder, codec_flow *flow, rf_error *error)
{
    zstd_decoder *d = decoder;
    ZSTD_inBuffer in = {.src = flow->in, .size = (size_t)(flow->in_end - flow->in)};
    ZSTD_outBuffer out = {.dst = flow->out, .size = (size_t)(flow->out_end - flow->out)};

    d->asked = out.size;

    const size_t result = ZSTD_decompressStream(d->context, &out, &in);
    if (ZSTD_isError(result))
        return explain(result, error);
    flow->in += in.pos;
    flow->out += out.pos;
    flow->may_end = result == 0;
    d->decoded = flow->may_end ? 0 : d->decoded + out.pos;
    return RF_OK;
}

static void reset(void *decoder)
{
    zstd_decoder *d = decoder;

    d->decoded = 0;
    ZSTD_DCtx_reset(d->context, ZSTD_reset_session_only);
}

static void destroy(void *decoder)
{
    zstd_decoder *d = decoder;

    ZSTD_freeDCtx(d->context);
    free(d);
}

const codec rfi_codec_zstd = {.name = "zstd",
                              .recognise = recognise,
                              .create = create,
                              .warm = warm,
                              .decode = decode,
                              .reset = reset,
                              .destroy = destroy};
