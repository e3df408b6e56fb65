/* Walks a source's graph, to number its stages and to name its sources. */
#include "graph/outline.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "graph/combination.h"

/* Larger data is not read again only to number a bad record. */
#define MOST_COUNTED_BYTES (256 * MIB)

const rf_source *rfi_source_input(const rf_source *base, size_t index)
{
    if (base->combination)
        return index < base->combination->count ? base->combination->members[index].source : NULL;
    return index == 0 ? base->input : NULL;
}

rf_source *rfi_source_with_input(rf_source *source, const rf_source *input)
{
    if (source)
        source->input = input;
    return source;
}

rf_source *rfi_source_with_locator(rf_source *source, record_locator *locate)
{
    if (source)
        source->locate = locate;
    return source;
}

typedef struct {
    outline *outline;
    size_t mixes; /* that have been met */
    uint32_t divisions;
} walk;

static size_t count_nodes(const rf_source *source) /* NOLINT(misc-no-recursion): as deep as wrappers nest */
{
    size_t count = source_own_nodes(source);

    for (size_t i = 0; rfi_source_input(source->base, i); i++)
        count += count_nodes(rfi_source_input(source->base, i));
    return count;
}

/* NO_NAME if memory runs out. */
static uint32_t name_for(walk *w, const char *path)
{
    outline *o = w->outline;
    const char *name = *path ? path : "data";

    /* The members of one mix have different names, so a large mix needs no search. */
    const size_t oldest = w->mixes == 1 && *path && o->name_count > 2 ? o->name_count - 1 : 0;
    for (size_t i = o->name_count; i-- > oldest;)
        if (strcmp(o->names[i], name) == 0)
            return (uint32_t)i;
    o->names[o->name_count] = strdup(name);
    return o->names[o->name_count] ? (uint32_t)o->name_count++ : NO_NAME;
}

static bool add_source(walk *w, const rf_source *source, const char *path, outline_node place);

/* NOLINTNEXTLINE(misc-no-recursion): as deep as wrappers nest */
static bool add_input(walk *w, const rf_source *base, size_t index, const char *path, outline_node place)
{
    const rf_source *input = rfi_source_input(base, index);
    char number[24], *longer;

    if (!base->mixes)
        return add_source(w, input, path, place);
    snprintf(number, sizeof number, "%zu", index);

    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a mix has a combination */
    const char *name = base->combination->members[index].name;
    if (asprintf(&longer, "%s%s%s", path, *path ? "/" : "", name ? name : number) < 0)
        return false;

    const bool added = add_source(w, input, longer, place);
    free(longer);
    return added;
}

/* `place` has the depth, and says whether the source has a division and whether its transforms run in a shard. */
static bool add_source(walk *w, const rf_source *source, const char *path, /* NOLINT(misc-no-recursion): the same */
                       outline_node place)
{
    outline *o = w->outline;
    const rf_source *base = source->base;
    const size_t first = o->count, own = source_own_nodes(source);
    const bool is_divided = place.division != NO_DIVISION;

    place.division = NO_DIVISION;
    for (size_t i = 0; i < own; i++, source = source->inner) {
        place.source = source;
        o->nodes[o->count++] = place;
    }
    if (is_divided)
        o->nodes[o->count - 1].division = w->divisions++;
    o->nodes[o->count - 1].in_shard |= base->info.iterable;
    w->mixes += base->mixes;

    const outline_node beneath = {.depth = place.depth + (base->combination && base->combination->count > 1),
                                  .division = is_divided && source_has_members(base) ? 0 : NO_DIVISION,
                                  .in_shard = place.in_shard || (base->info.iterable && !base->defers)};
    uint32_t name = NO_NAME;
    for (size_t i = 0; rfi_source_input(base, i); i++) {
        const outline_node *input = &o->nodes[o->count];

        if (!add_input(w, base, i, path, beneath))
            return false;
        name = !base->mixes && (i == 0 || input->name == name) ? input->name : NO_NAME;
    }
    if (!rfi_source_input(base, 0)) {
        name = name_for(w, path);
        if (name == NO_NAME)
            return false;
    }
    for (outline_node *node = o->nodes + first; node < o->nodes + first + own; node++) {
        node->end = (uint32_t)o->count;
        node->name = name;
    }
    return true;
}

rf_status rfi_outline_init(outline *o, const rf_source *source, rf_error *error)
{
    const size_t count = count_nodes(source);

    *o = (outline){.nodes = calloc(count, sizeof *o->nodes), .names = calloc(count, sizeof *o->names)};
    if (!o->nodes || !o->names || !add_source(&(walk){.outline = o}, source, "", (outline_node){0}))
        return rfi_error_no_memory(error);
    return RF_OK;
}

void rfi_outline_free(outline *o)
{
    for (size_t i = 0; i < o->name_count; i++)
        free(o->names[i]);
    free((void *)o->names);
    free(o->nodes);
    *o = (outline){0};
}

/* Follows an index down to the source that holds its sample, or for a zip to the first. */
static const rf_source *find_holder(const rf_source *source, uint64_t *index)
{
    for (const combination *c = source->base->combination; c; c = source->base->combination)
        source = c->members[c->follow ? c->follow(c, index) : 0].source;
    return source->base;
}

void rfi_outline_name_record(const rf_source *root, record_origin origin, rf_error *error)
{
    const rf_source *holder = NULL;
    const char *file = NULL;
    uint64_t number = RF_UNKNOWN;
    outline all;

    if (rfi_outline_init(&all, root, NULL) == RF_OK && origin.node < all.count && all.nodes[origin.node].source)
        holder = find_holder(all.nodes[origin.node].source, &origin.address.record);
    rfi_outline_free(&all);
    if (!holder || !holder->locate)
        return;

    const bool is_counted = !holder->info.iterable || holder->info.part_lengths;
    const bool is_near = is_counted || (!holder->layout.remote && holder->stored_bytes <= MOST_COUNTED_BYTES);
    holder->locate(holder->lifecycle.context, origin.address, &file, is_near ? &number : NULL, NULL);
    if (file && number != RF_UNKNOWN)
        rfi_error_suffix(error, " (record %" PRIu64 " of %s)", number, file);
    else if (file)
        rfi_error_suffix(error, " (in %s)", file);
}
