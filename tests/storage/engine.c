/* The engine's order and limits. These fetches end before they ask for anything, so there is no network. */
#include <semaphore.h>
#include <stdlib.h>

#include "base/hash.h"
#include "io/remote/engine.h"
#include "io/remote/fetch_queue.h"
#include "io/remote/throttle.h"
#include "loaders/fixtures.h"

enum { QUEUED = 500 };

static uint64_t key_of(uint64_t number)
{
    return hash_mix(number) % 50;
}

START_TEST(a_queue_keeps_its_order_when_fetches_leave_from_its_midst)
{
    static fetch fetches[QUEUED];
    fetch_queue q = {0};

    for (uint64_t i = 0; i < QUEUED; i++) {
        fetches[i].number = i;
        ck_assert(rfi_fetch_queue_add(&q, &fetches[i], key_of(i)));
    }
    for (size_t i = 0; i < QUEUED; i += 3)
        rfi_fetch_queue_remove(&fetches[i]);
    for (uint64_t key = 0; key < 50; key++) {
        for (uint64_t i = 0; i < QUEUED; i++) {
            if (i % 3 == 0 || key_of(i) != key)
                continue;
            ck_assert_ptr_eq(fetch_queue_first(&q, key), &fetches[i]);
            rfi_fetch_queue_remove(&fetches[i]);
        }
        ck_assert_ptr_null(fetch_queue_first(&q, key));
    }
    ck_assert_uint_eq(q.count, 0);
    free(q.entries);
}
END_TEST

static void answer_round(throttle *t)
{
    for (uint64_t left = t->limit; left > 0; left--)
        throttle_grow(t, 256);
}

START_TEST(the_limit_doubles_in_a_round_until_a_refusal_and_then_grows_slowly)
{
    throttle t = {.limit = 50};

    answer_round(&t);
    ck_assert_uint_eq(t.limit, 100);
    for (uint64_t now = 20; now < 60; now++)
        throttle_cut(&t, 256, 10, now);
    ck_assert_uint_eq(t.limit, 70);
    answer_round(&t);
    ck_assert_uint_eq(t.limit, 74);
    for (uint64_t now = 100; now < 200; now += 2)
        throttle_cut(&t, 256, now, now + 1);
    ck_assert_uint_eq(t.limit, 1);
    for (int round = 0; round < 100; round++)
        answer_round(&t);
    ck_assert_uint_eq(t.limit, 256);
}
END_TEST

#if RF_WITH_CURL

enum { HINTS = 20000 };

static sem_t entered, released, all_begun;
static uint64_t begun[HINTS + 1];
static size_t begun_count;

static rf_status hold_the_thread(fetch *f)
{
    (void)f;
    sem_post(&entered);
    sem_wait(&released);
    return RF_END;
}

static rf_status note_turn(fetch *f)
{
    begun[begun_count++] = f->due;
    if (begun_count == COUNT_OF(begun))
        sem_post(&all_begun);
    return RF_END;
}

static rf_status never_ready(fetch *f)
{
    (void)f;
    return RF_AGAIN;
}

static void post_hint(store_client *c, const fetch_kind *kind, uint64_t due)
{
    fetch *f = malloc(sizeof *f);

    ck_assert_ptr_nonnull(f);
    *f = (fetch){.kind = kind, .client = c, .detached = true, .due = due};
    rfi_engine_post(f);
}

START_TEST(deep_hints_all_get_their_turn_by_due_after_what_is_awaited)
{
    static const fetch_kind holding = {.begin = hold_the_thread};
    static const fetch_kind noting = {.begin = note_turn};
    store_client c = {.connections = 4, .most_connections = 4};
    fetch awaited = {.kind = &noting, .client = &c, .due = RF_UNLIMITED};

    ck_assert_int_eq(rfi_engine_load(NULL), RF_OK);
    sem_init(&entered, 0, 0);
    sem_init(&released, 0, 0);
    sem_init(&all_begun, 0, 0);
    post_hint(&c, &holding, 0);
    sem_wait(&entered);
    for (uint64_t i = 0; i < HINTS; i++)
        post_hint(&c, &noting, 1 + i * 7919 % HINTS);
    rfi_engine_post(&awaited);
    sem_post(&released);
    ck_assert_int_eq(rfi_engine_wait(&awaited), RF_OK);
    sem_wait(&all_begun);
    rfi_engine_leave(&c, 0);

    size_t misplaced = begun[0] != RF_UNLIMITED;
    for (uint64_t i = 1; i <= HINTS; i++)
        misplaced += begun[i] != i;
    ck_assert_uint_eq(misplaced, 0);
}
END_TEST

START_TEST(fetches_that_would_wait_for_ever_can_be_cancelled_or_left)
{
    static const fetch_kind kind = {.begin = never_ready};
    store_client c = {.connections = 4, .most_connections = 4};
    fetch awaited = {.kind = &kind, .client = &c};

    ck_assert_int_eq(rfi_engine_load(NULL), RF_OK);
    for (uint64_t i = 0; i < 100; i++)
        post_hint(&c, &kind, i);
    rfi_engine_post(&awaited);
    rfi_engine_cancel(&awaited);
    ck_assert_int_eq(awaited.status, RF_ERR_SOURCE);
    rfi_engine_leave(&c, 0);
    ck_assert_uint_eq(c.detached, 0);
}
END_TEST

#endif

Suite *test_suite(void)
{
    Suite *suite = suite_create("engine");
    TCase *tests = add_case(suite, "engine");

    tcase_add_test(tests, a_queue_keeps_its_order_when_fetches_leave_from_its_midst);
    tcase_add_test(tests, the_limit_doubles_in_a_round_until_a_refusal_and_then_grows_slowly);
#if RF_WITH_CURL
    tcase_add_test(tests, deep_hints_all_get_their_turn_by_due_after_what_is_awaited);
    tcase_add_test(tests, fetches_that_would_wait_for_ever_can_be_cancelled_or_left);
#endif
    return suite;
}
