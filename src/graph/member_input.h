/* For the iterable wrappers: reading a share of a member in order, whichever its style, and saving the place. */
#ifndef RF_GRAPH_MEMBER_INPUT_H
#define RF_GRAPH_MEMBER_INPUT_H

#include "graph/combination.h"
#include "graph/read_ahead.h"
#include "plan/share.h"
#include "plan/words.h"

typedef struct {
    size_t member;
    rf_shard shard;             /* of the first pass */
    const division *division;   /* NULL: the shard has whole parts of its own, and no window */
    size_t division_count;      /* above 1 if the plan goes through the member */
    uint64_t first_part, parts; /* unless `parts` is 0, it reads this run of them and no others */
    uint64_t slice, slices;     /* as in a share */
    bool strided;               /* of a map-style member, the shard has every nth position rather than a run of them */
    bool rotates;    /* each pass has the share of the next shard along, even where shards have every nth record */
    bool repeats;    /* another pass is likely to follow the one at hand, within the epoch */
    mix_trail trail; /* of the first pass */

    /* Saved. */
    uint64_t pass;       /* the times that it has started again */
    uint64_t taken;      /* in this pass, bad samples included */
    uint64_t dry_passes; /* those just before this one that gave nothing */
    uint64_t ended;      /* 1 once the wrapper wants no more of it */
    bytes cursor;        /* of its stream, until that is opened; empty for the start */

    bool open;
    rf_iterator *stream;
    bytes hand;
    uint64_t first, stride, length; /* the positions in a map-style member's order */
    shuffle *order;                 /* NULL if that is not shuffled */
    hint_cursor hints;
} member_input;

/* A wrapper's cursor is this head, and then for each input these words and the cursor of its stream. */
typedef struct {
    uint64_t version, step;
} members_head;

typedef struct {
    uint64_t pass, taken, dry_passes, ended;
    uint64_t size; /* of that cursor */
} member_words;

/* Returns the cursor that follows the words, or NULL if the bytes end too soon. */
static inline const void *member_words_take(word_reader *r, member_words *words)
{
    return words_take(r, words, sizeof *words) ? words_take_bytes(r, words->size) : NULL;
}

/* The iterator of every such wrapper. */
typedef struct {
    combiner *worker;
    uint64_t ranks; /* that the plan was made for */
    bool eager;     /* as in a division */
    division plain; /* for the inputs that have none */
    uint64_t key;   /* the wrapper's own, which it works out on opening */
    uint64_t step;  /* the wrapper's own, and saved */
    void *extra;    /* the wrapper's own, and freed with the set */
    bytes cursor;
    size_t count;
    member_input inputs[];
} input_set;

/*
 * Input i reads member i, in the wrapper's own shard, until the wrapper changes that. Nothing is opened yet. `shard` is
 * the one that the wrapper's `open` was given.
 */
input_set *rfi_members_new(combiner *w, const rf_shard *shard, size_t count, rf_error *error);
void rfi_members_close(void *iterator);

/* Gives each input the division that the share has for its member. */
rf_status rfi_members_divide(input_set *set, const shard_share *share, rf_error *error);

/* Writes the place into `set->cursor`. */
rf_status rfi_members_tell(input_set *set, rf_error *error);
rf_status rfi_members_seek(input_set *set, const void *cursor, size_t size, rf_error *error);

/* The same for one input, where the wrapper has a cursor of its own. */
rf_status rfi_member_tell(const member_input *input, member_words *words, const void **cursor, rf_error *error);
rf_status rfi_member_seek(member_input *input, const member_words *words, const void *cursor, rf_error *error);
rf_status rfi_members_refuse_cursor(rf_error *error);

/* Sets `tell`, `seek` and `close`, for a wrapper that has no more in its cursor. */
rf_iterable_spec rfi_members_spec(rf_iterable_spec spec);

/* Opens it at its place, as reading does. */
rf_status rfi_member_open(input_set *set, member_input *input, rf_error *error);

/* Takes up to `count` indices of an open map-style input, and returns how many. */
size_t rfi_member_indices(input_set *set, member_input *input, size_t count, uint64_t *indices);

/* Writes the next sample into a row, or returns RF_END. */
rf_status rfi_member_next(input_set *set, member_input *input, rf_sample *rows, size_t row);

/* Passes over the next sample, good or bad, of an input that has no division. */
rf_status rfi_member_skip(input_set *set, member_input *input, rf_sample *outer);

/* The same for any input. A stream's sample is read, but not transformed. */
rf_status rfi_member_discard(input_set *set, member_input *input, rf_sample *outer);

/* Forgets the place of its stream. */
void rfi_member_close(member_input *input);

/* Begins another pass, once it has given RF_END. */
rf_status rfi_member_restart(member_input *input, rf_error *error);

/* A member's pieces are shards of a count that depends on it alone, so a sample's place in one is the same for all. */
uint64_t rfi_member_pieces(const member *m);

/* Whether an input can be confined to a slice of a piece. One that is slow to open would be opened for each. */
bool rfi_member_can_slice(const member *m);

/* The samples in each piece, and roughly its stored bytes, or RF_UNKNOWN. */
uint64_t rfi_member_piece_length(const member *m, uint64_t piece);
uint64_t rfi_member_piece_bytes(const member *m, uint64_t piece);

#endif
