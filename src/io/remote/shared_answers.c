/*
 * Those who are opening a name append to one log, which the last of them removes. Its length serves as their clock:
 * each adds to it on joining, and an answer says how long the log was when it was asked for.
 */
#include "io/remote/shared_answers.h"

#include <dirent.h>
#include <inttypes.h>
#include <sched.h>
#include <search.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/number.h"
#include "io/cache_folder.h"
#include "io/claim.h"
#include "io/url.h"

#define LONGEST_LOG (512 * MIB)

/* The first wait may be for an answer that was asked for too early. After a second, the question is likely to fail. */
enum { MOST_WAITS = 2, MOST_JOIN_TRIES = 4, LEFTOVER_SECONDS = 24 * 3600 };

/* Comes before each answer. One with no key and no size is someone's joining. */
typedef struct {
    uint64_t key;
    uint64_t asked; /* the log's length */
    uint64_t size, checksum;
    uint64_t own_checksum; /* of the members above */
} record;

typedef struct {
    record record;
    uint64_t offset; /* of the answer */
} known_answer;

struct shared_answers {
    int fd;
    uint64_t joined;  /* the log's length */
    uint64_t scanned; /* what comes before this is in `known`, if it is fresh */
    void *known;      /* a tree for tsearch() */
    char path[PATH_MAX];
};

/* All who have joined hold a read lock. Unlike flock(), this kind can be asked who else does. */
static bool lock(int fd, short type)
{
    return fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = type}) == 0;
}

static bool has_company(const shared_answers *a)
{
    struct flock other = {.l_type = F_WRLCK};

    return fcntl(a->fd, F_OFD_GETLK, &other) == 0 && other.l_type != F_UNLCK;
}

static uint64_t length_of(const shared_answers *a)
{
    struct stat status;

    return fstat(a->fd, &status) == 0 ? (uint64_t)status.st_size : 0;
}

static uint64_t checksum_of(const record *r)
{
    return XXH3_64bits(r, offsetof(record, own_checksum));
}

static bool append(const shared_answers *a, uint64_t key, uint64_t asked, const bytes *answer)
{
    record r = {.key = key, .asked = asked, .size = answer->size, .checksum = XXH3_64bits(answer->data, answer->size)};
    const struct iovec parts[] = {{&r, sizeof r}, {answer->data, answer->size}};
    struct rlimit most;

    /* To pass a limit on the size of files would raise a signal, and others append too. */
    if (getrlimit(RLIMIT_FSIZE, &most) != 0 || most.rlim_cur < 16 * LONGEST_LOG || length_of(a) > LONGEST_LOG)
        return false;
    r.own_checksum = checksum_of(&r);
    return writev(a->fd, parts, COUNT_OF(parts)) == (ssize_t)(sizeof r + answer->size);
}

/* ---- Joining and leaving --------------------------------------------------------------------------------------- */

/* Only this machine's locks are sure to be seen, so any other file goes by its age. */
static void remove_if_left_over(int folder, const char *name, const char *own_prefix)
{
    int fd = openat(folder, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    const bool is_own_log = strncmp(name, own_prefix, strlen(own_prefix)) == 0 && !strstr(name, CLAIM_ENDING);
    struct stat status;

    if (fd >= 0 && fstat(fd, &status) == 0)
        if (is_own_log ? lock(fd, F_WRLCK) : status.st_mtime + LEFTOVER_SECONDS < time(NULL))
            unlinkat(folder, name, 0);
    descriptor_close(&fd);
}

static void remove_leftovers(const char *folder, const char *own_prefix)
{
    DIR *listing = opendir(folder);

    if (!listing)
        return;
    for (const struct dirent *found = readdir(listing); found; found = readdir(listing))
        if (strspn(found->d_name, "0123456789abcdef") == strlen(own_prefix) - 1)
            remove_if_left_over(dirfd(listing), found->d_name, own_prefix);
    closedir(listing);
}

/* It fails if the log is just being removed. One that is full is left to those who have it. */
static bool try_to_join(shared_answers *a)
{
    struct stat status;

    a->fd = descriptor_lift(open(a->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    if (a->fd < 0 || !lock(a->fd, F_RDLCK) || fstat(a->fd, &status) != 0 || status.st_nlink == 0)
        return false;
    if (!append(a, 0, 0, &(bytes){0})) {
        unlink(a->path);
        return false;
    }

    const off_t end = lseek(a->fd, 0, SEEK_CUR);
    a->joined = a->scanned = (uint64_t)end;
    return end > 0;
}

shared_answers *rfi_answers_join(const char *cache_folder, const char *url)
{
    const uint64_t machine = rfi_machine_id();
    const uint64_t name = hash_with_text(0, rfi_name_shown(url).text);
    char folder[PATH_MAX], prefix[24];
    shared_answers *a = calloc(1, sizeof *a);

    snprintf(prefix, sizeof prefix, "%016" PRIx64 "-", machine);
    if (a && machine && rfi_cache_folder(folder, cache_folder, "../opening") &&
        snprintf(a->path, sizeof a->path, "%s/%s%016" PRIx64, folder, prefix, name) < (int)sizeof a->path) {
        remove_leftovers(folder, prefix);
        for (int i = 0; i < MOST_JOIN_TRIES; i++) {
            if (try_to_join(a))
                return a;
            descriptor_close(&a->fd);
            sched_yield();
        }
    }
    free(a);
    return NULL;
}

void rfi_answers_leave(shared_answers *a)
{
    struct stat status;

    if (!a)
        return;

    /* Of two who leave at once, one then finds the other gone. */
    lock(a->fd, F_UNLCK);
    if (lock(a->fd, F_WRLCK) && fstat(a->fd, &status) == 0 && status.st_nlink > 0)
        unlink(a->path);
    lock(a->fd, F_UNLCK);
    descriptor_close(&a->fd);
    tdestroy(a->known, free);
    free(a);
}

/* ---- Answers --------------------------------------------------------------------------------------------------- */

static int compare_keys(const void *a, const void *b)
{
    return compare_u64(&((const known_answer *)a)->record.key, &((const known_answer *)b)->record.key);
}

static void remember(shared_answers *a, const known_answer *answer)
{
    known_answer *copy = malloc(sizeof *copy);

    if (!copy)
        return;
    *copy = *answer;

    known_answer *const *kept = (known_answer *const *)tsearch(copy, &a->known, compare_keys);
    if (!kept || *kept != copy)
        free(copy);
}

/* It stops at a record that is still being written, and for good after one whose writer was killed. */
static void scan(shared_answers *a)
{
    const uint64_t length = length_of(a);

    while (a->scanned + sizeof(record) <= length) {
        known_answer found = {.offset = a->scanned + sizeof(record)};
        record *r = &found.record;

        if (pread(a->fd, r, sizeof *r, (off_t)a->scanned) != sizeof *r || r->own_checksum != checksum_of(r) ||
            r->size > length - found.offset)
            return;
        if (r->asked >= a->joined)
            remember(a, &found);
        a->scanned = found.offset + r->size;
    }
}

static bool find(shared_answers *a, uint64_t key, bytes *saved)
{
    scan(a);

    known_answer *const *found =
        (known_answer *const *)tfind(&(known_answer){.record.key = key}, &a->known, compare_keys);
    if (!found || !rfi_bytes_reserve(saved, (*found)->record.size))
        return false;
    saved->size = (*found)->record.size;
    return pread(a->fd, saved->data, saved->size, (off_t)(*found)->offset) == (ssize_t)saved->size &&
           XXH3_64bits(saved->data, saved->size) == (*found)->record.checksum;
}

/* Whoever joins from now on cannot use the answer, so one who is alone writes nothing. */
static rf_status ask_for_all(const shared_answers *a, const question *q, rf_error *error)
{
    const uint64_t asked = length_of(a);
    const bool is_wanted = has_company(a);
    const rf_status status = q->ask(q->context, error);
    bytes saved = {0};

    if (is_wanted && (status == RF_OK || status == RF_END) && q->save(q->context, status, &saved))
        append(a, q->key, asked, &saved);
    rfi_bytes_free(&saved);
    return status;
}

static rf_status take_turn(shared_answers *a, const question *q, bytes *saved, rf_error *error)
{
    char path[sizeof a->path + 24];

    snprintf(path, sizeof path, "%s-%016" PRIx64, a->path, q->key);
    for (int waits = 0; !find(a, q->key, saved); waits++) {
        claim turn;

        if (waits == MOST_WAITS)
            return ask_for_all(a, q, error);
        RETURN_ON_ERROR(rfi_claim_take_or_wait(&turn, path, error));
        if (turn.fd < 0)
            continue;

        const rf_status status = find(a, q->key, saved) ? q->load(q->context, saved, error) : ask_for_all(a, q, error);
        rfi_claim_release(&turn);
        return status;
    }
    return q->load(q->context, saved, error);
}

rf_status rfi_answers_get(shared_answers *a, const question *q, rf_error *error)
{
    bytes saved = {0};
    const rf_status status = a ? take_turn(a, q, &saved, error) : q->ask(q->context, error);

    rfi_bytes_free(&saved);
    return status;
}
