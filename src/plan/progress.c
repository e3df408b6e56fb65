/* Joins and divides the counts of what has been delivered. */
#include "plan/progress.h"

#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "plan/ranks.h"
#include "plan/selection.h"

source_progress *rfi_progress_add(progress_list *list, const char *name)
{
    source_progress *sources = reallocarray(list->sources, list->count + 1, sizeof *sources);

    if (!sources)
        return NULL;
    list->sources = sources;
    sources[list->count] = (source_progress){.name = strdup(name)};
    return sources[list->count].name ? &sources[list->count++] : NULL;
}

/* The search begins where the name is likely to be. */
static source_progress *find(const progress_list *list, const char *name, size_t likely)
{
    for (size_t i = 0; i < list->count; i++) {
        source_progress *source = &list->sources[(likely + i) % list->count];

        if (strcmp(source->name, name) == 0)
            return source;
    }
    return NULL;
}

bool rfi_progress_join(progress_list *list, const progress_list *from)
{
    const bool was_empty = !list->count;

    for (size_t i = 0; i < from->count; i++) {
        const source_progress *other = &from->sources[i];
        source_progress *own = was_empty ? NULL : find(list, other->name, i);

        if (!own)
            own = rfi_progress_add(list, other->name);
        if (!own)
            return false;
        own->samples += other->samples;
        own->tokens += other->tokens;
        own->passes = max_u64(own->passes, other->passes);
        own->earlier_passes = max_u64(own->earlier_passes, other->earlier_passes);
    }
    list->pass = max_u64(list->pass, from->pass);
    return true;
}

void rfi_progress_scale(progress_list *list, uint64_t ranks, uint64_t world_size)
{
    for (size_t i = 0; ranks < world_size && i < list->count; i++) {
        source_progress *source = &list->sources[i];

        source->samples = (uint64_t)((wide_count)source->samples * world_size / ranks);
        source->tokens = (uint64_t)((wide_count)source->tokens * world_size / ranks);
    }
}

void rfi_progress_divide(progress_list *list, uint64_t rank, uint64_t world_size)
{
    for (size_t i = 0; i < list->count; i++) {
        source_progress *source = &list->sources[i];

        source->samples = share_of(source->samples, rank, world_size);
        source->tokens = share_of(source->tokens, rank, world_size);
    }
}

void rfi_progress_free(progress_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->sources[i].name);
    free(list->sources);
    *list = (progress_list){0};
}
