/*
 * Messages from other processes, over each transport that `loaderbench transport` compares.
 *
 * All do the same work. The caller asks for a round of messages, a worker writes every byte of each, and the caller
 * reads and checks every cache line.
 */
#ifndef LOADERBENCH_CHANNEL_H
#define LOADERBENCH_CHANNEL_H

#include <stdatomic.h>

#include <ringfeed.h>

typedef enum { VIA_BARE, VIA_SPIN, VIA_AUTO, VIA_BLOCK, VIA_PIPE, VIA_UNIX, VIA_TCP, VIA_COUNT } transport;

enum { MOST_STREAMS = 2 };

typedef struct {
    transport via;
    int workers;         /* one if bare, and up to MOST_STREAMS with a pipe or a socket each */
    uint64_t count;      /* the messages in a round, or ENDLESS */
    size_t bytes;        /* of each */
    size_t leader_bytes; /* unless 0, a round is two messages, and the first is this large */
} channel_spec;

typedef struct channel channel;

channel *channel_open(const channel_spec *spec);

/* Asks for a round. The one before must have been received and settled. */
void channel_ask(channel *c);

/* Waits for a message and reads it. Returns its index in the round. */
uint64_t channel_receive(channel *c);

/* Tidies up after a round's last message. */
void channel_settle(channel *c);

/* Tells the workers to stop. Returns the seconds until one heard, or NaN if the round was endless. */
double channel_close(channel *c);

/* The rest is for the transports. Each one's struct begins with a channel. */

typedef struct {
    channel *(*open)(const channel *base);
    void (*ask)(channel *c);
    uint64_t (*receive)(channel *c);
    void (*settle)(channel *c); /* may be NULL */
    void (*close)(channel *c);
} channel_style;

extern const channel_style bare_channel, ring_channel, stream_channel;

struct channel {
    channel_spec spec;
    const channel_style *style;
    uint64_t round;        /* counted from 1 */
    _Atomic double *heard; /* shared: when a worker learnt of the stop */
};

static inline size_t message_size(const channel *c, uint64_t index)
{
    return index == 0 && c->spec.leader_bytes ? c->spec.leader_bytes : c->spec.bytes;
}

void message_write(const channel *c, uint64_t round, uint64_t index, void *data);

/* Fails unless it is that message of the current round. */
void message_read(const channel *c, uint64_t index, const void *data);

#endif
