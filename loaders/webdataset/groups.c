/* Telling where one sample of an archive ends and the next begins. */
#include "groups.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"

void rfi_groups_open(group_reader *g, const content *c)
{
    *g = (group_reader){0};
    rfi_tar_open(&g->tar, c);
}

void rfi_groups_close(group_reader *g)
{
    rfi_tar_close(&g->tar);
    rfi_bytes_free(&g->key);
}

void rfi_groups_move(group_reader *g, uint64_t begin, uint64_t end)
{
    rfi_tar_move(&g->tar, begin, end);
    g->waiting = false;
}

/* The first component of the path is like __this__. */
static bool is_metadata(const char *name)
{
    const size_t size = name[0] == '_' && name[1] == '_' ? strcspn(name, "/") : 0;

    return size >= 4 && name[size - 1] == '_' && name[size - 2] == '_';
}

/* Hidden files are passed over in any folder, so that the ._ files of macOS do not cut samples in two. */
static bool split_name(group_reader *g)
{
    char *name = g->tar.member.name, *last = basename(name), *dot = strchr(last, '.');

    if (!dot || dot == last || is_metadata(name))
        return false;
    g->key_size = (size_t)(dot - name);
    g->extension = dot + 1;
    for (char *c = dot + 1; *c; c++)
        if (*c >= 'A' && *c <= 'Z')
            *c += 'a' - 'A';
    return true;
}

/* `*parted` is set if an archive ends on the way. */
static rf_status next_with_key(group_reader *g, bool *parted, rf_error *error)
{
    do {
        RETURN_ON_ERROR(rfi_tar_next(&g->tar, error));
        *parted |= g->tar.member.new_archive;
    } while (!split_name(g));
    return RF_OK;
}

rf_status rfi_groups_next(group_reader *g, rf_error *error)
{
    bool parted = false;

    if (!g->waiting)
        RETURN_ON_ERROR(next_with_key(g, &parted, error));
    g->waiting = true;
    g->offset = g->tar.member.offset;
    return rfi_bytes_assign(&g->key, g->tar.member.name, g->key_size) ? RF_OK : rfi_error_no_memory(error);
}

rf_status rfi_groups_member(group_reader *g, rf_error *error)
{
    bool parted = false;

    if (g->waiting) {
        g->waiting = false;
        return RF_OK;
    }

    RETURN_ON_ERROR(next_with_key(g, &parted, error));
    g->waiting = parted || g->key_size != g->key.size || memcmp(g->tar.member.name, g->key.data, g->key_size) != 0;
    return g->waiting ? RF_END : RF_OK;
}

rf_status rfi_groups_pass(group_reader *g, rf_error *error)
{
    rf_status status = RF_OK;

    RETURN_ON_ERROR(rfi_groups_next(g, error));
    while (status == RF_OK)
        status = rfi_groups_member(g, error);
    return status == RF_END ? RF_OK : status;
}

sample_place rfi_groups_describe(const group_reader *g)
{
    sample_place place;

    snprintf(place.text, sizeof place.text, "%s: sample %.*s at byte %" PRIu64, g->tar.input.content.file->name,
             (int)min_u64(g->key.size, KEY_SHOWN), (const char *)g->key.data, g->offset);
    return place;
}
