/* A source of any style, whose samples follow from their ids, with fields of fixed and of variable size. */
#ifndef RF_TESTS_RECIPE_H
#define RF_TESTS_RECIPE_H

#include <pthread.h>

#include <ringfeed.h>

/* The ways in which work reaches a worker, and is redone. */
typedef enum {
    MAP,
    ROUND_ROBIN,
    SEEKABLE,
    REPLAYED,
    WINDOWED, /* seekable, and shuffled */
    RELAYED,  /* one worker reads, and all transform */
    STYLES,
    ONE_PASS = STYLES /* it cannot be redone */
} style;

/* The callbacks are the test's way into the workers. Each may be NULL. */
typedef struct {
    style style;
    uint64_t length;
    size_t (*bytes)(uint64_t id); /* of a sample's variable field */
    void (*loading)(uint64_t id);
    void (*transforming)(uint64_t id);
    rf_status (*starting)(int worker, rf_error *error);
    void (*closing)(void);
} recipe;

/* The recipe must outlive the source. */
rf_source *recipe_source(const recipe *r);

/* Whether each row holds what its id says that it must. */
bool recipe_made(const recipe *r, const rf_batch *batch);

/* For `loading`: takes `recipe_lock`, and lets it go. */
void take_recipe_lock(uint64_t id);
extern pthread_mutex_t recipe_lock;

#endif
