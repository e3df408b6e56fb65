/* Sources with no fields, whose batches and errors are attachments. A loop test's number is the workers. */
#include "support/fixture.h"

enum { RAISES = 1000 };

static size_t size_of(uint64_t key, size_t attachment)
{
    return (key * 7 + attachment) % 4 ? (key + 1) * attachment * 100 : 0;
}

/* `key` attachments, which are filled only after the last has been made. */
static void attach(rf_sample *rows, uint64_t key)
{
    unsigned char *data[64];

    for (size_t i = 0; i < key; i++)
        data[i] = rf_sample_attach(rows, size_of(key, i));
    for (size_t i = 0; i < key; i++)
        memset(data[i], (int)(key + i), size_of(key, i));
}

static void assert_attached(const rf_batch *batch, uint64_t key)
{
    size_t size;

    for (size_t i = 0; i < key; i++) {
        const unsigned char *data = rf_batch_attachment(batch, i, &size);
        require_msg(data && (uintptr_t)data % 64 == 0 && size == size_of(key, i), "attachment %zu is amiss", i);
        for (size_t k = 0; k < size; k++)
            require_msg(data[k] == key + i, "attachment %zu is damaged", i);
    }
    ck_assert_ptr_null(rf_batch_attachment(batch, key, &size));
    ck_assert_uint_eq(size, 0);
}

static void take_attached(rf_loader *loader, uint64_t key, size_t rows)
{
    rf_batch *batch = next_batch(loader);

    assert_attached(batch, key);
    ck_assert_uint_eq(rf_batch_size(batch), rows);
    ck_assert_ptr_null(rf_loader_failure(loader));
    rf_batch_release(batch);
}

static rf_status make_batch(rf_sample *rows, uint64_t key)
{
    attach(rows, key % RAISES);
    return key < RAISES ? RF_OK : rf_sample_fail(rows, RF_ERR_SOURCE, "an exception");
}

static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    (void)context;
    return make_batch(rows, count ? indices[count - 1] : 5);
}

/* The keys end with RF_UNKNOWN. Batch p has p % 3 indices, of which the last is its key. */
static rf_status sample_keys(void *context, uint64_t epoch, uint64_t position, const uint64_t **indices, size_t *count,
                             rf_error *error)
{
    const uint64_t *key = (const uint64_t *)context + position;

    (void)epoch, (void)error;
    *count = position % 3;
    *indices = key + 1 - *count;
    return *key == RF_UNKNOWN ? RF_END : RF_OK;
}

static rf_loader *open_keys(uint64_t *keys, int workers)
{
    return open_source(
        map_source((rf_map_spec){.get_batch = get_batch}),
        (rf_options){.workers = workers, .prefetch = 2, .batch_sampler = sample_keys, .sampler_context = keys});
}

START_TEST(attachments_arrive_whole_and_indices_go_unchecked)
{
    uint64_t keys[] = {5, 1, 60, 5, 0, 2, 5, 33, 1, RF_UNKNOWN};
    rf_loader *loader = open_keys(keys, _i);

    for (size_t i = 0; keys[i] != RF_UNKNOWN; i++)
        take_attached(loader, keys[i], i % 3);
    ck_assert(take_turn(loader).end);
    rf_loader_close(loader);
}
END_TEST

START_TEST(an_error_brings_its_attachments)
{
    uint64_t keys[] = {5, RAISES + 3, 2, 5, RAISES, RAISES + 9, RF_UNKNOWN};
    rf_loader *loader = open_keys(keys, _i);

    take_attached(loader, 5, 0);
    assert_contains(next_error(loader, RF_ERR_SOURCE)->message, "an exception");
    ck_assert_uint_eq(rf_batch_size(rf_loader_failure(loader)), 0);
    assert_attached(rf_loader_failure(loader), 3);
    take_attached(loader, 2, 2);
    take_attached(loader, 5, 0);
    next_error(loader, RF_ERR_SOURCE);
    ck_assert_ptr_null(rf_loader_failure(loader));
    next_error(loader, RF_ERR_SOURCE);
    assert_attached(rf_loader_failure(loader), 9);
    rf_loader_close(loader);
}
END_TEST

static rf_status open_keys_at(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    uint64_t **next = *iterator = test_memory(sizeof *next);

    (void)error;
    *next = ((uint64_t **)context)[shard->index];
    return RF_OK;
}

/* A key is a batch of one row, whatever the room. */
static rf_status next_key(void *iterator, size_t *count, rf_sample *rows)
{
    uint64_t **next = iterator;

    *count = **next != RF_UNKNOWN;
    return *count ? make_batch(rows, *(*next)++) : RF_END;
}

static rf_source *key_streams(uint64_t **shards)
{
    return iterable_source((rf_iterable_spec){
        .context = shards, .max_shards = 2, .replayable = true, .open = open_keys_at, .next_batch = next_key});
}

START_TEST(an_opaque_stream_keeps_its_batches_apart_and_resumes)
{
    uint64_t *shards[] = {(uint64_t[]){9, 0, 3, 7, RF_UNKNOWN}, (uint64_t[]){2, RF_UNKNOWN}};
    static const uint64_t order[] = {9, 2, 0, 3, 7};
    rf_options options = {.batch_size = 4, .workers = _i, .shards = 2, .shuffle = true};

    for (size_t first = 0; first < COUNT_OF(order); first++) {
        rf_loader *loader = open_source(key_streams(shards), options);

        for (size_t i = first; i < COUNT_OF(order); i++) {
            take_attached(loader, order[i], 1);
            if (i == first)
                options.resume = saved_state(loader);
        }
        ck_assert(take_turn(loader).end);
        rf_loader_close(loader);
    }
}
END_TEST

START_TEST(a_streams_failure_stays_until_an_epoch_is_set)
{
    uint64_t *shards[] = {(uint64_t[]){1, RAISES + 4}};
    rf_loader *loader = open_source(key_streams(shards), (rf_options){.workers = _i, .shards = 1});

    take_attached(loader, 1, 1);
    for (int i = 0; i < 2; i++) {
        next_error(loader, RF_ERR_SOURCE);
        assert_attached(rf_loader_failure(loader), 4);
    }
    set_epoch(loader, 1);
    ck_assert_ptr_null(rf_loader_failure(loader));
    take_attached(loader, 1, 1);
    rf_loader_close(loader);
}
END_TEST

START_TEST(an_opaque_source_has_no_samples_to_skip_or_transform)
{
    rf_source *source = map_source((rf_map_spec){.get_batch = get_batch});
    rf_error error;

    ck_assert_ptr_null(rf_source_transform(source, &(rf_transform_spec){.size = sizeof(rf_transform_spec)}, &error));
    assert_contains(error.message, "opaque");
    assert_contains(refusal(source, (rf_options){.on_error = RF_ON_ERROR_SKIP}, RF_ERR_ARGUMENT)->message,
                    "`on_error`");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("opaque");
    TCase *tests = add_case(suite, "opaque");

    tcase_add_loop_test(tests, attachments_arrive_whole_and_indices_go_unchecked, 0, 3);
    tcase_add_loop_test(tests, an_error_brings_its_attachments, 0, 3);
    tcase_add_loop_test(tests, an_opaque_stream_keeps_its_batches_apart_and_resumes, 0, 3);
    tcase_add_loop_test(tests, a_streams_failure_stays_until_an_epoch_is_set, 0, 2);
    tcase_add_test(tests, an_opaque_source_has_no_samples_to_skip_or_transform);
    return suite;
}
