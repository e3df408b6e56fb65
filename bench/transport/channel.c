#include "channel.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "../rig/child.h"
#include "../rig/synthetic.h"
#include "../rig/timing.h"
#include "cli/common/console.h"

channel *channel_open(const channel_spec *spec)
{
    const channel base = {.spec = *spec,
                          .style = spec->via == VIA_BARE  ? &bare_channel
                                   : spec->via < VIA_PIPE ? &ring_channel
                                                          : &stream_channel,
                          .heard = map_shared(sizeof *base.heard)};

    *base.heard = NAN;
    return base.style->open(&base);
}

void channel_ask(channel *c)
{
    c->round++;
    c->style->ask(c);
}

uint64_t channel_receive(channel *c)
{
    return c->style->receive(c);
}

void channel_settle(channel *c)
{
    if (c->style->settle)
        c->style->settle(c);
}

double channel_close(channel *c)
{
    const double start = now();

    c->style->close(c);

    const double seconds = c->spec.count == ENDLESS ? (double)NAN : *c->heard - start;
    munmap((void *)c->heard, sizeof *c->heard);
    free(c);
    return seconds;
}

/* The modulus is prime, so that a message differs from the last in its buffer whatever power of two they number. */
static unsigned char filling(uint64_t round, uint64_t index)
{
    return (unsigned char)((round + index) % 251);
}

void message_write(const channel *c, uint64_t round, uint64_t index, void *data)
{
    synthetic_fill(data, message_size(c, index), filling(round, index));
}

void message_read(const channel *c, uint64_t index, const void *data)
{
    const unsigned char *bytes = data, expected = filling(c->round, index);
    const size_t size = message_size(c, index);
    unsigned wrong = bytes[size - 1] ^ expected;

    for (size_t i = 0; i < size; i += 64)
        wrong |= bytes[i] ^ expected;
    if (wrong)
        fail("message %" PRIu64 " of round %" PRIu64 " is not what was sent", index, c->round);
}
