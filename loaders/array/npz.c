/* NumPy's .npz: a zip archive of .npy files, which are read side by side. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../table/layout.h"
#include "archive.h"
#include "base/error.h"
#include "files.h"

#define ENDING ".npy"
enum { ENDING_SIZE = sizeof ENDING - 1, MOST_ARRAYS = 4096 };

enum { CHECKSUMS = ARRAY_OPTION_COUNT };

static const option options[] = {ARRAY_OPTIONS, [CHECKSUMS] = {.name = "checksums", .type = OPTION_FLAG}, {0}};

static bool names_an_array(const void *name, size_t length)
{
    return length > ENDING_SIZE && memcmp((const char *)name + length - ENDING_SIZE, ENDING, ENDING_SIZE) == 0;
}

/* Whether the field is the array, or may be a member of it. */
static bool is_within(const char *field, const char *array)
{
    return strncmp(field, array, strlen(array)) == 0 && (field[strlen(array)] == '\0' || field[strlen(array)] == '.');
}

static bool is_wanted(const named_columns *named, const char *array)
{
    for (const cJSON *field = named->names->child; field; field = field->next)
        if (is_within(field->valuestring, array) || is_within(array, field->valuestring))
            return true;
    return named->needs_all;
}

static rf_status name_members(array_layout *layout, const char *array, rf_error *error)
{
    for (array_member *member = layout->members; member < layout->members + layout->member_count; member++) {
        char *name;
        if ((layout->structured ? asprintf(&name, "%s.%s", array, member->name) : asprintf(&name, "%s", array)) < 0)
            return rfi_error_no_memory(error);
        free(member->name);
        member->name = name;
    }
    return RF_OK;
}

static rf_status add_array(array_piece *piece, const content *c, zip_directory *d, const zip_entry *entry,
                           rf_error *error)
{
    if (piece->region_count == MOST_ARRAYS)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s: it holds more than %d arrays, and each would be a field; stack them into one, or "
                            "choose with the option `fields`",
                            c->file->name, MOST_ARRAYS);

    array_region *region = rfi_array_piece_add(piece, c, entry->name, error);
    if (!region)
        return RF_ERR_MEMORY;
    RETURN_ON_ERROR(rfi_zip_locate(d, entry, &region->extent, error));
    RETURN_ON_ERROR(rfi_region_open(region, rfi_npy_read_header, NULL, error));
    return name_members(&region->layout, entry->name, error);
}

static bool has_field(const array_piece *piece, const char *name)
{
    for (size_t i = 0; i < piece->region_count; i++)
        for (size_t m = 0; m < piece->regions[i].layout.member_count; m++)
            if (is_within(piece->regions[i].layout.members[m].name, name))
                return true;
    return false;
}

/* Arrays that are not wanted are not looked at, so they may be of any kind. `known` gets the fields of all. */
static rf_status add_arrays(array_piece *piece, const content *c, const named_columns *named, name_list *known,
                            rf_error *error)
{
    zip_directory d;
    zip_entry entry;
    rf_status status = rfi_zip_open(&d, c, error);

    while (status == RF_OK && (status = rfi_zip_next(&d, &entry, error)) == RF_OK) {
        if (!names_an_array(entry.name, strlen(entry.name)))
            continue;
        entry.name[strlen(entry.name) - ENDING_SIZE] = '\0';
        if (!is_wanted(named, entry.name)) {
            rfi_name_list_add(known, entry.name);
        } else if ((status = add_array(piece, c, &d, &entry, error)) == RF_OK) {
            const array_layout *layout = &piece->regions[piece->region_count - 1].layout;
            for (size_t i = 0; i < layout->member_count; i++)
                rfi_name_list_add(known, layout->members[i].name);
        }
    }
    rfi_zip_close(&d);
    return status == RF_END ? RF_OK : status;
}

static rf_status open_archive(array_piece *piece, const content *c, const open_request *r, const named_columns *named,
                              rf_error *error)
{
    name_list known = {0};

    RETURN_ON_ERROR(add_arrays(piece, c, named, &known, error));
    if (!known.text[0])
        return rf_error_set(error, RF_ERR_FORMAT, "%s: the archive holds no .npy file", c->file->name);
    for (const cJSON *field = named->names->child; field; field = field->next)
        if (!has_field(piece, field->valuestring))
            return rfi_refuse_column(r, c->file->name, field->valuestring, &known, error);
    return RF_OK;
}

/* A deflated member can only be read from its start, which checks it anyway. */
static rf_status check_stored_members(const array_piece *piece, rf_error *error)
{
    for (size_t i = 0; i < piece->region_count; i++)
        if (!piece->regions[i].extent.deflated)
            RETURN_ON_ERROR(rfi_extent_check(&piece->regions[i].extent, error));
    return RF_OK;
}

static rf_status open_archives(array_files *files, const open_request *r, rf_error *error)
{
    const bool checksums = cJSON_IsTrue(option_value(r->options, &options[CHECKSUMS]));
    named_columns named;
    rf_status status = rfi_columns_named(&named, r, error);

    files->has_unopened_arrays = !named.needs_all;
    for (size_t i = 0; status == RF_OK && i < files->set.piece_count; i++) {
        dataset_look_ahead(files->data, i, LOOK_AHEAD_PAGE, LOOK_AHEAD_PIECE + LOOK_AHEAD_PAGE);
        status = open_archive(&files->set.pieces[i], &files->data->contents[i], r, &named, error);
        if (status == RF_OK && checksums)
            status = check_stored_members(&files->set.pieces[i], error);
    }
    cJSON_Delete(named.names);
    return status;
}

static rf_status prepare(driver_source *source, open_request *r, rf_error *error)
{
    array_files *files = (array_files *)source;

    RETURN_ON_ERROR(rfi_array_files_init(files, source->data.list.count, error));
    RETURN_ON_ERROR(open_archives(files, r, error));
    return rfi_array_files_as_rows(files, r, error);
}

/* Other things are zip archives too. */
static bool recognise(const unsigned char *head, size_t size)
{
    size_t length;
    const unsigned char *name = rfi_zip_first_name(head, size, &length);

    return name && names_an_array(name, length);
}

static const char *const endings[] = {".npz", NULL};

const format rfi_format_npz = {.name = "npz",
                               .endings = endings,
                               .options = options,
                               .stages = rfi_array_stages,
                               .recognise = recognise,
                               .type = &rfi_array_files_type,
                               .prepare = prepare};
