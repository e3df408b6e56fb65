#include "cli/task.h"

#include <inttypes.h>
#include <signal.h>
#include <time.h>

#include "base/number.h"
#include "cli/common/console.h"

static volatile sig_atomic_t caught;
static time_t shown_at;

static bool note_progress(void *context, uint64_t done)
{
    task_counts *counts = context;
    const time_t now = time(NULL);

    counts->done = done;
    if (now != shown_at)
        progress("%" PRIu64 " done", done);
    shown_at = now;
    return !caught && output_is_open();
}

static void note_fault(void *context, const rf_error *fault)
{
    task_counts *counts = context;

    counts->faults++;
    if (counts->lead)
        remark("%s: %s", counts->lead, fault->message);
}

rf_task task_counting(task_counts *counts)
{
    shown_at = time(NULL);
    return (rf_task){.size = sizeof(rf_task),
                     .context = counts,
                     .progress = note_progress,
                     .report = note_fault,
                     .workers = RF_AUTO};
}

static void note_signal(int number)
{
    caught = number;
}

void task_catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    struct sigaction before;

    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
}

void task_obey_signal(void)
{
    progress_clear();
    if (caught)
        raise(caught);
}
