#include "stages/image/recipe/arguments.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "loaders/options.h"

static const cJSON *member(const cJSON *object, const char *name)
{
    const cJSON *value = cJSON_GetObjectItemCaseSensitive(object, name);

    return cJSON_IsNull(value) ? NULL : value;
}

const cJSON *rfi_argument(const reading *r, const char *name)
{
    return member(r->item, name);
}

rf_status rfi_argument_refuse(const reading *r, const char *name, const char *expected)
{
    char *found = cJSON_PrintUnformatted(rfi_argument(r, name));

    rf_error_set(r->error, RF_ERR_ARGUMENT, "`%s` must be %s, not %s", name, expected,
                 found ? found : "what was given");
    cJSON_free(found);
    return RF_ERR_ARGUMENT;
}

static bool keeps_rule(const cJSON *value, const number_rule *rule)
{
    if (!cJSON_IsNumber(value) || value->valuedouble < rule->least || value->valuedouble > rule->most)
        return false;
    return !rule->whole || value->valuedouble == floor(value->valuedouble);
}

static bool parse_numbers(const cJSON *value, const number_rule *rule, numbers *found)
{
    *found = (numbers){0};
    if (!value)
        return true;
    if (!cJSON_IsArray(value)) {
        *found = (numbers){.count = 1, .lone = true, .at = {value->valuedouble}};
        return (rule->forms & LONE) && keeps_rule(value, rule);
    }
    for (const cJSON *item = value->child; item; item = item->next) {
        if (found->count == 4 || !keeps_rule(item, rule))
            return false;
        found->at[found->count++] = item->valuedouble;
    }
    return found->count > 0 && (rule->forms & (1U << found->count));
}

rf_status rfi_argument_numbers(const reading *r, const char *name, const number_rule *rule, numbers *found)
{
    if (!parse_numbers(rfi_argument(r, name), rule, found))
        return rfi_argument_refuse(r, name, rule->expected);
    return RF_OK;
}

static rf_status read_lone(const reading *r, const char *name, const number_rule *rule, double *value)
{
    const cJSON *given = rfi_argument(r, name);
    char expected[80];

    if (!given)
        return RF_OK;
    if (keeps_rule(given, rule)) {
        *value = given->valuedouble;
        return RF_OK;
    }
    snprintf(expected, sizeof expected, "%s from %.10g to %.10g", rule->expected, rule->least, rule->most);
    return rfi_argument_refuse(r, name, expected);
}

rf_status rfi_argument_number(const reading *r, const char *name, double least, double most, double *value)
{
    const number_rule rule = {LONE, least, most, false, "a number"};

    return read_lone(r, name, &rule, value);
}

rf_status rfi_argument_count(const reading *r, const char *name, unsigned least, unsigned most, unsigned *value)
{
    const number_rule rule = {LONE, least, most, true, "a whole number"};
    double found = *value;

    RETURN_ON_ERROR(read_lone(r, name, &rule, &found));
    *value = (unsigned)found;
    return RF_OK;
}

rf_status rfi_argument_flag(const reading *r, const char *name, bool *value)
{
    const cJSON *given = rfi_argument(r, name);

    if (!given)
        return RF_OK;
    if (!cJSON_IsBool(given))
        return rfi_argument_refuse(r, name, "true or false");
    *value = cJSON_IsTrue(given);
    return RF_OK;
}

rf_status rfi_argument_word(const reading *r, const char *name, const char *const *words, unsigned *index)
{
    const cJSON *given = rfi_argument(r, name);
    name_list known = {0};
    char expected[sizeof known.text + 16];

    if (!given)
        return RF_OK;
    for (unsigned i = 0; words[i]; i++) {
        if (cJSON_IsString(given) && strcmp(given->valuestring, words[i]) == 0) {
            *index = i;
            return RF_OK;
        }
        rfi_name_list_add(&known, words[i]);
    }
    snprintf(expected, sizeof expected, "one of %s", known.text);
    return rfi_argument_refuse(r, name, expected);
}

rf_status rfi_argument_interval(const reading *r, const char *name, const number_rule *rule, interval *range)
{
    numbers found;

    RETURN_ON_ERROR(rfi_argument_numbers(r, name, rule, &found));
    if (found.count == 0)
        return RF_OK;
    *range = (interval){found.at[0], found.at[found.count - 1]};
    if (range->least > range->most)
        return rfi_argument_refuse(r, name, rule->expected);
    return RF_OK;
}

rf_status rfi_argument_size(const reading *r, const char *name, uint32_t *size)
{
    static const number_rule rule = {LONE | LIST_OF_1 | LIST_OF_2, 1, LONGEST_SIDE, true,
                                     "a whole number from 1 to 65535, or two as [height,width]"};
    numbers found;

    RETURN_ON_ERROR(rfi_argument_numbers(r, name, &rule, &found));
    if (found.count == 0)
        return RF_OK;
    size[DOWN] = (uint32_t)found.at[0];
    size[ACROSS] = (uint32_t)found.at[found.count - 1];
    return RF_OK;
}

rf_status rfi_argument_interpolation(const reading *r, interpolation *value)
{
    static const char *const words[] = {
        [NEAREST] = "nearest", [NEAREST_EXACT] = "nearest-exact", [BILINEAR] = "bilinear", [BICUBIC] = "bicubic", NULL,
    };
    unsigned index = *value;

    RETURN_ON_ERROR(rfi_argument_word(r, "interpolation", words, &index));
    *value = (interpolation)index;
    return RF_OK;
}

rf_status rfi_argument_box(const reading *r, double most_scale, box_ranges *ranges)
{
    static const number_rule ratio = {LIST_OF_2, SMALLEST_SETTING, LARGEST_SETTING, false,
                                      "[least,most], above 0, such as [0.75,1.33]"};
    const number_rule scale = {LIST_OF_2, 0, most_scale, false,
                               "[least,most] as shares of the image's area, such as [0.1,0.3]"};

    RETURN_ON_ERROR(rfi_argument_interval(r, "scale", &scale, &ranges->scale));
    RETURN_ON_ERROR(rfi_argument_interval(r, "ratio", &ratio, &ranges->ratio));
    ranges->log_ratio = (interval){log(ranges->ratio.least), log(ranges->ratio.most)};
    return RF_OK;
}

rf_status rfi_argument_channels(const reading *r, const char *name, const cJSON *value, double *values)
{
    number_rule rule = {LONE | LIST_OF_1 | LIST_OF_3, -LARGEST_SETTING, LARGEST_SETTING, false,
                        "a number, or one for each of the 3 channels"};
    numbers found;

    if (r->recipe->output.channels == 1) {
        rule.forms = LONE | LIST_OF_1;
        rule.expected = "one number, since the image has one channel here (the operation RGB gives it three)";
    }
    if (!parse_numbers(value, &rule, &found))
        return rfi_argument_refuse(r, name, rule.expected);
    for (unsigned c = 0; found.count > 0 && c < MOST_CHANNELS; c++)
        values[c] = found.at[c % found.count];
    return RF_OK;
}

rf_status rfi_argument_split(const reading *r, const char *name, const cJSON **image, const cJSON **mask)
{
    const cJSON *given = rfi_argument(r, name);

    *image = given;
    *mask = NULL;
    if (!cJSON_IsObject(given))
        return RF_OK;
    for (const cJSON *item = given->child; item; item = item->next)
        if (strcmp(item->string, "image") != 0 && strcmp(item->string, "mask") != 0)
            return rfi_argument_refuse(r, name, "one value, or one each under \"image\" and \"mask\"");
    *image = member(given, "image");
    *mask = member(given, "mask");
    return RF_OK;
}

double rfi_level_of(const reading *r, unsigned channel, double value)
{
    const double way = value * r->recipe->scale.divisor[channel];

    return r->recipe->scale.offset[channel] + way;
}

static rf_status refuse_fill(const reading *r, unsigned channel, double value)
{
    const value_scale *scale = &r->recipe->scale;
    const double black = (0 - scale->offset[channel]) / scale->divisor[channel];
    const double white = (255 - scale->offset[channel]) / scale->divisor[channel];

    rf_error_set(r->error, RF_ERR_ARGUMENT, "the fill %g lies outside the image's values, which here run from %g to %g",
                 value, black, white);
    if (r->holds != HOLDS_LEVELS)
        rfi_error_suffix(r->error, "; put the operation before the conversion to floats, where they run from 0 to 255");
    rfi_error_suffix(r->error, ". For masks alone, give `fill` as {\"image\": 0, \"mask\": %g}", value);
    return RF_ERR_ARGUMENT;
}

rf_status rfi_argument_fill(const reading *r, fill_value *fill)
{
    static const number_rule mask_rule = {LONE | LIST_OF_1, -1e300, 1e300, false, "one number for masks"};
    double values[MOST_CHANNELS] = {0};
    const cJSON *image, *mask;
    numbers for_masks;

    RETURN_ON_ERROR(rfi_argument_split(r, "fill", &image, &mask));
    RETURN_ON_ERROR(rfi_argument_channels(r, "fill", image, values));
    if (!parse_numbers(mask, &mask_rule, &for_masks))
        return rfi_argument_refuse(r, "fill", mask_rule.expected);
    for (unsigned c = 0; c < MOST_CHANNELS; c++) {
        const double level = rfi_level_of(r, c, values[c]);

        if (!level_is_in_range(level))
            return refuse_fill(r, c, values[c]);
        fill->levels[c] = (uint8_t)lround(level);
    }
    fill->is_none = !image && cJSON_HasObjectItem(r->item, "fill");

    if (cJSON_IsObject(rfi_argument(r, "fill")))
        fill->mask = for_masks.at[0];
    else if (values[0] == values[1] && values[0] == values[2])
        fill->mask = values[0];
    else
        r->recipe->has_colour_fill = true;
    r->recipe->mask_fills[0] = fmin(r->recipe->mask_fills[0], fill->mask);
    r->recipe->mask_fills[1] = fmax(r->recipe->mask_fills[1], fill->mask);
    return RF_OK;
}
