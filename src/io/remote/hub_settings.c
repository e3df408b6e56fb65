/* The hub's endpoint and the user's token, from where huggingface_hub takes them. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/number.h"
#include "io/remote/hub.h"
#include "io/remote/profile.h"
#include "io/remote/setting_text.h"

#define BLANKS " \t\r\n"
#define VARIABLE_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* The first of the two that is set. */
static const char *variable_name(const char *first, const char *second)
{
    return variable(first) ? first : second;
}

static bool is_on(const char *name)
{
    static const char *const words[] = {"1", "on", "yes", "true"};
    const char *value = variable(name);

    for (size_t i = 0; value && i < COUNT_OF(words); i++)
        if (strcasecmp(value, words[i]) == 0)
            return true;
    return false;
}

/* The value of the $NAME or ${NAME} that `*at` points to, and moves past it. NULL if it is none, or is not set. */
static const char *take_variable(const char **at)
{
    const bool braced = (*at)[1] == '{';
    const char *begin = *at + 1 + braced;
    const size_t length = strspn(begin, VARIABLE_LETTERS);
    char *name = strndup(begin, length);
    const char *value = name && (!braced || begin[length] == '}') ? secure_getenv(name) : NULL;

    free(name);
    if (value)
        *at = begin + length + braced;
    return value;
}

/* Python expands these in the variables, so a job's file of settings may leave them for it. */
static bool append_expanded(bytes *out, const char *path)
{
    bool ok = true;

    if (*path == '~' && strchr("/", path[1]) && variable("HOME")) {
        ok = append(out, variable("HOME"));
        path++;
    }
    while (ok && *path) {
        const char *value = *path == '$' ? take_variable(&path) : NULL;

        ok = value ? append(out, value) : rfi_bytes_append(out, path++, 1);
    }
    return ok;
}

/* For free(), or NULL. */
static char *token_path(void)
{
    static const char *const places[][2] = {
        {"HF_TOKEN_PATH", ""}, {"HF_HOME", "/token"}, {"XDG_CACHE_HOME", "/huggingface/token"}};
    const char *start = "~/.cache";
    const char *rest = "/huggingface/token";
    bytes path = {0};

    for (size_t i = COUNT_OF(places); i-- > 0;) {
        if (variable(places[i][0])) {
            start = variable(places[i][0]);
            rest = places[i][1];
        }
    }
    if (append_expanded(&path, start) && rfi_bytes_append(&path, rest, strlen(rest) + 1))
        return (char *)path.data;
    rfi_bytes_free(&path);
    return NULL;
}

/* A file that is missing or empty means that nobody has logged in. */
static rf_status find_token_file(service *s, rf_error *error)
{
    char *path = token_path();
    char *text = NULL;

    if (!path)
        return rfi_error_no_memory(error);

    const rf_status status = access(path, F_OK) == 0 ? rfi_small_file(path, &text, error) : RF_OK;
    if (text && text[strspn(text, BLANKS)])
        s->token_file = path;
    else
        free(path);
    free(text);
    return status;
}

static rf_status find_token(service *s, rf_error *error)
{
    const char *token = variable(variable_name("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"));

    if (s->token_file || s->renewer || is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        return RF_OK;
    if (!token || !token[strspn(token, BLANKS)])
        return find_token_file(s, error);
    token += strspn(token, BLANKS);

    size_t length = strlen(token);
    while (strchr(BLANKS, token[length - 1]))
        length--;
    s->fixed.bearer = strndup(token, length);
    return s->fixed.bearer ? RF_OK : rfi_error_no_memory(error);
}

static rf_status find_endpoint(service *s, rf_error *error)
{
    if (!fill(&s->endpoint, either(variable("HF_ENDPOINT"), "https://huggingface.co")))
        return rfi_error_no_memory(error);

    const url_parts p = rfi_name_is_web(s->endpoint) ? rfi_url_split(s->endpoint) : (url_parts){0};
    if (p.host == p.path || p.user != p.host || *p.query)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "HF_ENDPOINT or the option `endpoint` must be a URL such as https://HOST:PORT, with no "
                            "password or query");
    for (char *end = strchr(s->endpoint, '\0'); end[-1] == '/';)
        *--end = '\0';
    return RF_OK;
}

rf_status rfi_hub_init(service *s, const store_settings *settings, rf_error *error)
{
    const char *offline = variable_name("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");

    if (settings->requester_pays)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "the option `requester_pays` is only for s3");
    if (is_on(offline))
        return rf_error_set(
            error, RF_ERR_UNSUPPORTED,
            "%s forbids requests to the hub; unset it, or open the folder that `hf download` has filled", offline);
    s->hub = rfi_hub_make();
    if (!s->hub)
        return rfi_error_no_memory(error);
    RETURN_ON_ERROR(find_endpoint(s, error));
    return settings->anonymous ? RF_OK : find_token(s, error);
}
