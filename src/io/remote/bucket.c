#include "io/remote/bucket.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "io/data_files.h"
#include "io/folder.h"
#include "io/side_files.h"
#include "io/table_log.h"

enum { LONGEST_KEY = 1024 };

/* An object, and how much of its key a glob has matched: all, or a folder. */
typedef struct {
    const listed_object *object;
    size_t length;
} match;

/* Consoles and Hadoop make empty objects that stand for folders. */
static bool is_folder_mark(const char *key)
{
    return !*key || rfi_name_has_ending(key, (const char *const[]){"/", "_$folder$", NULL});
}

/* The length of `rest` to the end of its first name that is hidden, with the slash if it is a folder's; or 0. */
static size_t hidden_length(const file_list *list, const char *rest, const char *const *endings)
{
    for (const char *at = rest; *at;) {
        const size_t size = strcspn(at, "/");
        char name[LONGEST_KEY + 1];

        snprintf(name, sizeof name, "%.*s", (int)size, at);
        at += size + (at[size] == '/');
        if (rfi_folder_hides(list, name, endings))
            return (size_t)(at - rest);
    }
    return 0;
}

/* The URL of the first `length` bytes of a key in the latest listing. */
static shown_name url_of(const file_list *list, const char *key, size_t length)
{
    const char *prefix = list->client->listed.url;
    shown_name url;

    snprintf(url.text, sizeof url.text, "%.*s%.*s", (int)(key_of(prefix) - prefix), prefix, (int)length, key);
    return rfi_name_shown(url.text);
}

/* As rfi_table_log_check_path(), for the first `length` bytes of a key. */
static rf_status check_no_log(const file_list *list, const char *key, size_t begin, size_t length, rf_error *error)
{
    if (list->hides)
        return RF_OK;

    const shown_name url = url_of(list, key, length);
    return rfi_table_log_check_path(url.text, (size_t)(key_of(url.text) - url.text) + begin, error);
}

static rf_status add_listed(file_list *list, const service *s, const listed_object *listed, rf_error *error)
{
    const char *prefix = list->client->listed.url;
    char *url;

    if (asprintf(&url, "%.*s%s", (int)(key_of(prefix) - prefix), prefix, listed->key) < 0)
        return rfi_error_no_memory(error);

    remote_object *o = rfi_object_make(list->client, s, url);
    free(url);
    if (!o)
        return rfi_error_no_memory(error);
    object_set_listed(o, listed);
    return rfi_files_add_object(list, o, error);
}

/* Takes an object of a folder, whose name and slash are the first `length` bytes of the key. */
static rf_status take_listed(file_list *list, const service *s, const listed_object *listed, size_t length,
                             const char *const *endings, rf_error *error)
{
    const char *key = listed->key;
    const size_t hidden = hidden_length(list, key + length, endings);

    if (is_folder_mark(key + length))
        return RF_OK;
    RETURN_ON_ERROR(check_no_log(list, key, length, hidden ? length + hidden : strlen(key), error));
    if (hidden)
        return rfi_files_note_passed(list, url_of(list, key, length + hidden).text, "", error);
    if (!rfi_name_has_ending(key + length, endings))
        return rfi_folder_note_other(list, url_of(list, key, strlen(key)).text, error);
    return add_listed(list, s, listed, error);
}

rf_status rfi_bucket_add_folder(file_list *list, const service *s, const char *url, const char *const *endings,
                                rf_error *error)
{
    const listing *l = &list->client->listed;
    char *prefix = rfi_name_join(url, "");
    long code = 0;
    rf_error failure;
    rf_status status =
        prefix ? rfi_bucket_list(list->client, s, prefix, &code, &failure) : rfi_error_no_memory(&failure);
    const size_t first = list->count, length = prefix ? strlen(key_of(prefix)) : 0;

    free(prefix);
    if (status == RF_OK ? listing_count(l) == 0 : endings && code / 100 == 4)
        return RF_END;
    if (status != RF_OK)
        return rfi_error_copy(error, &failure);
    for (size_t i = 0; i < listing_count(l); i++)
        RETURN_ON_ERROR(take_listed(list, s, listing_at(l, i), length, endings, error));
    return endings ? RF_OK : rfi_choose_in_folder(list, first, url, error);
}

/* No wildcard matches a slash, so only as many names of the key can match as the pattern has. Returns 0 for none. */
static size_t match_length(const char *pattern, char *key)
{
    char *end = strchrnul(key, '/');

    for (const char *slash = pattern; *end && (slash = strchr(slash, '/')); slash++)
        end = strchrnul(end + 1, '/');

    const char after = *end;
    *end = '\0';

    const bool matches = fnmatch(pattern, key, FNM_PATHNAME | FNM_PERIOD) == 0;
    *end = after;
    return matches && (after || !is_folder_mark(key)) ? (size_t)(end - key) : 0;
}

static int compare_matched(const match *a, const match *b)
{
    const int order = memcmp(a->object->key, b->object->key, min_u64(a->length, b->length));

    return order ? order : (a->length > b->length) - (a->length < b->length);
}

/* Folder "a" comes before "a-1" although "a/" comes after it. */
static int compare_matches(const void *a, const void *b)
{
    const int order = compare_matched(a, b);

    return order ? order : strcmp(((const match *)a)->object->key, ((const match *)b)->object->key);
}

/* Adds the file or the folder that the glob has matched, whose objects are those from `m` to `end`. */
static rf_status add_match(file_list *list, const service *s, const match *m, const match *end, rf_error *error)
{
    const shown_name url = url_of(list, m->object->key, m->length);
    const size_t first = list->count;
    bool is_folder = false;

    for (; m < end; m++) {
        const char *rest = m->object->key + m->length;

        if (!*rest && !is_folder_mark(m->object->key)) {
            RETURN_ON_ERROR(add_listed(list, s, m->object, error));
        } else {
            RETURN_ON_ERROR(take_listed(list, s, m->object, m->length + (*rest == '/'), NULL, error));
            is_folder = true;
        }
    }
    return is_folder ? rfi_choose_in_folder(list, first, url.text, error) : RF_OK;
}

/* `pattern` is NULL for a name that exists. */
static rf_status add_sorted(file_list *list, const service *s, const char *pattern, const match *m, const match *end,
                            rf_error *error)
{
    const bool sifts = pattern && !list->hides;
    bool takes_all = !sifts || rfi_glob_spells_names(pattern);

    for (const match *each = m; sifts && takes_all && each < end; each++)
        takes_all = rfi_match_is_side(pattern, each->object->key, each->length);
    for (const match *next = m; m < end; m = next) {
        const char *key = m->object->key;

        while (next < end && compare_matched(m, next) == 0)
            next++;
        if (sifts)
            RETURN_ON_ERROR(check_no_log(list, key, rfi_glob_fixed_size(pattern), m->length, error));
        if (takes_all || !rfi_match_is_side(pattern, key, m->length))
            RETURN_ON_ERROR(add_match(list, s, m, next, error));
        else
            RETURN_ON_ERROR(rfi_files_note_passed(list, url_of(list, key, m->length).text, "", error));
    }
    return RF_OK;
}

/* A name that exists is not a pattern, as on disk. */
static rf_status add_chosen(file_list *list, const service *s, char *pattern, rf_error *error)
{
    const listing *l = &list->client->listed;
    match *matches = calloc(listing_count(l) + 1, sizeof *matches);
    size_t count = 0, length = strlen(pattern);
    const bool folders_only = pattern[length - 1] == '/';
    bool exists = false;

    if (!matches)
        return rfi_error_no_memory(error);
    if (folders_only)
        pattern[--length] = '\0';
    for (size_t i = 0; i < listing_count(l); i++) {
        listed_object *o = listing_at(l, i);
        const bool exact = strncmp(o->key, pattern, length) == 0 && strchr("/", o->key[length]);

        if (exact && !exists)
            count = 0, exists = true;
        matches[count] = (match){o, exact ? length : exists ? 0 : match_length(pattern, o->key)};
        if (matches[count].length && (!folders_only || o->key[matches[count].length]))
            matches[count++].length += folders_only; /* glob() too sorts such a match with its slash */
    }
    qsort(matches, count, sizeof *matches, compare_matches);

    const rf_status status =
        count ? add_sorted(list, s, exists ? NULL : pattern, matches, matches + count, error) : RF_END;
    free(matches);
    return status;
}

static size_t count_slashes(const char *text)
{
    size_t count = 0;

    for (; *text; text++)
        count += *text == '/';
    return count;
}

/* Writes the pattern with as many plain wildcards for its two `stars` as the key's depth takes. */
static bool spell_for_key(bytes *out, const char *pattern, const char *stars, const char *key)
{
    const char *rest = stars[2] ? stars + 3 : "*";
    bool ok = rfi_bytes_assign(out, pattern, (size_t)(stars - pattern));
    const size_t depth = count_slashes(key);

    for (size_t had = count_slashes(pattern) - (stars[2] == '/'); ok && had < depth; had++)
        ok = rfi_bytes_append(out, "*/", 2);
    return ok && rfi_bytes_append(out, rest, strlen(rest) + 1);
}

static rf_status take_if_matched(file_list *list, const service *s, const char *pattern, const listed_object *o,
                                 rf_error *error)
{
    const size_t length = strlen(o->key);

    if (fnmatch(pattern, o->key, FNM_PATHNAME | FNM_PERIOD) != 0)
        return RF_OK;
    RETURN_ON_ERROR(check_no_log(list, o->key, rfi_glob_fixed_size(pattern), length, error));
    if (!list->hides && rfi_match_is_side(pattern, o->key, length))
        return rfi_files_note_passed(list, url_of(list, o->key, length).text, "", error);
    return add_listed(list, s, o, error);
}

/* Everyone who names files on the hub means any depth by two stars, and to take them for one would lose data. */
static rf_status add_at_any_depth(file_list *list, const service *s, const char *url, rf_error *error)
{
    const char *pattern = key_of(url);
    const char *stars = strstr(pattern, "**");
    const listing *l = &list->client->listed;
    const size_t before = list->count + list->passed_over.size;
    long code;

    if (stars[-1] != '/' || !strchr("/", stars[2]) || strstr(stars + 2, "**") || strchr(url, '\0')[-1] == '/')
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "%s: ** may stand once in a glob for files, as a whole name, as in data/**/*.parquet", url);

    char *prefix = strndup(url, strcspn(url, "*?[\\"));
    if (!prefix)
        return rfi_error_no_memory(error);

    bytes spelt = {0};
    rf_status status = rfi_bucket_list(list->client, s, prefix, &code, error);
    for (size_t i = 0; status == RF_OK && i < listing_count(l); i++) {
        if (spell_for_key(&spelt, pattern, stars, listing_at(l, i)->key))
            status = take_if_matched(list, s, (const char *)spelt.data, listing_at(l, i), error);
        else
            status = rfi_error_no_memory(error);
    }
    rfi_bytes_free(&spelt);
    free(prefix);
    RETURN_ON_ERROR(status);
    return list->count + list->passed_over.size > before ? RF_OK : RF_END;
}

rf_status rfi_bucket_add_matches(file_list *list, const service *s, const char *url, rf_error *error)
{
    const size_t first = list->count;

    if (rfi_name_is_hub(url) && strstr(url, "**")) {
        RETURN_ON_ERROR(add_at_any_depth(list, s, url, error));
        return rfi_choose_among_matches(list, first, url, error);
    }
    RETURN_ON_ERROR(rfi_bucket_list_glob(list->client, s, url, error));

    char *pattern = strdup(key_of(url));
    if (!pattern)
        return rfi_error_no_memory(error);

    const rf_status status = add_chosen(list, s, pattern, error);
    free(pattern);
    RETURN_ON_ERROR(status);
    return rfi_choose_among_matches(list, first, url, error);
}
