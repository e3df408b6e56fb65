#include "plan/mix_history.h"

#include "base/error.h"
#include "plan/cursor.h"
#include "plan/words.h"

/* As bytes: the count of logs, each log, and the floors. A log is a log_head, and each weighting with its head. */
typedef struct {
    uint64_t path, reached, exhausted, weightings;
} log_head;

typedef struct {
    uint64_t from, size;
} weighting_head;

static size_t log_count(const mix_history *h)
{
    return h->logs.size / sizeof(mix_log);
}

static mix_log *log_at(const mix_history *h, size_t index)
{
    return (mix_log *)h->logs.data + index;
}

static size_t weighting_count(const mix_log *log)
{
    return log->weightings.size / sizeof(weighting);
}

static weighting *weighting_at(const mix_log *log, size_t index)
{
    return (weighting *)log->weightings.data + index;
}

mix_log *rfi_history_find(const mix_history *h, uint64_t path)
{
    for (size_t i = 0; i < log_count(h); i++)
        if (log_at(h, i)->path == path)
            return log_at(h, i);
    return NULL;
}

static mix_log *add_log(mix_history *h, uint64_t path)
{
    const mix_log log = {.path = path};

    return rfi_bytes_append(&h->logs, &log, sizeof log) ? log_at(h, log_count(h) - 1) : NULL;
}

/* Adds one that has room for `size` bytes of weights, or returns NULL. */
static weighting *add_weighting(mix_log *log, uint64_t from, size_t size)
{
    const weighting empty = {.from = from};

    if (!rfi_bytes_append(&log->weightings, &empty, sizeof empty))
        return NULL;

    weighting *added = weighting_at(log, weighting_count(log) - 1);
    if (!rfi_bytes_reserve(&added->weights, size))
        return NULL;
    added->weights.size = size;
    return added;
}

mix_log *rfi_history_add(mix_history *h, uint64_t path, const keyed_weight *weights, size_t count)
{
    mix_log *log = add_log(h, path);

    return log && rfi_log_reweigh(log, 0, weights, count) ? log : NULL;
}

uint64_t rfi_history_floor(const mix_history *h, uint64_t path)
{
    const member_floor *floors = (const member_floor *)h->floors.data;

    for (size_t i = 0; i < h->floors.size / sizeof *floors; i++)
        if (floors[i].path == path)
            return floors[i].count;
    return 0;
}

bool rfi_log_reweigh(mix_log *log, uint64_t from, const keyed_weight *weights, size_t count)
{
    const size_t size = count * sizeof *weights;

    while (weighting_count(log)) {
        weighting *last = weighting_at(log, weighting_count(log) - 1);

        if (last->weights.size == size && memcmp(last->weights.data, weights, size) == 0)
            return true;
        if (last->from < from)
            break;
        rfi_bytes_free(&last->weights);
        log->weightings.size -= sizeof *last;
        log->revision++;
    }

    weighting *added = add_weighting(log, from, size);
    if (!added)
        return false;
    memcpy(added->weights.data, weights, size);
    log->revision++;
    return true;
}

static size_t index_of_turn(const mix_log *log, uint64_t turn)
{
    size_t index = weighting_count(log) - 1;

    while (index > 0 && weighting_at(log, index)->from > turn)
        index--;
    return index;
}

const weighting *rfi_log_weighting(const mix_log *log, uint64_t turn, uint64_t *end)
{
    const size_t index = index_of_turn(log, turn);

    *end = index + 1 < weighting_count(log) ? weighting_at(log, index + 1)->from : RF_UNLIMITED;
    return weighting_at(log, index);
}

bool rfi_weighting_has(const weighting *w, uint64_t key)
{
    const keyed_weight *weights = (const keyed_weight *)w->weights.data;

    for (size_t i = 0; i < w->weights.size / sizeof *weights; i++)
        if (weights[i].key == key)
            return true;
    return false;
}

void rfi_log_forget(mix_log *log, uint64_t turn)
{
    const size_t ended = index_of_turn(log, turn);

    for (size_t i = 0; i < ended; i++)
        rfi_bytes_free(&weighting_at(log, i)->weights);
    log->weightings.size -= ended * sizeof(weighting);
    memmove(log->weightings.data, weighting_at(log, ended), log->weightings.size);
}

static rf_status refuse(rf_error *error)
{
    return rf_error_set(error, RF_ERR_STATE, "the state is damaged: \"mixes\" is impossible");
}

static rf_status read_weighting(mix_log *log, word_reader *r, rf_error *error)
{
    weighting_head head;

    if (!words_take(r, &head, sizeof head) || !head.size || head.size > r->size || head.size % sizeof(keyed_weight))
        return refuse(error);
    if (weighting_count(log) && weighting_at(log, weighting_count(log) - 1)->from >= head.from)
        return refuse(error);

    weighting *added = add_weighting(log, head.from, head.size);
    if (!added)
        return rfi_error_no_memory(error);
    words_take(r, added->weights.data, head.size);
    for (size_t i = 0; i < head.size / sizeof(keyed_weight); i++) {
        const double weight = ((const keyed_weight *)added->weights.data)[i].weight;

        if (!(weight > 0 && weight <= 1))
            return refuse(error);
    }
    return RF_OK;
}

static rf_status read_log(mix_history *h, word_reader *r, rf_error *error)
{
    log_head head;

    if (!words_take(r, &head, sizeof head) || !head.weightings)
        return refuse(error);

    mix_log *log = add_log(h, head.path);
    if (!log)
        return rfi_error_no_memory(error);
    log->reached = head.reached;
    log->exhausted = head.exhausted;
    for (uint64_t i = 0; i < head.weightings; i++)
        RETURN_ON_ERROR(read_weighting(log, r, error));
    return RF_OK;
}

rf_status rfi_history_detach(mix_history *h, unsigned char *cursor, size_t *size, rf_error *error)
{
    cursor_head head = cursor_head_of(cursor);
    const cursor_parts parts = cursor_parts_of(cursor, *size);
    word_reader r = {parts.history, parts.history_size};
    uint64_t logs;

    if (!(head.told & CURSOR_HAS_HISTORY))
        return RF_OK;
    if (!words_take(&r, &logs, sizeof logs))
        return refuse(error);
    for (uint64_t i = 0; i < logs; i++)
        RETURN_ON_ERROR(read_log(h, &r, error));
    if (r.size % sizeof(member_floor))
        return refuse(error);
    if (!rfi_bytes_reserve(&h->floors, r.size))
        return rfi_error_no_memory(error);
    h->floors.size = r.size;
    words_take(&r, h->floors.data, r.size);

    head.told &= CURSOR_TOLD;
    memcpy(cursor, &head, sizeof head);
    *size = sizeof head + parts.told_size;
    return RF_OK;
}

static bool write_log(const mix_log *log, bytes *to)
{
    const log_head head = {log->path, log->reached, log->exhausted, weighting_count(log)};

    if (!words_put(to, &head, sizeof head))
        return false;
    for (size_t i = 0; i < weighting_count(log); i++) {
        const weighting *w = weighting_at(log, i);
        const weighting_head own = {w->from, w->weights.size};

        if (!words_put(to, &own, sizeof own) || !words_put(to, w->weights.data, w->weights.size))
            return false;
    }
    return true;
}

rf_status rfi_history_attach(const mix_history *h, bytes *cursor, rf_error *error)
{
    const size_t start = cursor->size;
    const uint64_t logs = log_count(h);

    if (!words_put(cursor, &logs, sizeof logs))
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < logs; i++)
        if (!write_log(log_at(h, i), cursor))
            return rfi_error_no_memory(error);
    if (h->floors.size && !words_put(cursor, h->floors.data, h->floors.size))
        return rfi_error_no_memory(error);
    return cursor_end_history(cursor, start) ? RF_OK : rfi_error_no_memory(error);
}

void rfi_history_free(mix_history *h)
{
    for (size_t i = 0; i < log_count(h); i++) {
        mix_log *log = log_at(h, i);

        for (size_t j = 0; j < weighting_count(log); j++)
            rfi_bytes_free(&weighting_at(log, j)->weights);
        rfi_bytes_free(&log->weightings);
    }
    rfi_bytes_free(&h->logs);
    rfi_bytes_free(&h->floors);
    *h = (mix_history){0};
}
