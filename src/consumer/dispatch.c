#include "consumer/dispatch.h"

#include <stdlib.h>

#include "base/error.h"

/* How far ahead to ask for a line that another core has, so that it is here when its turn comes. */
enum { LOOK_AHEAD = 4 };

static rf_status open_lanes(dispatcher *d, rf_error *error)
{
    const settings *set = &d->board->settings;

    d->lanes = calloc(1 + set->addressed, sizeof *d->lanes);
    if (!d->lanes)
        return rfi_error_no_memory(error);
    for (; d->lane_count <= set->addressed; d->lane_count++) {
        lane *l = &d->lanes[d->lane_count];

        l->oldest = l->next = FIRST_SEQUENCE;
        if (d->lane_count == OPEN_LANE && !set->open_slots)
            continue;
        l->ring = rfi_board_ring(d->board, d->lane_count);
        l->jobs = calloc(l->ring.mask + 1, sizeof(job *));
        if (!l->jobs)
            return rfi_error_no_memory(error);
    }
    return RF_OK;
}

rf_status rfi_dispatch_open(dispatcher *d, const workshop *shop, depot *batches, crew *workers,
                            const rf_options *options, rf_error *error)
{
    const settings *set = &shop->board->settings;

    *d = (dispatcher){.shop = shop,
                      .board = shop->board,
                      .depot = batches,
                      .crew = workers,
                      .relays = set->addressed && set->open_slots,
                      .finish_discarded = options->round_robin,
                      .on_demand = options->on_demand};
    rfi_pace_init(&d->pace, options, set, shop->source);
    if (workers)
        return open_lanes(d, error);
    d->server = malloc(sizeof *d->server);
    if (!d->server)
        return rfi_error_no_memory(error);
    rfi_server_open(d->server, shop, 0);
    return RF_OK;
}

static void recycle(dispatcher *d, job *j)
{
    depot_put(d->depot, j->batch);
    depot_put(d->depot, j->input);
    j->next = d->spare;
    d->spare = j;
}

void rfi_dispatch_close(dispatcher *d)
{
    while (d->discarded.first)
        recycle(d, queue_remove(&d->discarded, NULL));
    for (job *j; (j = d->spare); free(j))
        d->spare = j->next;
    for (unsigned i = 0; i < d->lane_count; i++)
        free(d->lanes[i].jobs);
    free(d->lanes);
    if (d->server && depot_is_home(d->depot))
        rfi_server_close(d->server);
    free(d->server);
}

void rfi_dispatch_want(dispatcher *d, unsigned count)
{
    d->wanted = count;
    if (d->crew)
        rfi_crew_resize(d->crew, d->on_demand ? (unsigned)min_u64(count, d->demanded) : count);
}

job *rfi_job_new(dispatcher *d, rf_error *error)
{
    rf_batch *batch = depot_take(d->depot, error);
    job *j = d->spare;

    if (!batch)
        return NULL;
    if (j) {
        d->spare = j->next;
    } else if (!(j = malloc(sizeof *j))) {
        depot_put(d->depot, batch);
        rfi_error_no_memory(error);
        return NULL;
    }
    j->state = JOB_NEW;
    j->discarded = false;
    j->batch = batch;
    j->input = NULL;
    j->ticket = (ticket){.buffer = batch->buffer.root};
    j->tries = (tries){0};
    d->in_flight++;
    return j;
}

static job **job_in_slot(const lane *l, uint64_t sequence)
{
    return &l->jobs[sequence & l->ring.mask];
}

static void vacate(lane *l, const job *j)
{
    *job_in_slot(l, j->sequence) = NULL;
    l->in_slots--;
}

static inline void post(dispatcher *d, job *j)
{
    lane *l = &d->lanes[j->lane];

    j->state = JOB_POSTED;
    j->sequence = l->next++;
    *job_in_slot(l, j->sequence) = j;
    ring_post(l->ring, j->sequence, &j->ticket);
    l->in_slots++;
    l->unannounced++;

    /* Also when a third of the lane is new, so that a sleeper is at work again before the consumer runs out. */
    if (l->unannounced * pace_cost(&d->pace, j->lane) >= WORK_A_WAKE || 3 * l->unannounced >= l->in_slots)
        rfi_wake_for_posts(d, j->lane);
}

/* Puts a job in its lane's next slot, or behind the others that wait for one. */
static void send(dispatcher *d, job *j, unsigned lane_number)
{
    lane *l = &d->lanes[lane_number];

    j->lane = lane_number;
    if (d->on_demand && d->demanded < d->board->settings.most_workers) {
        d->demanded =
            (unsigned)max_u64(d->demanded, lane_number == OPEN_LANE ? l->in_slots + 1 + d->relays : lane_number);
        rfi_dispatch_want(d, d->wanted);
    }
    if (!l->first_waiting && !*job_in_slot(l, l->next)) {
        post(d, j);
        return;
    }
    j->state = JOB_WAITING;
    j->next_waiting = NULL;
    *(l->first_waiting ? &l->last_waiting->next_waiting : &l->first_waiting) = j;
    l->last_waiting = j;
    d->waiting++;
}

static void mark_done(dispatcher *d, job *j)
{
    j->state = JOB_DONE;
    d->done += !j->discarded;
}

/* The thread's own clock takes a system call, so a quick ticket is taken to have had the CPU throughout. */
__attribute__((noinline)) static void serve_here(dispatcher *d, job *j)
{
    worker_record *record = d->server->record;
    const bool slow = pace_cost(&d->pace, OPEN_LANE) >= WORK_A_WAKE;
    const uint64_t cpu = slow ? clock_read(CLOCK_THREAD_CPUTIME_ID) : 0, start = clock_now();

    stopwatch_start(&record->busy, start);
    rfi_server_serve(d->server, &j->ticket, &j->result);

    const uint64_t end = clock_now();
    stopwatch_stop(&record->busy, end);
    word_add(&record->past_cpu, slow ? clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu : end - start);
    d->pace.costs[0] = max_u64(end - start, 1);
    mark_done(d, j);
}

void rfi_job_submit(dispatcher *d, job *j, unsigned lane_number)
{
    if (d->server)
        serve_here(d, j);
    else
        send(d, j, lane_number);
}

/* Gives a job that has been read a second buffer, and a ticket that any worker may take. */
static bool relay(dispatcher *d, job *j)
{
    rf_batch *output = depot_take(d->depot, NULL);

    if (!output || rfi_buffer_write(&output->buffer, BLOCK_REQUEST, &j->result, sizeof j->result, NULL) != RF_OK) {
        depot_put(d->depot, output);
        j->result = (result){.status = RF_ERR_MEMORY, .worker = -1};
        return false;
    }
    j->input = j->batch;
    j->batch = output;
    j->ticket = (ticket){.buffer = output->buffer.root,
                         .capacity = j->ticket.capacity,
                         .kind = TICKET_TRANSFORM,
                         .transform.input = j->input->buffer.root};
    send(d, j, OPEN_LANE);
    return true;
}

/* A read is not redone here: its shard must be opened again, and only the feed knows where. */
static bool redo(dispatcher *d, job *j)
{
    const result *r = &j->result;

    if (j->ticket.kind == TICKET_READ || !rfi_tries_count(&j->tries, r->lost.wait_status, r->lost.sample, false))
        return false;
    j->ticket.singly = tries_suspect(&j->tries);
    send(d, j, j->lane);
    return true;
}

/* True if the job is under way again. */
static inline bool follow_up(dispatcher *d, job *j)
{
    if (j->result.outcome == OUTCOME_LOST)
        return redo(d, j);
    if (!job_succeeded(j))
        return false;

    const bool raw = ticket_is_raw(&j->ticket);
    pace_observe(&d->pace, j->lane, &j->result, raw);
    return raw && relay(d, j);
}

void rfi_job_collect(dispatcher *d, job *j)
{
    lane *l = &d->lanes[j->lane];

    memcpy(&j->result, ring_slot(l->ring, j->sequence)->body, sizeof j->result);
    __builtin_prefetch(ring_slot(l->ring, j->sequence + LOOK_AHEAD));
    vacate(l, j);
    d->collected++;
    if (segment_sync(&d->depot->segment, NULL) != RF_OK)
        j->result = (result){.status = RF_ERR_MEMORY, .worker = -1};
    if (j->discarded || !follow_up(d, j))
        mark_done(d, j);
    if (j->state == JOB_DONE && j->input) {
        depot_put(d->depot, j->input);
        j->input = NULL;
    }
}

static void stop_waiting(dispatcher *d, job *j)
{
    lane *l = &d->lanes[j->lane];
    job *before = NULL, **link = &l->first_waiting;

    for (; *link != j; link = &before->next_waiting)
        before = *link;
    *link = j->next_waiting;
    if (l->last_waiting == j)
        l->last_waiting = before;
    d->waiting--;
}

bool rfi_job_withdraw(dispatcher *d, job *j)
{
    if (j->state == JOB_WAITING)
        stop_waiting(d, j);
    else if (j->state == JOB_POSTED && ring_withdraw(d->lanes[j->lane].ring, j->sequence))
        vacate(&d->lanes[j->lane], j);
    else
        return j->state == JOB_NEW;
    j->state = JOB_NEW;
    return true;
}

void rfi_job_discard(dispatcher *d, job *j)
{
    const bool finish = d->finish_discarded || ticket_is_notice(&j->ticket) || !depot_is_home(d->depot);

    d->in_flight--;
    d->done -= j->state == JOB_DONE;
    j->discarded = true;
    if (j->state == JOB_DONE || j->state == JOB_NEW || (!finish && rfi_job_withdraw(d, j)))
        recycle(d, j);
    else
        queue_push(&d->discarded, j);
}

/* True if the slot is empty afterwards. */
static bool clear_slot(dispatcher *d, lane *l, uint64_t sequence)
{
    job *occupant = *job_in_slot(l, sequence);

    if (occupant && ring_state(l->ring, sequence) == SLOT_DONE)
        rfi_job_collect(d, occupant);
    return !*job_in_slot(l, sequence);
}

static void post_waiting(dispatcher *d)
{
    for (lane *l = d->lanes; d->waiting && l < d->lanes + d->lane_count; l++) {
        while (l->first_waiting && clear_slot(d, l, l->next)) {
            job *j = l->first_waiting;
            stop_waiting(d, j);
            post(d, j);
        }
    }
}

static uint64_t oldest_in(const lane *l)
{
    return l->next - l->oldest > l->ring.mask ? l->next - l->ring.mask - 1 : l->oldest;
}

/* One worker serves an addressed lane in order, so nothing after its first unfinished ticket is finished. */
static void collect_lane(dispatcher *d, unsigned lane_number)
{
    lane *l = &d->lanes[lane_number];

    for (l->oldest = oldest_in(l); l->oldest < l->next && clear_slot(d, l, l->oldest);)
        l->oldest++;
    for (uint64_t sequence = l->oldest + 1; lane_number == OPEN_LANE && sequence < l->next; sequence++)
        clear_slot(d, l, sequence);
}

void rfi_dispatch_tend(dispatcher *d)
{
    for (unsigned i = lane_of_worker(0); d->relays && i < d->lane_count; i++)
        collect_lane(d, i);
    for (job *before = NULL, *j; (j = before ? before->next : d->discarded.first);) {
        if (job_is_done(d, j) || (j->lane > d->wanted && rfi_job_withdraw(d, j))) /* a retired worker's */
            recycle(d, queue_remove(&d->discarded, before));
        else
            before = j;
    }
    post_waiting(d);
}

void rfi_dispatch_collect_all(dispatcher *d)
{
    for (unsigned i = 0; i < d->lane_count; i++)
        collect_lane(d, i);
    post_waiting(d);
}

size_t rfi_dispatch_count_results(const dispatcher *d, size_t most, bool final)
{
    size_t count = 0;

    for (const lane *l = d->lanes; l < d->lanes + (final && d->relays ? 1 : d->lane_count); l++) {
        for (uint64_t sequence = oldest_in(l); sequence < l->next && count < most; sequence++) {
            const job *j = *job_in_slot(l, sequence);
            count += j && !(final && j->discarded) && ring_state(l->ring, sequence) == SLOT_DONE;
        }
    }
    return count;
}
