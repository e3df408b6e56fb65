/* The first batch waits for this pass, so large local data is shared among threads, which all end before it returns. */
#include "observe.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/pulse.h"

enum { MOST_THREADS = 16, MOST_FAULTS_BEFORE_A_RECORD = 10, MOST_FAULTS_WITH_NO_RECORD = 10000 };

#define LEAST_THREAD_BYTES (4 * MIB)
#define PULSE_BYTES (16 * MIB)

/* One thread's share: the stored bytes from `begin` to `end`, counted through all the ranges. */
typedef struct {
    const jsonl_source *source;
    const inference_ranges *ranges;
    uint64_t begin, end;
    atomic_bool *cancelled;
    pthread_t thread;
    bool has_thread, has_company;

    record_type type;
    record_reader reader;
    uint64_t spent, next_pulse; /* in bytes of content */
    uint64_t faults;
    bool in_long_record;
    rf_error first_fault, error;
} observer;

/* The search for a first good record goes past the budget, but not through data that holds none. */
static bool wants_more(const observer *o, uint64_t spent_here)
{
    const bool has_records = o->type.objects + o->type.bare.records > 0;

    if (o->type.overflows || atomic_load_explicit(o->cancelled, memory_order_relaxed))
        return false;
    if (o->spent + spent_here < o->ranges->budget)
        return has_records || o->faults < MOST_FAULTS_WITH_NO_RECORD;
    return !has_records && !o->in_long_record && o->faults < MOST_FAULTS_BEFORE_A_RECORD;
}

/* Only the caller's thread may take an interrupt. */
static inline rf_status keep_pulse(observer *o, uint64_t spent_here, rf_error *error)
{
    if (o->has_thread || o->spent + spent_here < o->next_pulse)
        return RF_OK;
    o->next_pulse = o->spent + spent_here + PULSE_BYTES;
    return rfi_pulse(error);
}

/* Counts a fault in the data. True if it is the first, whose place the caller adds. */
static bool note_fault(observer *o, const rf_error *fault)
{
    if (o->faults++ > 0)
        return false;
    o->first_fault = *fault;
    return true;
}

static rf_status observe_lines(observer *o, line_reader *lines, rf_error *error)
{
    const uint64_t begin = lines->place.offset;
    const json_value *record;
    line l;

    while (wants_more(o, lines->place.offset - begin)) {
        RETURN_ON_ERROR(keep_pulse(o, lines->place.offset - begin, error));
        RETURN_ON_ERROR(next_record_line(lines, &l, error));
        o->in_long_record = l.too_long;

        const rf_status status = rfi_jsonl_parse(o->source, &o->reader, &l, &record, error);
        if (status == RF_OK)
            RETURN_ON_ERROR(rfi_record_type_observe(&o->type, &o->reader, record, error));
        else if (status != RF_ERR_SAMPLE)
            return status;
        else if (note_fault(o, error) && l.start.line)
            rfi_error_prefix(&o->first_fault, "%s: line %" PRIu64, lines->input.content.file->name, l.start.line);
        else if (o->faults == 1)
            rfi_error_prefix(&o->first_fault, "%s: the line at byte %" PRIu64, lines->input.content.file->name,
                             l.start.offset);
    }
    return RF_OK;
}

/* Only the records count towards `size` and the budget, since much else may come before their list. */
static rf_status observe_document(observer *o, json_records *records, uint64_t size, rf_error *error)
{
    const uint64_t spent_before = o->spent;
    const json_value *record;
    line text;

    o->reader.parser.max_depth = o->source->max_depth;
    while (o->spent - spent_before < size && wants_more(o, 0)) {
        RETURN_ON_ERROR(keep_pulse(o, 0, error));
        RETURN_ON_ERROR(rfi_json_records_next(records, &text, &o->reader.parser, &record, error));
        o->spent += records->place.offset - text.start.offset;
        o->in_long_record = text.too_long;

        uint64_t place = text.start.offset;
        const rf_status status =
            record ? RF_OK : rfi_json_parse_record(o->source, &o->reader, &text, &record, &place, error);
        if (status == RF_OK) {
            RETURN_ON_ERROR(rfi_record_type_observe(&o->type, &o->reader, record, error));
        } else if (status != RF_ERR_SAMPLE) {
            return status;
        } else if (note_fault(o, error)) {
            bytes counts = {0};

            rfi_json_name_byte(&records->stream.input.content, place, &counts, &o->first_fault);
            rfi_bytes_free(&counts);
        }
    }
    return RF_OK;
}

static rf_status observe_lines_between(observer *o, const content *text, uint64_t begin, uint64_t end, rf_error *error)
{
    const record_place start = {.offset = begin, .line = begin == 0, .inside = begin > 0};
    line_reader lines;

    rfi_lines_open_range(&lines, text, start, end, o->source->max_record_bytes);

    const rf_status status = observe_lines(o, &lines, error);
    o->spent += lines.place.offset - begin;
    rfi_lines_close(&lines);
    return status;
}

/* Where the index has the first record from a byte on. False if it has none; a file's last run entry is none. */
static bool find_record(const jsonl_source *source, const content *c, uint64_t *offset)
{
    const offset_index *index = &source->base.index;
    const size_t file_index = file_number(&source->base, c);
    const uint64_t *entry = index->count ? rfi_index_find(index, file_index, *offset) : NULL;

    if (!entry)
        return false;
    *offset = *entry;
    return !source->part_bytes || rfi_index_find(index, file_index, *offset + 1);
}

/* What has no index is all read by whoever has its start. */
static rf_status observe_document_between(observer *o, const content *c, const content *text, uint64_t begin,
                                          uint64_t end, bool is_cut, rf_error *error)
{
    const uint64_t size = is_cut || end == RF_UNLIMITED ? RF_UNLIMITED : end - begin;
    json_records records;

    if (begin > 0 && !find_record(o->source, c, &begin))
        return RF_OK;
    if (!is_cut || !find_record(o->source, c, &end))
        end = RF_UNLIMITED;
    json_records_open(&records, text, jsonl_shape_of(o->source, c), (record_place){begin, .inside = begin > 0}, end);

    const rf_status status = observe_document(o, &records, size, error);
    rfi_json_stream_close(&records.stream);
    return status;
}

/* `is_cut`: another thread goes on from `end`. */
static rf_status observe_between(observer *o, const content *c, uint64_t begin, uint64_t end, bool is_cut,
                                 rf_error *error)
{
    content text;
    rf_status status;

    RETURN_ON_ERROR(jsonl_text_in(o->source, c, &text, error));
    if (o->source->layouts)
        status = observe_document_between(o, c, &text, begin, end, is_cut, error);
    else
        status = observe_lines_between(o, &text, begin, end, error);
    if (status == RF_ERR_FORMAT)
        note_fault(o, error);
    return status == RF_END || status == RF_ERR_FORMAT ? RF_OK : status;
}

/* ---- Shares ---- */

static bool is_whole_file(const content_range *range)
{
    return range->size == RF_UNLIMITED;
}

/* Never 0, so that each range is in one share. */
static uint64_t weight_of(const content_range *range)
{
    const content *c = range->content;

    if (!is_whole_file(range))
        return max_u64(range->size, 1);
    if (c->file->pipe)
        return 1;
    return max_u64(content_is_seekable(c) ? content_size(c) : c->file->size, 1);
}

static rf_status observe_share(observer *o, rf_error *error)
{
    uint64_t before = 0;

    for (size_t i = 0; i < o->ranges->count && before < o->end && wants_more(o, 0); i++) {
        const content_range *range = &o->ranges->at[i];
        const uint64_t after = before + weight_of(range);
        const uint64_t end = is_whole_file(range) ? RF_UNLIMITED : range->begin + range->size;

        if (after > o->begin)
            rfi_inference_look_ahead(o->ranges, i, o->has_company);
        if (is_whole_file(range) && content_is_seekable(range->content) && after > o->begin) {
            const bool is_cut = after > o->end;

            RETURN_ON_ERROR(observe_between(o, range->content, o->begin - min_u64(o->begin, before),
                                            is_cut ? o->end - before : end, is_cut, error));
        } else if (before >= o->begin) {
            RETURN_ON_ERROR(observe_between(o, range->content, range->begin, end, false, error));
        }
        before = after;
    }
    return RF_OK;
}

static void *run(void *context)
{
    observer *o = context;
    rf_error error = {.status = RF_OK};

    if (observe_share(o, &error) != RF_OK)
        o->error = error;
    if (o->error.status != RF_OK && o->begin == 0) /* no other share can have an earlier error */
        atomic_store(o->cancelled, true);
    rfi_record_reader_free(&o->reader);
    return NULL;
}

/* A share that gets no thread is the caller's. */
static void run_all(observer *observers, size_t count)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (observer *o = observers + 1; o < observers + count; o++) {
        o->has_thread = true;
        if (pthread_create(&o->thread, NULL, run, o) != 0)
            o->has_thread = false;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    for (observer *o = observers; o < observers + count; o++) {
        if (o->has_thread)
            pthread_join(o->thread, NULL);
        else
            run(o);
    }
}

static size_t count_threads(const jsonl_source *source, const open_request *r, const inference_ranges *ranges,
                            uint64_t weight)
{
    cpu_set_t cpus;

    if (r->remote || ranges->budget != RF_UNLIMITED || source->base.data.list.has_pipe)
        return 1;

    const uint64_t usable = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (uint64_t)CPU_COUNT(&cpus) : MOST_THREADS;
    return clamp_u64(weight / LEAST_THREAD_BYTES, 1, min_u64(usable, MOST_THREADS));
}

/* In the order of the shares, so the keys keep the order of their first appearance. */
static rf_status gather(const observer *observers, size_t count, record_type *type, rf_error *error)
{
    const rf_error *first_fault = NULL;
    uint64_t faults = 0;

    for (const observer *o = observers; o < observers + count; o++) {
        if (o->error.status != RF_OK)
            return rfi_error_copy(error, &o->error);
        RETURN_ON_ERROR(rfi_record_type_merge(type, &o->type, error));
        if (o->faults && !first_fault)
            first_fault = &o->first_fault;
        faults += o->faults;
    }

    /* No object and mostly faults: this is not JSON, though a few of its lines may be values. */
    if (first_fault && type->objects == 0 && faults > type->bare.records)
        return rf_error_set(error, RF_ERR_FORMAT, "%s", first_fault->message);
    return RF_OK;
}

rf_status rfi_json_observe(const jsonl_source *source, const open_request *r, const inference_ranges *ranges,
                           record_type *type, rf_error *error)
{
    atomic_bool cancelled = false;
    uint64_t weight = 0;

    for (size_t i = 0; i < ranges->count; i++)
        weight += weight_of(&ranges->at[i]);

    const size_t count = count_threads(source, r, ranges, weight);
    observer *observers = calloc(count, sizeof *observers);
    if (!observers)
        return rfi_error_no_memory(error);

    rf_status status = RF_OK;
    for (size_t i = 0; i < count && status == RF_OK; i++) {
        observer *o = &observers[i];

        o->source = source;
        o->ranges = ranges;
        o->begin = part_begin(weight, count, i);
        o->end = part_begin(weight, count, i + 1);
        o->cancelled = &cancelled;
        o->has_company = count > 1;
        o->next_pulse = PULSE_BYTES;
        status = rfi_record_type_choose_like(&o->type, type, error);
    }
    if (status == RF_OK) {
        run_all(observers, count);
        status = gather(observers, count, type, error);
    }
    for (size_t i = 0; i < count; i++)
        rfi_record_type_free(&observers[i].type);
    free(observers);
    return status;
}
