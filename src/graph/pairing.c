#include "graph/pairing.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/number.h"
#include "graph/combination.h"

/* Of what differs among a folder's names: all of it, or only its numbers, without their leading zeros. */
typedef enum { BY_STEM, BY_NUMBERS, KEY_KINDS } key_kind;

typedef struct {
    size_t count;
    const char **names;
    uint64_t *keys[KEY_KINDS]; /* a hash for each name */
} listing;

/* ---- The keys of a folder's files ------------------------------------------------------------------------------ */

/* NULL unless the sample is the first of a file. A place in the first slice of the first part takes no reading. */
static const char *file_of(const rf_source *base, uint64_t index)
{
    const char *name = NULL;
    uint64_t number = RF_UNKNOWN;

    base->locate(base->lifecycle.context, (record_address){.record = index}, &name, &number, NULL);
    return number == 0 ? name : NULL;
}

static bool has_a_file_a_sample(const rf_source *base)
{
    if (!base->locate || base->info.length == RF_UNKNOWN || base->info.length < 2)
        return false;
    for (uint64_t i = 0; i < base->info.length; i++)
        if (!file_of(base, i))
            return false;
    return true;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* Whether the last character that all names share belongs to a number or a word that differs among them. */
static bool runs_on(char shared, char next)
{
    return is_digit(shared) || (is_letter(shared) && is_letter(next));
}

static size_t length_without_ending(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot && !strchr(dot, '/') ? (size_t)(dot - name) : strlen(name);
}

static size_t common_prefix(const listing *l)
{
    const char *first = l->names[0];
    size_t size = SIZE_MAX;

    for (size_t i = 0; i < l->count; i++) {
        const size_t most = min_u64(size, length_without_ending(l->names[i]));

        for (size = 0; size < most && l->names[i][size] == first[size];)
            size++;
    }
    while (size > 0 && runs_on(first[size - 1], first[size]))
        size--;
    return size;
}

static size_t common_suffix(const listing *l, size_t prefix)
{
    const char *first = l->names[0];
    const size_t end = length_without_ending(first);
    size_t size = SIZE_MAX;

    for (size_t i = 0; i < l->count; i++) {
        const size_t own_end = length_without_ending(l->names[i]), most = min_u64(size, own_end - prefix);

        for (size = 0; size < most && l->names[i][own_end - 1 - size] == first[end - 1 - size];)
            size++;
    }
    while (size > 0 && size < end && runs_on(first[end - size], first[end - size - 1]))
        size--;
    return size;
}

static uint64_t hash_numbers(const char *at, const char *end)
{
    uint64_t hash = 0;

    for (; at < end; at++) {
        if (!is_digit(*at))
            continue;

        uint64_t number = (uint64_t)(*at - '0');
        while (at + 1 < end && is_digit(at[1]))
            number = 10 * number + (uint64_t)(*++at - '0');
        hash = hash_pair(hash, number);
    }
    return hash;
}

static void free_listing(listing *l)
{
    free((void *)l->names);
    free(l->keys[BY_STEM]);
    free(l->keys[BY_NUMBERS]);
}

/* False if memory runs out. */
static bool make_listing(listing *l, const rf_source *base)
{
    l->count = base->info.length;
    l->names = (const char **)calloc(l->count, sizeof *l->names);
    l->keys[BY_STEM] = calloc(l->count, sizeof(uint64_t));
    l->keys[BY_NUMBERS] = calloc(l->count, sizeof(uint64_t));
    if (!l->count || !l->names || !l->keys[BY_STEM] || !l->keys[BY_NUMBERS])
        return false;
    for (size_t i = 0; i < l->count; i++) {
        const char *name = file_of(base, i);
        l->names[i] = name ? name : "";
    }

    const size_t prefix = common_prefix(l), suffix = common_suffix(l, prefix);
    for (size_t i = 0; i < l->count; i++) {
        const char *stem = l->names[i] + prefix;
        const size_t size = length_without_ending(l->names[i]) - prefix - suffix;

        l->keys[BY_STEM][i] = XXH3_64bits(stem, size);
        l->keys[BY_NUMBERS][i] = hash_numbers(stem, stem + size);
    }
    return true;
}

/* ---- Comparing two folders ------------------------------------------------------------------------------------- */

static int compare_keys(const void *a, const void *b)
{
    const uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

    return (x > y) - (x < y);
}

/* Sorts them, and says whether they tell the files apart. */
static bool sort_keys(uint64_t *keys, size_t count)
{
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 1; i < count; i++)
        if (keys[i] == keys[i - 1])
            return false;
    return true;
}

/* Whether half of the smaller folder's files have a partner. It leaves the keys sorted. */
static bool correspond(listing *a, listing *b, key_kind kind)
{
    if (!sort_keys(a->keys[kind], a->count) || !sort_keys(b->keys[kind], b->count))
        return false;

    size_t shared = 0;
    for (size_t i = 0, j = 0; i < a->count && j < b->count;) {
        const uint64_t x = a->keys[kind][i], y = b->keys[kind][j];

        shared += x == y;
        i += x <= y;
        j += y <= x;
    }
    return 2 * shared >= min_u64(a->count, b->count);
}

/* Folders that line up in one way are right, whatever the other way says. */
static file_pairing compare_listings(listing *a, listing *b)
{
    const size_t count = min_u64(a->count, b->count);
    file_pairing found = {.verdict = FILES_UNRELATED};

    for (key_kind kind = BY_STEM; kind < KEY_KINDS; kind++) {
        size_t i = 0;

        while (i < count && a->keys[kind][i] == b->keys[kind][i])
            i++;
        if (!correspond(a, b, kind))
            continue;
        if (i == count)
            return (file_pairing){.verdict = FILES_LINE_UP};
        if (found.verdict == FILES_UNRELATED)
            found = (file_pairing){.verdict = FILES_MISPAIRED, .files = {a->names[i], b->names[i]}};
    }
    return found;
}

static rf_status compare_folders(const rf_source *a, const rf_source *b, file_pairing *found, rf_error *error)
{
    listing first = {0}, second = {0};

    if (!has_a_file_a_sample(a) || !has_a_file_a_sample(b))
        return RF_OK;

    const bool listed = make_listing(&first, a) && make_listing(&second, b);
    if (listed)
        *found = compare_listings(&first, &second);
    free_listing(&first);
    free_listing(&second);
    return listed ? RF_OK : rfi_error_no_memory(error);
}

/* ---- Finding the folders --------------------------------------------------------------------------------------- */

static bool is_zip(const rf_source *base)
{
    return base->combination && !base->stages && strcmp(base->combination->verb, "zip") == 0;
}

/* As two like slices or concatenations do. Where the samples are chosen differently, the user has paired them. */
static bool choose_alike(const combination *a, const combination *b)
{
    if (!a->follow || a->follow != b->follow || a->hash != b->hash || a->count != b->count)
        return false;
    for (size_t i = 0; i + 1 < a->count; i++)
        if (a->members[i].info->length != b->members[i].info->length)
            return false;
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as wrappers nest */
rf_status rfi_pair_files(const rf_source *a, const rf_source *b, file_pairing *found, rf_error *error)
{
    const combination *first = a->base->combination, *second = b->base->combination;

    *found = (file_pairing){.verdict = FILES_UNRELATED};
    if (is_zip(b->base))
        return rfi_pair_files(a, second->members[0].source, found, error);
    if (is_zip(a->base))
        return rfi_pair_files(first->members[0].source, b, found, error);
    if (!first || !second)
        return compare_folders(a->base, b->base, found, error);
    if (!choose_alike(first, second))
        return RF_OK;
    for (size_t i = 0; i < first->count && found->verdict != FILES_MISPAIRED; i++)
        RETURN_ON_ERROR(rfi_pair_files(first->members[i].source, second->members[i].source, found, error));
    return RF_OK;
}
