/* Which fields of a replay buffer end episodes, and which make up a transition. */
#include <stdlib.h>

#include "base/error.h"
#include "replay/description.h"

/* The count of fields if there is none such. */
static size_t find_field(const description *d, const char *prefix, const char *name)
{
    const size_t skipped = strlen(prefix);

    for (size_t f = 0; f < d->schema.count; f++) {
        const char *own = d->schema.fields[f].name;

        if (strncmp(own, prefix, skipped) == 0 && strcmp(own + skipped, name) == 0)
            return f;
    }
    return d->schema.count;
}

static rf_status give_role(description *d, const char *member, const char *name, unsigned role, size_t *field,
                           rf_error *error)
{
    *field = find_field(d, "", name);
    if (*field < d->schema.count) {
        d->parts[*field].roles |= role;
        return RF_OK;
    }

    char *fields = rfi_schema_text(&d->schema);
    rf_error_set(error, RF_ERR_ARGUMENT, "`%s`: there is no field \"%s\" among %s", member, name,
                 fields ? fields : "those given");
    free(fields);
    return RF_ERR_ARGUMENT;
}

/* The names of the fields that have a role, and then NULL. */
static rf_status list_role(const description *d, unsigned role, const char *const **list, rf_error *error)
{
    const char **names = calloc(d->schema.count + 1, sizeof *names);

    if (!names)
        return rfi_error_no_memory(error);
    *list = names;
    for (size_t f = 0; f < d->schema.count; f++)
        if (d->parts[f].roles & role)
            *names++ = d->schema.fields[f].name;
    return RF_OK;
}

static rf_status assign_ends(description *d, const char *const *names, rf_error *error)
{
    for (size_t f; *names; names++) {
        RETURN_ON_ERROR(give_role(d, "episode_ends", *names, ROLE_ENDS, &f, error));
        if (d->schema.types[f].row_bytes != d->schema.types[f].element)
            return rf_error_set(error, RF_ERR_ARGUMENT, "`episode_ends`: field \"%s\" must hold one value a row",
                                *names);
    }
    return list_role(d, ROLE_ENDS, &d->spec.episode_ends, error);
}

/* An environment is reset after either flag. With one left out, its reset would be taken for a step. */
static rf_status check_no_end_left_out(const description *d, rf_error *error)
{
    static const char *const usual[] = {"terminated", "truncated", "terminations", "truncations", NULL};

    for (const char *const *name = usual; *name; name++) {
        const size_t f = find_field(d, "", *name);

        if (f < d->schema.count && !(d->parts[f].roles & ROLE_ENDS))
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "`autoreset` must see every end of an episode; add field \"%s\" to `episode_ends`, or "
                                "rename it if no reset follows it",
                                *name);
    }
    return RF_OK;
}

static rf_status assign_observations(description *d, const char *const *names, rf_error *error)
{
    if (!*names)
        return rf_error_set(error, RF_ERR_ARGUMENT, "`observations` is empty; name at least one field");
    if (find_field(d, "", DISCOUNT_FIELD) < d->schema.count)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "field \"" DISCOUNT_FIELD "\" has a name that is kept for transitions; choose another");
    for (size_t f; *names; names++) {
        RETURN_ON_ERROR(give_role(d, "observations", *names, ROLE_OBSERVATION, &f, error));
        if (d->parts[f].roles & ROLE_ENDS)
            return rf_error_set(error, RF_ERR_ARGUMENT, "field \"%s\" is in both `observations` and `episode_ends`",
                                *names);
        if (find_field(d, NEXT_PREFIX, *names) < d->schema.count)
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "a transition's \"" NEXT_PREFIX "%s\" comes from the \"%s\" of a later row, so that "
                                "each is stored once; remove that field",
                                *names, *names);
    }
    RETURN_ON_ERROR(list_role(d, ROLE_OBSERVATION, &d->spec.observations, error));
    while (d->spec.observations[d->observation_count])
        d->observation_count++;
    return RF_OK;
}

static rf_status assign_reward(description *d, const char *name, rf_error *error)
{
    size_t f;

    RETURN_ON_ERROR(give_role(d, "reward", name, ROLE_REWARD, &f, error));

    const rf_field *field = &d->schema.fields[f];
    if (d->parts[f].roles != ROLE_REWARD)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`reward`: field \"%s\" is also in `observations` or `episode_ends`; give each its own",
                            name);
    if (field->dtype != RF_FLOAT32 && field->dtype != RF_FLOAT64)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`reward`: field \"%s\" must be float32 or float64, to hold a discounted sum", name);
    d->spec.reward = field->name;
    return RF_OK;
}

/* Taking a time limit for a termination spoils the values in silence, so only names that leave no doubt count. */
static const char *usual_terminated(const char *const *ends)
{
    for (const char *const *name = ends; *name; name++)
        if (strcmp(*name, "terminated") == 0)
            return *name;
    if (!ends[0])
        return "";
    if (!ends[1] && strcmp(ends[0], "truncated") == 0)
        return "";
    if (!ends[1] && strcmp(ends[0], "done") == 0)
        return ends[0];
    return NULL;
}

static rf_status assign_terminated(description *d, const char *name, rf_error *error)
{
    size_t f;

    if (!name)
        name = usual_terminated(d->spec.episode_ends);
    if (!name)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "set `terminated` to the one of `episode_ends` after which no reward can come, or to \"\" "
                            "if all are time limits");
    d->spec.terminated = "";
    if (!*name)
        return RF_OK;
    RETURN_ON_ERROR(give_role(d, "terminated", name, ROLE_TERMINATED, &f, error));
    if (!(d->parts[f].roles & ROLE_ENDS))
        return rf_error_set(error, RF_ERR_ARGUMENT, "`terminated`: add field \"%s\" to `episode_ends`", name);
    d->spec.terminated = d->schema.fields[f].name;
    d->terminated = &d->parts[f];
    return RF_OK;
}

static rf_status check_needs(const rf_replay_spec *given, rf_error *error)
{
    if (!given->observations && (given->reward || given->terminated))
        return rf_error_set(error, RF_ERR_ARGUMENT, "`%s` is for transitions, which need `observations` too",
                            given->reward ? "reward" : "terminated");
    if (!given->episode_ends && (given->observations || given->autoreset))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`%s` needs `episode_ends`, such as the fields \"terminated\" and \"truncated\"",
                            given->observations ? "observations" : "autoreset");
    if (given->observations && !given->autoreset)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`observations` needs `autoreset`, to say what follows an episode's last step: next_step "
                            "for Gymnasium's vector environments by default, same_step for those that reset within "
                            "that step, or disabled if you reset them yourself");
    return RF_OK;
}

rf_status rfi_roles_assign(description *d, const rf_replay_spec *given, rf_error *error)
{
    RETURN_ON_ERROR(check_needs(given, error));
    if (!given->episode_ends)
        return RF_OK;
    RETURN_ON_ERROR(assign_ends(d, given->episode_ends, error));
    if (given->autoreset)
        RETURN_ON_ERROR(check_no_end_left_out(d, error));
    if (!given->observations)
        return RF_OK;
    RETURN_ON_ERROR(assign_observations(d, given->observations, error));
    RETURN_ON_ERROR(assign_reward(d, given->reward ? given->reward : "reward", error));
    return assign_terminated(d, given->terminated, error);
}
