/* Takes a mask through a sample's steps in its stored dtype, which is often the smallest, and converts it last. */
#include "stages/image/geometry/masks.h"

#include "base/element.h"
#include "base/error.h"
#include "base/type.h"
#include "stages/image/geometry/passes.h"

/* ---- Types ----------------------------------------------------------------------------------------------------- */

/* Which of an array's dimensions is the height. The width is the next. */
static int height_dimension(const rf_field *field)
{
    return field->ndim == 3 && field->shape[2] != 1;
}

static rf_status check_array(const rf_field *in, rf_error *error)
{
    if (dtype_is_string(in->dtype) || in->ndim < 2 || in->ndim > 3)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the mask `%s` is %s, but must be an encoded image, or an array of [height][width], "
                            "[height][width][1] or [count][height][width]",
                            in->name, rfi_type_text(in).text);
    if (in->ndim == 3 && (in->shape[2] == 3 || in->shape[2] == 4))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the mask `%s` is %s, which has its channels last; turn its colours into class numbers, "
                            "or put the channels first, in a transform before this stage",
                            in->name, rfi_type_text(in).text);
    return RF_OK;
}

/* A rule from `pad` outlasts a change of dtype. */
static rf_status convert_pad_value(const rf_field *in, rf_field *out, rf_error *error)
{
    memset(out->pad_value, 0, sizeof out->pad_value);
    if (rfi_element_store(number_load(in->pad_value, in->dtype), out->dtype, out->pad_value))
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the mask `%s` is padded with a value that %s cannot hold; choose a wider `mask_dtype`",
                        in->name, rf_dtype_name(out->dtype));
}

rf_status rfi_mask_declare(mask_type *type, const rf_field *in, const uint32_t *size, rf_dtype dtype, rf_error *error)
{
    rf_field *out = &type->out;

    type->in = *in;
    if (in->dtype == RF_BYTES) {
        *out = (rf_field){.name = in->name, .dtype = RF_INT64, .ndim = 2, .nullable = in->nullable};
    } else {
        RETURN_ON_ERROR(check_array(in, error));
        *out = *in;
    }
    if (dtype)
        out->dtype = dtype;
    if (!dtype_is_integer(out->dtype))
        out->classes = NULL;

    int64_t *sides = out->shape + height_dimension(in);
    sides[0] = size[DOWN] ? (int64_t)size[DOWN] : RF_VARIABLE;
    sides[1] = size[ACROSS] ? (int64_t)size[ACROSS] : RF_VARIABLE;
    return convert_pad_value(in, out, error);
}

mask rfi_mask_of_array(const mask_type *type, const void *data, const int64_t *shape)
{
    const int height = height_dimension(&type->in);
    const planes values = {.data = (unsigned char *)data,
                           .size = {(uint32_t)shape[height + 1], (uint32_t)shape[height]},
                           .count = height ? (size_t)shape[0] : 1,
                           .element_size = rf_dtype_size(type->in.dtype)};

    return (mask){values, type->in.dtype};
}

void rfi_mask_shape(const mask_type *type, const mask *m, const uint32_t *size, int64_t *shape)
{
    const int height = height_dimension(&type->in);

    if (type->out.ndim == 3)
        shape[height ? 0 : 2] = (int64_t)m->values.count;
    shape[height] = size[DOWN];
    shape[height + 1] = size[ACROSS];
}

/* ---- Converting ------------------------------------------------------------------------------------------------ */

/* A fraction may be rounded to a narrower float. An integer may be a class, and so must stay what it is. */
static bool store_value(cell_number value, rf_dtype dtype, void *to)
{
    if (!rfi_element_store(value, dtype, to))
        return false;
    if (value.is_float || !dtype_is_float(dtype))
        return true;
    return number_as_float(number_load(to, dtype)) == number_as_float(value);
}

static rf_status refuse_value(const char *what, double value, rf_dtype dtype, rf_error *error)
{
    return rf_error_set(error, RF_ERR_SAMPLE,
                        "the mask's %s %.17g does not fit %s; choose a `mask_dtype` that holds it", what, value,
                        rf_dtype_name(dtype));
}

/* The compiler makes vectors of a loop of fixed length. */
static INLINE void widen_as(rf_dtype stored, size_t stored_size, rf_dtype dtype, size_t size,
                            const unsigned char *restrict from, size_t count, unsigned char *restrict to)
{
    enum { BLOCK = 16 };
    size_t done = 0;

    for (; done + BLOCK <= count; done += BLOCK)
        for (size_t i = 0; i < BLOCK; i++)
            number_store(number_load(from + (done + i) * stored_size, stored), dtype, to + (done + i) * size);
    for (; done < count; done++)
        number_store(number_load(from + done * stored_size, stored), dtype, to + done * size);
}

/* The usual conversions, in which every value fits. False for any other. */
static INLINE bool widen(rf_dtype stored, size_t stored_size, rf_dtype dtype, const void *from, size_t count, void *to)
{
    if (dtype == RF_INT64)
        widen_as(stored, stored_size, RF_INT64, sizeof(int64_t), from, count, to);
    else if (dtype == RF_INT32)
        widen_as(stored, stored_size, RF_INT32, sizeof(int32_t), from, count, to);
    else if (dtype == RF_FLOAT32)
        widen_as(stored, stored_size, RF_FLOAT32, sizeof(float), from, count, to);
    else
        return false;
    return true;
}

static rf_status convert(const mask *m, rf_dtype dtype, unsigned char *to, rf_error *error)
{
    const size_t stored_size = m->values.element_size, size = rf_dtype_size(dtype);
    const size_t count = m->values.count * m->values.size[ACROSS] * m->values.size[DOWN];
    const unsigned char *from = m->values.data;

    if (m->dtype == dtype) {
        memcpy(to, from, count * size);
        return RF_OK;
    }
    if ((m->dtype == RF_UINT8 || m->dtype == RF_BOOL) && widen(RF_UINT8, 1, dtype, from, count, to))
        return RF_OK;
    if (m->dtype == RF_UINT16 && widen(RF_UINT16, 2, dtype, from, count, to))
        return RF_OK;
    for (size_t i = 0; i < count; i++) {
        const cell_number value = number_load(from + i * stored_size, m->dtype);

        if (!store_value(value, dtype, to + i * size))
            return refuse_value("value", number_as_float(value), dtype, error);
    }
    return RF_OK;
}

static rf_status convert_into_canvas(mask *m, rf_dtype dtype, canvas *work, rf_error *error)
{
    RETURN_ON_ERROR(rfi_canvas_renew(work, m->values.size, m->values.count, rf_dtype_size(dtype), error));
    RETURN_ON_ERROR(convert(m, dtype, work->now.data, error));
    *m = (mask){work->now, dtype};
    return RF_OK;
}

/* ---- Moving ---------------------------------------------------------------------------------------------------- */

static cell_number fill_number(double fill)
{
    if (fabs(fill) < 0x1p53 && fill == trunc(fill))
        return number_of_signed((int64_t)fill);
    return number_of_float(fill);
}

rf_status rfi_mask_check_fill(const mask_type *type, double fill, rf_error *error)
{
    fill_element element;

    if (store_value(fill_number(fill), type->out.dtype, element.bytes))
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the fill %.17g does not fit %s, the dtype of the mask `%s`; choose a `mask_dtype` that holds "
                        "it, or give masks a fill of their own, as in {\"image\":128,\"mask\":0}",
                        fill, rf_dtype_name(type->out.dtype), type->in.name);
}

static rf_status move(mask *m, const pass *p, const fill_element *fill, canvas *work, rf_error *error)
{
    if (p->warps) {
        step nearest = p->steps[0];

        nearest.warp.interpolation = NEAREST;
        RETURN_ON_ERROR(rfi_warp(&m->values, work, &nearest, fill, cpu_best(), error));
    } else {
        RETURN_ON_ERROR(rfi_remap(&m->values, work, p, fill, cpu_best(), error));
    }
    m->values = work->now;
    return RF_OK;
}

static rf_status take_pass(mask *m, const pass *p, rf_dtype dtype, canvas *work, rf_error *error)
{
    const cell_number value = fill_number(p->fill ? p->fill->mask : 0);
    fill_element delivered = {0}, stored = {0};

    if (!store_value(value, dtype, delivered.bytes))
        return refuse_value("fill", number_as_float(value), dtype, error);
    if (m->dtype == dtype)
        return move(m, p, &delivered, work, error);
    if (!value.is_float && store_value(value, m->dtype, stored.bytes))
        return move(m, p, &stored, work, error);

    /* Only the output's dtype holds the fill, as with -100 around a mask of bytes. */
    if (p->warps) {
        RETURN_ON_ERROR(convert_into_canvas(m, dtype, work, error));
        return move(m, p, &delivered, work, error);
    }
    RETURN_ON_ERROR(move(m, p, &(fill_element){0}, work, error));
    RETURN_ON_ERROR(convert_into_canvas(m, dtype, work, error));
    rfi_remap_refill(work, &delivered);
    return RF_OK;
}

rf_status rfi_mask_render(const mask_type *type, const mask *m, const step *steps, size_t count, canvas *work, void *to,
                          rf_error *error)
{
    mask moved = *m;

    if (m->values.count == 0)
        return RF_OK;
    for (size_t done = 0; done < count;) {
        if (!step_moves_pixels(&steps[done])) {
            done++;
            continue;
        }

        const pass p = rfi_pass_next(steps + done, count - done);
        RETURN_ON_ERROR(take_pass(&moved, &p, type->out.dtype, work, error));
        done += p.count;
    }
    return convert(&moved, type->out.dtype, to, error);
}
