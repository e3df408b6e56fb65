#include "header_pass.h"

#include <stdlib.h>

#include "io/remote/remote.h"

#define MOST_STREAMED_AHEAD (64 * MIB)

/* About what a stream brings in the time of a round trip. Archives that hop together share that wait. */
#define LONE_HOP (8 * MIB)
#define LEAST_HOP (256 * KIB)

/* What is asked for at a header, and what that may take in the cache. */
#define HOP_BYTES (8 * KIB)
#define CACHED_HOP_BYTES (32 * KIB)

/* The hops that an archive gets to show the size of its members. A smaller one is streamed in less time than they take.
 */
enum { TRIAL_HOPS = 3 };
#define LEAST_SCOUTED (16 * MIB)

/* Hops through one archive, to bring its headers into the cache. */
typedef struct {
    tar_reader tar;
    uint64_t hops;
    bool is_done;
} scout;

static bool is_worth_a_scout(const content *c)
{
    return c->file->remote && !c->codec && c->file->size >= LEAST_SCOUTED;
}

static uint64_t room_of(const header_pass *pass)
{
    return rfi_remote_most_ahead(pass->data->list.client);
}

static uint64_t least_hop(size_t scouts)
{
    return max_u64(LONE_HOP / scouts, LEAST_HOP);
}

/* Reads the headers that have been asked for, and sets from where the archive is streamed if it is done. */
static void step(scout *s, uint64_t hop, uint64_t *streamed_from)
{
    const uint64_t arrived = s->tar.next + HOP_BYTES;
    rf_status status = RF_OK;
    rf_error ignored;

    while (status == RF_OK && s->tar.next + TAR_BLOCK <= arrived)
        status = rfi_tar_next(&s->tar, &ignored);
    s->hops++;
    s->is_done = status != RF_OK || s->hops >= TRIAL_HOPS + s->tar.next / hop;
    *streamed_from = status == RF_END ? RF_UNLIMITED : s->tar.next;
}

static void hop_together(header_pass *pass, scout *scouts, size_t count, uint64_t hop)
{
    for (bool goes_on = true; goes_on;) {
        for (const scout *s = scouts; s < scouts + count; s++)
            if (!s->is_done)
                rfi_range_list_add(&pass->ranges, s->tar.input.content.file, s->tar.next, s->tar.next + HOP_BYTES);
        rfi_range_list_prefetch(&pass->ranges);
        goes_on = false;
        for (size_t i = 0; i < count; i++) {
            if (!scouts[i].is_done)
                step(&scouts[i], hop, &pass->streamed_from[i]);
            goes_on |= !scouts[i].is_done;
        }
    }
}

/* Takes as many archives from `first` on as the cache has room for the headers of. Returns how many get a scout. */
static size_t choose_archives(header_pass *pass, size_t first)
{
    const dataset *d = pass->data;
    const size_t last = min_u64(first + MOST_SCOUTS, d->list.count);
    uint64_t size = 0;
    size_t scouts = 0;

    pass->first_scouted = first;
    for (pass->end_scouted = first; pass->end_scouted < last; pass->end_scouted++) {
        const content *c = &d->contents[pass->end_scouted];

        if (!is_worth_a_scout(c))
            continue;
        size += c->file->size;
        if (scouts > 0 && size / least_hop(scouts + 1) * CACHED_HOP_BYTES > 4 * room_of(pass))
            break;
        scouts++;
    }
    return scouts;
}

static void scout_from(header_pass *pass, size_t first)
{
    const uint64_t hop = least_hop(max_u64(choose_archives(pass, first), 1));
    const size_t count = pass->end_scouted - first;
    scout *scouts = calloc(MOST_SCOUTS, sizeof *scouts);

    for (size_t i = 0; i < count; i++)
        pass->streamed_from[i] = 0;
    if (!scouts)
        return;
    for (size_t i = 0; i < count; i++) {
        const content *c = &pass->data->contents[first + i];

        rfi_tar_open(&scouts[i].tar, c);
        scouts[i].tar.input.handle.sparse = true;
        scouts[i].is_done = !is_worth_a_scout(c);
    }
    hop_together(pass, scouts, count, hop);
    for (size_t i = 0; i < count; i++)
        rfi_tar_close(&scouts[i].tar);
    free(scouts);
}

static bool awaits_scout(const header_pass *pass, size_t number)
{
    return number >= pass->end_scouted && is_worth_a_scout(&pass->data->contents[number]);
}

static uint64_t streamed_from(const header_pass *pass, size_t number)
{
    const bool is_scouted = number >= pass->first_scouted && number < pass->end_scouted;

    return is_scouted ? pass->streamed_from[number - pass->first_scouted] : 0;
}

/* Asks for what is to be streamed, up to a place in the bytes of all the files. */
static void hint_up_to(header_pass *pass, uint64_t end)
{
    const file_list *list = &pass->data->list;

    for (size_t taken = 0; pass->hinting.file < list->count && taken < 4 * (size_t)MOST_SCOUTS; taken++) {
        const file *f = &list->files[pass->hinting.file];
        const uint64_t before = pass->hinting.before;

        if (awaits_scout(pass, pass->hinting.file))
            break;
        if (f->remote)
            rfi_range_list_add(&pass->ranges, f,
                               max_u64(pass->hinted - before, streamed_from(pass, pass->hinting.file)), end - before);
        pass->hinted = min_u64(end, before + f->size);
        if (pass->hinted == end)
            break;
        pass->hinting.before += f->size;
        pass->hinting.file++;
    }
    rfi_range_list_prefetch(&pass->ranges);
}

void rfi_header_pass_begin(header_pass *pass, const dataset *d)
{
    *pass = (header_pass){.data = d, .ranges = pass->ranges};
}

void rfi_header_pass_advance(header_pass *pass, group_reader *g)
{
    const file_list *list = &pass->data->list;
    input *in = &g->tar.input;
    const size_t number = (size_t)(in->content.file - list->files);

    if (!in->content.file->remote || list->has_pipe)
        return;
    for (; pass->reading.file < number; pass->reading.file++)
        pass->reading.before += list->files[pass->reading.file].size;
    if (awaits_scout(pass, number))
        scout_from(pass, number);

    const uint64_t offset = in->content.codec ? in->packed_position : min_u64(g->tar.next, in->content.file->size);
    const uint64_t place = pass->reading.before + offset;
    const uint64_t ahead = min_u64(room_of(pass), MOST_STREAMED_AHEAD);
    in->handle.sparse = offset < streamed_from(pass, number);
    if (pass->hinted <= place) {
        pass->hinting = pass->reading;
        pass->hinted = place;
    }
    if (pass->hinted - place <= ahead / 4 * 3)
        hint_up_to(pass, place + ahead);
}

void rfi_header_pass_free(header_pass *pass)
{
    rfi_range_list_free(&pass->ranges);
    *pass = (header_pass){0};
}
