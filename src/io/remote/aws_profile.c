/* Finding the profile, and its settings in the two files. */
#include <pwd.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "io/remote/aws.h"
#include "io/remote/profile.h"
#include "io/remote/setting_text.h"

const char *rfi_aws_keep(aws_profile *p, char *text)
{
    if (!text || rfi_bytes_append(&p->kept, (void *)&text, sizeof text))
        return text;
    free(text);
    p->out_of_memory = true;
    return NULL;
}

static const char *joined(aws_profile *p, const char *first, const char *second)
{
    char *text;

    if (asprintf(&text, "%s%s", first, second) >= 0)
        return rfi_aws_keep(p, text);
    p->out_of_memory = true;
    return NULL;
}

/* NULL if there is no home. A service often runs without HOME, and the AWS tools then find its files all the same. */
const char *rfi_aws_expand_home(aws_profile *p, const char *path)
{
    struct passwd entry, *user = NULL;
    char room[4096];

    if (strncmp(path, "~/", 2) != 0)
        return path;
    if (variable("HOME"))
        return joined(p, variable("HOME"), path + 1);
    if (getauxval(AT_SECURE) || getpwuid_r(getuid(), &entry, room, sizeof room, &user) != 0 || !user)
        return NULL;
    return joined(p, user->pw_dir, path + 1);
}

rf_status rfi_aws_file_load(aws_profile *p, const char *path, aws_file *f, rf_error *error)
{
    const char *expanded = rfi_aws_expand_home(p, path);
    char *text, *absolute = NULL;

    if (!expanded)
        return RF_OK;
    if (access(expanded, F_OK) != 0) {
        if (expanded == path && (*path == '~' || strchr(path, '$')))
            return rf_error_set(error, RF_ERR_UNSUPPORTED,
                                "%s: variables and ~USER are not expanded in the name of a file of AWS settings; give "
                                "its full path",
                                path);
        return RF_OK;
    }
    RETURN_ON_ERROR(rfi_small_file(expanded, &text, error));
    f->text = rfi_aws_keep(p, text);
    if (!fill(&absolute, expanded))
        return rfi_error_no_memory(error);

    const rf_status status = make_absolute(&absolute, error);
    f->path = rfi_aws_keep(p, absolute);
    return status;
}

rf_status rfi_aws_profile_load(aws_profile *p, const char *option, rf_error *error)
{
    const char *named = either(option, either(variable("AWS_DEFAULT_PROFILE"), variable("AWS_PROFILE")));
    const char *credentials = either(variable("AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials");
    const char *config = either(variable("AWS_CONFIG_FILE"), "~/.aws/config");

    *p = (aws_profile){.name = either(named, "default"), .is_option = option != NULL};
    p->credentials.section = p->name;
    p->config.section = joined(p, "profile ", p->name);
    RETURN_ON_ERROR(rfi_aws_file_load(p, credentials, &p->credentials, error));
    RETURN_ON_ERROR(rfi_aws_file_load(p, config, &p->config, error));
    if (p->out_of_memory)
        return rfi_error_no_memory(error);
    if (!named || rfi_profile_has(p->credentials.text, p->name) || rfi_profile_has(p->config.text, p->config.section))
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT, "the AWS credentials and config files have no profile `%s`", named);
}

void rfi_aws_profile_free(aws_profile *p)
{
    for (size_t i = 0; i < p->kept.size / sizeof(char *); i++)
        free(((char **)p->kept.data)[i]);
    rfi_bytes_free(&p->kept);
}

const char *rfi_aws_text(aws_profile *p, const char *key)
{
    char *text = rfi_profile_text(p->credentials.text, p->credentials.section, key);

    if (!text)
        text = rfi_profile_text(p->config.text, p->config.section, key);
    return rfi_aws_keep(p, text);
}

const char *rfi_aws_word(aws_profile *p, const char *key)
{
    char *word = rfi_profile_value(p->credentials.text, p->credentials.section, key);

    if (!word)
        word = rfi_profile_value(p->config.text, p->config.section, key);
    return rfi_aws_keep(p, word);
}

const char *rfi_aws_nested(aws_profile *p, const char *key, const char *inner)
{
    return rfi_aws_keep(p, rfi_profile_value(rfi_aws_text(p, key), NULL, inner));
}
