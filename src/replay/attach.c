/*
 * Making a replay buffer and attaching to one. It is a System V segment, which unlike a memfd can be found by a number,
 * and which Linux lets a process attach even when it is marked to go with its last user.
 */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/shm.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/error.h"
#include "replay/envs.h"
#include "replay/priority.h"
#include "replay/writer_slot.h"

#define MAGIC UINT64_C(0x3279616C70657266) /* "freplay2" */
#define HANDLE_PREFIX "ringfeed-replay:"

/* Hands out the parts of a segment in turn. With no base it only adds up their sizes. */
typedef struct {
    unsigned char *base;
    uint64_t used;
} carver;

static void *carve(carver *c, uint64_t count, size_t size)
{
    const uint64_t start = c->used;

    c->used += align_up(count * size, CACHE_LINE);
    return c->base ? c->base + start : NULL;
}

static void carve_trees(rf_replay *r, carver *c)
{
    uint64_t nodes = r->capacity;

    r->top = 0;
    r->sums[0] = r->minima[0] = carve(c, nodes, sizeof(word));
    do {
        nodes = divide_up(nodes, FANOUT);
        r->top++;
        r->sums[r->top] = carve(c, nodes, sizeof(word));
        r->minima[r->top] = carve(c, nodes, sizeof(word));
    } while (nodes > 1);
}

/* Returns the segment's size, or UINT64_MAX if no machine could have it. */
static uint64_t lay_out(rf_replay *r, void *base)
{
    const rf_replay_spec *spec = &r->about.spec;
    const uint64_t cells = spec->capacity + spec->max_pushers, row = max_u64(r->about.row_bytes, 1);
    carver c = {.base = base};

    r->capacity = spec->capacity;
    r->cell_bits = bit_width(cells - 1);
    r->stride =
        row <= CACHE_LINE ? UINT64_C(1) << bit_width(row - 1) : align_up(row, 16); /* small rows share no line */
    if (r->stride > MAX_BYTES / cells)
        return UINT64_MAX;
    r->head = carve(&c, 1, sizeof *r->head + r->about.encoded.size);
    r->slots = carve(&c, spec->max_pushers, sizeof *r->slots);
    r->ring = carve(&c, r->capacity, sizeof *r->ring);
    r->cells = carve(&c, cells, r->stride);
    r->keepers = carve(&c, cells, sizeof *r->keepers);
    if (spec->episode_ends)
        r->links = carve(&c, cells, sizeof *r->links);
    if (spec->observations) {
        r->kinds = carve(&c, cells, sizeof *r->kinds);
        r->successors = carve(&c, r->capacity, sizeof *r->successors);
    }
    if (spec->alpha > 0) {
        r->ratings = carve(&c, cells, sizeof *r->ratings);
        carve_trees(r, &c);
    }
    return c.used;
}

static void *map_segment(int id, size_t size)
{
    void *base = shmat(id, NULL, 0);

    if ((intptr_t)base == -1)
        return NULL;
    madvise(base, size, MADV_HUGEPAGE); /* draws miss the TLB less, where the system allows it */
    return base;
}

static rf_status check_size(const rf_replay *r, uint64_t size, rf_error *error)
{
    struct sysinfo system;

    if (size != UINT64_MAX && (sysinfo(&system) != 0 || size / system.mem_unit < system.totalram + system.totalswap))
        return RF_OK;
    return rf_error_set(error, RF_ERR_MEMORY,
                        "%" PRIu64 " rows of %zu bytes, and a spare for each of %" PRIu64
                        " pushers, need more memory than the machine has; lower `capacity` or `max_pushers`",
                        r->capacity, r->about.row_bytes, r->about.spec.max_pushers);
}

static rf_status explain_shmget(uint64_t size, rf_error *error)
{
    if (errno == EINVAL || errno == ENOSPC)
        return rf_error_set(error, RF_ERR_RESOURCE,
                            "the system's limits allow no shared segment of %" PRIu64
                            " bytes; raise the sysctl kernel.shmmax, kernel.shmall or kernel.shmmni",
                            size);
    return rfi_error_errno(error, RF_ERR_RESOURCE, "cannot create %" PRIu64 " bytes of System V shared memory", size);
}

static void set_handle(rf_replay *r, int id)
{
    snprintf(r->handle, sizeof r->handle, HANDLE_PREFIX "%d:%016" PRIx64, id, r->head->token);
}

static rf_status make_segment(rf_replay *r, rf_error *error)
{
    const uint64_t size = lay_out(r, NULL);
    uint64_t token;

    if (check_size(r, size, error) != RF_OK)
        return RF_ERR_MEMORY;
    if (getrandom(&token, sizeof token, 0) != sizeof token)
        return rfi_error_errno(error, RF_ERR_RESOURCE, "cannot get random bytes for the replay buffer's handle");

    const int id = shmget(IPC_PRIVATE, size, IPC_CREAT | 0600);
    if (id < 0)
        return explain_shmget(size, error);

    /* A segment that nobody has attached goes as soon as it is marked, so the mark must come second. */
    void *base = map_segment(id, size);
    const int reason = errno;
    shmctl(id, IPC_RMID, NULL);
    errno = reason;
    if (!base)
        return rfi_error_errno(error, RF_ERR_MEMORY, "cannot map %" PRIu64 " bytes of shared memory", size);

    lay_out(r, base);
    r->head->magic = MAGIC;
    r->head->token = token;
    r->head->description_size = r->about.encoded.size;
    memcpy(r->head + 1, r->about.encoded.data, r->about.encoded.size);
    word_set(&r->head->greatest, bits_of(1));
    set_handle(r, id);
    return rfi_slots_init(r, error);
}

static rf_replay *kept_if_sound(rf_replay *r, rf_status status, rf_error *error)
{
    if (status == RF_OK)
        status = rfi_envs_init(r, error);
    if (status == RF_OK)
        return r;
    rf_replay_close(r);
    return NULL;
}

rf_replay *rfi_replay_make(description *about, rf_error *error)
{
    rf_replay *r = calloc(1, sizeof *r);

    if (!r) {
        rfi_description_free(about);
        rfi_error_no_memory(error);
        return NULL;
    }
    r->about = *about;
    *about = (description){0};
    return kept_if_sound(r, make_segment(r, error), error);
}

rf_replay *rf_replay_create(const rf_replay_spec *spec, rf_error *error)
{
    description about;

    if (rfi_description_init(&about, spec, error) == RF_OK)
        return rfi_replay_make(&about, error);
    rfi_description_free(&about);
    return NULL;
}

static bool parse_handle(const char *handle, int *id, uint64_t *token)
{
    char *end;

    if (strncmp(handle, HANDLE_PREFIX, strlen(HANDLE_PREFIX)) != 0)
        return false;

    const unsigned long number = strtoul(handle + strlen(HANDLE_PREFIX), &end, 10);
    if (number > INT_MAX || *end != ':')
        return false;

    const char *digits = end + 1;
    *id = (int)number;
    *token = strtoull(digits, &end, 16);
    return end - digits == 16 && !end[strspn(end, " \t\r\n")]; /* a handle read from a file may end its line */
}

static rf_status gone(const char *handle, rf_error *error)
{
    return rf_error_set(error, RF_ERR_STATE,
                        "there is no replay buffer %s: every process has closed it, or it is on another machine or in "
                        "another container; keep it open until the others have attached",
                        handle);
}

static rf_status attach_segment(rf_replay *r, const char *handle, rf_error *error)
{
    struct shmid_ds about;
    uint64_t token;
    int id;

    if (!handle || !parse_handle(handle, &id, &token))
        return rf_error_set(error, RF_ERR_ARGUMENT, "\"%.100s\" is not the handle of a replay buffer",
                            handle ? handle : "(NULL)");

    const bool visible = shmctl(id, IPC_STAT, &about) == 0;
    if (visible ? about.shm_perm.cuid != geteuid() : errno == EACCES)
        return rf_error_set(error, RF_ERR_RESOURCE, "%s belongs to another user, and only its owner may attach",
                            handle);
    if (!visible || about.shm_segsz < sizeof *r->head)
        return gone(handle, error);

    r->head = map_segment(id, about.shm_segsz);
    if (!r->head && errno == ENOMEM)
        return rfi_error_errno(error, RF_ERR_MEMORY, "cannot map the %zu bytes of %s", about.shm_segsz, handle);
    if (!r->head || r->head->token != token)
        return gone(handle, error);
    if (r->head->magic != MAGIC || r->head->description_size > about.shm_segsz - sizeof *r->head)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s was made by another release of ringfeed; use the same one in every process", handle);

    const rf_status status =
        rfi_description_decode(&r->about, (const unsigned char *)(r->head + 1), r->head->description_size, error);
    if (status != RF_OK)
        return status;
    lay_out(r, r->head);
    set_handle(r, id);
    return RF_OK;
}

rf_replay *rf_replay_attach(const char *handle, rf_error *error)
{
    rf_replay *r = calloc(1, sizeof *r);

    if (!r) {
        rfi_error_no_memory(error);
        return NULL;
    }
    return kept_if_sound(r, attach_segment(r, handle, error), error);
}

void rf_replay_close(rf_replay *replay)
{
    if (!replay)
        return;
    if (replay->head)
        shmdt(replay->head);
    rfi_description_free(&replay->about);
    free(replay->envs);
    free(replay);
}

const char *rf_replay_handle(const rf_replay *replay)
{
    return replay->handle;
}

const rf_replay_spec *rf_replay_describe(const rf_replay *replay)
{
    return &replay->about.spec;
}
