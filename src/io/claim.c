/*
 * A claim is a file made with O_EXCL, which holds even on NFS with no locks. Its holder counts up in it, and the others
 * watch the count by their own clocks. A claim that has gone quiet is not removed, which two might do one after the
 * other. All go on to the next round's file instead.
 */
#include "io/claim.h"

#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/number.h"
#include "base/pulse.h"
#include "io/cache_folder.h"
#include "io/overlap.h"

#define BEAT (250 * MILLISECOND)
#define PATIENCE (5 * SECOND)
#define LONGEST_PAUSE (100 * MILLISECOND)

enum { MOST_ROUNDS = 16 };

typedef struct {
    uint64_t beats;
    uint64_t locked_on; /* the machine whose processes can see the holder's lock, or 0 */
} claim_record;

typedef struct {
    char text[PATH_MAX + 32];
} claim_path;

static claim_path path_of(const claim *c, unsigned round)
{
    claim_path path;

    snprintf(path.text, sizeof path.text, "%s" CLAIM_ENDING "%u", c->path, round);
    return path;
}

/* The work itself may wait long for a disk or a server, so a thread gives the signs of life. */
static void *beat(void *context)
{
    claim *c = context;

    for (uint64_t beats = 1;; beats++) {
        const struct timespec next = clock_timespec(clock_read(CLOCK_REALTIME) + BEAT);

        if (sem_timedwait(&c->released, &next) == 0)
            return NULL;
        if (pwrite(c->fd, &beats, sizeof beats, 0) > 0)
            fdatasync(c->fd); /* or other machines would not see it */
    }
}

static void hold(claim *c)
{
    const bool locked = flock(c->fd, LOCK_EX | LOCK_NB) == 0;
    const claim_record record = {.locked_on = locked ? rfi_machine_id() : 0};

    if (pwrite(c->fd, &record, sizeof record, 0) > 0 && sem_init(&c->released, 0, 0) == 0)
        c->beats = rfi_thread_start(&c->heart, beat, c);
}

typedef enum { HOLDER_THERE, HOLDER_DONE, HOLDER_LOST } holder_state;

/* It opens the file each time, since only that makes NFS look for what has been written. */
static holder_state look(const claim *c, uint64_t machine, uint64_t *beats)
{
    int fd = open(path_of(c, c->round).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    claim_record record = {0};
    holder_state state = HOLDER_THERE;

    if (fd < 0)
        return HOLDER_DONE;
    if (pread(fd, &record, sizeof record, 0) > 0)
        *beats = record.beats;
    if (machine && record.locked_on == machine && flock(fd, LOCK_SH | LOCK_NB) == 0)
        state = access(path_of(c, c->round).text, F_OK) == 0 ? HOLDER_LOST : HOLDER_DONE;
    else if (access(path_of(c, c->round + 1).text, F_OK) == 0)
        state = HOLDER_LOST;
    descriptor_close(&fd);
    return state;
}

/* RF_AGAIN if the holder is lost. Only the pauses count, so a job that is stopped as a whole loses no patience. */
static rf_status wait_for_holder(const claim *c, rf_error *error)
{
    const uint64_t machine = rfi_machine_id();
    uint64_t pause = MILLISECOND;
    uint64_t quiet = 0;
    uint64_t beats = 0;

    while (quiet < PATIENCE) {
        const uint64_t before = beats;
        const holder_state state = look(c, machine, &beats);
        const struct timespec time = clock_timespec(pause);

        if (state != HOLDER_THERE)
            return state == HOLDER_DONE ? RF_OK : RF_AGAIN;
        nanosleep(&time, NULL);
        RETURN_ON_ERROR(rfi_pulse(error));
        quiet = beats == before ? quiet + pause : 0;
        pause = min_u64(pause + pause / 4, LONGEST_PAUSE);
    }
    return RF_AGAIN;
}

rf_status rfi_claim_take_or_wait(claim *c, const char *path, rf_error *error)
{
    for (*c = (claim){.path = path, .fd = -1}; c->round < MOST_ROUNDS; c->round++) {
        c->fd = descriptor_lift(open(path_of(c, c->round).text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
        if (c->fd >= 0)
            hold(c);
        if (c->fd >= 0 || errno != EEXIST)
            return RF_OK;

        const rf_status status = wait_for_holder(c, error);
        if (status != RF_AGAIN)
            return status;
    }
    return RF_OK;
}

void rfi_claim_release(claim *c)
{
    if (c->fd < 0)
        return;
    if (c->beats) {
        sem_post(&c->released);
        pthread_join(c->heart, NULL);
        sem_destroy(&c->released);
    }
    for (unsigned round = 0; round <= c->round; round++)
        unlink(path_of(c, round).text);
    descriptor_close(&c->fd);
}
