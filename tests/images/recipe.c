/* Reading recipes and drawing them into steps. test_augment_torchvision.py compares the results. */
#include <math.h>

#include "base/hash.h"
#include "stages/applying.h"
#include "stages/image/recipe/recipe.h"

#define FLOATS "{'op':'ToTensor'},"
#define NORMALIZED FLOATS "{'op':'Normalize','mean':[0.485,0.456,0.406],'std':[0.229,0.224,0.225]},"

static const image_shape any_size = {.channels = 3};
static const image_shape known_size = {.size = {40, 30}, .channels = 3};

/* `operations` is the list without its brackets. */
static rf_status try_reading(recipe *r, const char *operations, const image_shape *input, rf_error *error)
{
    static cJSON *list;
    static recipe last;

    cJSON_Delete(list);
    rfi_recipe_free(&last);
    list = cJSON_Parse(json(text_of("[%s]", operations)));
    ck_assert_msg(list != NULL, "%s is not JSON", operations);

    const rf_status status = rfi_recipe_read(&last, list, input, error);
    *r = last;
    return status;
}

/* It lasts until the next is read. */
static recipe recipe_for(const char *operations, const image_shape *input)
{
    rf_error error;
    recipe r;

    ck_assert_msg(try_reading(&r, operations, input, &error) == RF_OK, "%s: %s", operations, error.message);
    return r;
}

static recipe recipe_of(const char *operations)
{
    return recipe_for(operations, &any_size);
}

static const char *fault_for(const char *operations, const image_shape *input)
{
    rf_error error;
    recipe r;

    ck_assert_msg(try_reading(&r, operations, input, &error) == RF_ERR_ARGUMENT, "%s was accepted", operations);
    ck_assert_int_eq(error.status, RF_ERR_ARGUMENT);
    return text_of("%s", error.message);
}

static const char *fault_of(const char *operations)
{
    return fault_for(operations, &any_size);
}

typedef struct {
    const step *at;
    size_t count;
    rf_error error;
} drawn;

/* The steps last until the next are drawn. */
static drawn try_drawing(const recipe *r, uint32_t width, uint32_t height, uint64_t key)
{
    static bytes steps;
    drawn d = {0};

    rfi_recipe_draw(r, (uint32_t[]){width, height}, key, 1000000, &steps, &d.error);
    d.at = (const step *)(const void *)steps.data;
    d.count = steps.size / sizeof(step);
    return d;
}

static drawn steps_of(const recipe *r, uint32_t width, uint32_t height, uint64_t key)
{
    const drawn d = try_drawing(r, width, height, key);

    if (d.error.status != RF_OK)
        ck_abort_msg("%s", d.error.message);
    return d;
}

static step only_step(const char *operations)
{
    const recipe r = recipe_of(operations);
    const drawn d = steps_of(&r, 40, 30, 1);

    ck_assert_uint_eq(d.count, 1);
    return d.at[0];
}

static const char *sample_fault(const char *operations, uint32_t width, uint32_t height)
{
    const recipe r = recipe_of(operations);
    const drawn d = try_drawing(&r, width, height, 1);

    ck_assert_int_eq(d.error.status, RF_ERR_SAMPLE);
    return text_of("%s", d.error.message);
}

static const char *const mistakes[][2] = {
    {"{'op':'Identity'},{'op':'ElasticTransform'}", "operation 2: there is no operation \"ElasticTransform\""},
    {"{'op':'AugMix'}", "rf_source_transform()"},
    {"'Resize'", "operation 1 must have its name under \"op\""},
    {"{'op':'Resize','sise':3}", "Resize: there is no argument `sise`; the arguments are: size, interpolation"},
    {"{'op':'RGB','p':1}", "it takes none"},
    {"{'op':'Pad','padding':1,'padding':2}", "`padding` is given twice"},
    {"{'op':'RandomCrop'}", "give the argument `size`"},
    {"{'op':'Resize','size':null}", "give the argument `size`, or `max_size`"},
    {"{'op':'Resize','size':[4,5],'max_size':9}", "`max_size` goes only with"},
    {"{'op':'Resize','size':9,'max_size':9}", "`max_size` must be more than `size`, not 9"},
    {"{'op':'Resize','size':4,'interpolation':'lanczos'}", "one of nearest, nearest-exact, bilinear, bicubic, not"},
    {"{'op':'Resize','size':4,'antialias':'warn'}", "`antialias` must be true or false"},
    {"{'op':'CenterCrop','size':2.5}", "`size` must be a whole number from 1 to 65535"},
    {"{'op':'CenterCrop','size':[1,2,3]}", "not [1,2,3]"},
    {"{'op':'CenterCrop','size':65536}", "not 65536"},
    {"{'op':'RandomResizedCrop','size':4,'scale':[1,0.5]}", "`scale` must be [least,most]"},
    {"{'op':'RandomResizedCrop','size':4,'ratio':[0,1]}", "`ratio` must be"},
    {"{'op':'Pad','padding':[1,2,3]}", "`padding` must be"},
    {"{'op':'Pad','padding':1,'fill':[1,2]}", "one for each of the 3 channels"},
    {"{'op':'Pad','padding':1,'fill':256}",
     "the fill 256 lies outside the image's values, which here run from 0 to 255"},
    {"{'op':'Pad','padding':1,'fill':{'images':1}}", "under \"image\" and \"mask\""},
    {"{'op':'RandomHorizontalFlip','p':1.5}", "`p` must be a number from 0 to 1, not 1.5"},
    {"{'op':'RandomRotation','degrees':-3}", "`degrees` must be a number from 0 up"},
    {"{'op':'RandomRotation','degrees':1e999}", "`degrees` must be"},
    {"{'op':'RandomAffine','degrees':0,'translate':[0,2]}", "`translate` must be"},
    {"{'op':'RandomAffine','degrees':0,'shear':[0,1,3,2]}", "`shear` must be"},
    {"{'op':'ColorJitter','hue':0.6}", "`hue` must be"},
    {"{'op':'ColorJitter','hue':-0.1}", "`hue` must be"},
    {"{'op':'Grayscale','num_output_channels':2}", "must be 1 or 3"},
    {"{'op':'GaussianBlur','kernel_size':[3,4]}", "an odd number"},
    {"{'op':'GaussianBlur','kernel_size':257}", "from 1 to 255"},
    {"{'op':'RandomPosterize','bits':9}", "a whole number from 0 to 8"},
    {"{'op':'RandAugment','magnitude':31}", "from 0 to 30"},
    {"{'op':'RandAugment','num_magnitude_bins':9}", "give a `magnitude` below"},
    {"{'op':'RandAugment','num_ops':65}", "from 0 to 64"},
    {"{'op':'RandomErasing','value':'noise'}", "or \"random\""},
    {"{'op':'ToDtype','dtype':'float64'}", "float32, float16, bfloat16 or uint8"},
    {"{'op':'ToDtype','dtype':{'mask':'text'}}", "for masks"},
    {FLOATS "{'op':'Normalize','mean':0,'std':[1,0,1]}", "`std` must be above 0"},
    {"{'op':'Compose','transforms':[]}", "one or more operations"},
    {"{'op':'RandomChoice','transforms':[{'op':'RGB'}],'p':[1,1]}", "a weight for each"},
    {"{'op':'RandomChoice','transforms':[{'op':'RGB'}],'p':[0]}", "not all 0"},
    {"{'op':'RGB'},{'op':'RandomApply','transforms':[{'op':'Pad'}]}", "operation 2, RandomApply: operation 1, Pad: "},
};

START_TEST(a_mistake_is_refused_with_its_place_and_cause)
{
    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        assert_contains(fault_of(mistakes[i][0]), mistakes[i][1]);
}
END_TEST

static const char *const wrong_orders[][2] = {
    {NORMALIZED "{'op':'ColorJitter','hue':0.1}", "put it before Normalize"},
    {NORMALIZED "{'op':'RandAugment'}", "put it before Normalize"},
    {NORMALIZED "{'op':'Grayscale'}", "put it before Normalize"},
    {NORMALIZED "{'op':'ToDtype','dtype':'uint8','scale':true}", "leave out both conversions"},
    {"{'op':'ToDtype','dtype':'float32'},{'op':'RandomInvert'}", "set ToDtype's `scale`"},
    {"{'op':'Normalize','mean':0.5,'std':0.5}", "put ToTensor before it"},
    {"{'op':'ToImage'},{'op':'ToTensor'}", "use ToDtype"},
    {"{'op':'Grayscale'}," NORMALIZED "{'op':'Identity'}", "the image has one channel here"},
    {FLOATS "{'op':'Pad','padding':1,'fill':128}", "which here run from 0 to 1; put the operation before"},
    {FLOATS "{'op':'RandomSolarize','threshold':128}", "from 0 to 1 once the image is floats"},
    {"{'op':'RandomErasing','value':'random'}", "erase after Normalize"},
    {FLOATS "{'op':'RandomErasing','value':'random'},{'op':'RandomVerticalFlip'}", "put that after it"},
    {FLOATS "{'op':'RandomErasing','value':2},{'op':'GaussianBlur','kernel_size':3}", "put that after it"},
    {"{'op':'RandomApply','transforms':[{'op':'Compose','transforms':[{'op':'ToTensor'}]}]}", "take it out of"},
    {"{'op':'RandomApply','transforms':[{'op':'Grayscale'}]}", "num_output_channels=3"},
    {"{'op':'RandomChoice','transforms':[{'op':'Identity'},{'op':'Grayscale'}]}", "some images would have 1 channel"},
    {"{'op':'MixUp'},{'op':'RandomErasing'}", "operation 2, RandomErasing: it follows MixUp or CutMix"},
    {"{'op':'Compose','transforms':[{'op':'MixUp'}]},{'op':'CutMix'}", "put them last, in one list"},
};

START_TEST(an_order_that_levels_cannot_honour_is_refused_with_the_way_out)
{
    for (size_t i = 0; i < COUNT_OF(wrong_orders); i++)
        assert_contains(fault_of(wrong_orders[i][0]), wrong_orders[i][1]);
    recipe_of(FLOATS "{'op':'RandomChoice','transforms':[{'op':'RandomErasing','value':2},{'op':'RandomInvert'}]}");
    recipe_of(NORMALIZED "{'op':'RandomErasing'},{'op':'GaussianBlur','kernel_size':3},{'op':'RandomVerticalFlip'}");
}
END_TEST

START_TEST(a_recipe_past_the_limits_is_refused)
{
    const char *nested = "{'op':'Identity'}", *many = nested;

    for (int depth = 1; depth < 16; depth++)
        nested = text_of("{'op':'Compose','transforms':[%s]}", nested);
    recipe_of(nested);
    assert_contains(fault_of(text_of("{'op':'Compose','transforms':[%s]}", nested)), "at most 16 deep");
    for (int count = 1; count < 256; count *= 2)
        many = text_of("%s,%s", many, many);
    recipe_of(many);
    assert_contains(fault_of(text_of("%s,{'op':'RGB'}", many)), "at most 256 operations");
    assert_contains(fault_of(text_of("{'op':'RandomChoice','transforms':[%s]}", many)), "at most 256 operations");
}
END_TEST

static const struct {
    const char *operations;
    uint32_t of_any[AXES], of_known[AXES];
    bool at_random;
} sizes[] = {
    {"", {0, 0}, {40, 30}, false},
    {"{'op':'Resize','size':15}", {0, 0}, {20, 15}, false},
    {"{'op':'Resize','size':[7,9]}", {9, 7}, {9, 7}, false},
    {"{'op':'Resize','size':60,'max_size':70}", {0, 0}, {70, 52}, false},
    {"{'op':'Resize','max_size':20}", {0, 0}, {20, 15}, false},
    {"{'op':'Resize','cover':[60,10]}", {0, 0}, {80, 60}, false},
    {"{'op':'Resize','size':[2,4],'cover':[3,3]}", {6, 3}, {6, 3}, false},
    {"{'op':'Pad','padding':[1,2,3,-4]}", {0, 0}, {44, 28}, false},
    {"{'op':'CenterCrop','size':[50,8]},{'op':'Pad','padding':[1,2]}", {10, 54}, {10, 54}, false},
    {"{'op':'RandomCrop','size':8}", {8, 8}, {8, 8}, true},
    {"{'op':'RandomHorizontalFlip','p':1},{'op':'ColorJitter','hue':0.1}", {0, 0}, {40, 30}, false},
    {"{'op':'RandomRotation','degrees':[90,90],'expand':true}", {0, 0}, {30, 40}, false},
    {"{'op':'RandomRotation','degrees':9,'expand':true}", {0, 0}, {0, 0}, true},
    {"{'op':'RandomAffine','degrees':0,'translate':[0,0.1]}", {0, 0}, {40, 30}, true},
    {"{'op':'RandomApply','transforms':[{'op':'RandomInvert'}]}", {0, 0}, {40, 30}, false},
    {"{'op':'RandomApply','transforms':[{'op':'Pad','padding':[0,1]}]}", {0, 0}, {40, 0}, true},
    {"{'op':'RandomApply','transforms':[{'op':'Pad','padding':[0,1]}]},{'op':'Pad','padding':2}",
     {0, 0},
     {44, 0},
     true},
    {"{'op':'RandomApply','transforms':[{'op':'CenterCrop','size':5}],'p':1}", {5, 5}, {5, 5}, false},
    {"{'op':'RandomChoice','transforms':[{'op':'CenterCrop','size':5},{'op':'Resize','size':[5,6]}]}",
     {0, 5},
     {0, 5},
     true},
};

START_TEST(the_size_that_is_declared_is_the_size_of_every_draw)
{
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const char *operations = sizes[i].operations;

        ck_assert_msg(!memcmp(recipe_of(operations).output.size, sizes[i].of_any, 8), "%s", operations);

        const recipe r = recipe_for(operations, &known_size);
        ck_assert_msg(!memcmp(r.output.size, sizes[i].of_known, 8), "%s", operations);
        ck_assert_msg(r.moves_at_random == sizes[i].at_random, "%s", operations);
        for (uint64_t key = 0; key < 20; key++) {
            const drawn d = steps_of(&r, 40, 30, key);
            const uint32_t *size = d.count ? d.at[d.count - 1].size : known_size.size;

            for (int a = 0; a < AXES; a++)
                ck_assert_msg(!r.output.size[a] || size[a] == r.output.size[a], "%s", operations);
        }
    }
}
END_TEST

START_TEST(an_image_that_is_too_small_is_a_bad_sample_or_if_all_are_a_bad_recipe)
{
    static const char *const cases[][2] = {
        {"{'op':'RandomCrop','size':33,'padding':1}",
         "RandomCrop: an image of 42 x 32 pixels is smaller than the crop"},
        {"{'op':'Pad','padding':30,'padding_mode':'reflect'}", "too small to be reflected by 30"},
        {"{'op':'Pad','padding':31,'padding_mode':'symmetric'}", "too small to be reflected by 31"},
        {"{'op':'Pad','padding':-15}", "leaves nothing"},
        {"{'op':'GaussianBlur','kernel_size':61}", "too small for a kernel"},
        {"{'op':'Resize','max_size':1}", "would be resized to 1 x 0 pixels"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_contains(sample_fault(cases[i][0], 40, 30), cases[i][1]);
        assert_contains(fault_for(cases[i][0], &known_size), cases[i][1]);
    }
    recipe_for("{'op':'Pad','padding':30,'padding_mode':'symmetric'}", &known_size);
    recipe_for("{'op':'GaussianBlur','kernel_size':[79,59]}", &known_size);
}
END_TEST

START_TEST(no_image_is_made_with_more_than_max_pixels)
{
    assert_contains(sample_fault("", 1001, 1000), "has 1001 x 1000 pixels; raise the option `max_pixels` from 1000000");
    assert_contains(sample_fault("{'op':'Resize','size':100}", 1, 101), "would be resized to 100 x 10100 pixels");
    assert_contains(sample_fault("{'op':'Resize','size':65535}", 1, 1000000), "would be resized to");
    assert_contains(sample_fault("{'op':'Pad','padding':500},{'op':'CenterCrop','size':4}", 9, 9), "max_pixels");

    const recipe r = recipe_of("{'op':'Resize','size':100},{'op':'CenterCrop','size':100}");
    ck_assert_uint_eq(steps_of(&r, 1, 101, 0).count, 2);
}
END_TEST

START_TEST(conversions_make_the_scale_and_later_settings_are_in_its_terms)
{
    recipe r = recipe_of(NORMALIZED "{'op':'ToDtype','dtype':{'image':'bfloat16','mask':'int16'},'scale':true}");

    ck_assert(r.scale.dtype == RF_BFLOAT16 && r.mask_dtype == RF_INT16);
    ck_assert(r.scale.offset[1] == 255 * 0.456 && r.scale.divisor[2] == 255 * 0.225);
    r = recipe_of(FLOATS "{'op':'ToPILImage'}");
    ck_assert(r.scale.dtype == RF_UINT8 && r.scale.divisor[0] == 1);

    ck_assert(only_step(NORMALIZED "{'op':'RandomErasing','p':1}").erase.value[0] == 255 * 0.485);
    ck_assert(only_step(NORMALIZED "{'op':'RandomErasing','p':1,'value':'random'}").erase.deviation[1] == 255 * 0.224);
    ck_assert_uint_eq(only_step(NORMALIZED "{'op':'Pad','padding':1}").pad.fill.levels[0], 124);
    ck_assert_uint_eq(only_step(FLOATS "{'op':'RandomSolarize','threshold':0.2,'p':1}").solarize.threshold, 51);
    ck_assert_uint_eq(only_step("{'op':'RandomSolarize','threshold':0.2,'p':1}").solarize.threshold, 1);
    ck_assert(only_step(FLOATS "{'op':'ColorJitter','contrast':1}").adjust.rounds);
    ck_assert(!only_step("{'op':'ColorJitter','contrast':1}," FLOATS "{'op':'Identity'}").adjust.rounds);

    r = recipe_of(NORMALIZED "{'op':'RandomErasing','p':1},{'op':'RandomVerticalFlip','p':1}");
    ck_assert(steps_of(&r, 40, 30, 1).at[0].erase.value[0] == 124);
}
END_TEST

START_TEST(masks_get_the_fill_that_is_theirs)
{
    ck_assert(only_step("{'op':'Pad','padding':1,'fill':7}").pad.fill.mask == 7);
    ck_assert(only_step("{'op':'Pad','padding':1,'fill':{'image':7}}").pad.fill.mask == 0);
    ck_assert(only_step("{'op':'Pad','padding':1,'fill':{'image':[1,2,3],'mask':-100}}").pad.fill.mask == -100);
    ck_assert(recipe_of("{'op':'Pad','padding':1,'fill':{'mask':-100}},{'op':'RandAugment'}").mask_fills[0] == -100);
    ck_assert(!recipe_of("{'op':'Pad','padding':1,'fill':{'image':[1,2,3],'mask':0}}").has_colour_fill);
    ck_assert(recipe_of("{'op':'Pad','padding':1,'fill':[1,2,3]}").has_colour_fill);
}
END_TEST

START_TEST(operations_on_the_batch_are_left_to_the_caller)
{
    const recipe r = recipe_of(FLOATS "{'op':'Compose','transforms':[{'op':'RandomApply','transforms':[{'op':"
                                      "'RandomChoice','transforms':[{'op':'CutMix'}]}]},{'op':'MixUp'}]}");

    ck_assert_str_eq(cJSON_GetObjectItem(r.batch_operations, "op")->valuestring, "RandomApply");
    ck_assert_str_eq(cJSON_GetObjectItem(r.batch_operations->next, "op")->valuestring, "MixUp");
    ck_assert_uint_eq(steps_of(&r, 4, 4, 0).count, 0);
}
END_TEST

/* A saved run resumes with the crops that it would have had, so which number decides what is fixed. */
START_TEST(the_first_flip_takes_number_zero_and_does_not_move_the_crop)
{
    const recipe r = recipe_of("{'op':'RandomHorizontalFlip'},{'op':'RandomCrop','size':[10,20]}");

    for (uint64_t key = 0; key < 100; key++) {
        const drawn d = steps_of(&r, 40, 30, key);
        const step *crop = &d.at[d.count - 1];

        ck_assert_uint_eq(d.count, 1 + hash_pair(key, 0) % 2);
        ck_assert_uint_eq(crop->crop.corner[ACROSS], hash_pair(key, 1) % 21);
        ck_assert_uint_eq(crop->crop.corner[DOWN], hash_pair(key, 2) % 21);
    }
}
END_TEST

START_TEST(steps_that_would_change_nothing_are_left_out)
{
    const recipe r = recipe_of("{'op':'Resize','size':30},{'op':'CenterCrop','size':[30,40]},{'op':'Pad','padding':0},"
                               "{'op':'RandomAffine','degrees':0},{'op':'RandomRotation','degrees':[360,360]},"
                               "{'op':'ColorJitter'},{'op':'RGB'},{'op':'RandomPosterize','bits':8,'p':1},"
                               "{'op':'RandomInvert','p':0},{'op':'RandomErasing','p':1,'scale':[0,0]}");

    for (uint64_t key = 0; key < 20; key++)
        ck_assert_uint_eq(steps_of(&r, 40, 30, key).count, 0);
}
END_TEST

START_TEST(the_four_jitters_come_in_each_order_equally_often)
{
    enum { ORDERS = 24, EACH = 400 };
    const recipe r = recipe_of("{'op':'ColorJitter','brightness':1,'contrast':1,'saturation':1,'hue':0.5}");
    int seen[256] = {0}, orders = 0;

    for (uint64_t key = 0; key < ORDERS * EACH; key++) {
        const drawn d = steps_of(&r, 4, 4, key);
        unsigned order = 0;

        for (size_t i = 0; i < d.count; i++)
            order = order * 4 + (d.at[i].kind - STEP_BRIGHTNESS);
        seen[order]++;
    }
    for (size_t i = 0; i < COUNT_OF(seen); i++) {
        orders += seen[i] > 0;
        ck_assert(seen[i] == 0 || fabs((double)seen[i] - EACH) < 4 * sqrt(EACH));
    }
    ck_assert_int_eq(orders, ORDERS);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("recipe");
    TCase *tests = add_case(suite, "recipe");

    tcase_add_test(tests, a_mistake_is_refused_with_its_place_and_cause);
    tcase_add_test(tests, an_order_that_levels_cannot_honour_is_refused_with_the_way_out);
    tcase_add_test(tests, a_recipe_past_the_limits_is_refused);
    tcase_add_test(tests, the_size_that_is_declared_is_the_size_of_every_draw);
    tcase_add_test(tests, an_image_that_is_too_small_is_a_bad_sample_or_if_all_are_a_bad_recipe);
    tcase_add_test(tests, no_image_is_made_with_more_than_max_pixels);
    tcase_add_test(tests, conversions_make_the_scale_and_later_settings_are_in_its_terms);
    tcase_add_test(tests, masks_get_the_fill_that_is_theirs);
    tcase_add_test(tests, operations_on_the_batch_are_left_to_the_caller);
    tcase_add_test(tests, the_first_flip_takes_number_zero_and_does_not_move_the_crop);
    tcase_add_test(tests, steps_that_would_change_nothing_are_left_out);
    tcase_add_test(tests, the_four_jitters_come_in_each_order_equally_often);
    return suite;
}
