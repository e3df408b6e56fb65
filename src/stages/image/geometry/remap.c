/*
 * Crops, flips, padding, shifts and nearest resizes, any number in one pass. Each output column and row is traced back
 * through the steps to the input's, so no image between two steps is ever made.
 */
#include "base/element.h"
#include "base/error.h"
#include "base/number.h"
#include "stages/image/geometry/passes.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

/* In place of a column or a row: the fill. */
#define OUTSIDE UINT32_MAX

enum { WINDOW = 16 }; /* the bytes among which one instruction can shuffle */

/* How WINDOW output bytes in a row come from as many input bytes. */
typedef struct {
    size_t start;
    int8_t picks[WINDOW]; /* counted from `start`; negative for the fill */
} window;

/* ---- Tracing --------------------------------------------------------------------------------------------------- */

static uint32_t before_padding(int64_t at, int64_t side, padding_mode mode)
{
    if (at >= 0 && at < side)
        return (uint32_t)at;
    if (mode == PAD_CONSTANT)
        return OUTSIDE;
    if (mode == PAD_EDGE)
        return at < 0 ? 0 : (uint32_t)(side - 1);

    const int64_t repeats_edge = mode == PAD_SYMMETRIC;
    if (at < 0)
        return (uint32_t)(-at - repeats_edge);
    return (uint32_t)(2 * (side - 1) - at + repeats_edge);
}

static void trace_padding(uint32_t *map, size_t count, int64_t shift, uint32_t side, padding_mode mode)
{
    for (size_t i = 0; i < count; i++)
        if (map[i] != OUTSIDE)
            map[i] = before_padding(map[i] + shift, side, mode);
}

/* In floats, as PyTorch has it, so that a place between two pixels falls to the same one. */
static void trace_resize(uint32_t *map, size_t count, uint32_t from, uint32_t to, interpolation how)
{
    const float scale = (float)from / (float)to;
    const float within = how == NEAREST ? 0.0F : 0.5F;

    for (size_t i = 0; i < count; i++)
        if (map[i] != OUTSIDE)
            map[i] = (uint32_t)min_u64((uint64_t)(((float)map[i] + within) * scale), from - 1);
}

/* Turns places after a step into places before it, where the image had `side` pixels. */
static void trace_step(uint32_t *map, size_t count, const step *s, int axis, uint32_t side)
{
    int64_t shift[AXES];

    if (s->kind == STEP_CROP) {
        trace_padding(map, count, s->crop.corner[axis], side, PAD_CONSTANT);
    } else if (s->kind == STEP_PAD) {
        trace_padding(map, count, -(int64_t)s->pad.before[axis], side, s->pad.mode);
    } else if (s->kind == STEP_WARP && rfi_warp_is_shift(s, shift)) {
        trace_padding(map, count, shift[axis], side, PAD_CONSTANT);
    } else if (s->kind == STEP_RESIZE && side != s->size[axis]) {
        trace_resize(map, count, side, s->size[axis], s->resize.interpolation);
    } else if (s->kind == STEP_FLIP && s->flip.axis == axis) {
        for (size_t i = 0; i < count; i++)
            if (map[i] != OUTSIDE)
                map[i] = side - 1 - map[i];
    }
}

static void trace(uint32_t *map, const pass *p, int axis, uint32_t input_side)
{
    const uint32_t count = p->steps[p->count - 1].size[axis];

    for (uint32_t i = 0; i < count; i++)
        map[i] = i;
    for (size_t k = p->count - 1; k > 0; k--)
        trace_step(map, count, &p->steps[k], axis, p->steps[k - 1].size[axis]);
    trace_step(map, count, p->steps, axis, input_side);
}

/* The scratch memory has the columns, then the rows, then the windows. */
static uint32_t *columns_in(const canvas *c)
{
    return (uint32_t *)(void *)c->scratch.data;
}

static uint32_t *rows_in(const canvas *c)
{
    return columns_in(c) + c->now.size[ACROSS];
}

static size_t windows_offset(const uint32_t *size)
{
    return align_up(((size_t)size[ACROSS] + size[DOWN]) * sizeof(uint32_t), _Alignof(window));
}

/* ---- Copying --------------------------------------------------------------------------------------------------- */

/* Columns that follow one another in the input too. */
typedef struct {
    size_t first, end;
} column_run;

static column_run longest_run(const uint32_t *columns, size_t width)
{
    column_run longest = {0, 0};

    for (size_t first = 0, x = 0; x < width; x++) {
        if (columns[x] == OUTSIDE)
            first = x + 1;
        else if (x > first && columns[x] != columns[x - 1] + 1)
            first = x;
        if (x + 1 - first > longest.end - longest.first)
            longest = (column_run){first, x + 1};
    }
    return longest;
}

static INLINE void pick_of(size_t size, const unsigned char *from, const uint32_t *columns, size_t count,
                           const unsigned char *fill, unsigned char *to)
{
    for (size_t x = 0; x < count; x++)
        memcpy(to + x * size, columns[x] == OUTSIDE ? fill : from + columns[x] * size, size);
}

static void pick(size_t size, const unsigned char *from, const uint32_t *columns, size_t count,
                 const unsigned char *fill, unsigned char *to)
{
    if (size == 1)
        pick_of(1, from, columns, count, fill, to);
    else if (size == 2)
        pick_of(2, from, columns, count, fill, to);
    else if (size == 4)
        pick_of(4, from, columns, count, fill, to);
    else
        pick_of(8, from, columns, count, fill, to);
}

static void copy_plane(const planes *from, const canvas *c, size_t plane, const unsigned char *fill)
{
    const size_t size = from->element_size, width = c->now.size[ACROSS];
    const uint32_t *columns = columns_in(c), *rows = rows_in(c);
    const column_run run = longest_run(columns, width);
    const unsigned char *top = plane_at(from, plane);
    unsigned char *to = plane_at(&c->now, plane);

    for (size_t y = 0; y < c->now.size[DOWN]; y++, to += width * size) {
        if (rows[y] == OUTSIDE || run.first == run.end) {
            rfi_element_fill(to, width * size, fill, size);
            continue;
        }

        const unsigned char *row = top + (size_t)rows[y] * from->size[ACROSS] * size;
        pick(size, row, columns, run.first, fill, to);
        memcpy(to + run.first * size, row + columns[run.first] * size, (run.end - run.first) * size);
        pick(size, row, columns + run.end, width - run.end, fill, to + run.end * size);
    }
}

#if defined(__x86_64__)

/* False if the columns lie too far apart, as they do in shrinking. No window reaches past the input's row. */
static bool plan_window(window *w, const uint32_t *columns, size_t count, uint32_t input_width)
{
    uint32_t start = input_width - WINDOW;

    for (size_t i = 0; i < count; i++)
        if (columns[i] < start)
            start = columns[i];
    w->start = start;
    memset(w->picks, -1, sizeof w->picks);
    for (size_t i = 0; i < count; i++) {
        if (columns[i] == OUTSIDE)
            continue;
        if (columns[i] - start >= WINDOW)
            return false;
        w->picks[i] = (int8_t)(columns[i] - start);
    }
    return true;
}

/* A row's last window spills into the next row, which is written later, or into the canvas's slack. */
AVX2 static void shuffle_plane(const planes *from, const canvas *c, size_t plane, const window *windows, char fill)
{
    const size_t width = c->now.size[ACROSS], height = c->now.size[DOWN], stride = from->size[ACROSS];
    const uint32_t *rows = rows_in(c);
    const __m128i filled = _mm_set1_epi8(fill);
    const unsigned char *top = plane_at(from, plane);
    unsigned char *to = plane_at(&c->now, plane);

    for (size_t y = 0; y < height; y++, to += width) {
        if (rows[y] == OUTSIDE) {
            for (size_t x = 0; x < width; x += WINDOW)
                _mm_storeu_si128((void *)(to + x), filled);
            continue;
        }

        const unsigned char *row = top + rows[y] * stride;
        const window *w = windows;
        for (size_t x = 0; x < width; x += WINDOW, w++) {
            const __m128i picks = _mm_loadu_si128((const void *)w->picks);
            const __m128i picked = _mm_shuffle_epi8(_mm_loadu_si128((const void *)(row + w->start)), picks);

            _mm_storeu_si128((void *)(to + x), _mm_blendv_epi8(picked, filled, picks));
        }
    }
}

/* False, with nothing written, if the pass does not lend itself to this. */
static bool shuffle_planes(const planes *from, const canvas *c, const fill_element *fill)
{
    window *windows = (void *)(c->scratch.data + windows_offset(c->now.size));
    const size_t width = c->now.size[ACROSS];

    if (from->element_size != 1 || from->size[ACROSS] < WINDOW)
        return false;
    for (size_t x = 0; x < width; x += WINDOW)
        if (!plan_window(&windows[x / WINDOW], columns_in(c) + x, min_u64(WINDOW, width - x), from->size[ACROSS]))
            return false;
    for (size_t plane = 0; plane < from->count; plane++)
        shuffle_plane(from, c, plane, windows, (char)*fill_of_plane(fill, plane));
    return true;
}

#else

static bool shuffle_planes(const planes *from, const canvas *c, const fill_element *fill)
{
    (void)from, (void)c, (void)fill;
    return false;
}

#endif

rf_status rfi_remap(const planes *from, canvas *to, const pass *p, const fill_element *fill, cpu_level cpu,
                    rf_error *error)
{
    const uint32_t *size = p->steps[p->count - 1].size;

    if (!rfi_bytes_reserve(&to->scratch, windows_offset(size) + divide_up(size[ACROSS], WINDOW) * sizeof(window)))
        return rfi_error_no_memory(error);
    RETURN_ON_ERROR(rfi_canvas_renew(to, size, from->count, from->element_size, error));
    trace(columns_in(to), p, ACROSS, from->size[ACROSS]);
    trace(rows_in(to), p, DOWN, from->size[DOWN]);
    if (cpu == CPU_AVX2 && shuffle_planes(from, to, fill))
        return RF_OK;
    for (size_t plane = 0; plane < from->count; plane++)
        copy_plane(from, to, plane, fill_of_plane(fill, plane));
    return RF_OK;
}

void rfi_remap_refill(const canvas *c, const fill_element *fill)
{
    const uint32_t *columns = columns_in(c), *rows = rows_in(c);
    const size_t size = c->now.element_size;
    unsigned char *to = c->now.data;

    for (size_t plane = 0; plane < c->now.count; plane++)
        for (size_t y = 0; y < c->now.size[DOWN]; y++)
            for (size_t x = 0; x < c->now.size[ACROSS]; x++, to += size)
                if (rows[y] == OUTSIDE || columns[x] == OUTSIDE)
                    memcpy(to, fill_of_plane(fill, plane), size);
}
