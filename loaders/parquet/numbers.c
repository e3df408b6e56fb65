#include "numbers.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"

static void release_schema(struct ArrowSchema *schema)
{
    free(schema->private_data);
    schema->release = NULL;
}

bool rfi_numbers_schema(const number_column *columns, size_t count, struct ArrowSchema *schema)
{
    struct ArrowSchema *children = calloc(count, sizeof *children + sizeof(void *));

    if (!children)
        return false;
    *schema = (struct ArrowSchema){.format = "+s",
                                   .n_children = (int64_t)count,
                                   .children = (struct ArrowSchema **)(children + count),
                                   .release = release_schema,
                                   .private_data = children};
    for (size_t i = 0; i < count; i++) {
        children[i] = (struct ArrowSchema){.format = columns[i].format, .name = columns[i].name};
        schema->children[i] = &children[i];
    }
    return true;
}

static void release_batch(struct ArrowArray *batch)
{
    free(batch->private_data);
    batch->release = NULL;
}

typedef struct {
    struct ArrowArray array;
    const void *buffers[2];
} child;

static size_t words_of_validity(const number_column *column, size_t rows)
{
    return column->validity ? divide_up(rows, 64) : 0;
}

static size_t words_of(const number_column *column, size_t rows)
{
    return words_of_validity(column, rows) + divide_up(rows * column->size, sizeof(uint64_t));
}

static void copy_column(const number_column *column, size_t rows, child *c, uint64_t *words)
{
    const size_t count = words_of_validity(column, rows);

    for (size_t i = 0; i < count; i++)
        words[i] = htole64(column->validity[i]);
    *c = (child){{.length = (int64_t)rows, .null_count = count ? -1 : 0, .n_buffers = 2, .buffers = c->buffers},
                 {count ? words : NULL, memcpy(words + count, column->values, rows * column->size)}};
}

bool rfi_numbers_copy(const number_column *columns, size_t count, size_t rows, struct ArrowArray *batch)
{
    static const void *no_validity;
    size_t word_count = 1; /* malloc(0) may be NULL */

    for (size_t i = 0; i < count; i++)
        word_count += words_of(&columns[i], rows);

    uint64_t *words = malloc(word_count * sizeof *words + count * (sizeof(child) + sizeof(void *)));
    if (!words)
        return false;

    child *children = (child *)(words + word_count);
    *batch = (struct ArrowArray){.length = (int64_t)rows,
                                 .n_buffers = 1,
                                 .buffers = &no_validity,
                                 .n_children = (int64_t)count,
                                 .children = (struct ArrowArray **)(children + count),
                                 .release = release_batch,
                                 .private_data = words};
    for (size_t i = 0; i < count; words += words_of(&columns[i++], rows)) {
        copy_column(&columns[i], rows, &children[i], words);
        batch->children[i] = &children[i].array;
    }
    return true;
}
