#include "io/remote/service.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "io/remote/aws.h"
#include "io/remote/hub.h"
#include "io/remote/profile.h"
#include "io/remote/renewer.h"
#include "io/remote/setting_text.h"
#include "io/remote/sha256.h"
#include "io/url.h"

rf_status rfi_scheme_of(const char *url, scheme *found, rf_error *error)
{
    if (rfi_name_is_hub(url)) {
        *found = SCHEME_HUB;
        return rfi_hub_name_parse(&(hub_name){0}, url, error);
    }
    if (rfi_name_is_web(url))
        *found = SCHEME_WEB;
    else if (strncasecmp(url, "s3://", 5) == 0)
        *found = SCHEME_S3;
    else if (strncasecmp(url, "gs://", 5) == 0)
        *found = SCHEME_GS;
    else
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "only http, https, s3, gs and hf URLs can be read");

    const url_parts p = rfi_url_split(url);
    if (*found == SCHEME_WEB && p.host == p.path)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the URL has no host");
    if (*found == SCHEME_S3 && strncmp(p.user, "arn:", 4) == 0)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "an ARN cannot stand for a bucket; use the access point's alias, which ends in -s3alias");
    if (*found != SCHEME_WEB && p.user != p.host)
        return rf_error_set(error, RF_ERR_ARGUMENT, "keys do not go in the URL, but in the environment or a profile");
    if (*found != SCHEME_WEB && !consists_of(p.host, (size_t)(p.path - p.host), BUCKET_LETTERS))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the URL must begin with a bucket's name; a server's goes in the option `endpoint`");
    return RF_OK;
}

void rfi_secrets_free(secrets *s)
{
    free(s->user);
    free(s->password);
    free(s->session);
    free(s->bearer);
    *s = (secrets){0};
}

rf_status rfi_keys_from_environment(service *s, const char *id, const char *secret, const char *session,
                                    rf_error *error)
{
    if (!variable(id) != !variable(secret))
        return rf_error_set(error, RF_ERR_ARGUMENT, "%s and %s must be set together", id, secret);
    if (variable(id) && !(fill(&s->fixed.user, variable(id)) && fill(&s->fixed.password, variable(secret)) &&
                          fill(&s->fixed.session, session)))
        return rfi_error_no_memory(error);
    return RF_OK;
}

static rf_status init_s3(service *s, const store_settings *settings, rf_error *error)
{
    aws_profile profile;
    rf_status status = rfi_aws_profile_load(&profile, settings->profile, error);

    if (status == RF_OK)
        status = rfi_aws_choose_endpoint(s, &profile, error);
    if (status == RF_OK && !settings->anonymous && !s->renewer)
        status = rfi_aws_choose_keys(s, &profile, error);
    rfi_aws_profile_free(&profile);
    return status;
}

static rf_status init_gs(service *s, const store_settings *settings, rf_error *error)
{
    const char *token = either(variable("GOOGLE_OAUTH_ACCESS_TOKEN"), variable("CLOUDSDK_AUTH_ACCESS_TOKEN"));

    if (settings->requester_pays)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "the option `requester_pays` is only for s3");
    if (!fill(&s->endpoint, "https://storage.googleapis.com") || !fill(&s->region, "auto"))
        return rfi_error_no_memory(error);
    if (s->token_file || s->renewer || settings->anonymous)
        return RF_OK;
    if (token)
        return fill(&s->fixed.bearer, token) ? RF_OK : rfi_error_no_memory(error);
    return rfi_keys_from_environment(s, "GS_ACCESS_KEY_ID", "GS_SECRET_ACCESS_KEY", NULL, error);
}

static rf_status check_bucket_settings(service *s, rf_error *error)
{
    if (!consists_of(s->region, strlen(s->region), BUCKET_LETTERS) || strchr(s->region, '.') || strlen(s->region) > 63)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the region must be a name such as us-east-1");
    if (!s->endpoint)
        return RF_OK;

    const url_parts p = rfi_name_is_web(s->endpoint) ? rfi_url_split(s->endpoint) : (url_parts){0};
    if (p.host == p.path || p.user != p.host || *p.query)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the endpoint must be a URL such as https://HOST:PORT, with no password or query");
    for (char *end = strchr(s->endpoint, '\0'); end[-1] == '/';)
        *--end = '\0';
    return RF_OK;
}

rf_status rfi_service_init(service *s, scheme kind, const store_settings *settings, rf_error *error)
{
    const bool is_bucket = kind == SCHEME_S3 || kind == SCHEME_GS;
    rf_status status = RF_OK;

    *s = (service){.scheme = kind, .requester_pays = settings->requester_pays};
    if (settings->anonymous + (settings->token_file != NULL) + (settings->credentials_socket != 0) > 1)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "give only one of the options `anonymous`, `token_file` and `credentials`");
    if (is_bucket)
        RETURN_ON_ERROR(rfi_sha256_load(error));
    if (settings->credentials_socket)
        RETURN_ON_ERROR(rfi_renewer_of_socket(settings->credentials_socket, &s->renewer, error));
    if (!fill(&s->endpoint, settings->endpoint) || !fill(&s->region, settings->region) ||
        !fill(&s->ca_file, settings->ca_file) || !fill(&s->token_file, kind == SCHEME_S3 ? NULL : settings->token_file))
        status = rfi_error_no_memory(error);
    if (status == RF_OK && kind == SCHEME_HUB)
        status = rfi_hub_init(s, settings, error);
    if (status == RF_OK && is_bucket)
        status = kind == SCHEME_S3 ? init_s3(s, settings, error) : init_gs(s, settings, error);
    if (status == RF_OK && is_bucket)
        status = check_bucket_settings(s, error);
    if (status == RF_OK && !fill(&s->ca_file, either(variable("CURL_CA_BUNDLE"), variable("SSL_CERT_FILE"))))
        status = rfi_error_no_memory(error);
    if (status == RF_OK && (status = make_absolute(&s->ca_file, error)) == RF_OK)
        status = make_absolute(&s->token_file, error);
    if (status != RF_OK)
        rfi_service_free(s);
    s->ready = status == RF_OK;
    return status;
}

void rfi_service_free(service *s)
{
    free(s->endpoint);
    free(s->region);
    free(s->ca_file);
    free(s->token_file);
    free(s->keys_file);
    free(s->keys_section);
    rfi_secrets_free(&s->fixed);
    rfi_renewer_release(s->renewer);
    rfi_hub_free(s->hub);
    *s = (service){0};
}

static rf_status read_token(const char *path, secrets *to, rf_error *error)
{
    const rf_status status = rfi_small_file(path, &to->bearer, error);

    if (status != RF_OK)
        return status;
    for (char *end = strchr(to->bearer, '\0'); end > to->bearer && strchr(" \t\r\n", end[-1]);)
        *--end = '\0';
    return *to->bearer ? RF_OK : rf_error_set(error, RF_ERR_ARGUMENT, "%s: the token file is empty", path);
}

static rf_status read_keys(const service *s, secrets *to, rf_error *error)
{
    char *text;
    const rf_status status = rfi_small_file(s->keys_file, &text, error);

    if (status != RF_OK)
        return status;
    to->user = rfi_profile_value(text, s->keys_section, "aws_access_key_id");
    to->password = rfi_profile_value(text, s->keys_section, "aws_secret_access_key");
    to->session = rfi_profile_value(text, s->keys_section, "aws_security_token");
    if (!to->session)
        to->session = rfi_profile_value(text, s->keys_section, "aws_session_token");
    free(text);
    if (to->user && to->password)
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT, "%s: [%s] needs both aws_access_key_id and aws_secret_access_key",
                        s->keys_file, s->keys_section);
}

static bool fits_header(const char *text)
{
    for (; text && *text; text++)
        if (*text <= ' ' || *text > '~')
            return false;
    return true;
}

/* A list of names may mix schemes, and keys for S3 must not reach a web server as a user and password. */
static rf_status take_renewed(const service *s, secrets *to, rf_error *error)
{
    RETURN_ON_ERROR(rfi_renewer_get(s->renewer, to, error));
    if (s->scheme == SCHEME_S3 && !to->user)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "s3 takes an AccessKeyId and a SecretAccessKey, not a token");
    if (s->scheme != SCHEME_S3 && to->user)
        return rf_error_set(
            error, RF_ERR_UNSUPPORTED,
            "`credentials` gives keys, which are only for s3; for this URL it must give a bearer token");
    return RF_OK;
}

static rf_status gather_secrets(const service *s, secrets *to, rf_error *error)
{
    rf_status status = s->token_file ? read_token(s->token_file, to, error) : RF_OK;

    if (s->keys_file)
        status = read_keys(s, to, error);
    if (s->renewer)
        status = take_renewed(s, to, error);
    if (status != RF_OK)
        return status;
    if (!fill(&to->user, s->fixed.user) || !fill(&to->password, s->fixed.password) ||
        !fill(&to->session, s->fixed.session) || !fill(&to->bearer, s->fixed.bearer))
        return rfi_error_no_memory(error);
    if (!fits_header(to->user) || !fits_header(to->session) || !fits_header(to->bearer))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "a key or token has a blank, a line break or a letter beyond ASCII in it");
    return RF_OK;
}

/* What is escaped already stays so, and what a person types as it looks, such as a blank, becomes so. */
static bool web_address(const char *url, secrets *to, bytes *out)
{
    const url_parts p = rfi_url_split(url);
    char *rest = strndup(p.path, (size_t)(p.fragment - p.path));
    const bool ok = rest && rfi_bytes_append(out, url, (size_t)(p.user - url)) &&
                    rfi_bytes_append(out, p.host, (size_t)(p.path - p.host)) &&
                    rfi_url_escape(out, rest, "!$%&'()*+,/:;=?@[]");

    free(rest);
    if (!ok || p.user == p.host)
        return ok;

    const char *at = p.host - 1, *colon = memchr(p.user, ':', (size_t)(at - p.user));
    to->user = strndup(p.user, (size_t)((colon ? colon : at) - p.user));
    to->password = colon ? strndup(colon + 1, (size_t)(at - colon - 1)) : strdup("");
    return to->user && to->password && rfi_url_unescape(to->user) && rfi_url_unescape(to->password);
}

/* libcurl resolves them, so the request would be for another key, or even in another bucket. */
static bool has_dot_segment(const char *path)
{
    for (; (path = strstr(path, "/.")); path++)
        if (strchr("/", path[2 + (path[2] == '.')]))
            return true;
    return false;
}

rf_status rfi_service_address(const service *s, const char *url, const char *query, address *a, rf_error *error)
{
    bytes out = {0};

    *a = (address){0};
    if (s->scheme != SCHEME_WEB && !query && has_dot_segment(rfi_url_split(url).path))
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "a key with \".\" or \"..\" between its slashes cannot be read");

    if (s->scheme == SCHEME_S3)
        RETURN_ON_ERROR(rfi_aws_check_bucket(s, url, error));
    RETURN_ON_ERROR(gather_secrets(s, &a->secrets, error));

    if (s->scheme == SCHEME_HUB)
        return rfi_hub_address(s, url, query, &a->url, error);

    const bool ok =
        (s->scheme == SCHEME_WEB ? web_address(url, &a->secrets, &out) : rfi_bucket_address(s, url, query, &out)) &&
        rfi_bytes_append(&out, "", 1);
    a->url = (char *)out.data;
    return ok ? RF_OK : rf_error_set(error, RF_ERR_ARGUMENT, "the URL has %%00 in its password, or memory has run out");
}

void rfi_address_free(address *a)
{
    free(a->url);
    a->url = NULL;
    rfi_secrets_free(&a->secrets);
}
