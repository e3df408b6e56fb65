/* `augment` gets an image's bytes through whatever does not look at its pixels, and nothing else changes by that. */
#include <unistd.h>

#include "graph/outline.h"
#include "images/samples.h"
#include "stages/applying.h"
#include "stages/image/postpone.h"

enum { FILES = 24, MOST_STEPS = 4 };

static const char *const modes[] = {"{'mode':'map'}", "{'mode':'iterable'}"};

/* Its fields are `image` and `label`, as they are after each step below. */
static rf_source *folder(const char *name, int first, const char *options)
{
    const bool is_new = access(scratch_path(name), F_OK) != 0;

    for (int i = 0; is_new && i < FILES; i++)
        write_nested(text_of("%s/%c/%02d.png", name, 'a' + i % 3, i), numbered_png(first + i));
    return applied(open_or_fail(scratch_path(name), json(options)), "select", "{'fields':['image','label']}");
}

/* Takes `source`. */
static rf_source *replaced(rf_source *source, rf_source *made, const rf_error *error)
{
    ck_assert_msg(made != NULL, "%s", error->message);
    rf_source_close(source);
    return made;
}

static rf_source *with_split(rf_source *source)
{
    rf_error error;
    rf_source *share = rf_source_split(source, 0.2, 1, 7, &error);

    /* A range or a zip of a filter cannot be split. */
    return share || error.status != RF_ERR_UNSUPPORTED ? replaced(source, share, &error) : source;
}

static rf_source *with_range(rf_source *source)
{
    rf_error error;

    return replaced(source, rf_source_range(source, 1, 60, 1, &error), &error);
}

static rf_source *with_subset(rf_source *source)
{
    const uint64_t indices[] = {5, 0, 3, 3, 1, 2, 4, 6, 0, 1, 5, 2};
    rf_error error;

    if (source->info.iterable)
        return source;
    return replaced(source, rf_source_subset(source, indices, COUNT_OF(indices), &error), &error);
}

static rf_source *with_concat(rf_source *source)
{
    rf_source *both[] = {source, applied(folder("more", 100, NULL), "select", "{'fields':['label','image']}")};
    rf_error error;
    rf_source *made = rf_source_concat(both, 2, &error);

    rf_source_close(both[1]);
    return replaced(source, made, &error);
}

static rf_source *with_mix(rf_source *source)
{
    rf_source *both[] = {folder("other", 200, modes[1]), source};
    const rf_mix_spec spec = {.size = sizeof spec,
                              .sources = both,
                              .count = 2,
                              .weights = (double[]){1, 3},
                              .names = (const char *[]){"other", "own"},
                              .label = "from"};
    rf_error error;
    rf_source *made = rf_source_mix(&spec, &error);

    rf_source_close(both[0]);
    return applied(replaced(source, made, &error), "select", "{'fields':['image','label']}");
}

static rf_source *zipped(rf_source *source)
{
    rf_error error;

    return replaced(source, rf_source_zip((rf_source *[]){source, source}, (const char *[]){"a", "b"}, 2, &error),
                    &error);
}

static rf_source *with_zip(rf_source *source)
{
    return applied(zipped(source), "select", "{'fields':[{'image':'b.image'},{'label':'a.label'}]}");
}

static rf_source *with_other_augment(rf_source *source)
{
    source = applied(zipped(source), "augment", "{'images':'a.image','recipe':[{'op':'RandomInvert'}]}");
    return applied(source, "select", "{'fields':[{'image':'b.image'},{'label':'b.label'}]}");
}

static rf_source *with_pad(rf_source *source)
{
    source = applied(zipped(source), "pad", "{'values':{'a.image':0}}");
    return applied(source, "select", "{'fields':[{'image':'b.image'},{'label':'b.label'}]}");
}

static rf_source *with_filter(rf_source *source)
{
    return applied(source, "filter", "{'conditions':[['label','!=',1]]}");
}

static rf_status brighten(void *context, const rf_sample *in, rf_sample *out)
{
    (void)context, (void)in;
    ((uint8_t *)rf_sample_data(out, 0))[1] += 9;
    return RF_OK;
}

static rf_source *with_callback(rf_source *source)
{
    const rf_transform_spec spec = {.size = sizeof spec, .transform = brighten};
    rf_error error;

    return replaced(source, rf_source_transform(source, &spec, &error), &error);
}

static rf_source *with_padded_image(rf_source *source)
{
    return applied(source, "pad", "{'values':{'image':0}}");
}

static rf_source *with_copy_of_image(rf_source *source)
{
    source = applied(source, "select", "{'fields':['image','label',{'copy':'image'}]}");
    return applied(source, "select", "{'fields':['image','label']}");
}

static const struct {
    const char *name;
    rf_source *(*add)(rf_source *source);
    bool needs_pixels;
} steps[] = {
    {"split", .add = with_split},
    {"range", .add = with_range},
    {"subset", .add = with_subset},
    {"concat", .add = with_concat},
    {"mix", .add = with_mix},
    {"zip", .add = with_zip},
    {"augment", .add = with_other_augment},
    {"pad", .add = with_pad},
    {"filter", .add = with_filter},
    {"callback", with_callback, true},
    {"padded image", with_padded_image, true},
    {"copy", with_copy_of_image, true},
};

/* The stages of the outline, with the names of their sources. */
static const char *outline_text(const rf_source *source)
{
    const char *text = "";
    outline all;

    ck_assert_int_eq(rfi_outline_init(&all, source, NULL), RF_OK);
    for (const outline_node *node = all.nodes; node < all.nodes + all.count; node++)
        text = text_of("%s%s %s %u %u %d\n", text, node->source->name ? node->source->name : "",
                       node->name == NO_NAME ? "" : all.names[node->name], node->end, node->division, node->in_shard);
    rfi_outline_free(&all);
    return text;
}

/* The file behind each row of an epoch. */
static const char *origins_text(rf_source *source, rf_options options)
{
    const char *text = "";
    rf_batch *batch;
    rf_error error;

    options.size = sizeof options;

    rf_loader *loader = rf_loader_open(source, &options, &error);
    ck_assert_msg(loader != NULL, "%s", error.message);
    while (rf_loader_next(loader, &batch, &error) == RF_OK) {
        rf_origins *origins = rf_loader_origins(loader, batch, &error);
        rf_record record = {.size = sizeof record};

        for (size_t row = 0; row < rf_batch_size(batch); row++) {
            ck_assert_int_eq(rf_origins_get(origins, row, 0, &record, &error), RF_OK);
            text = text_of("%s%s %s\n", text, record.source, strrchr(record.file, '/'));
        }
        rf_origins_free(origins);
        rf_batch_release(batch);
    }
    rf_loader_close(loader);
    return text;
}

static void check_pipeline(rf_source *source, bool needs_pixels, bool shuffled, const char *name)
{
    const rf_options options = {.batch_size = 5, .shuffle = shuffled, .seed = 3};
    rf_error error;
    rf_source *postponed = rfi_postpone_decoding(source, (bool[]){true, false}, &error);

    ck_assert_msg(postponed != NULL, "%s: %s", name, error.message);
    ck_assert_msg((postponed == source) == needs_pixels, "%s", name);
    ck_assert_msg((postponed->info.fields[0].dtype == RF_BYTES) == !needs_pixels, "%s", name);
    if (!strstr(name, "filter") || !strstr(name, "mix")) /* see the test of windows below */
        ck_assert_str_eq(postponed->info.fingerprint, source->info.fingerprint);
    ck_assert_uint_eq(postponed->info.length, source->info.length);
    ck_assert_uint_eq(postponed->info.parts, source->info.parts);
    ck_assert_str_eq(outline_text(postponed), outline_text(source));
    rf_source_close(postponed);

    /* The source is closed first, as a caller may do. */
    const char *rows = read_source(source, options), *origins = origins_text(source, options);
    rf_source *augmented = applied(source, "augment", "{'layout':'hwc'}");
    ck_assert_msg(count_of(rows, "\n") > 3 && !strstr(rows, "error"), "%s: %s", name, rows);
    assert_same_text(read_source(augmented, options), rows);
    assert_same_text(origins_text(augmented, options), origins);
    rf_source_close(augmented);
}

START_TEST(each_step_lets_the_bytes_through_unless_it_needs_the_pixels)
{
    for (size_t mode = 0; mode < COUNT_OF(modes); mode++)
        check_pipeline(steps[_i].add(folder("train", 0, modes[mode])), steps[_i].needs_pixels, true, steps[_i].name);
}
END_TEST

START_TEST(a_random_pipeline_gives_the_same_rows_from_the_same_files)
{
    uint64_t state = (uint64_t)_i;
    rf_source *source = folder("train", 0, modes[draw(&state, 0, 1)]);
    const char *name = "open";
    bool needs_pixels = false;

    for (unsigned count = draw(&state, 2, MOST_STEPS); count > 0; count--) {
        const unsigned step = draw(&state, 0, 9);

        source = steps[step].add(source);
        needs_pixels |= steps[step].needs_pixels;
        name = text_of("%s, %s", name, steps[step].name);
    }
    check_pipeline(source, needs_pixels, draw(&state, 0, 1), name);
}
END_TEST

/* Takes `source`. Goes on with `augment` from a state that was saved without it, and gives the rest or the refusal. */
static const char *resumed_with_augment(rf_source *source)
{
    rf_options options = {.size = sizeof options, .batch_size = 5, .shuffle = true};
    rf_error error;
    rf_loader *loader = rf_loader_open(source, &options, &error);

    ck_assert_int_eq(rf_loader_skip(loader, 2, &error), RF_OK);
    options.resume = keep(rf_loader_save(loader, &error));

    const char *rest = read_loader(loader);
    rf_loader_close(loader);
    source = applied(source, "augment", "{'layout':'hwc'}");
    loader = rf_loader_open(source, &options, &error);
    if (loader)
        assert_same_text(read_loader(loader), rest);
    rf_loader_close(loader);
    rf_source_close(source);
    return loader ? "resumed" : text_of("%s", error.message);
}

START_TEST(a_run_goes_on_with_augment_from_a_state_saved_without_it)
{
    for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
        ck_assert_str_eq(resumed_with_augment(steps[_i].add(folder("train", 0, modes[mode]))), "resumed");
        ck_assert_str_eq(resumed_with_augment(with_mix(steps[_i].add(folder("train", 0, modes[mode])))), "resumed");
    }
}
END_TEST

START_TEST(but_not_where_its_shuffle_windows_held_the_pixels)
{
    assert_contains(resumed_with_augment(with_concat(with_filter(folder("train", 0, NULL)))), "fields");
}
END_TEST

START_TEST(keywords_that_change_the_pixels_stay_where_they_are)
{
    check_pipeline(with_concat(folder("train", 0, "{'resize':2}")), true, false, "resize");
}
END_TEST

START_TEST(a_folder_of_masks_zipped_with_one_of_images_gives_the_stored_values)
{
    const blob deep = stored_png(BLOB("\1\xF4\2\x6C"), 2, 1, 0, 16, BLOB(""));
    rf_error error;

    write_nested("images/0.png", png_of(BLOB("\1\2\3\4\5\6"), 2, 1));
    write_nested("masks/0.png", deep);

    rf_source *both[] = {applied(open_or_fail(scratch_path("images"), NULL), "select", "{'fields':['image']}"),
                         applied(open_or_fail(scratch_path("masks"), NULL), "select", "{'fields':['image']}")};
    rf_source *pairs = replaced(both[0], rf_source_zip(both, (const char *[]){"image", "depth"}, 2, &error), &error);
    rf_source *flipped = applied(pairs, "augment", "{'recipe':[{'op':'RandomHorizontalFlip','p':1}],'masks':'depth'}");

    assert_same_text(read_source(flipped, (rf_options){0}),
                     json("{'image':[[[4,1]],[[5,2]],[[6,3]]],'depth':[[620,500]]}\n"));
    rf_source_close(both[1]);
    rf_source_close(flipped);
}
END_TEST

START_TEST(a_zip_of_two_sources_that_move_at_random_is_refused_at_any_depth)
{
    const char *random = "{'recipe':[{'op':'RandomHorizontalFlip'}]}";
    rf_source *keywords = with_range(folder("train", 0, "{'flip':true}"));
    rf_source *staged = with_range(with_filter(applied(folder("train", 0, NULL), "augment", random)));
    rf_source *still = with_range(folder("train", 0, "{'resize':2}"));
    const char *names[] = {"a", "b", "c"};
    rf_error error;

    ck_assert_ptr_null(rf_source_zip((rf_source *[]){keywords, still, staged}, names, 3, &error));
    ck_assert_int_eq(error.reason, RF_REASON_UNALIGNED_ZIP);
    assert_contains(error.message, "cannot zip: `a` and `c` each crop, flip or turn their images at random");
    assert_contains(error.message, json("'masks':['mask']"));
    rf_source_close(replaced(keywords, rf_source_zip((rf_source *[]){keywords, still}, names, 2, &error), &error));

    /* A split rebuilds the transforms above a filter. */
    rf_source *share = with_split(applied(with_filter(folder("train", 0, NULL)), "augment", random));
    ck_assert_ptr_null(rf_source_zip((rf_source *[]){share, staged}, names, 2, &error));
    ck_assert_int_eq(error.reason, RF_REASON_UNALIGNED_ZIP);
    rf_source_close(share);
    rf_source_close(staged);
    rf_source_close(still);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("postpone");
    TCase *graph = add_case(suite, "graph");

    tcase_add_loop_test(graph, each_step_lets_the_bytes_through_unless_it_needs_the_pixels, 0, COUNT_OF(steps));
    tcase_add_loop_test(graph, a_random_pipeline_gives_the_same_rows_from_the_same_files, 0, seed_count(60));
    tcase_add_loop_test(graph, a_run_goes_on_with_augment_from_a_state_saved_without_it, 0, COUNT_OF(steps));
    tcase_add_test(graph, but_not_where_its_shuffle_windows_held_the_pixels);
    tcase_add_test(graph, keywords_that_change_the_pixels_stay_where_they_are);
    tcase_add_test(graph, a_folder_of_masks_zipped_with_one_of_images_gives_the_stored_values);
    tcase_add_test(graph, a_zip_of_two_sources_that_move_at_random_is_refused_at_any_depth);
    return suite;
}
