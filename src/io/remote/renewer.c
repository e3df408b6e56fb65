#include "io/remote/renewer.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/hash.h"
#include "base/number.h"
#include "io/remote/key_answer.h"
#include "io/remote/key_request.h"
#include "io/remote/setting_text.h"

/* botocore, and so the AWS CLI, keeps its own keys until about this long before their end. */
#define MOST_NOTICE (600 * SECOND)

/* Keys are not sent in their last moments, since a request takes a while to arrive. */
#define MOST_MARGIN (10 * SECOND)

/* From one answer to the next question. */
#define LEAST_PAUSE (250 * MILLISECOND)
#define LONGEST_PAUSE (60 * SECOND)

/* Whoever is asking may be killed, stopped or idle. Another takes over after this, or sooner if it has no keys. */
#define LONG_SILENCE (10 * SECOND)
#define SHORT_SILENCE (250 * MILLISECOND)

enum { SLOTS = 4 };

/* What the latest question has led to. After a failure it still has the keys from before. */
typedef struct {
    uint64_t checksum; /* of the rest */
    uint64_t number;
    uint64_t serial;              /* the number of the outcome that brought the keys, or 0 if there are none */
    uint64_t answered;            /* by clock_now() */
    uint64_t renew_at, use_until; /* since 1970, as that clock goes on while a machine sleeps */
    char failure[256];
    key_answer keys;
} outcome;

/* No process ever waits for another here. One that dies while it writes leaves a slot that nobody reads. */
typedef struct {
    _Atomic uint64_t issued, latest; /* numbers of outcomes */
    _Atomic uint64_t refused;        /* a serial */
    _Atomic uint64_t heartbeat;      /* when the process that is asking last looked for its answer, or 0 */
    outcome slots[SLOTS];
} shared_keys;

struct renewer {
    renewer *next;
    uint64_t identity;
    size_t users;

    char name[160]; /* for messages */
    char **command; /* or NULL, and then the socket is asked */
    int socket;
    shared_keys *shared;

    outcome known;
    key_request request;
    uint64_t asked_after; /* the latest outcome's number when the request was made */
    uint64_t polled;
};

/* A mix of a thousand sources should not run a program a thousand times. The lock guards this list and `users`. */
static renewer *renewers;
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_list(void)
{
    pthread_mutex_lock(&list_lock);
}

static void unlock_list(void)
{
    pthread_mutex_unlock(&list_lock);
}

static void guard_forks(void)
{
    pthread_atfork(lock_list, unlock_list, unlock_list);
}

static void destroy(renewer *r)
{
    rfi_key_request_close(&r->request);
    if (r->shared != MAP_FAILED)
        munmap(r->shared, sizeof *r->shared);
    descriptor_close(&r->socket);
    free((void *)r->command);
    free(r);
}

/* NULL when memory runs out. */
static renewer *create(void)
{
    renewer *r = calloc(1, sizeof *r);

    if (!r)
        return NULL;
    r->socket = -1;
    r->shared = mmap(NULL, sizeof *r->shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (r->shared != MAP_FAILED)
        return r;
    destroy(r);
    return NULL;
}

/* Returns its equal in the list, which may be itself. */
static renewer *enlist(renewer *fresh)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, guard_forks);
    lock_list();

    renewer *r = renewers;
    while (r && r->identity != fresh->identity)
        r = r->next;
    if (!r) {
        fresh->next = renewers;
        renewers = r = fresh;
    }
    r->users++;
    unlock_list();
    if (r != fresh)
        destroy(fresh);
    return r;
}

/* The same command may give another identity's keys in another environment or folder. */
static uint64_t identity_of(const char *command, const char *profile)
{
    char folder[PATH_MAX];
    uint64_t identity = hash_with_text(hash_with_text(0, command), profile);

    if (getcwd(folder, sizeof folder))
        identity = hash_with_text(identity, folder);
    for (char **entry = environ; entry && *entry; entry++)
        identity = hash_with_text(identity, *entry);
    return identity;
}

rf_status rfi_renewer_of_command(const char *command, const char *profile, renewer **made, rf_error *error)
{
    renewer *r = create();

    if (!r)
        return rfi_error_no_memory(error);

    const rf_status status = rfi_command_split(command, &r->command, error);
    if (status != RF_OK) {
        destroy(r);
        rfi_error_prefix(error, "the AWS profile `%s`", profile);
        return status;
    }
    snprintf(r->name, sizeof r->name, "the `credential_process` of the AWS profile `%.80s`", profile);
    r->identity = identity_of(command, profile);
    *made = enlist(r);
    return RF_OK;
}

rf_status rfi_renewer_of_socket(int socket, renewer **made, rf_error *error)
{
    struct stat about;

    if (fstat(socket, &about) != 0 || !S_ISSOCK(about.st_mode))
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `credentials_socket` must be an open socket's number");

    renewer *r = create();
    if (!r)
        return rfi_error_no_memory(error);
    r->socket = fcntl(socket, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (r->socket < 0) {
        const rf_status status = rfi_error_errno(error, RF_ERR_RESOURCE, "`credentials`");

        destroy(r);
        return status;
    }
    snprintf(r->name, sizeof r->name, "`credentials`");
    r->identity = hash_pair(about.st_dev, about.st_ino);
    *made = enlist(r);
    return RF_OK;
}

void rfi_renewer_release(renewer *r)
{
    if (!r)
        return;
    lock_list();

    const bool is_last = --r->users == 0;
    renewer **at = &renewers;
    while (*at && *at != r)
        at = &(*at)->next;
    if (is_last)
        *at = r->next;
    unlock_list();
    if (is_last)
        destroy(r);
}

static uint64_t checksum_of(const outcome *o)
{
    return XXH3_64bits(&o->number, sizeof *o - sizeof o->checksum);
}

/* Returns the latest outcome's number. One that a slow writer has torn is passed over, and so asked for again. */
static uint64_t catch_up(renewer *r)
{
    const uint64_t latest = r->shared->latest;

    if (latest == r->known.number)
        return latest;

    const outcome copy = r->shared->slots[latest % SLOTS];
    if (copy.number == latest && copy.checksum == checksum_of(&copy))
        r->known = copy;
    return latest;
}

static uint64_t time_left(uint64_t until, uint64_t now)
{
    return until - min_u64(until, now);
}

/* `keys` is NULL after a failure. What another process has published since the question was put stands. */
static void publish(renewer *r, const key_answer *keys, const char *failure)
{
    const uint64_t now = clock_read(CLOCK_REALTIME);
    outcome o = r->known;

    o.number = ++r->shared->issued;
    o.answered = clock_now();
    snprintf(o.failure, sizeof o.failure, "%.255s", failure);
    if (keys) {
        const uint64_t left = time_left(keys->expires, now);

        o.keys = *keys;
        o.serial = o.number;
        o.renew_at = keys->expires - min_u64(left / 2, MOST_NOTICE);
        o.use_until = keys->expires - min_u64(left / 8, MOST_MARGIN);
    } else {
        o.renew_at = now + min_u64(time_left(o.use_until, now) / 8, LONGEST_PAUSE);
    }
    o.checksum = checksum_of(&o);
    r->shared->slots[o.number % SLOTS] = o;
    atomic_compare_exchange_strong(&r->shared->latest, &r->asked_after, o.number);
}

static void end_request(renewer *r)
{
    rfi_key_request_close(&r->request);
    r->shared->heartbeat = 0;
}

static void collect_answer(renewer *r)
{
    const uint64_t now = clock_now();
    const bool was_idle = now > r->polled + LONG_SILENCE;
    key_answer keys;
    rf_error failure;

    if (r->request.owner != getpid() || r->shared->latest != r->asked_after) {
        rfi_key_request_close(&r->request);
        return;
    }
    r->polled = now;
    r->shared->heartbeat = now;

    rf_status status = rfi_key_request_poll(&r->request, &failure);
    if (status == RF_AGAIN)
        return;
    if (status == RF_OK)
        status = rfi_key_answer_parse((const char *)r->request.answer.data, &keys, &failure);
    if (status == RF_OK)
        publish(r, &keys, "");
    else if (!was_idle) /* or else the answer may only have grown old, and is simply asked for again */
        publish(r, NULL, failure.message);
    end_request(r);
}

static void ask_unless_asked(renewer *r, uint64_t latest, uint64_t silence)
{
    uint64_t heartbeat = r->shared->heartbeat;
    const uint64_t now = clock_now();
    rf_error failure;

    if (r->request.owner || (heartbeat && now < heartbeat + silence) || r->shared->latest != latest)
        return;
    if (!atomic_compare_exchange_strong(&r->shared->heartbeat, &heartbeat, now))
        return;
    r->asked_after = latest;
    r->polled = now;

    const rf_status status = r->command ? rfi_key_request_run(&r->request, r->command, &failure)
                                        : rfi_key_request_send(&r->request, r->socket, &failure);
    if (status == RF_OK)
        return;
    publish(r, NULL, failure.message);
    end_request(r);
}

static rf_status hand_out(const outcome *o, secrets *to, rf_error *error)
{
    const key_answer *keys = &o->keys;
    bool ok;

    to->serial = o->serial;
    if (*keys->id)
        ok = fill(&to->user, keys->id) && fill(&to->password, keys->secret) &&
             fill(&to->session, either(keys->token, NULL));
    else
        ok = fill(&to->bearer, keys->token);
    return ok ? RF_OK : rfi_error_no_memory(error);
}

rf_status rfi_renewer_get(renewer *r, secrets *to, rf_error *error)
{
    if (r->request.owner)
        collect_answer(r);

    const uint64_t latest = catch_up(r);
    const uint64_t now = clock_read(CLOCK_REALTIME);
    const outcome *o = &r->known;
    const bool have_keys = o->serial && o->serial != r->shared->refused;
    const bool are_good = have_keys && now < o->use_until;
    const bool is_recent = o->number && clock_now() < o->answered + LEAST_PAUSE;

    if (!is_recent && (!are_good || now >= o->renew_at))
        ask_unless_asked(r, latest, are_good ? LONG_SILENCE : SHORT_SILENCE);

    /* If no better ones are to be had just now, the server is the judge of those that our clock calls expired. */
    if (are_good || (have_keys && is_recent))
        return hand_out(o, to, error);
    if (is_recent && *o->failure)
        return rf_error_set(error, RF_ERR_FILE, "%s %s", r->name, o->failure);
    return RF_AGAIN;
}

void rfi_renewer_refuse(renewer *r, uint64_t serial)
{
    catch_up(r);
    if (serial == r->known.serial)
        r->shared->refused = serial;
}
