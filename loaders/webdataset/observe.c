#include "observe.h"

#include <string.h>

#include "base/error.h"
#include "base/type.h"
#include "base/utf8.h"

typedef struct {
    observation *seen;
    member_decoder decoder;
    key_history keys;
    bool holds_archives;
    uint64_t budget; /* the bytes of content that are left to look at */

    /* Where it looks at every sample. */
    header_pass pass;
    kept_entries *kept; /* or NULL */
    entry_maker maker;
} observer;

/* The members of the sample at hand. */
typedef struct {
    bool filled[MOST_FIELDS];
    bool stood_in[MOST_FIELDS];
    uint64_t count;
    uint64_t adjacency_bits;
} sample_members;

/* ---- Values ---- */

/* A float holds every integer of half its size. */
static rf_dtype float_for(rf_dtype dtype)
{
    if (dtype_is_float(dtype))
        return dtype;
    if (rf_dtype_size(dtype) == 1)
        return RF_FLOAT16;
    return rf_dtype_size(dtype) == 2 ? RF_FLOAT32 : RF_FLOAT64;
}

static rf_dtype signed_for(rf_dtype dtype)
{
    if (dtype_is_signed(dtype))
        return dtype;
    if (rf_dtype_size(dtype) == 1)
        return RF_INT16;
    return rf_dtype_size(dtype) == 2 ? RF_INT32 : RF_INT64;
}

/* As numpy.promote_types(), except that integers stay integers. A number that would change is a bad sample. */
static rf_dtype promoted(rf_dtype a, rf_dtype b)
{
    if (a == b || b == RF_BOOL)
        return a;
    if (a == RF_BOOL)
        return b;
    if (dtype_is_float(a) || dtype_is_float(b)) {
        a = float_for(a);
        b = float_for(b);
    } else if (dtype_is_signed(a) != dtype_is_signed(b)) {
        a = signed_for(a);
        b = signed_for(b);
    }
    return rf_dtype_size(a) >= rf_dtype_size(b) ? a : b;
}

static rf_status observe_array(observer *o, group_reader *g, size_t index, rf_error *error)
{
    rf_field *field = &o->seen->layout->fields[index];
    rf_field found;

    RETURN_ON_ERROR(rfi_member_describe_array(&o->decoder, g, &found, error));
    found.name = field->name;
    if (field->dtype == RF_BYTES)
        *field = found;
    if (found.ndim != field->ndim) {
        o->seen->facts[index].has_unlike_arrays = true;
        return RF_OK;
    }
    field->dtype = promoted(field->dtype, found.dtype);
    for (int i = 0; i < found.ndim; i++)
        if (field->shape[i] != found.shape[i])
            field->shape[i] = RF_VARIABLE;
    return RF_OK;
}

static rf_status observe_number(observer *o, group_reader *g, size_t index, rf_error *error)
{
    cell_number n;

    RETURN_ON_ERROR(rfi_member_number(&o->decoder, g, &n, error));
    if (n.is_float)
        o->seen->facts[index].has_floats = true;
    else if (n.magnitude > UINT64_C(1) << 53)
        o->seen->layout->fields[index].has_big_integers = true;
    return RF_OK;
}

/* A bad member is met in its turn. */
static rf_status observe_value(observer *o, group_reader *g, size_t index, rf_error *error)
{
    const field_plan *plan = &o->seen->layout->plans[index];
    rf_status status = RF_OK;

    if (plan->type == AS_ARRAY)
        status = observe_array(o, g, index, error);
    else if (plan->type == AS_INTEGER && !plan->typed)
        status = observe_number(o, g, index, error);
    return status == RF_ERR_SAMPLE ? RF_OK : status;
}

/* ---- Samples ---- */

static bool can_name_a_field(const char *extension)
{
    return *extension && strncmp(extension, "__", 2) != 0 && utf8_is_valid(extension, strlen(extension));
}

/* `*r` is NULL if the member is not wanted. */
static rf_status find_route(const observation *seen, const group_reader *g, const route **r, bool *stands_in,
                            rf_error *error)
{
    sample_layout *l = seen->layout;

    *r = rfi_sample_layout_find(l, g->extension, stands_in);
    if (*r || l->chosen || !can_name_a_field(g->extension))
        return RF_OK;

    const rf_status status = rfi_sample_layout_add_extension(l, g->extension, seen->options, error);
    if (status != RF_OK)
        rfi_error_prefix(error, "%s", g->tar.input.content.file->name);
    *r = rfi_sample_layout_route(l, g->extension);
    return status;
}

static rf_status observe_member(observer *o, group_reader *g, sample_members *members, rf_error *error)
{
    const route *r;
    bool stands_in;

    if (o->seen->samples == 0)
        rfi_name_list_add(&o->seen->extensions, g->extension);
    RETURN_ON_ERROR(find_route(o->seen, g, &r, &stands_in, error));
    o->holds_archives |= strcmp(g->extension, "tar") == 0;
    members->count++;
    members->adjacency_bits |= rfi_adjacency_bit(o->seen->layout, g->extension);
    if (!r) {
        rfi_entry_leave_out(&o->maker, g);
        return RF_OK;
    }
    if (members->filled[r->field] && (stands_in || members->stood_in[r->field]))
        return RF_AGAIN;
    members->filled[r->field] = true;
    members->stood_in[r->field] = stands_in;
    return observe_value(o, g, r->field, error);
}

static rf_status note_if_half(observer *o, const group_reader *g, uint64_t bits, rf_error *error)
{
    rf_error *half = &o->seen->half;
    rf_error reason;

    if (half->status != RF_OK)
        return RF_OK;

    const rf_status status = rfi_adjacency_take_in(&o->keys, g, bits, &reason);
    if (status == RF_ERR_SAMPLE)
        rf_error_set(half, RF_ERR_FORMAT, "%s: %s", rfi_groups_describe(g).text, reason.message);
    return status == RF_OK || status == RF_ERR_SAMPLE ? RF_OK : rfi_error_copy(error, &reason);
}

static size_t number_of(const observer *o, const group_reader *g)
{
    return (size_t)(g->tar.input.content.file - o->seen->data->list.files);
}

static rf_status observe_sample(observer *o, group_reader *g, rf_error *error)
{
    observation *seen = o->seen;
    sample_members members = {0};
    rf_status status;

    if (o->pass.data)
        rfi_header_pass_advance(&o->pass, g);
    RETURN_ON_ERROR(rfi_groups_next(g, error));
    rfi_entry_begin(&o->maker, g);
    for (status = rfi_groups_member(g, error); status == RF_OK; status = rfi_groups_member(g, error))
        RETURN_ON_ERROR(observe_member(o, g, &members, error));
    if (status != RF_END)
        return status;
    for (size_t i = 0; i < seen->layout->count; i++)
        seen->facts[i].found += members.filled[i];
    if (o->kept)
        rfi_kept_entries_add(o->kept, number_of(o, g), &o->maker.entry, rfi_entry_size(seen->layout));
    seen->samples++;
    seen->lone_members += members.count == 1;
    return note_if_half(o, g, members.adjacency_bits, error);
}

/* ---- Ranges ---- */

/*
 * Without an index, the first block that has a header's checksum is taken for one. It may be in the middle of a sample,
 * so that sample is passed. Where members are archives themselves, it may be one of theirs.
 */
static rf_status enter_range(const observer *o, group_reader *g, const content_range *range, rf_error *error)
{
    if (range->begin == 0)
        return RF_OK;
    if (o->holds_archives)
        return RF_END;
    RETURN_ON_ERROR(rfi_tar_find_header(&g->tar, range->begin, range->begin + range->size, error));
    return rfi_groups_pass(g, error);
}

static rf_status observe_samples(observer *o, group_reader *g, const content_range *range, rf_error *error)
{
    const uint64_t size = min_u64(range->size, o->budget);

    RETURN_ON_ERROR(enter_range(o, g, range, error));
    do
        RETURN_ON_ERROR(observe_sample(o, g, error));
    while (groups_place(g) - range->begin < size);
    return RF_OK;
}

static rf_status observe_range(observer *o, const content_range *range, rf_error *error)
{
    group_reader g;

    rfi_groups_open(&g, range->content);
    o->maker = (entry_maker){0};

    const rf_status status = observe_samples(o, &g, range, error);
    const bool has_ended = status != RF_OK || groups_place(&g) == RF_UNLIMITED;
    if (o->budget != RF_UNLIMITED)
        o->budget -= min_u64(o->budget, has_ended ? g.tar.input.position : groups_place(&g));
    if (o->kept && status >= RF_OK)
        rfi_kept_entries_end_file(o->kept, number_of(o, &g));
    rfi_groups_close(&g);
    rfi_key_history_free(&o->keys);

    /* Damage is reported in its turn, after the samples before it. */
    return status == RF_END || (status == RF_ERR_FORMAT && o->seen->samples > 0) ? RF_OK : status;
}

rf_status rfi_tar_observe(observation *seen, const inference_ranges *ranges, rf_error *error)
{
    observer o = {.seen = seen, .decoder.max_bytes = seen->options->max_record_bytes, .budget = ranges->budget};
    rf_status status = RF_OK;

    if (ranges->whole) {
        rfi_header_pass_begin(&o.pass, seen->data);
        o.kept = seen->options->kept;
    }
    if (o.kept) /* by a try that has failed */
        rfi_kept_entries_free(o.kept);
    while (status == RF_OK && seen->ranges_read < ranges->count && (o.budget > 0 || seen->samples == 0)) {
        if (!ranges->whole || !seen->options->request->remote) /* or else the pass reads ahead for itself */
            rfi_inference_look_ahead(ranges, seen->ranges_read, false);
        status = observe_range(&o, &ranges->at[seen->ranges_read++], error);
    }
    rfi_member_decoder_free(&o.decoder);
    rfi_header_pass_free(&o.pass);
    return status;
}
