/* Sources side by side. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "graph/member_input.h"
#include "graph/pairing.h"
#include "graph/rebuild.h"

static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    combiner *w = context;
    rf_status status = RF_OK;

    for (size_t i = 0; status == RF_OK && i < w->of->count; i++)
        status = rfi_combiner_fill(w, i, indices, count, rows, 0);
    return status;
}

/* Sources are cut into parts at different samples, so only their plain orders from the start are sure to match. */
static rf_status open_whole(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    combiner *w = context;
    input_set *set = *iterator = rfi_members_new(w, shard, w->of->count, error);

    if (!set)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < set->count; i++)
        set->inputs[i].shard.shuffle = false;
    return RF_OK;
}

static rf_status refuse_end(rf_sample *sample, size_t ended, size_t other, uint64_t length)
{
    return rf_sample_fail(sample, RF_ERR_FORMAT,
                          "cannot zip: source %zu ends after %" PRIu64
                          " samples but source %zu goes on; do they belong together?",
                          ended, length, other);
}

/* A bad sample is reported at once, so the sources after its own have yet to pass over their parts of it. */
static rf_status catch_up(input_set *set, rf_sample *sample)
{
    for (size_t i = 1; i < set->count; i++) {
        member_input *f = &set->inputs[i];
        const rf_status status = f->taken < set->inputs[0].taken ? rfi_member_skip(set, f, sample) : RF_OK;
        if (status != RF_OK)
            return status == RF_END ? refuse_end(sample, i, 0, f->taken) : status;
    }
    return RF_OK;
}

static rf_status check_all_end(input_set *set, rf_sample *sample)
{
    for (size_t i = 1; i < set->count; i++) {
        const rf_status status = rfi_member_skip(set, &set->inputs[i], sample);
        if (status != RF_END)
            return status == RF_OK ? refuse_end(sample, 0, i, set->inputs[0].taken) : status;
    }
    return RF_END;
}

static rf_status next(void *iterator, rf_sample *sample)
{
    input_set *set = iterator;
    rf_status status = catch_up(set, sample);

    for (size_t i = 0; status == RF_OK && i < set->count; i++)
        if ((status = rfi_member_next(set, &set->inputs[i], sample, 0)) == RF_END)
            return i ? refuse_end(sample, i, 0, set->inputs[i].taken) : check_all_end(set, sample);
    return status;
}

static const char *name_at(const char *const *names, size_t index)
{
    return names ? names[index] : NULL;
}

/* For a message: the source's name, or else its place. */
static rf_error call_source(const char *const *names, size_t index)
{
    rf_error text;

    if (name_at(names, index))
        rf_error_set(&text, RF_OK, "`%s`", names[index]);
    else
        rf_error_set(&text, RF_OK, "source %zu", index);
    return text;
}

static rf_status find_length(const combination *c, const char *const *names, uint64_t *length, rf_error *error)
{
    size_t known = 0;

    *length = RF_UNKNOWN;
    for (size_t i = 0; i < c->count; i++) {
        const uint64_t own = c->members[i].info->length;
        if (*length == RF_UNKNOWN) {
            *length = own;
            known = i;
        } else if (own != RF_UNKNOWN && own != *length) {
            const rf_error called = call_source(names, i), first = call_source(names, known);
            return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                          "%s has %" PRIu64 " samples but %s has %" PRIu64 "; do they belong together?",
                                          first.message, *length, called.message, own);
        }
    }
    return RF_OK;
}

static bool is_endless(const combination *c, size_t index)
{
    return c->members[index].source->base->endless;
}

static rf_status check_ends(const combination *c, const char *const *names, rf_error *error)
{
    for (size_t i = 1; i < c->count; i++) {
        if (is_endless(c, i) == is_endless(c, 0))
            continue;

        const rf_error endless = call_source(names, is_endless(c, i) ? i : 0);
        const rf_error other = call_source(names, is_endless(c, i) ? 0 : i);
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                      "%s never ends but %s does; take a slice of it that is as long", endless.message,
                                      other.message);
    }
    return RF_OK;
}

static bool crops_audio_at_random(const rf_source *step)
{
    return step->moves_at_random && strcmp(step->name, "decode_audio") == 0;
}

static bool moves_images_at_random(const rf_source *step)
{
    return step->moves_at_random && !crops_audio_at_random(step);
}

/* Whether two sources have a step that passes the test. It gives what they are called. */
static bool find_two(const combination *c, const char *const *names, bool (*test)(const rf_source *step),
                     rf_error called[2])
{
    size_t count = 0;

    for (size_t i = 0; i < c->count && count < 2; i++)
        if (rfi_source_holds(c->members[i].source, test))
            called[count++] = call_source(names, i);
    return count == 2;
}

/* Each source has its own random numbers, so an image and its mask would get different crops. */
static rf_status check_alignment(const combination *c, const char *const *names, rf_error *error)
{
    rf_error called[2];

    if (find_two(c, names, crops_audio_at_random, called))
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                      "%s and %s each crop their audio at random, so they would not line up. Zip them "
                                      "undecoded, and then apply decode_audio with a list of both as `field`, which "
                                      "crops them at one place. Where the crops should differ, apply it once for each",
                                      called[0].message, called[1].message);
    if (!find_two(c, names, moves_images_at_random, called))
        return RF_OK;
    rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                           "%s and %s each crop, flip or turn their images at random, so they would not line up. Zip "
                           "them without that, and then augment: ",
                           called[0].message, called[1].message);
    rfi_error_add_reason(error, RF_REASON_UNALIGNED_ZIP,
                         "apply the stage `augment` with {\"recipe\":[...],\"images\":\"image\",\"masks\":[\"mask\"]}. "
                         "For several views of one image, use its option `views`. Where the sources should differ, "
                         "apply it once for each, with that field as `images`");
    return RF_ERR_ARGUMENT;
}

/* An earlier source that lines up with it has been compared with the rest. */
static rf_status check_files(const combination *c, const char *const *names, size_t index, rf_error *error)
{
    file_pairing found = {.verdict = FILES_UNRELATED};

    for (size_t i = 0; i < index && found.verdict == FILES_UNRELATED; i++) {
        RETURN_ON_ERROR(rfi_pair_files(c->members[i].source, c->members[index].source, &found, error));
        if (found.verdict != FILES_MISPAIRED)
            continue;

        const rf_error first = call_source(names, i), second = call_source(names, index);
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                      "the files of %s and %s are named alike, but in their sorted order %s would be "
                                      "paired with %s. List the pairs in a table, such as a CSV file with a column of "
                                      "paths for each, and apply read_files to those columns",
                                      first.message, second.message, found.files[0], found.files[1]);
    }
    return RF_OK;
}

static rf_status add_field(combination *c, member *m, const char *source_name, size_t field, rf_error *error)
{
    const rf_field *own = &m->info->fields[field];
    const bool keeps_name = !source_name || m->info->field_count > 1;
    char *name;
    rf_status status;

    if (asprintf(&name, "%s%s%s", source_name ? source_name : "", source_name && keeps_name ? "." : "",
                 keeps_name ? own->name : "") < 0)
        return rfi_error_no_memory(error);
    m->places[field] = combination_field_count(c);
    if (rfi_combination_find_field(c, name) < m->places[field])
        status = rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                        "two fields would be called `%s`; give the sources different names", name);
    else
        status = rfi_combination_add_field(c, own, name, error);
    free(name);
    return status;
}

static rf_source *zip_over(const rf_source *base, rf_source *const *sources, rf_error *error);

static rf_source *publish(combination *c, uint64_t length, rf_error *error)
{
    c->over = zip_over;
    if (!rfi_combination_is_iterable(c))
        return rfi_combination_publish_map(c, (rf_map_spec){.length = length, .get_batch = get_batch}, error);

    const rf_iterable_spec spec = {.length = length, .open = open_whole, .next = next};
    return rfi_combination_publish_iterable(c, rfi_members_spec(spec), (stream_traits){.endless = is_endless(c, 0)},
                                            error);
}

static rf_source *zip_over(const rf_source *base, rf_source *const *sources, rf_error *error)
{
    const combination *old = base->combination;
    combination *c = rfi_combination_new("zip", sources, old->count, 0, error);

    if (!c)
        return NULL;
    for (member *m = c->members; m < c->members + c->count; m++) {
        for (size_t field = 0; field < m->info->field_count; field++) {
            m->places[field] = combination_field_count(c);

            const char *name = combination_field(old, m->places[field])->name;
            if (rfi_combination_add_field(c, &m->info->fields[field], name, error) != RF_OK)
                return rfi_combination_abandon(c);
        }
    }
    return publish(c, base->info.length, error);
}

rf_source *rf_source_zip(rf_source *const *sources, const char *const *names, size_t count, rf_error *error)
{
    combination *c = rfi_combination_new("zip", sources, count, 0, error);
    uint64_t length;

    if (!c)
        return NULL;

    rf_status status = find_length(c, names, &length, error);
    if (status == RF_OK)
        status = check_ends(c, names, error);
    if (status == RF_OK)
        status = check_alignment(c, names, error);
    for (size_t i = 1; status == RF_OK && i < count; i++)
        status = check_files(c, names, i, error);
    for (size_t i = 0; i < count; i++)
        for (size_t field = 0; status == RF_OK && field < c->members[i].info->field_count; field++)
            status = add_field(c, &c->members[i], name_at(names, i), field, error);
    if (status != RF_OK)
        return rfi_combination_abandon(c);
    return publish(c, length, error);
}
