/* The record of an undisturbed epoch, and the audit of another against it. */
#ifndef LOADERBENCH_LEDGER_H
#define LOADERBENCH_LEDGER_H

#include <ringfeed.h>

typedef struct {
    uint64_t lost, repeated; /* samples */
    uint64_t reordered;      /* samples that came straight after one that they should precede */
    uint64_t changed;        /* batches that differ in any byte from the one recorded in their place */
} faults;

typedef struct ledger ledger;

/* Field 0 of every batch must be a uint64 key, and a whole epoch has each key below `samples` once. */
ledger *ledger_open(uint64_t samples);
void ledger_close(ledger *l);

/*
 * Take an epoch's batches, then its end. The first epoch becomes the record. Lost and repeated samples are counted in
 * that one too, since they are told from the keys alone.
 */
void ledger_add(ledger *l, const rf_batch *batch, faults *found);
void ledger_end(ledger *l, faults *found);

#endif
