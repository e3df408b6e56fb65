/* Copying rows from wherever they lie into a batch. */
#include <inttypes.h>
#include <string.h>

#include "base/number.h"
#include "base/utf8.h"
#include "view.h"

/* Every cache line of a shuffled row is a miss, so about this much is asked for ahead of the copy. */
enum { BYTES_AHEAD = 8192, LEAST_ROWS_AHEAD = 2, MOST_ROWS_AHEAD = 48 };

/*
 * A run up to this size is short. For longer ones only a few rows are asked for ahead, too few to hide a miss in the
 * page tables as well, so their first lines are asked for this many times sooner.
 */
enum { SHORT_RUN = 512, SCOUT_RATIO = 4 };

#define INLINED inline __attribute__((always_inline))

int64_t rfi_packed_strides(const rf_field *field, int64_t *strides)
{
    uint64_t size = rf_dtype_size(field->dtype);

    for (int axis = field->ndim - 1; axis >= 0; axis--) {
        strides[axis] = (int64_t)size;
        size *= (uint64_t)field->shape[axis];
    }
    return (int64_t)size;
}

void rfi_row_layout_set(row_layout *layout, const rf_field *field, const int64_t *strides)
{
    int apart = field->ndim;

    layout->run = rf_dtype_size(field->dtype);
    while (apart > 0 && (field->shape[apart - 1] == 1 || strides[apart - 1] == (int64_t)layout->run))
        layout->run *= (uint64_t)field->shape[--apart];
    for (layout->ndim = 0; layout->ndim < apart; layout->ndim++) {
        layout->sizes[layout->ndim] = (uint64_t)field->shape[layout->ndim];
        layout->strides[layout->ndim] = strides[layout->ndim];
    }
}

bool rfi_row_layouts_equal(const row_layout *a, const row_layout *b)
{
    return a->dtype == b->dtype && a->swapped == b->swapped && a->utf32 == b->utf32 && a->run == b->run &&
           a->ndim == b->ndim && memcmp(a->sizes, b->sizes, sizeof a->sizes) == 0 &&
           memcmp(a->strides, b->strides, sizeof a->strides) == 0;
}

static INLINED void ask_for(const unsigned char *run, size_t size)
{
    for (size_t line = 0; line < size; line += CACHE_LINE)
        __builtin_prefetch(run + line);
    if ((uintptr_t)run % CACHE_LINE + (size - 1) % CACHE_LINE >= CACHE_LINE)
        __builtin_prefetch(run + size - 1);
}

/* For a run of at least a line. The last move overlaps the one before it. */
static INLINED void copy_by_lines(unsigned char *to, const unsigned char *from, size_t size)
{
    for (size_t line = 0; line + CACHE_LINE < size; line += CACHE_LINE)
        memcpy(to + line, from + line, CACHE_LINE);
    memcpy(to + size - CACHE_LINE, from + size - CACHE_LINE, CACHE_LINE);
}

/* The run at `offset` of each of `count` rows, and where they go, `pitch` apart. */
typedef struct {
    const unsigned char *const *from;
    int64_t offset;
    size_t count;
    unsigned char *to;
    size_t pitch;
} run_list;

/* Where `size` is a constant, a copy is one move, and the processor gets far enough ahead by itself. */
static INLINED void copy_runs_of(size_t size, run_list runs, bool by_lines)
{
    const size_t reach = min_u64(size, BYTES_AHEAD / LEAST_ROWS_AHEAD);
    const size_t ahead = clamp_u64(BYTES_AHEAD / reach, LEAST_ROWS_AHEAD, MOST_ROWS_AHEAD), far = SCOUT_RATIO * ahead;
    const size_t asked = size > sizeof(uint64_t) ? runs.count : 0, scouted = size > SHORT_RUN ? runs.count : 0;

    for (size_t i = 0; i < min_u64(far, scouted); i++)
        __builtin_prefetch(runs.from[i] + runs.offset);
    for (size_t i = 0; i < min_u64(ahead, asked); i++)
        ask_for(runs.from[i] + runs.offset, reach);
    for (size_t i = 0; i < runs.count; i++) {
        if (i + far < scouted)
            __builtin_prefetch(runs.from[i + far] + runs.offset);
        if (i + ahead < asked)
            ask_for(runs.from[i + ahead] + runs.offset, reach);
        if (by_lines)
            copy_by_lines(runs.to + i * runs.pitch, runs.from[i] + runs.offset, size);
        else
            memcpy(runs.to + i * runs.pitch, runs.from[i] + runs.offset, size);
    }
}

#ifdef __x86_64__
/* With these instructions a line is one move, and a few of them are quicker than a call. False for any other size. */
__attribute__((target("avx512f"))) static bool copy_short_runs(size_t size, run_list runs)
{
    if (size < CACHE_LINE || size > SHORT_RUN)
        return false;
    copy_runs_of(size, runs, true);
    return true;
}
#endif

static void copy_runs(size_t size, run_list runs)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && copy_short_runs(size, runs))
        return;
#endif
    switch (size) {
    case 1:
        copy_runs_of(1, runs, false);
        break;
    case 2:
        copy_runs_of(2, runs, false);
        break;
    case 4:
        copy_runs_of(4, runs, false);
        break;
    case 8:
        copy_runs_of(8, runs, false);
        break;
    default:
        copy_runs_of(size, runs, false);
    }
}

/* Takes one run from every row in turn, since in Fortran order those are the ones that lie close. */
static void copy_rows(unsigned char *to, const row_layout *layout, size_t row_size, const unsigned char *const *from,
                      size_t count)
{
    uint64_t place[RF_MAX_DIMS] = {0};
    int64_t offset = 0;

    for (size_t done = 0; done < row_size; done += layout->run) {
        copy_runs(layout->run, (run_list){from, offset, count, to + done, row_size});
        for (int axis = layout->ndim - 1; axis >= 0; axis--) {
            if (++place[axis] < layout->sizes[axis]) {
                offset += layout->strides[axis];
                break;
            }
            offset -= (int64_t)(place[axis] - 1) * layout->strides[axis];
            place[axis] = 0;
        }
    }
}

static bool are_adjacent(const unsigned char *const *rows, size_t count, size_t size)
{
    for (size_t i = 1; i < count; i++)
        if (rows[i] != rows[i - 1] + size)
            return false;
    return true;
}

static void swap_bytes(void *values, size_t size, size_t element_size)
{
    uint16_t *halves = values;
    uint32_t *words = values;
    uint64_t *doubles = values;

    for (size_t i = 0; element_size == 2 && i < size / 2; i++)
        halves[i] = __builtin_bswap16(halves[i]);
    for (size_t i = 0; element_size == 4 && i < size / 4; i++)
        words[i] = __builtin_bswap32(words[i]);
    for (size_t i = 0; element_size == 8 && i < size / 8; i++)
        doubles[i] = __builtin_bswap64(doubles[i]);
}

/* NumPy takes any byte but 0 as true, and C allows only 1. */
static void normalise_bools(unsigned char *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = values[i] != 0;
}

void rfi_gather(void *to, const row_layout *layout, const unsigned char *const *from, size_t count)
{
    const size_t row_size = row_layout_size(layout);

    if (layout->ndim == 0 && are_adjacent(from, count, row_size))
        memcpy(to, from[0], count * row_size);
    else
        copy_rows(to, layout, row_size, from, count);
    if (layout->swapped)
        swap_bytes(to, count * row_size, rf_dtype_size(layout->dtype));
    if (layout->dtype == RF_BOOL)
        normalise_bools(to, count * row_size);
}

static rf_status write_utf32(rf_sample *rows, size_t field, bool swapped, const unsigned char *from, size_t length,
                             rf_error *cause)
{
    unsigned char *text = rf_sample_resize(rows, field, length * UTF8_MAX_SIZE);
    size_t size = 0;

    if (!text)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < length; i++) {
        uint32_t code;
        memcpy(&code, from + i * sizeof code, sizeof code);
        code = swapped ? __builtin_bswap32(code) : code;

        const size_t encoded = utf8_encode(code, text + size);
        if (encoded == 0)
            return rf_error_set(cause, RF_ERR_SAMPLE, "U+%04" PRIX32 " is not a character", code);
        size += encoded;
    }
    return rf_sample_resize(rows, field, size) ? RF_OK : RF_ERR_MEMORY;
}

rf_status rfi_gather_string(rf_sample *rows, size_t field, const row_layout *layout, const unsigned char *from,
                            rf_error *cause)
{
    size_t size = layout->run;

    while (size > 0 && from[size - 1] == 0)
        size--;
    if (!layout->utf32)
        return rf_sample_write(rows, field, from, size);
    return write_utf32(rows, field, layout->swapped, from, divide_up(size, sizeof(uint32_t)), cause);
}
