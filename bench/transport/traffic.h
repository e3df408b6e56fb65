/* The measurements behind `loaderbench transport`. Each opens a channel, warms it, and times it once. */
#ifndef LOADERBENCH_TRAFFIC_H
#define LOADERBENCH_TRAFFIC_H

#include "channel.h"

typedef enum { FIGURE_P50, FIGURE_P99, FIGURE_RATE, FIGURE_CPU, FIGURE_COUNT } figure;

/* In seconds, messages a second, and cores over all processes. NaN where a measurement has none. */
typedef struct {
    double of[FIGURE_COUNT];
} figures;

typedef struct {
    transport via;
    int workers;
    size_t bytes;
    double seconds, pause;
    bool apart; /* the caller keeps to one CPU and the other processes to another */
} traffic;

/* Keeps this process to the first `count` of the CPUs that it began with. */
void traffic_confine(int count);

/* From asking for one message to having read it, with `pause` after each. */
figures traffic_round_trip(const traffic *t);

/* Messages as fast as they come, with the worker free to run ahead. */
figures traffic_flow(const traffic *t);

/* The round trip of one byte that is asked for just after `bytes`. */
figures traffic_behind(const traffic *t);

/* From the order to stop, given with three messages still to come, to the worker's hearing it. */
figures traffic_stop(const traffic *t);

/* Nothing, after some round trips. */
figures traffic_idle(const traffic *t);

#endif
