#include "io/remote/sigv4.h"

#include "base/hash.h"
#include "base/number.h"
#include "io/remote/setting_text.h"
#include "io/remote/sha256.h"
#include "io/url.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define SHA256_OF_NOTHING "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

/* One with no value is not sent. */
typedef struct {
    const char *name, *value;
} header;

typedef struct {
    char text[2 * sizeof(sha256_digest) + 1];
} hex_digest;

static hex_digest hex(sha256_digest digest)
{
    static const char digits[] = "0123456789abcdef";
    hex_digest out = {0};

    for (size_t i = 0; i < sizeof digest.bytes; i++) {
        out.text[2 * i] = digits[digest.bytes[i] >> 4];
        out.text[2 * i + 1] = digits[digest.bytes[i] & 15];
    }
    return out;
}

/* A redirect may escape other letters than the signature must. */
static bool append_canonical(bytes *out, const char *begin, const char *end, const char *kept)
{
    char *text = strndup(begin, (size_t)(end - begin));
    const bool ok = text && rfi_url_unescape(text) && rfi_url_escape(out, text, kept);

    free(text);
    return ok;
}

/* Our queries are sorted already. */
static bool append_query(bytes *out, const char *at, const char *end)
{
    while (at < end) {
        const char *name = at + 1;
        const char *sign = name + strcspn(name, "=&#");
        const char *value = sign + (*sign == '=');

        if (*at == '&' && !append(out, "&"))
            return false;
        at = value + strcspn(value, "&#");
        if (!append_canonical(out, name, sign, "") || !append(out, "=") || !append_canonical(out, value, at, ""))
            return false;
    }
    return true;
}

/* As libcurl writes it in the header Host, which is without the scheme's usual port. */
static bool append_host(bytes *out, const char *url)
{
    const url_parts p = rfi_url_split(url);
    const char *usual = strncasecmp(url, "https:", 6) == 0 ? ":443" : ":80";
    size_t length = (size_t)(p.path - p.host);

    if (length > strlen(usual) && strncmp(p.path - strlen(usual), usual, strlen(usual)) == 0)
        length -= strlen(usual);
    return rfi_bytes_append(out, p.host, length);
}

static bool append_header(bytes *out, const header *h, char end)
{
    if (!h->value)
        return true;
    return append(out, h->name) && append(out, ":") && append(out, h->value) && rfi_bytes_append(out, &end, 1);
}

static bool append_names(bytes *out, const header *headers)
{
    bool ok = append(out, "host");

    for (const header *h = headers; ok && h->name; h++)
        ok = !h->value || (append(out, ";") && append(out, h->name));
    return ok;
}

static bool hash_request(const char *url, const header *headers, const char *payload, hex_digest *hash)
{
    const url_parts p = rfi_url_split(url);
    bytes text = {0};
    bool ok = append(&text, p.path == p.query ? "GET\n/" : "GET\n") && append_canonical(&text, p.path, p.query, "/");

    ok = ok && append(&text, "\n") && append_query(&text, p.query, p.fragment);
    ok = ok && append(&text, "\nhost:") && append_host(&text, url) && append(&text, "\n");
    for (const header *h = headers; ok && h->name; h++)
        ok = append_header(&text, h, '\n');
    ok = ok && append(&text, "\n") && append_names(&text, headers) && append(&text, "\n") && append(&text, payload);
    if (ok)
        *hash = hex(rfi_sha256(text.data, text.size));
    rfi_bytes_free(&text);
    return ok;
}

/* Deriving it is most of a signature's work, and it changes only with the day, the region and the secret. */
static bool signing_key(const sigv4_request *r, const char *day, sha256_digest *key)
{
    static _Thread_local uint64_t latest_inputs;
    static _Thread_local sha256_digest latest;
    const uint64_t inputs = hash_with_text(hash_with_text(hash_with_text(0, day), r->region), r->keys->password);
    const char *const steps[] = {r->region, "s3", "aws4_request"};
    char *secret;

    if (inputs != latest_inputs) {
        if (asprintf(&secret, "AWS4%s", r->keys->password) < 0)
            return false;
        latest = rfi_hmac_sha256(secret, strlen(secret), day);
        free(secret);
        for (size_t i = 0; i < COUNT_OF(steps); i++)
            latest = rfi_hmac_sha256(latest.bytes, sizeof latest.bytes, steps[i]);
        latest_inputs = inputs;
    }
    *key = latest;
    return true;
}

bool rfi_sigv4_headers(const sigv4_request *r, bytes *lines)
{
    char day[16], moment[32], scope[128], text[256];
    struct tm now = {0};
    hex_digest hash;
    sha256_digest key;

    gmtime_r(&r->time, &now);
    strftime(day, sizeof day, "%Y%m%d", &now);
    strftime(moment, sizeof moment, "%Y%m%dT%H%M%SZ", &now);
    snprintf(scope, sizeof scope, "%s/%s/s3/aws4_request", day, r->region);

    /* In order. No others are signed, since proxies and Google's front end change some, such as Accept-Encoding. */
    const char *payload = r->unsigned_payload ? "UNSIGNED-PAYLOAD" : SHA256_OF_NOTHING;
    const header headers[] = {{"x-amz-content-sha256", payload},
                              {"x-amz-date", moment},
                              {"x-amz-request-payer", r->requester_pays ? "requester" : NULL},
                              {"x-amz-security-token", r->keys->session},
                              {0}};
    if (!hash_request(r->url, headers, payload, &hash))
        return false;
    snprintf(text, sizeof text, ALGORITHM "\n%s\n%s\n%s", moment, scope, hash.text);
    if (!signing_key(r, day, &key))
        return false;

    const hex_digest signature = hex(rfi_hmac_sha256(key.bytes, sizeof key.bytes, text));
    for (const header *h = headers; h->name; h++)
        if (!append_header(lines, h, '\0'))
            return false;
    return append(lines, "Authorization: " ALGORITHM " Credential=") && append(lines, r->keys->user) &&
           append(lines, "/") && append(lines, scope) && append(lines, ", SignedHeaders=") &&
           append_names(lines, headers) && append(lines, ", Signature=") &&
           rfi_bytes_append(lines, signature.text, sizeof signature.text);
}
