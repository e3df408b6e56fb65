/* Times one call of a stage, and chooses how many to leave untimed after it. */
#include "graph/meter.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/number.h"

/* Timing a call costs about 0.1 µs, so one is timed for about this much of the stage's work. */
#define WORK_BETWEEN (50 * MICROSECOND)
enum { MOST_UNTIMED = 512 };

void rfi_meter_start(stage_meter *m)
{
    if (!m->meter || !m->meter->credit)
        return;

    /* The first reading shows what the last will add. */
    const uint64_t before = clock_now(), now = clock_now();
    m->start = now + min_u64(now - before, MICROSECOND / 10);
    m->total_at_start = m->meter->total;
}

void rfi_meter_stop(stage_meter *m)
{
    const uint64_t now = clock_now();
    const uint64_t elapsed = now - min_u64(now, m->start);
    const int64_t own = (int64_t)elapsed - (m->meter->total - m->total_at_start);

    /* A slow call among quick ones, as when the process has lost its CPU, says nothing about them. */
    const int64_t estimate = own + (elapsed > 2 * WORK_BETWEEN ? 0 : own * m->untimed);
    m->meter->total += estimate;
    m->meter->credit(m->meter->context, m->node, estimate);
    m->start = 0;

    /* The count varies, so that it cannot keep pace with a pattern in the data. */
    const uint64_t usual = min_u64(WORK_BETWEEN / max_u64(elapsed, 1), min_u64(2 * m->untimed + 1, MOST_UNTIMED));
    m->wait = m->untimed = (uint32_t)(usual - hash_mix(now) % (usual / 4 + 1));
}
