/* A manifest's fingerprint, and its text. */
#include "manifest.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

bool rfi_manifest_add_file(manifest *m, const char *name, listed_file f)
{
    f.name = m->names.size;
    return rfi_bytes_append(&m->names, name, strlen(name) + 1) && rfi_bytes_append(&m->files, &f, sizeof f);
}

void rfi_manifest_free(manifest *m)
{
    cJSON_Delete(m->options);
    cJSON_Delete(m->paths);
    cJSON_Delete(m->inferred);
    free(m->base);
    free(m->hub);
    rfi_bytes_free(&m->names);
    rfi_bytes_free(&m->files);
    rfi_bytes_free(&m->parts);
    rfi_bytes_free(&m->staged);
    *m = (manifest){0};
}

static uint64_t hash_numbers(uint64_t hash, const bytes *numbers)
{
    for (size_t i = 0; i < numbers->size / sizeof(uint64_t); i++)
        hash = hash_pair(hash, ((const uint64_t *)numbers->data)[i]);
    return hash_pair(hash, numbers->size);
}

manifest_fingerprint rfi_manifest_fingerprint(const manifest *m)
{
    uint64_t hash = hash_pair(hash_with_text(m->records, m->format->name), rfi_json_hash(m->options));
    manifest_fingerprint result;

    /* Where a format finds its own files, their names mean something, as those of class folders do. */
    if (m->format->find)
        hash = hash_pair(hash, rfi_json_hash(m->paths));
    for (size_t i = 0; i < manifest_file_count(m); i++) {
        const listed_file *f = manifest_file(m, i);

        hash = hash_pair(hash_pair(hash, f->digest.hash[0]), f->digest.hash[1]);
        hash = hash_with_text(hash_pair(hash_pair(hash, f->digest.size), f->records), f->codec ? f->codec->name : "");
        if (m->format->find)
            hash = hash_with_text(hash, manifest_name(m, i));
    }
    hash = hash_numbers(hash_numbers(hash, &m->parts), &m->staged);
    snprintf(result.text, sizeof result.text, "snapshot-%d-%016" PRIx64, MANIFEST_VERSION, hash);
    return result;
}

static bool print_json(FILE *to, const char *before, const cJSON *value)
{
    char *text = cJSON_PrintUnformatted(value);

    if (text)
        fprintf(to, "%s%s", before, text);
    cJSON_free(text);
    return text != NULL;
}

static bool print_text(FILE *to, const char *before, const char *text)
{
    return print_json(to, before, &(cJSON){.type = cJSON_String, .valuestring = (char *)text});
}

/* Most readers of JSON hold numbers as doubles. */
static void print_count(FILE *to, const char *before, uint64_t count)
{
    const char *quote = count > MOST_EXACT_NUMBER ? "\"" : "";

    if (count == RF_UNKNOWN)
        fprintf(to, "%snull", before);
    else
        fprintf(to, "%s%s%" PRIu64 "%s", before, quote, count, quote);
}

static bool print_file(FILE *to, const manifest *m, size_t index)
{
    const listed_file *f = manifest_file(m, index);
    const bool good = print_text(to, index ? ",\n  {\"name\":" : "\n  {\"name\":", manifest_name(m, index));

    print_count(to, ",\"size\":", f->digest.size);
    print_count(to, ",\"records\":", f->records);
    if (f->codec)
        fprintf(to, ",\"compression\":\"%s\"", f->codec->name);
    fprintf(to, ",\"xxh128\":\"%016" PRIx64 "%016" PRIx64 "\"", f->digest.hash[0], f->digest.hash[1]);
    fprintf(to, ",\"probe\":\"%016" PRIx64 "\",\"stamp\":\"%016" PRIx64 "\"}", f->digest.probe, f->digest.stamp);
    return good;
}

static void print_parts(FILE *to, const manifest *m)
{
    fputs(",\n \"parts\": [", to);
    for (size_t i = 0; i < m->parts.size / sizeof(listed_part); i++) {
        const listed_part *part = (const listed_part *)m->parts.data + i;

        print_count(to, i ? ",\n  [" : "\n  [", part->file);
        print_count(to, ",", part->begin);
        print_count(to, ",", part->end);
        print_count(to, ",", part->records);
        fputc(']', to);
    }
    fputs("],\n \"packed_rows\": [", to);
    for (size_t i = 0; i < m->staged.size / sizeof(uint64_t); i++)
        print_count(to, i ? "," : "", ((const uint64_t *)m->staged.data)[i]);
    fputc(']', to);
}

static bool print_all(FILE *to, const manifest *m)
{
    fprintf(to, "{\"" MANIFEST_KEY "\": %d,\n \"fingerprint\": \"%s\",\n \"format\": \"%s\"", MANIFEST_VERSION,
            rfi_manifest_fingerprint(m).text, m->format->name);

    bool good = print_json(to, ",\n \"options\": ", m->options) && print_text(to, ",\n \"base\": ", m->base) &&
                print_json(to, ",\n \"paths\": ", m->paths);
    if (m->hub)
        good = good && print_text(to, ",\n \"hub\": ", m->hub);
    if (m->inferred)
        good = good && print_json(to, ",\n \"inferred\": ", m->inferred);
    print_count(to, ",\n \"records\": ", m->records);
    fputs(",\n \"files\": [", to);
    for (size_t i = 0; good && i < manifest_file_count(m); i++)
        good = print_file(to, m, i);
    fputc(']', to);
    print_parts(to, m);
    fputs("}\n", to);
    return good;
}

char *rfi_manifest_print(const manifest *m, size_t *size)
{
    char *text = NULL;
    FILE *to = open_memstream(&text, size);
    const bool good = to && print_all(to, m) && !ferror(to);

    if (to && fclose(to) == 0 && good)
        return text;
    free(text);
    return NULL;
}
