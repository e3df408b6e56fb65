#include "io/braces.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"

#define MOST_BYTES (512 * MIB)
enum { MOST_GROUPS = 200, MOST_DIGITS = 18 };

/* A piece of the pattern, and what follows it in the name. */
typedef struct piece {
    const char *at, *end;
    const struct piece *next;
} piece;

typedef struct {
    bytes name; /* so far */
    bytes *names;
    size_t count;
    rf_error *error;
} expansion;

typedef struct {
    int64_t first, step;
    uint64_t count;
    int width;
    bool letters;
} range;

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/* The first of `wanted` that is neither escaped nor in inner braces, or `end`. */
static const char *find_outside(const char *at, const char *end, char wanted)
{
    for (int depth = 0; at < end; at++) {
        if (*at == '\\' && at + 1 < end)
            at++;
        else if (*at == wanted && depth == 0)
            return at;
        else
            depth += (*at == '{') - (*at == '}');
    }
    return end;
}

/* Reads one end of a range. `*padded` is set by a leading zero. */
static const char *parse_bound(const char *at, bool letters, int64_t *value, bool *padded)
{
    if (letters) {
        const char *letter = *at ? strchr(alphabet, *at) : NULL;
        *value = letter ? letter - alphabet : 0;
        return letter ? at + 1 : NULL;
    }

    const char *digits = at + (*at == '-');
    const size_t length = strspn(digits, "0123456789");
    if (length == 0 || length > MOST_DIGITS)
        return NULL;
    *value = strtoll(at, NULL, 10);
    *padded |= length > 1 && *digits == '0';
    return digits + length;
}

static bool parse_range(const char *at, const char *end, range *r)
{
    const bool letters = strchr(alphabet, *at) != NULL;
    int64_t first, last, step = 1;
    bool padded = false, ignored = false;
    const char *dots = parse_bound(at, letters, &first, &padded);
    const char *after = dots && strncmp(dots, "..", 2) == 0 ? parse_bound(dots + 2, letters, &last, &padded) : NULL;

    if (!after ||
        (after != end && (strncmp(after, "..", 2) != 0 || parse_bound(after + 2, false, &step, &ignored) != end)))
        return false;
    step = step ? imaxabs(step) : 1;
    *r = (range){.first = first,
                 .step = last < first ? -step : step,
                 .count = (uint64_t)(imaxabs(last - first) / step) + 1,
                 .width = padded ? (int)max_u64((uint64_t)(dots - at), (uint64_t)(after - dots - 2)) : 0,
                 .letters = letters};
    return true;
}

static rf_status append(expansion *e, const char *text, size_t size)
{
    return rfi_bytes_append(&e->name, text, size) ? RF_OK : rfi_error_no_memory(e->error);
}

static rf_status refuse_size(expansion *e)
{
    return rf_error_set(e->error, RF_ERR_ARGUMENT,
                        "the braces stand for more than %d names or %" PRIu64 " MiB of them; name the folder instead",
                        MOST_NAMES_IN_PATTERN, MOST_BYTES / MIB);
}

static rf_status emit(expansion *e)
{
    if (++e->count > MOST_NAMES_IN_PATTERN || e->names->size > MOST_BYTES)
        return refuse_size(e);
    if (!rfi_bytes_append(e->names, e->name.data, e->name.size) || !rfi_bytes_append(e->names, "", 1))
        return rfi_error_no_memory(e->error);
    return RF_OK;
}

/* NOLINTBEGIN(misc-no-recursion): MOST_GROUPS bounds the depth */
static rf_status expand(expansion *e, piece p);

static rf_status expand_range(expansion *e, const range *r, const piece *rest)
{
    rf_status status = r->count > MOST_NAMES_IN_PATTERN ? refuse_size(e) : RF_OK;

    for (uint64_t i = 0; status == RF_OK && i < r->count; i++) {
        const int64_t value = r->first + (int64_t)i * r->step;
        char text[MOST_DIGITS + 3];
        const int length = r->letters ? snprintf(text, sizeof text, "%c", alphabet[value])
                                      : snprintf(text, sizeof text, "%0*" PRId64, r->width, value);

        status = expand(e, (piece){text, text + length, rest});
    }
    return status;
}

/* `at` to `end` is what lies between a pair of braces. */
static rf_status expand_group(expansion *e, const char *at, const char *end, const piece *rest)
{
    rf_status status = RF_OK;
    range r;

    if (parse_range(at, end, &r))
        return expand_range(e, &r, rest);
    if (find_outside(at, end, ',') == end) {
        const piece closing = {end, end + 1, rest};
        return (status = append(e, "{", 1)) == RF_OK ? expand(e, (piece){at, end, &closing}) : status;
    }
    for (const char *comma; status == RF_OK && at <= end; at = comma + 1) {
        comma = find_outside(at, end, ',');
        status = expand(e, (piece){at, comma, rest});
    }
    return status;
}

/* Emits each name that begins with `e->name` and goes on as `p` says, and leaves `e->name` as it was. */
static rf_status expand(expansion *e, piece p)
{
    const size_t size = e->name.size;
    rf_status status = RF_OK;

    for (; status == RF_OK && p.at < p.end && *p.at != '{'; p.at++) {
        if (*p.at == '\\' && p.at + 1 < p.end && strchr("*?[", *++p.at))
            status = append(e, "\\", 1);
        if (status == RF_OK)
            status = append(e, p.at, 1);
    }
    if (status == RF_OK && p.at < p.end) {
        const char *closing = find_outside(p.at + 1, p.end, '}');
        status = expand_group(e, p.at + 1, closing, &(piece){closing + 1, p.end, p.next});
    } else if (status == RF_OK) {
        status = p.next ? expand(e, *p.next) : emit(e);
    }
    e->name.size = size;
    return status;
}
/* NOLINTEND(misc-no-recursion) */

static rf_status check_braces(const char *at, rf_error *error)
{
    int depth = 0, groups = 0;

    for (; *at && depth >= 0 && groups <= MOST_GROUPS; at++) {
        groups += *at == '{';
        depth += (*at == '{') - (*at == '}');
        at += *at == '\\' && at[1];
    }
    if (groups > MOST_GROUPS)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the pattern has more than %d pairs of braces", MOST_GROUPS);
    if (depth != 0)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the braces do not pair up; put a backslash before one that is part of the name");
    return RF_OK;
}

/* Copies up to `end`, with the value of WDS_NAME for each ${NAME}. */
static rf_status substitute(const char *at, const char *end, bytes *out, rf_error *error)
{
    bool ok = true;

    while (ok && at < end) {
        const size_t length = strncmp(at, "${", 2) == 0 ? strspn(at + 2, "_0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                                                         "abcdefghijklmnopqrstuvwxyz")
                                                        : 0;
        char variable[256];

        if (length == 0 || at[2 + length] != '}') {
            const size_t size = *at == '\\' && at + 1 < end ? 2 : 1;
            ok = rfi_bytes_append(out, at, size);
            at += size;
            continue;
        }
        snprintf(variable, sizeof variable, "WDS_%.*s", (int)min_u64(length, 200), at + 2);

        const char *value = getenv(variable);
        if (!value)
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "${%s} stands for the environment variable %s, which is not set", variable + 4,
                                variable);
        ok = rfi_bytes_append(out, value, strlen(value));
        at += length + 3;
    }
    return ok && rfi_bytes_append(out, "", 1) ? RF_OK : rfi_error_no_memory(error);
}

/* The next "::", or the end. One in square brackets is part of an address or of a glob. */
static const char *find_separator(const char *at)
{
    for (bool bracketed = false; *at; at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (*at == '[' || *at == ']')
            bracketed = *at == '[';
        else if (!bracketed && at[0] == ':' && at[1] == ':')
            break;
    }
    return at;
}

bool rfi_braces_in(const char *pattern)
{
    return strpbrk(pattern, "{}") || *find_separator(pattern);
}

rf_status rfi_braces_expand(const char *pattern, bytes *names, rf_error *error)
{
    expansion e = {.names = names, .error = error};
    bytes text = {0};
    rf_status status;

    for (const char *end;; pattern = end + 2) {
        end = find_separator(pattern);
        text.size = 0;
        if ((status = substitute(pattern, end, &text, error)) == RF_OK && text.data &&
            (status = check_braces((const char *)text.data, error)) == RF_OK)
            status = expand(&e, (piece){(const char *)text.data, (const char *)text.data + text.size - 1, NULL});
        if (status != RF_OK || !*end)
            break;
    }
    rfi_bytes_free(&text);
    rfi_bytes_free(&e.name);
    return status;
}
