#include "bare.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../rig/child.h"
#include "../rig/synthetic.h"
#include "../rig/timing.h"
#include "cli/common/console.h"

typedef struct {
    int processes;
    size_t buffers, batch_size, sample_bytes;
    unsigned char *memory;
    atomic_int warm;
    atomic_bool stop;
    _Atomic uint64_t batches;
} fill_job;

static void reap(const pid_t *children, int count)
{
    for (int i = 0; i < count; i++)
        waitpid(children[i], NULL, 0);
}

/* Each process keeps to its own buffers, so none waits for another. */
static void fill_own_buffers(fill_job *job, int process)
{
    for (size_t buffer = (size_t)process; buffer < job->buffers; buffer += (size_t)job->processes) {
        const uint64_t first = job->batches * job->batch_size;

        for (size_t row = 0; row < job->batch_size; row++)
            synthetic_fill(job->memory + (buffer * job->batch_size + row) * job->sample_bytes, job->sample_bytes,
                           first + row);
        job->batches++;
    }
}

noreturn static void fill_until_stopped(fill_job *job, int process)
{
    fill_own_buffers(job, process);
    job->warm++;
    while (!job->stop)
        fill_own_buffers(job, process);
    _exit(EXIT_SUCCESS);
}

static void wait_until_warm(const fill_job *job, const pid_t *children)
{
    while (job->warm < job->processes) {
        for (int i = 0; i < job->processes; i++)
            if (waitpid(children[i], NULL, WNOHANG) != 0)
                fail("a process died while filling its buffers; is there enough memory?");
        sleep_for(0.01);
    }
}

double bare_fill_rate(int processes, size_t buffers, size_t batch_size, size_t sample_bytes, double seconds)
{
    fill_job *job = map_shared(sizeof *job);
    pid_t children[RF_MAX_WORKERS] = {0};

    job->processes = processes;
    job->buffers = buffers > (size_t)processes ? buffers : (size_t)processes;
    job->batch_size = batch_size;
    job->sample_bytes = sample_bytes;
    job->memory = map_shared(job->buffers * batch_size * sample_bytes);
    for (int i = 0; i < processes; i++)
        if ((children[i] = child_start()) == 0)
            fill_until_stopped(job, i);
    wait_until_warm(job, children);

    const uint64_t before = job->batches;
    double elapsed = 0;
    while (job->batches == before || elapsed == 0)
        elapsed += sleep_for(seconds);

    const double rate = (double)((job->batches - before) * batch_size) / elapsed;

    job->stop = true;
    reap(children, processes);
    munmap(job->memory, job->buffers * batch_size * sample_bytes);
    munmap(job, sizeof *job);
    return rate;
}

double bare_fork_seconds(int processes)
{
    pid_t children[RF_MAX_WORKERS];
    const double start = now();

    for (int i = 0; i < processes; i++)
        if ((children[i] = child_start()) == 0)
            _exit(EXIT_SUCCESS);
    reap(children, processes);
    return now() - start;
}
