/* Where the keys for s3 come from: the first source that is set, in botocore's order. */
#include "base/number.h"
#include "io/remote/aws.h"
#include "io/remote/profile.h"
#include "io/remote/renewer.h"
#include "io/remote/setting_text.h"

#define WAYS_OUT                                                                                                      \
    "which ringfeed does not follow itself; from Python pass credentials=boto3.Session(), or use a profile whose "    \
    "credential_process is `aws configure export-credentials --profile NAME`, or for a public bucket set the option " \
    "`anonymous`"

/* RF_END if this source is not set. */
typedef rf_status key_source(service *s, aws_profile *p, rf_error *error);

/* Roles, sign-ins and containers would mean asking hosts that the user has not named. */
static rf_status refuse_setting(aws_profile *p, const char *key, rf_error *error)
{
    if (!rfi_aws_word(p, key))
        return RF_END;
    return rf_error_set(error, RF_ERR_UNSUPPORTED, "the AWS profile `%s` gets its keys by `%s`, " WAYS_OUT, p->name,
                        key);
}

static rf_status refuse_variable(const char *name, rf_error *error)
{
    if (!variable(name))
        return RF_END;
    return rf_error_set(error, RF_ERR_UNSUPPORTED, "the environment gives keys by %s, " WAYS_OUT, name);
}

static rf_status use_file(service *s, const aws_file *f, rf_error *error)
{
    char *id = rfi_profile_value(f->text, f->section, "aws_access_key_id");

    if (!id)
        return RF_END;
    free(id);
    return fill(&s->keys_file, f->path) && fill(&s->keys_section, f->section) ? RF_OK : rfi_error_no_memory(error);
}

static rf_status from_environment(service *s, aws_profile *p, rf_error *error)
{
    const char *session = either(variable("AWS_SECURITY_TOKEN"), variable("AWS_SESSION_TOKEN"));

    if (p->is_option)
        return RF_END;
    RETURN_ON_ERROR(rfi_keys_from_environment(s, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", session, error));
    return s->fixed.user ? RF_OK : RF_END;
}

static rf_status from_role_or_sign_in(service *s, aws_profile *p, rf_error *error)
{
    static const char *const keys[] = {"web_identity_token_file", "role_arn", "sso_role_name", "sso_account_id"};
    rf_status status = RF_END;

    (void)s;
    for (size_t i = 0; status == RF_END && i < COUNT_OF(keys); i++)
        status = refuse_setting(p, keys[i], error);
    if (status == RF_END && !p->is_option)
        status = refuse_variable("AWS_WEB_IDENTITY_TOKEN_FILE", error);
    return status;
}

static rf_status from_credentials_file(service *s, aws_profile *p, rf_error *error)
{
    return use_file(s, &p->credentials, error);
}

static rf_status from_console_login(service *s, aws_profile *p, rf_error *error)
{
    (void)s;
    return refuse_setting(p, "login_session", error);
}

static rf_status from_process(service *s, aws_profile *p, rf_error *error)
{
    const char *command = rfi_aws_text(p, "credential_process");

    return command ? rfi_renewer_of_command(command, p->name, &s->renewer, error) : RF_END;
}

static rf_status from_config_file(service *s, aws_profile *p, rf_error *error)
{
    return use_file(s, &p->config, error);
}

static rf_status from_boto_file(service *s, aws_profile *p, const char *path, rf_error *error)
{
    aws_file f = {.section = "Credentials"};

    if (rfi_aws_file_load(p, path, &f, NULL) != RF_OK)
        return RF_END; /* the system's may be for root alone, and botocore then goes on too */
    return use_file(s, &f, error);
}

static rf_status from_older_tools(service *s, aws_profile *p, rf_error *error)
{
    rf_status status = refuse_variable("AWS_CREDENTIAL_FILE", error);

    if (status == RF_END)
        status = from_boto_file(s, p, either(variable("BOTO_CONFIG"), "/etc/boto.cfg"), error);
    if (status == RF_END && !variable("BOTO_CONFIG"))
        status = from_boto_file(s, p, "~/.boto", error);
    return status;
}

static rf_status from_container(service *s, aws_profile *p, rf_error *error)
{
    const rf_status status = refuse_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", error);

    (void)s;
    (void)p;
    return status == RF_END ? refuse_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI", error) : status;
}

/* These give no keys by themselves, but show that the profile is not meant to be anonymous. */
static rf_status from_half_a_setup(service *s, aws_profile *p, rf_error *error)
{
    static const char *const keys[] = {"sso_session", "sso_start_url", "source_profile", "credential_source"};
    rf_status status = RF_END;

    (void)s;
    for (size_t i = 0; status == RF_END && i < COUNT_OF(keys); i++)
        status = refuse_setting(p, keys[i], error);
    return status;
}

rf_status rfi_aws_choose_keys(service *s, aws_profile *p, rf_error *error)
{
    static key_source *const sources[] = {from_environment,   from_role_or_sign_in, from_credentials_file,
                                          from_console_login, from_process,         from_config_file,
                                          from_older_tools,   from_container,       from_half_a_setup};
    rf_status status = RF_END;

    for (size_t i = 0; status == RF_END && i < COUNT_OF(sources); i++)
        status = sources[i](s, p, error);
    if (p->out_of_memory)
        return rfi_error_no_memory(error);
    return status == RF_END ? RF_OK : status;
}
