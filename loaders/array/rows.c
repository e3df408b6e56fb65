/* Arrays whose first axis counts the samples: chooses the fields, and checks every file against the first. */
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "files.h"

static const char alike[] = "arrays that are read one after another must be alike; zip them to read them side by side";

typedef struct {
    size_t region, member;
} member_place;

static const char *file_name(const array_piece *piece)
{
    return piece->regions->extent.content->file->name;
}

static const array_member *member_at(const array_piece *piece, member_place at)
{
    return &piece->regions[at.region].layout.members[at.member];
}

/* The next member, and after the last the first. */
static member_place next_place(const array_piece *piece, member_place at)
{
    if (++at.member < piece->regions[at.region].layout.member_count)
        return at;
    return (member_place){.region = (at.region + 1) % piece->region_count};
}

static size_t count_members(const array_piece *piece)
{
    size_t count = 0;

    for (size_t i = 0; i < piece->region_count; i++)
        count += piece->regions[i].layout.member_count;
    return count;
}

/* It searches from `*at` on, since fields are mostly wanted in the order in which they are stored. */
static rf_status find_member(const array_piece *piece, const char *name, bool chosen, member_place *at, rf_error *error)
{
    name_list known = {0};
    member_place listed = {0};

    for (size_t left = count_members(piece); left > 0; left--, *at = next_place(piece, *at))
        if (strcmp(member_at(piece, *at)->name, name) == 0)
            return RF_OK;
    for (size_t left = count_members(piece); left > 0; left--, listed = next_place(piece, listed))
        rfi_name_list_add(&known, member_at(piece, listed)->name);
    if (chosen)
        return rfi_refuse_field(file_name(piece), name, &known, error);
    return rf_error_set(error, RF_ERR_FORMAT, "%s lacks the first file's `%s`, and has %s: %s", file_name(piece), name,
                        known.text, alike);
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
static rf_status check_alike(const array_set *set, const array_piece *piece, const rf_field *expected,
                             const rf_field *found, rf_error *error)
{
    if (found->dtype == expected->dtype && found->ndim == expected->ndim &&
        memcmp(found->shape, expected->shape, sizeof found->shape) == 0)
        return RF_OK;

    const rf_error first = spell_field(expected), other = spell_field(found);
    return rf_error_set(error, RF_ERR_FORMAT, "%s has %s but %s has %s: %s", file_name(set->pieces), first.message,
                        file_name(piece), other.message, alike);
}

static rf_status describe_piece(array_set *set, array_piece *piece, const cJSON *chosen, rf_error *error)
{
    const bool first = piece == set->pieces;
    const cJSON *choice = chosen ? chosen->child : NULL;
    member_place at = {0};
    rf_status status = RF_OK;

    if (!chosen && count_members(piece) != set->field_count)
        return rf_error_set(error, RF_ERR_FORMAT, "%s has %zu fields but %s has %zu: %s", file_name(set->pieces),
                            set->field_count, file_name(piece), count_members(piece), alike);
    for (size_t i = 0; status == RF_OK && i < set->field_count; i++, at = next_place(piece, at)) {
        rf_field field;

        if (choice || !first)
            status = find_member(piece, choice ? choice->valuestring : set->fields[i].name, choice, &at, error);
        if (status == RF_OK)
            status = rfi_region_describe(&piece->regions[at.region], member_at(piece, at),
                                         first ? &set->fields[i] : &field, &piece->views[i], error);
        if (status == RF_OK && !first)
            status = check_alike(set, piece, &set->fields[i], &field, error);
        piece->views[i].region = at.region;
        choice = choice ? choice->next : NULL;
    }
    return status;
}

static rf_status refuse_lengths(const array_piece *piece, rf_error *error)
{
    name_list lengths = {0};
    rf_error entry;

    for (const array_region *region = piece->regions; region < piece->regions + piece->region_count; region++) {
        rf_error_set(&entry, RF_OK, "`%s` has %" PRIu64, region->layout.members->name, region_rows(region));
        rfi_name_list_add(&lengths, entry.message);
    }
    return rf_error_set(error, RF_ERR_FORMAT,
                        "%s: its arrays differ in their rows (%s); choose some of one length with the option `fields`",
                        file_name(piece), lengths.text);
}

static rf_status measure_rows(array_piece *piece, rf_error *error)
{
    piece->rows = region_rows(piece->regions);
    for (array_region *region = piece->regions; region < piece->regions + piece->region_count; region++) {
        if (region_rows(region) != piece->rows)
            return refuse_lengths(piece, error);
        region->stride = region->layout.item_size;
        for (int axis = 1; axis < region->layout.shape.ndim; axis++)
            region->stride *= region->layout.shape.sizes[axis];
        region->span = region->stride;
    }
    return RF_OK;
}

rf_source *rfi_array_files_as_rows(array_files *files, open_request *r, rf_error *error)
{
    array_set *set = &files->set;
    rf_source *source = NULL;
    rf_status status = rfi_array_set_add_fields(
        set, r->fields ? (size_t)cJSON_GetArraySize(r->fields) : count_members(set->pieces), error);

    for (size_t i = 0; status == RF_OK && i < set->piece_count; i++)
        if ((status = describe_piece(set, &set->pieces[i], r->fields, error)) == RF_OK)
            status = measure_rows(&set->pieces[i], error);
    if (status == RF_OK && rfi_array_files_reach(files, r, r->iterable, error) == RF_OK)
        source = rfi_array_files_publish(files, r, 0, error);
    if (!source)
        rfi_array_files_free(files);
    return source;
}
