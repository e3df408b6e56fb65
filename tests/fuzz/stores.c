/* The text that names and reaches data: braces, URLs, profile files and listings. Nothing is opened or asked for. */
#include <string.h>

#include "harness.h"
#include "io/braces.h"
#include "io/remote/key_answer.h"
#include "io/remote/key_request.h"
#include "io/remote/listing.h"
#include "io/remote/profile.h"
#include "io/remote/service.h"
#include "io/url.h"

/* Millions of names are allowed, but make a slow run. */
static void try_braces(const char *text)
{
    size_t groups = 0, run = 0, longest = 0;
    bytes names = {0};
    rf_error error;

    for (const char *at = text; *at; at++) {
        groups += *at == '{';
        run = *at >= '0' && *at <= '9' ? run + 1 : 0;
        longest = run > longest ? run : longest;
    }
    if (strlen(text) > 200 || groups > 6 || (longest > 2 && longest < 9))
        return;
    if (rfi_braces_expand(text, &names, &error) == RF_OK && names.data[names.size - 1] != '\0')
        abort();
    rfi_bytes_free(&names);
}

static void try_url(const char *text)
{
    service s = {.region = (char *)"r"};
    char *folder = rfi_name_folder(text);
    address a = {0};

    free(folder ? rfi_name_join(folder, text) : NULL);
    free(folder);
    if (strlen(rfi_name_shown(text).text) > strlen(text))
        abort();
    if (rfi_name_is_url(text) && rfi_scheme_of(text, &s.scheme, NULL) == RF_OK &&
        rfi_service_address(&s, text, NULL, &a, NULL) == RF_OK && strpbrk(rfi_url_split(a.url).path, " \r\n"))
        abort();
    rfi_address_free(&a);
}

static void try_listing(const char *text)
{
    listing l = {0};
    char *token;

    rfi_listing_parse(&l, text, "", &token, NULL);
    free(token);
    rfi_listing_free(&l);
}

static void try_keys(const char *text)
{
    key_answer keys;
    char **words;

    rfi_key_answer_parse(text, &keys, NULL);
    if (rfi_command_split(text, &words, NULL) == RF_OK)
        free((void *)words);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);

    if (!text)
        abort();
    try_braces(text);
    try_url(text);
    try_listing(text);
    try_keys(text);
    free(rfi_profile_value(text, "profile a", "region"));
    free(rfi_profile_text(text, NULL, "s3"));
    free(text);
    return 0;
}
