/*
 * Decides which rows of which blocks make a stream's next batch. Unless the loader is `unordered`, that follows from
 * the shards' rows alone: not from where their blocks end, nor from when they come.
 */
#ifndef RF_CONSUMER_ASSEMBLER_H
#define RF_CONSUMER_ASSEMBLER_H

#include "consumer/step.h"

/* How the shards that have not ended take turns. */
typedef enum {
    TURNS_BY_PART,  /* the one whose part comes first in the source gives all of that part */
    TURNS_BY_ROW,   /* each gives one row */
    TURNS_BY_BLOCK, /* the one that has given the fewest blocks gives another, or with `unordered` one that is ready */
} turn_rule;

typedef struct {
    shard *shards;
    size_t count;
    turn_rule rule;
    bool shares_parts; /* by part, with several shards on each */
    bool grows;        /* a block may have more rows than were asked for, if they are small and quick */

    uint64_t epoch, pass;
    size_t live;          /* the shards that have not ended that pass */
    size_t turn;          /* by row, the next shard; otherwise the current one, or `count` if that is to be chosen */
    uint64_t step_number; /* of the one being assembled, from 1 */
    bool cut_short;       /* that step has the short last batch of a shard */
    job *awaited;         /* after RF_AGAIN */
    job *failed;          /* after an error that is a block's own */

    /* For reading ahead. */
    bool stirred;                     /* a block has been used up or waited for since that last looked */
    bool has_grown;                   /* a block has come with more rows than were asked for */
    uint64_t block_rows, block_bytes; /* of the recent ones */
    uint64_t blocks_read, parts_read;
} assembler;

/* The shards are at their places, none of which is before `pass`. `turn` is one of them. */
void rfi_assembler_start(assembler *a, uint64_t pass, size_t turn);

/* Takes every shard to the start of a pass, unless it is in that pass already or, with `in_series`, beyond it. */
void rfi_assembler_enter_pass(rf_loader *loader, assembler *a, uint64_t pass, bool in_series);

/*
 * Adds rows to a step until it is a whole batch. RF_END if the pass ends first. After RF_AGAIN, or after RF_END and
 * another pass, call it again with the same step.
 */
rf_status rfi_assembler_fill(rf_loader *loader, assembler *a, stream_step *step, rf_error *error);

/* Call it between one step and the next. */
static inline void assembler_next_step(assembler *a)
{
    a->step_number++;
    a->cut_short = false;
}

/* The shard whose turn it is. One must be live. */
shard *rfi_assembler_turn(rf_loader *loader, assembler *a);

/* Where the part with that number on the shard's route lies in the source. Past its last there is only an end to find.
 */
static inline uint64_t shard_part(const shard *s, uint64_t number)
{
    return number < s->route.parts ? rfi_route_part(&s->route, number) : 0;
}

/* read_ahead.c */

/* Takes note of a shard's blocks that have come back. */
void rfi_assembler_poll(rf_loader *loader, assembler *a, shard *s);

/* Asks for the next block of a shard that has none, for a step that lacks so many rows. */
rf_status rfi_assembler_ask(rf_loader *loader, assembler *a, shard *s, size_t lacking, rf_error *error);

typedef struct {
    uint64_t last_pass;
    uint64_t most_blocks; /* of all shards together, or RF_UNLIMITED */
    size_t steps;         /* that have been assembled and not delivered */
} read_limits;

/* Asks for the blocks that will be needed soonest, as far as the prefetch allows. */
void rfi_assembler_read_ahead(rf_loader *loader, assembler *a, read_limits limits);

#endif
