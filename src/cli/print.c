#include "cli/print.h"

#include <string.h>

static void print_integer(FILE *to, uint64_t magnitude, bool negative)
{
    char digits[24], *at = digits + sizeof digits;

    do
        *--at = (char)('0' + magnitude % 10);
    while (magnitude /= 10);
    if (negative)
        *--at = '-';
    while (at < digits + sizeof digits)
        putc_unlocked(*at++, to);
}

static void print_signed(FILE *to, int64_t value)
{
    print_integer(to, value < 0 ? -(uint64_t)value : (uint64_t)value, value < 0);
}

static void print_element(FILE *to, rf_dtype dtype, const void *element)
{
    switch (dtype) {
    case RF_BOOL:
        fputs_unlocked(*(const uint8_t *)element ? "true" : "false", to);
        break;
    case RF_INT8:
        print_signed(to, *(const int8_t *)element);
        break;
    case RF_INT16:
        print_signed(to, *(const int16_t *)element);
        break;
    case RF_INT32:
        print_signed(to, *(const int32_t *)element);
        break;
    case RF_INT64:
        print_signed(to, *(const int64_t *)element);
        break;
    case RF_UINT8:
        print_signed(to, *(const uint8_t *)element);
        break;
    case RF_UINT16:
        print_signed(to, *(const uint16_t *)element);
        break;
    case RF_UINT32:
        print_signed(to, *(const uint32_t *)element);
        break;
    case RF_UINT64:
        print_integer(to, *(const uint64_t *)element, false);
        break;
    default:
        print_float(to, dtype, element);
    }
}

/* Nested lists of `shape`, from elements that are laid out as `room`, which padding can make larger. */
static void print_array(FILE *to, rf_dtype dtype, const char *data, int ndim, const int64_t *shape, const int64_t *room)
{
    const char *starts[RF_MAX_DIMS + 1] = {data};
    size_t strides[RF_MAX_DIMS];
    int64_t done[RF_MAX_DIMS] = {0};

    for (int axis = ndim - 1; axis >= 0; axis--)
        strides[axis] = axis == ndim - 1 ? rf_dtype_size(dtype) : strides[axis + 1] * (size_t)room[axis + 1];
    for (int axis = 0; axis >= 0;) {
        if (axis >= ndim) {
            print_element(to, dtype, starts[axis--]);
        } else if (done[axis] < shape[axis]) {
            putc_unlocked(done[axis] ? ',' : '[', to);
            starts[axis + 1] = starts[axis] + (size_t)done[axis] * strides[axis];
            done[axis++]++;
        } else {
            fputs_unlocked(shape[axis] ? "]" : "[]", to);
            done[axis--] = 0;
        }
    }
}

void print_string(FILE *to, const char *text, size_t size)
{
    static const char *const escapes[] = {
        ['\t'] = "\\t", ['\n'] = "\\n", ['\r'] = "\\r", ['"'] = "\\\"", ['\\'] = "\\\\"};

    putc_unlocked('"', to);
    for (size_t i = 0; i < size; i++) {
        const unsigned char c = (unsigned char)text[i];
        if (c <= '\\' && escapes[c])
            fputs_unlocked(escapes[c], to);
        else if (c < ' ' || c == 0x7F)
            fprintf(to, "\\u%04x", c);
        else
            putc_unlocked(c, to);
    }
    putc_unlocked('"', to);
}

static void print_base64(FILE *to, const unsigned char *data, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

    putc_unlocked('"', to);
    for (size_t start = 0; start < size; start += 3) {
        uint32_t group = 0;
        for (size_t i = start; i < start + 3; i++)
            group = group << 8 | (i < size ? data[i] : 0);
        for (size_t i = 0; i < 4; i++)
            putc_unlocked(start + i <= size ? digits[group >> (18 - 6 * i) & 0x3F] : '=', to);
    }
    putc_unlocked('"', to);
}

/* Text that is JSON already, less its spaces, and with NaN and Infinity as in any other field. */
static void print_json(FILE *to, const char *text, size_t size)
{
    bool in_string = false;

    for (size_t i = 0; i < size; i++) {
        const char c = text[i];
        if (in_string || c == '"') {
            putc_unlocked(c, to);
            if (c == '\\' && i + 1 < size)
                putc_unlocked(text[++i], to);
            in_string ^= c == '"';
        } else if (c == 'N' || c == 'I') {
            fputs_unlocked(c == 'N' ? "null" : INFINITY_TEXT, to);
            i += strlen(c == 'N' ? "NaN" : "Infinity") - 1;
        } else if (c > ' ') {
            putc_unlocked(c, to);
        }
    }
}

size_t padding_before(const rf_batch *batch, size_t index, size_t row)
{
    size_t count, before = 0;
    const rf_field *field = &rf_batch_fields(batch, &count)[index];
    const int64_t *shapes = rf_batch_row_shapes(batch, index);
    int64_t padded[RF_MAX_DIMS + 1];

    if (!field->pad_left || !shapes)
        return 0;

    const size_t ndim = (size_t)rf_batch_shape(batch, index, padded) - 1;
    for (size_t d = 0; d < ndim; d++)
        before = before * (size_t)padded[d + 1] + (size_t)(padded[d + 1] - shapes[row * ndim + d]);
    return before;
}

void print_value(FILE *to, const rf_batch *batch, size_t index, size_t row)
{
    size_t count;
    const rf_field *field = &rf_batch_fields(batch, &count)[index];
    const bool *nulls = rf_batch_nulls(batch, index);
    const int64_t *offsets = rf_batch_offsets(batch, index), *row_shapes = rf_batch_row_shapes(batch, index);
    const size_t start = offsets
                             ? ((size_t)offsets[row] + padding_before(batch, index, row)) * rf_dtype_size(field->dtype)
                             : rf_batch_bytes(batch, index) / rf_batch_size(batch) * row;
    const char *data = (const char *)rf_batch_data(batch, index) + start;

    if (nulls && nulls[row]) {
        fputs_unlocked("null", to);
    } else if (field->dtype == RF_BYTES) {
        print_base64(to, (const unsigned char *)data, (size_t)row_shapes[row]);
    } else if (field->dtype == RF_TEXT) {
        (field->json ? print_json : print_string)(to, data, (size_t)row_shapes[row]);
    } else {
        const int64_t *shape = row_shapes ? row_shapes + row * (size_t)field->ndim : field->shape;
        int64_t padded[RF_MAX_DIMS + 1];

        rf_batch_shape(batch, index, padded);
        print_array(to, field->dtype, data, field->ndim, shape, field->padded ? padded + 1 : shape);
    }
}

void print_sample(FILE *to, const rf_batch *batch, size_t row)
{
    size_t count;
    const rf_field *fields = rf_batch_fields(batch, &count);

    putc_unlocked('{', to);
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            putc_unlocked(',', to);
        print_string(to, fields[i].name, strlen(fields[i].name));
        putc_unlocked(':', to);
        print_value(to, batch, i, row);
    }
    fputs_unlocked("}\n", to);
}
