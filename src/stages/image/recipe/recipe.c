/* Reading a list of operations, and the operations that hold lists of their own. */
#include "stages/image/recipe/recipe.h"

#include <stdlib.h>
#include <string.h>

#include "loaders/options.h"
#include "stages/image/recipe/arguments.h"

enum { MOST_OPERATIONS = 256, DEEPEST_NESTING = 16 };

static rf_status read_operation(const cJSON *item, size_t place, reading *r);

static const char *name_of(const cJSON *item)
{
    return cJSON_IsObject(item) ? cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(item, "op")) : NULL;
}

static bool is_called(const cJSON *item, const char *name)
{
    return name_of(item) && strcmp(name_of(item), name) == 0;
}

/* batch_mix.h reads such an operation, and refuses any member that cannot go with MixUp or CutMix. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as cJSON parses
static bool works_on_batch(const cJSON *item)
{
    if (is_called(item, "MixUp") || is_called(item, "CutMix"))
        return true;
    if (!is_called(item, "RandomApply") && !is_called(item, "RandomChoice") && !is_called(item, "Compose"))
        return false;

    const cJSON *members = cJSON_GetObjectItemCaseSensitive(item, "transforms");
    for (const cJSON *member = members ? members->child : NULL; member; member = member->next)
        if (works_on_batch(member))
            return true;
    return false;
}

/* The batch's operations begin inside a Compose, since that may have operations on samples before them. */
static rf_status read_list(const cJSON *list, reading *r)
{
    bool mixes_here = false;
    size_t place = 1;

    for (const cJSON *item = list ? list->child : NULL; item; item = item->next, place++) {
        const bool mixes = works_on_batch(item);

        if (mixes && !r->recipe->batch_operations && !is_called(item, "Compose")) {
            r->recipe->batch_operations = item;
            mixes_here = true;
        }
        if (!mixes || !mixes_here)
            RETURN_ON_ERROR(read_operation(item, place, r));
    }
    return RF_OK;
}

static rf_status find_members(const reading *r, const cJSON **members)
{
    *members = rfi_argument(r, "transforms");
    if (!cJSON_IsArray(*members) || !(*members)->child)
        return rfi_argument_refuse(r, "transforms", "a list of one or more operations");
    return RF_OK;
}

static rf_status read_compose(operation *op, reading *r)
{
    const cJSON *members;

    (void)op;
    RETURN_ON_ERROR(find_members(r, &members));
    return read_list(members, r);
}

/* Makes `shape` what is known of an image that has either it or `other`. */
static rf_status join_shapes(image_shape *shape, const image_shape *other, rf_error *error)
{
    if (shape->channels != other->channels)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "some images would have 1 channel and some 3; use RandomGrayscale, or Grayscale with "
                            "num_output_channels=3");
    for (int a = 0; a < AXES; a++)
        if (shape->size[a] != other->size[a])
            shape->size[a] = 0;
    return RF_OK;
}

static rf_status read_random_apply(operation *op, reading *r)
{
    const reading before = *r;
    const image_shape skipped = r->recipe->output;

    r->by_chance = true;
    RETURN_ON_ERROR(read_compose(op, r));
    r->by_chance = before.by_chance;
    if (op->probability == 1)
        return RF_OK;
    if (op->probability == 0)
        r->recipe->output = skipped;
    else if (r->moves > before.moves)
        r->recipe->moves_at_random = true;
    return join_shapes(&r->recipe->output, &skipped, r->error);
}

/* `list` is NULL for equal weights. */
static rf_status sum_weights(const reading *r, const cJSON *list, int count, double *total)
{
    static const char expected[] = "a list with a weight for each of `transforms`, from 0 up and not all 0";

    *total = list ? 0 : count;
    if (!list)
        return RF_OK;
    if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) != count)
        return rfi_argument_refuse(r, "p", expected);
    for (const cJSON *weight = list->child; weight; weight = weight->next) {
        if (!cJSON_IsNumber(weight) || weight->valuedouble < 0 || weight->valuedouble > 1e300)
            return rfi_argument_refuse(r, "p", expected);
        *total += weight->valuedouble;
    }
    return *total > 0 ? RF_OK : rfi_argument_refuse(r, "p", expected);
}

static rf_status read_random_choice(operation *op, reading *r)
{
    const reading before = *r;
    const image_shape input = r->recipe->output;
    const cJSON *members, *weights = rfi_argument(r, "p");
    image_shape output = input;
    bool beyond_levels = false;
    double total, so_far = 0;
    int index = 0;

    (void)op;
    RETURN_ON_ERROR(find_members(r, &members));
    RETURN_ON_ERROR(sum_weights(r, weights, cJSON_GetArraySize(members), &total));
    r->by_chance = true;
    for (const cJSON *item = members->child; item; item = item->next, index++) {
        operation *member = &r->recipe->operations[r->count];

        r->recipe->output = input;
        r->beyond_levels = before.beyond_levels;
        RETURN_ON_ERROR(read_operation(item, (size_t)index + 1, r));
        so_far += weights ? cJSON_GetArrayItem(weights, index)->valuedouble : 1;
        member->share_end = so_far / total;
        beyond_levels |= r->beyond_levels;
        if (index == 0)
            output = r->recipe->output;
        RETURN_ON_ERROR(join_shapes(&output, &r->recipe->output, r->error));
    }
    r->by_chance = before.by_chance;
    r->beyond_levels = beyond_levels;
    r->recipe->output = output;
    if (index > 1 && r->moves > before.moves)
        r->recipe->moves_at_random = true;
    return RF_OK;
}

static const operation_type containers[] = {
    {"Compose", {"transforms"}, 1, 0, read_compose, rfi_draw_members},
    {"RandomApply", {"transforms", "p"}, 1, SKIPS_BY_CHANCE, read_random_apply, rfi_draw_members},
    {"RandomChoice", {"transforms", "p"}, 1, 0, read_random_choice, rfi_draw_one_member},
    {.name = "Identity"},
    {.name = "MixUp"}, /* these two come here only to be refused by check_place() */
    {.name = "CutMix"},
    {0},
};

static const operation_type *const families[] = {
    rfi_crop_operations,
    rfi_warp_operations,
    rfi_colour_operations,
    rfi_policy_operations,
    rfi_value_operations,
    containers,
    NULL,
};

static const operation_type *find_type(const char *name)
{
    for (size_t f = 0; families[f]; f++)
        for (const operation_type *type = families[f]; type->name; type++)
            if (strcmp(type->name, name) == 0)
                return type;
    return NULL;
}

static rf_status check_argument(const operation_type *type, const cJSON *argument, const reading *r)
{
    name_list known = {0};

    if (cJSON_GetObjectItemCaseSensitive(r->item, argument->string) != argument)
        return rf_error_set(r->error, RF_ERR_ARGUMENT, "`%s` is given twice", argument->string);
    if (strcmp(argument->string, "op") == 0)
        return RF_OK;
    for (const char *const *name = type->arguments; *name; name++) {
        if (strcmp(*name, argument->string) == 0)
            return RF_OK;
        rfi_name_list_add(&known, *name);
    }
    if (!type->arguments[0])
        return rf_error_set(r->error, RF_ERR_ARGUMENT, "there is no argument `%s`; it takes none", argument->string);
    return rf_error_set(r->error, RF_ERR_ARGUMENT, "there is no argument `%s`; the arguments are: %s", argument->string,
                        known.text);
}

static rf_status check_arguments(const operation_type *type, const reading *r)
{
    for (const cJSON *argument = r->item->child; argument; argument = argument->next)
        RETURN_ON_ERROR(check_argument(type, argument, r));
    for (unsigned i = 0; i < type->required; i++)
        if (!rfi_argument(r, type->arguments[i]))
            return rf_error_set(r->error, RF_ERR_ARGUMENT, "give the argument `%s`", type->arguments[i]);
    return RF_OK;
}

/* Steps work on levels. This refuses an operation whose result torchvision would work out from something else. */
static rf_status check_place(const operation_type *type, const reading *r)
{
    const char *fault = NULL;

    if (r->recipe->batch_operations)
        fault = "it follows MixUp or CutMix, which work on the finished batch; put them last, in one list";
    else if ((type->traits & CONVERTS) && r->by_chance)
        fault = "all images of a batch have one type and scale; take it out of the RandomApply or RandomChoice";
    else if ((type->traits & NEEDS_FULL_RANGE) && r->holds == HOLDS_NORMALIZED)
        fault = "it takes values from 0 to 1, and would clip those that Normalize gives; put it before Normalize";
    else if ((type->traits & NEEDS_FULL_RANGE) && r->holds == HOLDS_UNSCALED_FLOATS)
        fault = "it takes floats from 0 to 1, and would clip these, which run to 255; put it before ToDtype, or set "
                "ToDtype's `scale`";
    else if ((type->traits & (MOVES_PIXELS | CHANGES_PIXELS)) && r->beyond_levels)
        fault = "it follows a RandomErasing whose `value` may lie outside the image's range; put that after it";
    return fault ? rf_error_set(r->error, RF_ERR_ARGUMENT, "%s", fault) : RF_OK;
}

static rf_status read_settings(const operation_type *type, reading *r)
{
    if (r->count > MOST_OPERATIONS)
        return rf_error_set(r->error, RF_ERR_ARGUMENT, "a recipe may have at most %d operations", MOST_OPERATIONS);
    if (r->depth == DEEPEST_NESTING)
        return rf_error_set(r->error, RF_ERR_ARGUMENT, "lists may be nested at most %d deep", DEEPEST_NESTING);
    RETURN_ON_ERROR(check_place(type, r));
    RETURN_ON_ERROR(check_arguments(type, r));

    const size_t first = r->count++;
    operation *op = &r->recipe->operations[first];
    op->type = type;
    op->channels = r->recipe->output.channels;
    op->on_floats = r->holds != HOLDS_LEVELS;
    op->probability = 0.5;
    if (type->traits & SKIPS_BY_CHANCE)
        RETURN_ON_ERROR(rfi_argument_number(r, "p", 0, 1, &op->probability));
    if (type->traits & MOVES_PIXELS)
        r->moves++;

    r->depth++;
    if (type->read)
        RETURN_ON_ERROR(type->read(op, r));
    r->depth--;
    op->span = r->count - first;
    return RF_OK;
}

static rf_status read_operation(const cJSON *item, size_t place, reading *r)
{
    const char *name = name_of(item);

    if (!name)
        return rf_error_set(r->error, RF_ERR_ARGUMENT,
                            "operation %zu must have its name under \"op\", as in {\"op\": \"Resize\", \"size\": 256}",
                            place);

    const operation_type *type = find_type(name);
    if (!type)
        return rf_error_set(r->error, RF_ERR_ARGUMENT,
                            "operation %zu: there is no operation \"%s\"; ringfeed-augment(7) lists those that there "
                            "are. Put that step in a transform: augment with the operations before it, call "
                            "rf_source_transform() on the result, and augment that with the rest",
                            place, name);
    r->item = item;
    if (read_settings(type, r) == RF_OK)
        return RF_OK;

    /* A size that would make every sample bad is a fault of the recipe. */
    rfi_error_prefix(r->error, "operation %zu, %s", place, name);
    if (r->error)
        r->error->status = RF_ERR_ARGUMENT;
    return RF_ERR_ARGUMENT;
}

rf_status rfi_recipe_read(recipe *r, const cJSON *list, const image_shape *input, rf_error *error)
{
    reading state = {.recipe = r, .count = 1, .error = error};

    *r = (recipe){.output = *input, .scale = {.dtype = RF_UINT8, .divisor = {1, 1, 1}}};
    if (list && !cJSON_IsArray(list))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "a recipe is a list of operations, such as [{\"op\": \"Resize\", \"size\": 256}]");

    /* The first entry holds the whole list. */
    r->operations = calloc(1 + MOST_OPERATIONS, sizeof *r->operations);
    if (!r->operations)
        return rfi_error_no_memory(error);
    RETURN_ON_ERROR(read_list(list, &state));
    r->operations[0].span = state.count;
    r->moves_pixels = state.moves > 0;
    return RF_OK;
}

void rfi_recipe_free(recipe *r)
{
    free(r->operations);
    r->operations = NULL;
}
