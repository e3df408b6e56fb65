#include "bucket.h"

#include <ctype.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE_SIZE = 1000 };

typedef struct {
    char *key;
    uint64_t size, tag;
} object;

typedef struct {
    const char *prefix, *delimiter, *after, *token;
} question;

static char *bucket;
static object *objects;
static size_t object_count;

void unescape(char *text)
{
    for (const char *from = text; *from; from++, text++) {
        if (*from == '%' && isxdigit(from[1]) && isxdigit(from[2])) {
            *text = (char)strtol((char[]){from[1], from[2], '\0'}, NULL, 16);
            from += 2;
        } else {
            *text = *from;
        }
    }
    *text = '\0';
}

static int add_object(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)place;
    if (type != FTW_F)
        return 0;
    if (object_count % PAGE_SIZE == 0) {
        object *more = reallocarray(objects, object_count + PAGE_SIZE, sizeof *more);

        if (!more)
            abort();
        objects = more;
    }
    objects[object_count++] = (object){strdup(strchr(path, '/') + 1), (uint64_t)status->st_size, tag_of(status)};
    return 0;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const object *)a)->key, ((const object *)b)->key);
}

static void walk(const char *folder)
{
    if (bucket && strcmp(bucket, folder) == 0)
        return;
    while (object_count)
        free(objects[--object_count].key);
    free(bucket);
    bucket = strdup(folder);
    nftw(folder, add_object, 16, 0);
    if (object_count)
        qsort(objects, object_count, sizeof *objects, compare_keys);
}

static question parse(char *query)
{
    question q = {"", "", "", "0"};

    while (query) {
        char *value = strsep(&query, "&");
        const char *name = strsep(&value, "=");

        if (!value)
            continue;
        unescape(value);
        if (strcmp(name, "prefix") == 0)
            q.prefix = value;
        else if (strcmp(name, "delimiter") == 0)
            q.delimiter = value;
        else if (strcmp(name, "start-after") == 0)
            q.after = value;
        else if (strcmp(name, "continuation-token") == 0)
            q.token = value;
    }
    return q;
}

static bool begins_with(size_t index, const char *prefix, size_t length)
{
    return index < object_count && strncmp(objects[index].key, prefix, length) == 0;
}

/* Writes an object, or the folder that it is in, and returns the index of the next. Names must need no escapes. */
static size_t write_entry(FILE *out, const question *q, size_t index)
{
    const object *o = &objects[index];
    const char *cut = *q->delimiter ? strchr(o->key + strlen(q->prefix), *q->delimiter) : NULL;

    if (!cut) {
        fprintf(out, "<Contents><Key>%s</Key><Size>%" PRIu64 "</Size><ETag>\"%" PRIx64 "\"</ETag></Contents>", o->key,
                o->size, o->tag);
        return index + 1;
    }

    const size_t length = (size_t)(cut + 1 - o->key);
    fprintf(out, "<CommonPrefixes><Prefix>%.*s</Prefix></CommonPrefixes>", (int)length, o->key);
    while (begins_with(index, o->key, length))
        index++;
    return index;
}

char *list_bucket(const char *folder, char *query)
{
    const question q = parse(query);
    size_t index = strtoull(q.token, NULL, 10);
    char *page = NULL;
    size_t size;
    FILE *out = open_memstream(&page, &size);

    if (!out)
        abort();
    walk(folder);
    while (index < object_count &&
           (strcmp(objects[index].key, q.prefix) < 0 || strcmp(objects[index].key, q.after) <= 0))
        index++;
    fputs("<ListBucketResult>", out);
    for (int entries = 0; entries < PAGE_SIZE && begins_with(index, q.prefix, strlen(q.prefix)); entries++)
        index = write_entry(out, &q, index);
    if (begins_with(index, q.prefix, strlen(q.prefix)))
        fprintf(out, "<IsTruncated>true</IsTruncated><NextContinuationToken>%zu</NextContinuationToken>", index);
    fputs("</ListBucketResult>", out);
    fclose(out);
    return page;
}
