#include "io/remote/service.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/number.h"
#include "io/remote/profile.h"
#include "io/url.h"

#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define BUCKET_LETTERS HOST_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._"

/* One of the two files, and the profile's place in it. */
typedef struct {
    char *path, *text, *section;
} profile_file;

static const char *either(const char *first, const char *second)
{
    return first && *first ? first : second;
}

static const char *variable(const char *name)
{
    return either(secure_getenv(name), NULL);
}

static bool consists_of(const char *text, size_t length, const char *letters)
{
    return length > 0 && strspn(text, letters) >= length;
}

/* Leaves `*to` alone if it is set already or `text` is NULL. False when memory runs out. */
static bool fill(char **to, const char *text)
{
    return *to || !text || (*to = strdup(text));
}

rf_status rfi_scheme_of(const char *url, scheme *found, rf_error *error)
{
    if (rfi_name_is_web(url))
        *found = SCHEME_WEB;
    else if (strncasecmp(url, "s3://", 5) == 0)
        *found = SCHEME_S3;
    else if (strncasecmp(url, "gs://", 5) == 0)
        *found = SCHEME_GS;
    else
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "only http, https, s3 and gs URLs can be read");

    const url_parts p = rfi_url_split(url);
    if (*found == SCHEME_WEB && p.host == p.path)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the URL has no host");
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

static rf_status keys_from_environment(service *s, const char *id, const char *secret, const char *session,
                                       rf_error *error)
{
    if (!variable(id) != !variable(secret))
        return rf_error_set(error, RF_ERR_ARGUMENT, "%s and %s must be set together", id, secret);
    if (variable(id) && !(fill(&s->fixed.user, variable(id)) && fill(&s->fixed.password, variable(secret)) &&
                          fill(&s->fixed.session, session)))
        return rfi_error_no_memory(error);
    return RF_OK;
}

/* The caller may change directory. Links stay, since that is how such files are replaced. */
static rf_status make_absolute(char **path, rf_error *error)
{
    if (!*path || **path == '/')
        return RF_OK;

    char *folder = realpath(".", NULL), *absolute = folder ? rfi_name_join(folder, *path) : NULL;
    free(folder);
    if (!absolute)
        return rfi_error_errno(error, RF_ERR_FILE, "%s", *path);
    free(*path);
    *path = absolute;
    return RF_OK;
}

static rf_status load_profile_file(profile_file *f, const char *given, const char *name, const char *prefix,
                                   const char *profile, rf_error *error)
{
    if (asprintf(&f->section, "%s%s", prefix, profile) < 0) {
        f->section = NULL;
        return rfi_error_no_memory(error);
    }
    if (!given && !variable("HOME"))
        return RF_OK;
    if (given ? !fill(&f->path, given) : asprintf(&f->path, "%s/.aws/%s", variable("HOME"), name) < 0) {
        f->path = NULL;
        return rfi_error_no_memory(error);
    }
    if (access(f->path, F_OK) != 0)
        return RF_OK;

    char *text;
    const rf_status status = rfi_small_file(f->path, &text, error);

    f->text = text;
    if (strcmp(profile, "default") == 0 && !rfi_profile_has(f->text, f->section))
        memcpy(f->section, "default", sizeof "default"); /* it alone may go without the prefix */
    return status == RF_OK ? make_absolute(&f->path, error) : status;
}

static bool profile_sets(const profile_file *f, const char *key)
{
    char *value = rfi_profile_value(f->text, f->section, key);
    const bool is_set = value != NULL;

    free(value);
    return is_set;
}

/* Roles and sign-ins would mean running programs, or asking hosts that the user has not named. */
static rf_status choose_keys_file(service *s, const profile_file files[2], const char *profile, rf_error *error)
{
    static const char *const indirect[] = {"role_arn", "sso_session", "sso_start_url", "credential_process"};

    for (size_t i = 0; i < 2 * COUNT_OF(indirect); i++)
        if (profile_sets(&files[i % 2], indirect[i / 2]) && (i < 2 || !profile_sets(&files[0], "aws_access_key_id")))
            return rf_error_set(error, RF_ERR_UNSUPPORTED,
                                "the AWS profile `%s` gets its keys by `%s`; put them in the environment, as `aws "
                                "configure export-credentials --format env` prints them",
                                profile, indirect[i / 2]);
    for (const profile_file *f = files; f < files + 2; f++)
        if (profile_sets(f, "aws_access_key_id"))
            return fill(&s->keys_file, f->path) && fill(&s->keys_section, f->section) ? RF_OK
                                                                                      : rfi_error_no_memory(error);
    return RF_OK;
}

static void fill_from_profile(char **to, const profile_file files[2], const char *key)
{
    for (const profile_file *f = files; !*to && f < files + 2; f++)
        *to = rfi_profile_value(f->text, f->section, key);
}

static rf_status read_profile(service *s, const char *named, rf_error *error)
{
    const char *profile = either(named, "default");
    profile_file files[2] = {0};
    rf_status status =
        load_profile_file(&files[0], variable("AWS_SHARED_CREDENTIALS_FILE"), "credentials", "", profile, error);

    if (status == RF_OK)
        status = load_profile_file(&files[1], variable("AWS_CONFIG_FILE"), "config", "profile ", profile, error);
    if (status == RF_OK && named && !rfi_profile_has(files[0].text, files[0].section) &&
        !rfi_profile_has(files[1].text, files[1].section))
        status =
            rf_error_set(error, RF_ERR_ARGUMENT, "the AWS credentials and config files have no profile `%s`", named);
    if (status == RF_OK && !s->fixed.user)
        status = choose_keys_file(s, files, profile, error);
    if (status == RF_OK) {
        fill_from_profile(&s->region, files, "region");
        fill_from_profile(&s->endpoint, files, "endpoint_url");
        fill_from_profile(&s->ca_file, files, "ca_bundle");
    }
    for (profile_file *f = files; f < files + 2; f++) {
        free(f->path);
        free(f->text);
        free(f->section);
    }
    return status;
}

/* As in the AWS tools, a profile that is named outright comes before the keys in the environment. */
static rf_status init_s3(service *s, const store_settings *settings, rf_error *error)
{
    rf_status status = settings->profile ? RF_OK
                                         : keys_from_environment(s, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY",
                                                                 variable("AWS_SESSION_TOKEN"), error);

    if (!fill(&s->endpoint, either(variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"))) ||
        !fill(&s->region, either(variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"))) ||
        !fill(&s->ca_file, variable("AWS_CA_BUNDLE")))
        return rfi_error_no_memory(error);
    if (status == RF_OK)
        status = read_profile(s, either(settings->profile, variable("AWS_PROFILE")), error);
    return status != RF_OK || fill(&s->region, "us-east-1") ? status : rfi_error_no_memory(error);
}

static rf_status init_gs(service *s, rf_error *error)
{
    const char *token = either(variable("GOOGLE_OAUTH_ACCESS_TOKEN"), variable("CLOUDSDK_AUTH_ACCESS_TOKEN"));

    if (!fill(&s->endpoint, "https://storage.googleapis.com") || !fill(&s->region, "auto") ||
        !fill(&s->fixed.bearer, s->token_file ? NULL : token))
        return rfi_error_no_memory(error);
    if (s->token_file || token)
        return RF_OK;
    return keys_from_environment(s, "GS_ACCESS_KEY_ID", "GS_SECRET_ACCESS_KEY", NULL, error);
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
    rf_status status = RF_OK;

    *s = (service){.scheme = kind};
    if (!fill(&s->endpoint, settings->endpoint) || !fill(&s->region, settings->region) ||
        !fill(&s->ca_file, settings->ca_file) || !fill(&s->token_file, kind == SCHEME_S3 ? NULL : settings->token_file))
        status = rfi_error_no_memory(error);
    if (status == RF_OK && kind != SCHEME_WEB)
        status = kind == SCHEME_S3 ? init_s3(s, settings, error) : init_gs(s, error);
    if (status == RF_OK && kind != SCHEME_WEB)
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

static rf_status gather_secrets(const service *s, secrets *to, rf_error *error)
{
    rf_status status = s->token_file ? read_token(s->token_file, to, error) : RF_OK;

    if (s->keys_file)
        status = read_keys(s, to, error);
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

static bool append(bytes *out, const char *text)
{
    return rfi_bytes_append(out, text, strlen(text));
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

/* A bucket goes in Amazon's host name if a certificate can cover it there, and otherwise in the path. */
static bool bucket_address(const service *s, const char *url, const char *query, bytes *out)
{
    const url_parts p = rfi_url_split(url);
    const size_t length = (size_t)(p.path - p.host);
    const bool in_host = !s->endpoint && consists_of(p.host, length, HOST_LETTERS);
    bool ok = append(out, s->endpoint ? s->endpoint : "https://");

    if (in_host)
        ok = ok && rfi_bytes_append(out, p.host, length) && append(out, ".");
    if (!s->endpoint)
        ok = ok && append(out, "s3.") && append(out, s->region) &&
             append(out, strncmp(s->region, "cn-", 3) == 0 ? ".amazonaws.com.cn" : ".amazonaws.com");
    if (!in_host)
        ok = ok && append(out, "/") && rfi_bytes_append(out, p.host, length);
    if (query)
        return ok && append(out, in_host ? "/?" : "?") && append(out, query);
    return ok && rfi_url_escape(out, p.path, "/");
}

/* libcurl resolves them before it signs, so the request would be for another key, or even in another bucket. */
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

    const rf_status status = gather_secrets(s, &a->secrets, error);
    if (status != RF_OK)
        return status;

    const bool ok =
        (s->scheme == SCHEME_WEB ? web_address(url, &a->secrets, &out) : bucket_address(s, url, query, &out)) &&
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
