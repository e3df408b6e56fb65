#include "loader/random_leaf.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <zlib.h>

#include "base/hash.h"

enum { MOST_FILES = 5, MOST_PARTS = 60, MOST_FILLING = 6000 };

const rf_field leaf_fields[] = {{.name = "id", .dtype = RF_INT64}, {.name = "filling", .dtype = RF_TEXT}};
static const rf_field twin_field = {.name = "twin", .dtype = RF_INT64};

static uint64_t random_state, next_number, longest_filling;
static _Atomic int64_t *calls_to_live;
static pid_t test_process;
static rf_error error;

void seed_choices(uint64_t seed)
{
    random_state = hash_mix(seed);
}

uint64_t below(uint64_t bound)
{
    return hash_mix(random_state += HASH_GOLDEN) % bound;
}

const char *printed(const char *format, ...)
{
    enum { ROOM = 2048 };
    char *text = test_memory(ROOM);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, ROOM, format, arguments);
    va_end(arguments);
    return text;
}

/* ---- Samples --------------------------------------------------------------------------------------------------- */

/* A row that was copied from a reused block, or from two, would have another number's filling. */
static size_t make_filling(uint64_t value, char text[MOST_FILLING])
{
    const uint64_t hash = hash_mix(value % ONE_TRANSFORM);
    const size_t size = hash % longest_filling;

    memset(text, 'a' + (int)((hash >> 32) % 26), size);
    return size;
}

turn read_tree_batch(const rf_batch *batch)
{
    const uint64_t *values = rf_batch_data(batch, ID);
    const char *fillings = rf_batch_data(batch, FILLING);
    const int64_t *offsets = rf_batch_offsets(batch, FILLING);
    turn t = {.epoch = rf_batch_epoch(batch), .size = rf_batch_size(batch), .real = rf_batch_real_size(batch)};
    char expected[MOST_FILLING];

    t.rows = test_memory((t.size + 1) * sizeof *t.rows);
    for (size_t i = 0; i < t.size; i++) {
        const size_t size = make_filling(values[i], expected);

        require(offsets[i + 1] - offsets[i] == (int64_t)size && memcmp(fillings + offsets[i], expected, size) == 0);
        t.rows[i] = (row){.value = values[i] % ONE_DRAW, .id = rf_batch_ids(batch)[i], .draw = values[i] / ONE_DRAW};
    }
    return t;
}

void kill_in_callback(uint64_t calls)
{
    *calls_to_live = (int64_t)calls;
}

void count_call(void)
{
    if (*calls_to_live > 0 && getpid() != test_process && --*calls_to_live == 0)
        raise(SIGKILL);
}

item_list new_list(size_t room)
{
    return (item_list){.items = test_memory((room + 1) * sizeof(item))};
}

item_list joined(item_list head, item_list tail)
{
    item_list all = new_list(head.count + tail.count);

    while (all.count < head.count + tail.count) {
        all.items[all.count] = all.count < head.count ? head.items[all.count] : tail.items[all.count - head.count];
        all.count++;
    }
    return all;
}

item_list good_items(item_list list)
{
    item_list good = new_list(list.count);

    for (size_t i = 0; i < list.count; i++)
        if (!list.items[i].bad)
            good.items[good.count++] = list.items[i];
    return good;
}

/* ---- Leaves ---------------------------------------------------------------------------------------------------- */

static item_list fresh_items(size_t count)
{
    const uint64_t bad_one_in = one_in(3) ? 2 + below(20) : 0;
    item_list list = new_list(count);

    for (; list.count < count; list.count++)
        list.items[list.count] = (item){.value = next_number++, .bad = bad_one_in && one_in(bad_one_in)};
    return list;
}

/* Cuts a length into parts that are even, or skewed and often empty. Returns where each begins, and the last ends. */
static const uint64_t *cut(uint64_t length, size_t parts)
{
    uint64_t *starts = test_memory((parts + 1) * sizeof *starts);
    const bool even = one_in(2);

    for (size_t i = 1; i < parts; i++) {
        const uint64_t left = length - starts[i - 1];
        starts[i] = even ? length * i / parts : starts[i - 1] + below(left / (one_in(4) ? 1 : parts) + 1);
    }
    starts[parts] = length;
    return starts;
}

static const char *write_lines(const item *items, size_t count, bool compressed)
{
    static unsigned files;
    const char *path = scratch_path(printed("%u.jsonl%s", files++, compressed ? ".gz" : ""));
    gzFile file = gzopen(path, compressed ? "w1" : "wT");
    char filling[MOST_FILLING];

    require(file);
    for (const item *it = items; it < items + count; it++) {
        const int size = (int)make_filling(it->value, filling);
        gzprintf(file, "{\"id\":%" PRIu64 ",\"filling\":\"%.*s\"%s\n", it->value, size, filling, it->bad ? "" : "}");
    }
    require(gzclose(file) == Z_OK);
    return path;
}

static tree files_leaf(item_list list, bool by_index)
{
    const size_t count = 1 + below(MOST_FILES);
    const uint64_t *starts = cut(list.count, count);
    const uint64_t thirds_compressed = by_index ? 0 : below(4);
    const char *paths[MOST_FILES];

    /* Files that have only bad records do not open. */
    if (list.count)
        list.items[below(list.count)].bad = false;
    for (size_t i = 0; i < count; i++)
        paths[i] = write_lines(list.items + starts[i], starts[i + 1] - starts[i], below(3) < thirds_compressed);

    const char *options = printed("{\"mode\":\"%s\",\"fields\":[\"id\",\"filling\"],"
                                  "\"types\":{\"id\":\"int64\",\"filling\":\"text\"}}",
                                  by_index ? "map" : "iterable");
    return (tree){.source = rf_source_open_many(paths, count, options, NULL, &error),
                  .text = printed("%s(%zu in %zu, %d/3 gzip)", by_index ? "indexed_files" : "files", list.count, count,
                                  (int)thirds_compressed),
                  .list = list};
}

typedef struct {
    item_list list;
    const uint64_t *starts;
    bool is_twin;
} callback_data;

typedef struct {
    const callback_data *data;
    uint64_t at, end;
} place;

static rf_status get(void *context, uint64_t index, rf_sample *sample)
{
    const callback_data *data = context;
    const item *it = &data->list.items[index];
    char filling[MOST_FILLING];

    count_call();
    rf_sample_write(sample, ID, &it->value, sizeof it->value);
    if (data->is_twin)
        return RF_OK;
    if (it->bad)
        return rf_sample_fail(sample, RF_ERR_SAMPLE, "bad on purpose");
    return rf_sample_write(sample, FILLING, filling, make_filling(it->value, filling));
}

static rf_status open_part(void *context, const rf_shard *shard, void **iterator, rf_error *failure)
{
    const callback_data *data = context;
    place *p = *iterator = malloc(sizeof *p);

    if (!p)
        return rf_error_set(failure, RF_ERR_MEMORY, "out of memory");
    *p = (place){data, data->starts[shard->part], data->starts[shard->part + 1]};
    return RF_OK;
}

static rf_status next(void *iterator, rf_sample *sample)
{
    place *p = iterator;

    return p->at < p->end ? get((void *)p->data, p->at++, sample) : RF_END;
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *failure)
{
    (void)failure;
    *cursor = &((place *)iterator)->at;
    *size = sizeof(uint64_t);
    return RF_OK;
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *failure)
{
    (void)failure;
    memcpy(&((place *)iterator)->at, cursor, size);
    return RF_OK;
}

tree callback_leaf(item_list list, bool by_index, bool is_twin)
{
    callback_data *data = test_memory(sizeof *data);
    const rf_field *own = is_twin ? &twin_field : leaf_fields;
    const size_t field_count = is_twin ? 1 : COUNT_OF(leaf_fields);

    *data = (callback_data){.list = list, .is_twin = is_twin};
    if (by_index) {
        const rf_map_spec spec = {
            .fields = own, .field_count = field_count, .context = data, .length = list.count, .get = get};
        return (tree){.source = map_source(spec), .text = printed("map(%zu)", list.count), .list = list};
    }

    const size_t parts = one_in(3) ? below(2) : 2 + below(MOST_PARTS);
    const bool seeks = one_in(2), counted = !one_in(3);
    uint64_t lengths[MOST_PARTS + 1];

    data->starts = cut(list.count, max_u64(parts, 1));
    for (size_t i = 0; i < parts; i++)
        lengths[i] = data->starts[i + 1] - data->starts[i];

    const rf_iterable_spec spec = {.fields = own,
                                   .field_count = field_count,
                                   .context = data,
                                   .length = counted ? list.count : 0,
                                   .parts = parts,
                                   .part_lengths = counted && parts ? lengths : NULL,
                                   .replayable = true,
                                   .open = open_part,
                                   .next = next,
                                   .close = free,
                                   .tell = seeks ? tell : NULL,
                                   .seek = seeks ? seek : NULL};
    return (tree){.source = iterable_source(spec),
                  .text = printed("stream(%zu in %zu%s%s)", list.count, parts, seeks ? ", seeks" : "",
                                  counted ? ", counted" : ""),
                  .list = list};
}

tree random_leaf(uint64_t scale, bool by_index)
{
    const item_list list = fresh_items(below(one_in(8) ? 4 : 2 * scale));
    tree leaf = one_in(2) ? files_leaf(list, by_index) : callback_leaf(list, by_index, false);

    require_msg(leaf.source, "%s: %s", leaf.text, error.message);
    leaf.has_bad_index = by_index && good_items(list).count < list.count;
    return leaf;
}

uint64_t samples_in_leaves(void)
{
    return next_number;
}

void prepare_leaves(void)
{
    test_process = getpid();
    calls_to_live = shared_memory(sizeof *calls_to_live);

    /* Long rows make batches that workers assemble even with no transform, and data that is read in slices. */
    longest_filling = one_in(4) ? MOST_FILLING : 1 + below(100);
}
