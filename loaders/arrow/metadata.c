/* Metadata is a count of pairs, and then each key and value as its size and its bytes. The numbers are int32. */
#include "metadata.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

static size_t take_size(const char **at)
{
    int32_t size;

    memcpy(&size, *at, sizeof size);
    *at += sizeof size;
    return size > 0 ? (size_t)size : 0;
}

const char *rfi_arrow_metadata_find(const struct ArrowSchema *schema, const char *key, size_t *size)
{
    const char *at = schema->metadata;

    for (size_t pairs = at ? take_size(&at) : 0; pairs > 0; pairs--) {
        const size_t key_size = take_size(&at);
        const bool is_wanted = key_size == strlen(key) && memcmp(at, key, key_size) == 0;

        at += key_size;
        *size = take_size(&at);
        if (is_wanted)
            return at;
        at += *size;
    }
    return NULL;
}

/* A schema may be moved, so the original is kept here until the one that stands for it is released. */
typedef struct {
    struct ArrowSchema original;
    char metadata[];
} annotated_schema;

static void release_annotated(struct ArrowSchema *schema)
{
    annotated_schema *own = schema->private_data;

    own->original.release(&own->original);
    free(own);
    schema->release = NULL;
}

static char *put_size(char *to, size_t size)
{
    return mempcpy(to, &(int32_t){(int32_t)size}, sizeof(int32_t));
}

static char *put_text(char *to, const char *text)
{
    return mempcpy(put_size(to, strlen(text)), text, strlen(text));
}

rf_status rfi_arrow_metadata_set(struct ArrowSchema *schema, const char *key, const char *value, rf_error *error)
{
    annotated_schema *own = malloc(sizeof *own + 3 * sizeof(int32_t) + strlen(key) + strlen(value));

    if (!own)
        return rfi_error_no_memory(error);

    char *to = put_size(own->metadata, 1);
    to = put_text(to, key);
    put_text(to, value);
    own->original = *schema;
    schema->metadata = own->metadata;
    schema->private_data = own;
    schema->release = release_annotated;
    return RF_OK;
}
