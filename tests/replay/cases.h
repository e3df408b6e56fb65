/* What the replay buffer's tests share. A row follows from its key, so any other mixture of bytes shows. */
#ifndef RF_TESTS_REPLAY_CASES_H
#define RF_TESTS_REPLAY_CASES_H

#include "replay/replay.h"
#include "support/process.h"

enum { WORDS = 9, MOST_ROWS = 256 };

typedef struct {
    uint64_t keys[MOST_ROWS], words[MOST_ROWS][WORDS];
    bool ends[MOST_ROWS];
    uint64_t ids[MOST_ROWS];
    float weights[MOST_ROWS];
} batch;

#define COLUMNS(b) ((void *[]){(b)->keys, (b)->words, (b)->ends})

extern batch unread; /* for calls whose rows do not matter */
extern const rf_field row_fields[3];
extern const char *const row_ends[];

/* A key that is one less than a multiple of this ends an episode. */
enum { EPISODE = 10 };

/* Fills in the spec's size and fields. */
rf_replay *make(rf_replay_spec spec);
rf_replay *attach(const rf_replay *r);

void fill(batch *b, uint64_t first_key, size_t count);

/* Pushes the keys from `first_key` on. With `rated`, each has the priority key_priority(). */
void push(rf_replay *r, uint64_t first_key, uint64_t count, bool rated);
double key_priority(uint64_t key);

void update(rf_replay *r, uint64_t id, double priority);

/* Checks that the rows are whole, and that each run is one. The result is valid until the next call. */
const batch *sample(rf_replay *r, size_t count, rf_replay_draw draw);
void assert_whole(const batch *b, size_t rows, uint64_t steps);

/* The draws end with the keys from `first_key` on in these proportions, and with no other. NULL shares are equal. */
void assert_frequencies(rf_replay *r, rf_replay_draw draw, uint64_t first_key, const double *shares, size_t count);

/* While nobody changes the buffer: each node of the trees is exactly what the rows' masses make it. */
void assert_trees_true(const rf_replay *r);

/* While no writer slot's owner lives: each cell is either in the ring or a spare, and the ring's ids are consecutive.
 */
void assert_nothing_lost(rf_replay *r);

#define assert_refused(call, expected, text)      \
    do {                                          \
        rf_error error = {0};                     \
        (void)(call);                             \
        assert_contains(error.message, text);     \
        ck_assert_int_eq(error.status, expected); \
    } while (0)

void add_row_tests(TCase *tests);
void add_priority_tests(TCase *tests);
void add_episode_tests(TCase *tests);
void add_transition_tests(TCase *tests);
void add_sharing_tests(TCase *tests);
void add_saving_tests(TCase *tests);
void add_race_tests(TCase *tests);
void add_stepping_tests(TCase *tests);

#endif
