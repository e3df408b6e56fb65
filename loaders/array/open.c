/* Opening arrays: checks every file against its header and against the first, and brings the data within reach. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "array.h"
#include "base/error.h"
#include "set.h"

typedef struct {
    const file *file;
    array_layout layout;
    mapping memory;
    bool mapped; /* the memory is the file itself, and not a copy */
    const unsigned char *items;
    uint64_t first_row, rows; /* within the source */
    uint64_t row_items;
} array_file;

typedef struct {
    array_set set;
    dataset data;
    array_file *files;
    size_t file_count;
    size_t *members; /* which one each field is */
    size_t field_count;
    uint64_t length;
} array_source;

/* Data up to this size is copied rather than mapped: it takes no time, and nothing done to the files can then matter.
 */
#define MOST_BYTES_TO_COPY (16 * MIB)

/* Multiplies `*size` by the sizes from axis `from` on. False if that leaves what memory could hold. */
static bool multiply_sizes(const array_shape *shape, int from, uint64_t *size)
{
    for (int axis = from; axis < shape->ndim; axis++)
        if (__builtin_mul_overflow(*size, shape->sizes[axis], size) || *size > INT64_MAX ||
            shape->sizes[axis] > INT64_MAX)
            return false;
    return true;
}

static rf_status refuse_size(rf_error *error)
{
    return rf_error_set(error, RF_ERR_FORMAT, "the header is damaged: it describes an array of 2^63 bytes or more");
}

rf_status rfi_array_add_member(array_layout *layout, array_member member, rf_error *error)
{
    member.offset = layout->item_size;
    if (!multiply_sizes(&member.shape, 0, &member.size) || member.size > INT64_MAX - layout->item_size)
        return refuse_size(error);
    layout->item_size += member.size;
    if (!member.name)
        return RF_OK;

    array_member *members = reallocarray(layout->members, layout->member_count + 1, sizeof *members);
    if (members)
        layout->members = members;
    if (!members || !(member.name = strdup(member.name)))
        return rfi_error_no_memory(error);
    members[layout->member_count++] = member;
    return RF_OK;
}

rf_status rfi_array_read_header(input *in, void *data, size_t size, rf_error *error)
{
    size_t got;
    const rf_status status = rfi_input_read(in, data, size, &got, error);

    if (status == RF_END)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "the data ends at byte %" PRIu64 ", within the header; was the download cut short?",
                            in->position);
    return status;
}

static rf_status check_size(const array_file *f, uint64_t promised, uint64_t found, rf_error *error)
{
    if (found < promised)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the header promises %" PRIu64 " rows (%" PRIu64 " bytes) but %" PRIu64
                            " follow; was the download cut short?",
                            f->file->name, f->rows, promised, found);
    if (found > promised)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the header promises %" PRIu64 " rows (%" PRIu64
                            " bytes) but more follow; if the file holds several arrays, save each in its own",
                            f->file->name, f->rows, promised);
    return RF_OK;
}

static rf_status load_items(array_file *f, input *in, uint64_t size, bool copy, rf_error *error)
{
    rf_status status = RF_OK;
    size_t got;

    if (!in->content.codec && (status = check_size(f, size, f->file->size - in->position, error)) != RF_OK)
        return status;
    if (!in->content.codec && !copy) {
        f->mapped = true;
        if ((status = rfi_file_map(f->file, &f->memory, error)) == RF_OK)
            f->items = f->memory.data + in->position;
        return status;
    }

    /* Asking for one byte more reaches the end, where a checksum is. */
    if ((status = rfi_input_load(in, size + 1, &f->memory, &got, error)) < 0)
        return status;
    f->items = f->memory.data;
    return check_size(f, size, got, error);
}

static rf_status measure(array_file *f, uint64_t *size, rf_error *error)
{
    const array_shape *shape = &f->layout.shape;

    f->rows = shape->ndim > 0 ? shape->sizes[0] : 1;
    f->row_items = 1;
    *size = f->layout.item_size;
    if (!multiply_sizes(shape, 1, &f->row_items) || !multiply_sizes(shape, 0, size) ||
        f->rows > INT64_MAX - f->first_row)
        return refuse_size(error);
    return RF_OK;
}

static rf_status open_file(array_file *f, const content *c, array_header_reader *read_header, bool copy,
                           rf_error *error)
{
    input in = input_of(c);
    uint64_t size = 0;
    rf_status status = read_header(&in, &f->layout, error);

    f->file = c->file;
    if (status == RF_OK)
        status = measure(f, &size, error);
    if (status == RF_OK)
        status = load_items(f, &in, size, copy, error);
    else if (!in.failed)
        rfi_error_prefix(error, "%s", f->file->name);
    rfi_input_close(&in);
    return status;
}

/* What one sample of a member is like. The name is the member's own. */
static rf_status describe(const array_file *f, const array_member *member, rf_field *field, rf_error *error)
{
    const array_shape *outer = &f->layout.shape;
    const int outer_ndim = outer->ndim > 0 ? outer->ndim - 1 : 0;
    const char *way_out = f->layout.member_count > 1 ? ", or leave it out with the option `fields`" : "";

    *field = (rf_field){.name = member->name, .dtype = member->dtype, .ndim = outer_ndim + member->shape.ndim};
    if (!member->dtype)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s: `%s` has the type %s, which a batch cannot hold; save it as integers, floats of up to "
                            "64 bits, bools or strings%s",
                            f->file->name, member->name, member->type, way_out);
    if (field->ndim > (member->dtype == RF_BYTES || member->dtype == RF_TEXT ? 0 : RF_MAX_DIMS))
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s: a sample of `%s` has %d dimensions, and the most is %d for numbers and 0 for strings; "
                            "reshape it%s",
                            f->file->name, member->name, field->ndim, RF_MAX_DIMS, way_out);
    for (int i = 0; i < field->ndim; i++)
        field->shape[i] = (int64_t)(i < outer_ndim ? outer->sizes[i + 1] : member->shape.sizes[i - outer_ndim]);
    return RF_OK;
}

static rf_status find_member(const array_file *f, const char *name, size_t *index, rf_error *error)
{
    name_list known = {0};

    for (*index = 0; *index < f->layout.member_count; ++*index) {
        if (strcmp(f->layout.members[*index].name, name) == 0)
            return RF_OK;
        rfi_name_list_add(&known, f->layout.members[*index].name);
    }
    return rfi_refuse_field(f->file->name, name, &known, error);
}

static rf_status choose_fields(array_source *source, const cJSON *chosen, rf_field *fields, rf_error *error)
{
    const array_file *first = &source->files[0];
    const cJSON *name = chosen ? chosen->child : NULL;
    rf_status status = RF_OK;

    for (size_t i = 0; status == RF_OK && i < source->field_count; i++) {
        source->members[i] = i;
        if (name) {
            status = find_member(first, name->valuestring, &source->members[i], error);
            name = name->next;
        }
        if (status == RF_OK)
            status = describe(first, &first->layout.members[source->members[i]], &fields[i], error);
    }
    return status;
}

/* Such as "`data` as uint8[28][28]". */
static rf_error spell_field(const rf_field *field)
{
    rf_error text;

    rf_error_set(&text, RF_OK, "`%s` as %s", field->name, rf_dtype_name(field->dtype));
    for (int i = 0; i < field->ndim; i++)
        rf_error_set(&text, RF_OK, "%s[%" PRId64 "]", text.message, field->shape[i]);
    return text;
}

/* Files may differ in their rows, byte order and memory order, and in nothing that a sample shows. */
static rf_status check_alike(const array_source *source, const array_file *f, const rf_field *fields, rf_error *error)
{
    const array_file *first = &source->files[0];
    const char *way_out = "arrays that are read one after another must be alike; zip them to read them side by side";

    if (f->layout.member_count != first->layout.member_count)
        return rf_error_set(error, RF_ERR_FORMAT, "%s has %zu fields but %s has %zu: %s", first->file->name,
                            first->layout.member_count, f->file->name, f->layout.member_count, way_out);
    for (size_t i = 0; i < source->field_count; i++) {
        rf_field field;
        const rf_status status = describe(f, &f->layout.members[source->members[i]], &field, error);
        if (status != RF_OK)
            return status;
        if (strcmp(field.name, fields[i].name) != 0 || field.dtype != fields[i].dtype || field.ndim != fields[i].ndim ||
            memcmp(field.shape, fields[i].shape, sizeof field.shape) != 0) {
            const rf_error expected = spell_field(&fields[i]), found = spell_field(&field);
            return rf_error_set(error, RF_ERR_FORMAT, "%s has %s but %s has %s: %s", first->file->name,
                                expected.message, f->file->name, found.message, way_out);
        }
    }
    return RF_OK;
}

static rf_status open_files(array_source *source, array_header_reader *read_header, rf_error *error)
{
    const dataset *d = &source->data;

    if (!(source->files = calloc(d->list.count, sizeof *source->files)))
        return rfi_error_no_memory(error);
    source->file_count = d->list.count;
    for (size_t i = 0; i < source->file_count; i++) {
        array_file *f = &source->files[i];
        f->first_row = source->length;

        const rf_status status = open_file(f, &d->contents[i], read_header, d->list.size <= MOST_BYTES_TO_COPY, error);
        if (status != RF_OK)
            return status;
        source->length += f->rows;
    }
    return RF_OK;
}

static void destroy(void *context)
{
    array_source *source = context;

    for (size_t i = 0; i < source->file_count; i++) {
        array_file *f = &source->files[i];
        for (size_t m = 0; m < f->layout.member_count; m++)
            free(f->layout.members[m].name);
        free(f->layout.members);
        rfi_mapping_free(&f->memory);
    }
    free(source->files);
    free(source->members);
    rfi_array_set_free(&source->set);
    rfi_dataset_free(&source->data);
    free(source);
}

static void set_view(array_view *view, const array_file *f, const array_member *member, const rf_field *field)
{
    const array_layout *layout = &f->layout;
    const int ndim = layout->shape.ndim;
    int64_t strides[RF_MAX_DIMS + 1] = {0};
    uint64_t stride = layout->item_size;

    rfi_packed_strides(field, strides + 1);
    for (int i = 0; i < ndim; i++) {
        const int axis = layout->fortran_order ? i : ndim - 1 - i;
        strides[axis] = (int64_t)stride;
        stride *= layout->shape.sizes[axis];
    }
    *view = (array_view){
        .layout = {.dtype = member->dtype, .swapped = member->swapped, .utf32 = member->dtype == RF_TEXT},
        .first = f->items + member->offset,
        .stride = strides[0]};
    view->layout.run = member->size;
    if (!dtype_is_string(member->dtype))
        rfi_row_layout_set(&view->layout, field, strides + 1);
}

static rf_source *publish(array_source *source, request *r, rf_error *error)
{
    const array_publishing how = {r, r->iterable, source->data.fingerprint, destroy};
    array_set *set = &source->set;

    source->field_count = r->fields ? (size_t)cJSON_GetArraySize(r->fields) : source->files[0].layout.member_count;
    source->members = calloc(source->field_count, sizeof *source->members);

    rf_status status = source->members ? rfi_array_set_init(set, source->file_count, source->field_count, error)
                                       : rfi_error_no_memory(error);
    if (status == RF_OK)
        status = choose_fields(source, r->fields, set->fields, error);
    for (size_t i = 0; status == RF_OK && i < source->file_count; i++) {
        const array_file *f = &source->files[i];
        array_piece *piece = &set->pieces[i];

        piece->content = &source->data.contents[i];
        piece->mapped = f->mapped;
        piece->rows = f->rows;
        piece->size = f->rows * f->row_items * f->layout.item_size;
        status = check_alike(source, f, set->fields, error);
        for (size_t m = 0; status == RF_OK && m < set->field_count; m++)
            set_view(&piece->views[m], f, &f->layout.members[source->members[m]], &set->fields[m]);
    }
    return status == RF_OK ? rfi_array_set_publish(set, &how, error) : NULL;
}

rf_source *rfi_array_open(request *r, array_header_reader *read_header, rf_error *error)
{
    array_source *source = calloc(1, sizeof *source);

    if (!source) {
        rfi_error_no_memory(error);
        return NULL;
    }
    source->data = request_take_data(r);

    rf_source *published = open_files(source, read_header, error) == RF_OK ? publish(source, r, error) : NULL;
    if (!published)
        destroy(source);
    return published;
}
