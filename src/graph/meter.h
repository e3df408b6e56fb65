/*
 * Measures each stage's own time. A quick call takes less than reading the clock, so only one in many is timed, and
 * stands for the rest. The time of the stages that it calls in turn is estimated in the same way, and subtracted.
 */
#ifndef RF_GRAPH_METER_H
#define RF_GRAPH_METER_H

#include <stdbool.h>
#include <stdint.h>

/* One for each process. */
typedef struct {
    void (*credit)(void *context, uint32_t node, int64_t time); /* may be NULL. An estimate can be below 0 */
    void *context;
    int64_t total; /* of all that has been credited */
} meter;

/* One for each stage there. All zero measures nothing. */
typedef struct {
    meter *meter;
    uint32_t node;
    uint32_t untimed, wait; /* the calls between the last timed one and the next, and those of them still to come */
    uint64_t start;         /* of the call that is being timed, or 0 */
    int64_t total_at_start;
} stage_meter;

void rfi_meter_start(stage_meter *m);
void rfi_meter_stop(stage_meter *m);

/* For other work of the same stage, whose calls take another time. */
static inline stage_meter meter_beside(const stage_meter *m)
{
    return (stage_meter){.meter = m->meter, .node = m->node};
}

/* These go around a stage's callback. */
static inline void meter_enter(stage_meter *m)
{
    if (m->wait-- == 0)
        rfi_meter_start(m);
}

static inline void meter_leave(stage_meter *m)
{
    if (m->start)
        rfi_meter_stop(m);
}

#endif
