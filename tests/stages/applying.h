/* Applying built-in stages in tests. Options are written with ' in place of ". */
#ifndef RF_TESTS_STAGES_APPLYING_H
#define RF_TESTS_STAGES_APPLYING_H

#include "loaders/fixtures.h"

static inline const char *json(const char *text)
{
    char *copy = text ? keep(strdup(text)) : NULL;

    for (char *c = copy; c && *c; c++)
        if (*c == '\'')
            *c = '"';
    return copy;
}

/* Takes `source`. */
static inline rf_source *applied(rf_source *source, const char *name, const char *options)
{
    rf_error error;
    rf_source *made = rf_source_apply(source, name, json(options), &error);

    ck_assert_msg(made != NULL, "%s", error.message);
    rf_source_close(source);
    return made;
}

static inline const char *stage_refusal(rf_source *source, const char *name, const char *options)
{
    rf_error error;

    ck_assert_msg(!rf_source_apply(source, name, json(options), &error), "%s %s was accepted", name, options);
    ck_assert_int_eq(error.status, RF_ERR_ARGUMENT);
    return text_of("%s", error.message);
}

#endif
