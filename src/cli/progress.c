#include "cli/progress.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "cli/command.h"

static volatile sig_atomic_t caught;
static time_t shown_at;
static bool shown;

void progress_clear(void)
{
    if (shown)
        fputs("\r\033[K", stderr);
    shown = false;
}

static bool note_progress(void *context, uint64_t done)
{
    progress *p = context;
    const time_t now = time(NULL);

    p->done = done;
    if (now != shown_at && isatty(STDERR_FILENO)) {
        fprintf(stderr, "\r\033[K%" PRIu64 " done", done);
        shown = true;
    }
    shown_at = now;
    return !caught && output_is_open();
}

static void note_fault(void *context, const rf_error *fault)
{
    progress *p = context;

    p->faults++;
    if (p->lead)
        report_note("%s: %s", p->lead, fault->message);
}

void progress_follow(progress *p, rf_task *task)
{
    shown_at = time(NULL);
    task->context = p;
    task->progress = note_progress;
    task->report = note_fault;
}

static void note_signal(int number)
{
    caught = number;
}

void progress_catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    struct sigaction before;

    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
}

void progress_obey_signal(void)
{
    if (caught)
        raise(caught);
}

size_text spell_size(uint64_t size)
{
    const char *unit = "kMGTPE";
    double scaled = (double)size / 1000;
    size_text spelled;

    for (; scaled >= 999.95; unit++)
        scaled /= 1000;
    if (size < 1000)
        snprintf(spelled.text, sizeof spelled.text, "%" PRIu64 " byte%s", size, plural(size));
    else
        snprintf(spelled.text, sizeof spelled.text, "%.1f %cB", scaled, *unit);
    return spelled;
}
