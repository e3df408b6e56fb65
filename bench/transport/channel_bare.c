/* The limit: two processes that spin on shared memory, with no care for a death or for the CPU. */
#include <stdalign.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "../rig/child.h"
#include "../rig/synthetic.h"
#include "channel.h"
#include "cli/common/console.h"

enum { LINE = 64, MOST_SLOTS = 256, BYTES_AHEAD = 4 << 20 };

/* A small message shares a cache line with the word that announces it. */
typedef struct {
    _Atomic uint64_t made; /* the messages so far, with this one */
    unsigned char data[];
} slot;

typedef struct {
    _Atomic uint64_t allowed; /* how many messages the worker may have made */
    alignas(2 * LINE) unsigned char slots[];
} shared;

typedef struct {
    channel base;
    shared *memory;
    size_t stride, slots;
    uint64_t asked, received; /* over all rounds */
    pid_t worker;
} bare;

static slot *slot_of(const bare *b, uint64_t message)
{
    return (slot *)(b->memory->slots + (message & (b->slots - 1)) * b->stride);
}

static size_t memory_size(const bare *b)
{
    return sizeof(shared) + b->slots * b->stride;
}

noreturn static void serve(const bare *b)
{
    for (uint64_t round = 1, made = 0, allowed = 0;; round++) {
        for (uint64_t index = 0; index < b->base.spec.count; index++) {
            slot *s = slot_of(b, made);

            while (made == allowed)
                allowed = atomic_load_explicit(&b->memory->allowed, memory_order_acquire);
            message_write(&b->base, round, index, s->data);
            atomic_store_explicit(&s->made, ++made, memory_order_release);
        }
    }
}

static channel *open_bare(const channel *base)
{
    bare *b = allocated(malloc(sizeof *b));

    *b = (bare){.base = *base, .stride = (sizeof(slot) + base->spec.bytes + LINE - 1) / LINE * LINE, .slots = 1};
    while (b->slots < base->spec.count && b->slots < MOST_SLOTS && (b->slots < 2 || b->slots * b->stride < BYTES_AHEAD))
        b->slots *= 2;
    b->memory = map_shared(memory_size(b));
    if ((b->worker = child_start()) == 0)
        serve(b);
    return &b->base;
}

static void allow(const bare *b)
{
    const uint64_t room = b->received + b->slots;

    atomic_store_explicit(&b->memory->allowed, b->asked < room ? b->asked : room, memory_order_release);
}

static void ask(channel *c)
{
    bare *b = (bare *)c;

    b->asked += c->spec.count;
    allow(b);
}

static uint64_t receive(channel *c)
{
    bare *b = (bare *)c;
    const slot *s = slot_of(b, b->received);
    const uint64_t index = b->received - (b->asked - c->spec.count);

    b->received++;
    while (atomic_load_explicit(&s->made, memory_order_acquire) != b->received)
        continue;
    message_read(c, index, s->data);

    /* Room is given back a quarter at a time, so that its word is not fought over. */
    if (b->received < b->asked && (b->received & (b->slots - 1) / 4) == 0)
        allow(b);
    return index;
}

static void close_bare(channel *c)
{
    const bare *b = (bare *)c;

    child_kill(b->worker);
    munmap(b->memory, memory_size(b));
}

const channel_style bare_channel = {open_bare, ask, receive, NULL, close_bare};
