/* NumPy's .npz: a zip archive of .npy files, which are read side by side. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

/* Whether the field is the array, or may be a member of its type. */
static bool is_within(const char *field, const char *array)
{
    return strncmp(field, array, strlen(array)) == 0 && (field[strlen(array)] == '\0' || field[strlen(array)] == '.');
}

static bool is_wanted(const cJSON *chosen, const char *array)
{
    for (const cJSON *field = chosen ? chosen->child : NULL; field; field = field->next)
        if (is_within(field->valuestring, array))
            return true;
    return !chosen;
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
    rf_status status = region ? rfi_zip_locate(d, entry, &region->extent, error) : RF_ERR_MEMORY;
    if (status == RF_OK)
        status = rfi_region_open(region, rfi_npy_read_header, NULL, error);
    return status == RF_OK ? name_members(&region->layout, entry->name, error) : status;
}

static bool has_field(const array_piece *piece, const char *name)
{
    for (size_t i = 0; i < piece->region_count; i++)
        for (size_t m = 0; m < piece->regions[i].layout.member_count; m++)
            if (strcmp(piece->regions[i].layout.members[m].name, name) == 0)
                return true;
    return false;
}

/* Arrays that are not wanted are not looked at, so they may be of any kind. `known` gets the fields of all. */
static rf_status add_arrays(array_piece *piece, const content *c, const cJSON *chosen, name_list *known,
                            rf_error *error)
{
    zip_directory d;
    zip_entry entry;
    rf_status status = rfi_zip_open(&d, c, error);

    while (status == RF_OK && (status = rfi_zip_next(&d, &entry, error)) == RF_OK) {
        if (!names_an_array(entry.name, strlen(entry.name)))
            continue;
        entry.name[strlen(entry.name) - ENDING_SIZE] = '\0';
        if (!is_wanted(chosen, entry.name)) {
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

static rf_status open_archive(array_piece *piece, const content *c, const cJSON *chosen, rf_error *error)
{
    name_list known = {0};
    const rf_status status = add_arrays(piece, c, chosen, &known, error);

    if (status != RF_OK)
        return status;
    if (!known.text[0])
        return rf_error_set(error, RF_ERR_FORMAT, "%s: the archive holds no .npy file", c->file->name);
    for (const cJSON *field = chosen ? chosen->child : NULL; field; field = field->next)
        if (!has_field(piece, field->valuestring))
            return rfi_refuse_field(c->file->name, field->valuestring, &known, error);
    return RF_OK;
}

/* A deflated member can only be read from its start, which checks it anyway. */
static rf_status check_stored_members(const array_piece *piece, rf_error *error)
{
    rf_status status = RF_OK;

    for (size_t i = 0; status == RF_OK && i < piece->region_count; i++)
        if (!piece->regions[i].extent.deflated)
            status = rfi_extent_check(&piece->regions[i].extent, error);
    return status;
}

static rf_source *open_npz(open_request *r, rf_error *error)
{
    const bool checksums = cJSON_IsTrue(option_value(r->options, &options[CHECKSUMS]));
    array_files *files = rfi_array_files_new(r, r->data.list.count, error);

    for (size_t i = 0; files && i < files->set.piece_count; i++) {
        array_piece *piece = &files->set.pieces[i];

        if (open_archive(piece, &files->data.contents[i], r->fields, error) != RF_OK ||
            (checksums && check_stored_members(piece, error) != RF_OK)) {
            rfi_array_files_free(files);
            return NULL;
        }
    }
    return files ? rfi_array_files_as_rows(files, r, error) : NULL;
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
                               .has_map_mode = true,
                               .recognise = recognise,
                               .open = open_npz};
