#include "pool/trial.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "consumer/loader.h"

_Atomic uint64_t *notes;

static rf_loader *open_loader(const recipe *r, const rf_options *options, rf_error *error)
{
    rf_source *source = recipe_source(r);
    rf_loader *loader = rf_loader_open(source, options, error);

    rf_source_close(source);
    return loader;
}

rf_options trial_options(recipe r, rf_options options)
{
    options.size = sizeof options;
    options.round_robin = r.style == ROUND_ROBIN;
    options.shuffle |= r.style == WINDOWED;
    options.shuffle_window = options.shuffle_window ? options.shuffle_window : 10;
    if (!options.shards && r.style != RELAYED)
        options.shards = 4;
    return options;
}

trial *trial_try_open(recipe r, rf_options options)
{
    trial *t = calloc(1, sizeof *t);

    require(t);
    t->recipe = r;
    t->undisturbed = (recipe){.style = r.style, .length = r.length, .bytes = r.bytes};
    options = trial_options(r, options);
    t->loader = open_loader(&t->recipe, &options, &t->error);
    options.workers = 0;
    options.hooks = NULL;
    options.exec = NULL;
    if (t->loader && !(t->reference = open_loader(&t->undisturbed, &options, &t->error)))
        ck_abort_msg("the reference: %s", t->error.message);
    return t;
}

trial *trial_open(recipe r, rf_options options)
{
    trial *t = trial_try_open(r, options);

    if (!t->loader)
        ck_abort_msg("%s", t->error.message);
    return t;
}

trial *trial_open_impatient(recipe r, rf_options options)
{
    trial *t;

    options.timeout = IMPATIENCE;
    while (!(t = trial_try_open(r, options))->loader) {
        require(t->error.status == RF_ERR_TIMEOUT);
        trial_close(t);
    }
    return t;
}

void trial_close(trial *t)
{
    rf_loader_close(t->loader);
    rf_loader_close(t->reference);
    free(t);
}

static void check_same(const rf_batch *a, const rf_batch *b)
{
    const size_t rows = rf_batch_size(a);
    size_t fields;

    rf_batch_fields(b, &fields);
    require(rows == rf_batch_size(b) && rf_batch_epoch(a) == rf_batch_epoch(b));
    if (rf_batch_ids(a)[0] != rf_batch_ids(b)[0])
        ck_abort_msg("a batch begins with sample %" PRIu64 " where %" PRIu64 " is due", rf_batch_ids(a)[0],
                     rf_batch_ids(b)[0]);
    for (size_t f = 0; f < fields; f++) {
        require(rf_batch_bytes(a, f) == rf_batch_bytes(b, f));
        require(memcmp(rf_batch_data(a, f), rf_batch_data(b, f), rf_batch_bytes(a, f)) == 0);
        if (!rf_batch_offsets(b, f))
            continue;
        require(memcmp(rf_batch_offsets(a, f), rf_batch_offsets(b, f), (rows + 1) * sizeof(int64_t)) == 0);
        require(memcmp(rf_batch_row_shapes(a, f), rf_batch_row_shapes(b, f), rows * sizeof(int64_t)) == 0);
    }
}

void trial_check(trial *t, const rf_batch *batch)
{
    rf_batch *expected;

    require(rf_loader_next(t->reference, &expected, NULL) == (batch ? RF_OK : RF_END));
    if (batch) {
        check_same(batch, expected);
        require(recipe_made(&t->recipe, batch));
    }
    rf_batch_release(expected);
}

static rf_status take_checked(trial *t, rf_status (*take)(rf_loader *, rf_batch **, rf_error *))
{
    rf_batch *batch;
    const rf_status status = take(t->loader, &batch, &t->error);

    if (status == RF_OK || status == RF_END)
        trial_check(t, batch);
    rf_batch_release(batch);
    return status;
}

rf_status trial_next(trial *t)
{
    return take_checked(t, rf_loader_next);
}

rf_status trial_try_next(trial *t)
{
    return take_checked(t, rf_loader_try_next);
}

rf_status trial_poll_next(trial *t)
{
    struct pollfd watched = {.fd = rf_loader_fd(t->loader, NULL), .events = POLLIN};
    rf_status status;

    while ((status = trial_try_next(t)) == RF_AGAIN)
        require(poll(&watched, 1, -1) == 1);
    return status;
}

rf_status trial_run(trial *t)
{
    rf_status status;

    do
        status = trial_next(t);
    while (status == RF_OK);
    return status;
}

void trial_take(trial *t, uint64_t batches)
{
    while (batches) {
        const rf_status status = trial_next(t);
        if (status < 0)
            ck_abort_msg("%s", t->error.message);
        batches -= status == RF_OK;
    }
}

void trial_finish_epoch(trial *t)
{
    if (trial_run(t) != RF_END)
        ck_abort_msg("%s", t->error.message);
}

void trial_whole(recipe r, rf_options options)
{
    trial *t = trial_open(r, options);

    trial_finish_epoch(t);
    trial_close(t);
}

void assert_error(const trial *t, rf_status got, rf_status expected, const char *part)
{
    if (got != expected || t->error.status != expected || !strstr(t->error.message, part))
        ck_abort_msg("expected status %d with \"%s\", got %d with \"%s\"", expected, part, got, t->error.message);
}

rf_stats trial_stats(const trial *t)
{
    rf_stats stats = {.size = sizeof stats};

    require(rf_loader_stats(t->loader, &stats, NULL) == RF_OK);
    return stats;
}

pid_t trial_worker(const trial *t, int worker)
{
    rf_worker_stats stats = {.size = sizeof stats};

    await(rf_loader_worker_stats(t->loader, worker, &stats, NULL) == RF_OK && stats.pid > 0);
    return (pid_t)stats.pid;
}

pid_t trial_supervisor(const trial *t)
{
    require(t->loader->pool.pid > 0);
    return t->loader->pool.pid;
}

void clear_notes(void)
{
    for (size_t i = 0; i < NOTES; i++)
        notes[i] = 0;
}

static void set_up(void)
{
    adopt_orphans();
    require(setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0);
    notes = shared_memory(NOTES * sizeof *notes);
}

TCase *add_trial_case(Suite *suite, const char *name)
{
    TCase *tests = add_case(suite, name);

    tcase_add_checked_fixture(tests, set_up, NULL);
    return tests;
}
