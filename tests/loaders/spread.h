/* Whether a format's parts spread over ranks and workers. */
#ifndef RF_TESTS_SPREAD_H
#define RF_TESTS_SPREAD_H

#include "loaders/fixtures.h"

/* Two ranks of four workers read all `samples` between them, and each worker more than 8 in 100. */
static inline void assert_every_worker_has_work(rf_source *source, size_t samples, bool uneven_ranks)
{
    rf_options options = {
        .size = sizeof options, .workers = 4, .world_size = 2, .epochs = 1, .uneven_ranks = uneven_ranks};
    size_t total = 0;

    for (; options.rank < options.world_size; options.rank++) {
        rf_loader *loader = rf_loader_open(source, &options, NULL);

        total += count_of(read_loader(loader), "{");
        for (int worker = 0; worker < options.workers; worker++) {
            rf_worker_stats stats = {.size = sizeof stats};

            ck_assert_int_eq(rf_loader_worker_stats(loader, worker, &stats, NULL), RF_OK);
            ck_assert_uint_gt(stats.samples, samples * 8 / 100);
        }
        rf_loader_close(loader);
    }
    ck_assert_uint_eq(total, samples);
}

#endif
