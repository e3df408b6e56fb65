/* Arrays whose first axis counts the samples: chooses the fields, and checks every file against the first. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "../table/layout.h"
#include "base/error.h"
#include "files.h"

const stage *const rfi_array_stages[] = {&rfi_stage_columns, NULL};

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
static rf_status find_member(const array_piece *piece, const char *name, member_place *at, rf_error *error)
{
    name_list known = {0};
    member_place listed = {0};

    for (size_t left = count_members(piece); left > 0; left--, *at = next_place(piece, *at))
        if (strcmp(member_at(piece, *at)->name, name) == 0)
            return RF_OK;
    for (size_t left = count_members(piece); left > 0; left--, listed = next_place(piece, listed))
        rfi_name_list_add(&known, member_at(piece, listed)->name);
    return rf_error_set(error, RF_ERR_FORMAT, "%s lacks the first file's `%s`, and has %s: %s", file_name(piece), name,
                        known.text, alike);
}

static rf_status list_members(const array_piece *piece, column_list *members, rf_error *error)
{
    member_place at = {0};

    for (size_t left = count_members(piece); left > 0; left--, at = next_place(piece, at))
        RETURN_ON_ERROR(rfi_columns_add(members, &(rf_field){.name = member_at(piece, at)->name}, error));
    return rfi_columns_sort(members, error);
}

static rf_status name_fields(array_set *set, const column_list *members, const size_t *chosen, size_t count,
                             rf_error *error)
{
    member_place at = {0};

    RETURN_ON_ERROR(rfi_array_set_add_fields(set, count, error));
    for (size_t i = 0; i < count; i++, at = next_place(set->pieces, at)) {
        RETURN_ON_ERROR(find_member(set->pieces, members->at[chosen[i]].name, &at, error));
        set->fields[i].name = member_at(set->pieces, at)->name;
    }
    return RF_OK;
}

/* Gives the set a field, with just a name, for each member of the first file that the options need. */
static rf_status choose_fields(array_files *files, const open_request *r, rf_error *error)
{
    array_set *set = &files->set;
    column_list members = {.partial = files->has_unopened_arrays};
    size_t *chosen = NULL, count = 0;
    rf_status status = list_members(set->pieces, &members, error);

    if (status == RF_OK)
        status = rfi_layout_choose(&members, r, file_name(set->pieces), &chosen, &count, error);
    if (status == RF_OK)
        status = name_fields(set, &members, chosen, count, error);
    set->gives_origins = columns_are_converted(r);
    free(chosen);
    rfi_columns_free(&members);
    return status;
}

/* Files may differ in their rows, byte order and memory order, and in nothing that a sample shows. */
static rf_status check_alike(const array_set *set, const array_piece *piece, const rf_field *expected,
                             const rf_field *found, rf_error *error)
{
    if (found->dtype == expected->dtype && found->ndim == expected->ndim &&
        memcmp(found->shape, expected->shape, sizeof found->shape) == 0)
        return RF_OK;
    return rf_error_set(error, RF_ERR_FORMAT, "%s has `%s` as %s but %s has `%s` as %s: %s", file_name(set->pieces),
                        expected->name, rfi_type_text(expected).text, file_name(piece), found->name,
                        rfi_type_text(found).text, alike);
}

static rf_status describe_piece(array_set *set, array_piece *piece, bool chosen, rf_error *error)
{
    member_place at = {0};

    if (!chosen && count_members(piece) != set->field_count)
        return rf_error_set(error, RF_ERR_FORMAT, "%s has %zu fields but %s has %zu: %s", file_name(set->pieces),
                            set->field_count, file_name(piece), count_members(piece), alike);
    for (size_t i = 0; i < set->field_count; i++, at = next_place(piece, at)) {
        rf_field field;

        RETURN_ON_ERROR(find_member(piece, set->fields[i].name, &at, error));
        RETURN_ON_ERROR(
            rfi_region_describe(&piece->regions[at.region], member_at(piece, at), &field, &piece->views[i], error));
        if (piece == set->pieces)
            set->fields[i] = field;
        RETURN_ON_ERROR(check_alike(set, piece, &set->fields[i], &field, error));
        piece->views[i].region = at.region;
    }
    return RF_OK;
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

rf_status rfi_array_files_as_rows(array_files *files, const open_request *r, rf_error *error)
{
    array_set *set = &files->set;

    RETURN_ON_ERROR(choose_fields(files, r, error));
    for (size_t i = 0; i < set->piece_count; i++) {
        RETURN_ON_ERROR(describe_piece(set, &set->pieces[i], r->fields != NULL, error));
        RETURN_ON_ERROR(measure_rows(&set->pieces[i], error));
    }
    RETURN_ON_ERROR(rfi_array_files_reach(files, r, r->iterable, error));
    return rfi_array_files_finish(files, r, 0, error);
}
