/* A walk through a Parquet footer to the place and the statistics of each column in each row group. */
#include "parquet_footer.h"

#include <endian.h>
#include <string.h>

#include "base/number.h"
#include "thrift.h"

/* The numbers of fields in parquet.thrift. The older least and most values were always compared as signed. */
enum { FILE_SCHEMA = 2, FILE_ROW_GROUPS = 4, GROUP_COLUMNS = 1, GROUP_ROWS = 3, CHUNK_METADATA = 3 };
enum { ELEMENT_TYPE = 1, ELEMENT_NAME = 4, ELEMENT_CHILDREN = 5 };
enum { STORED_SIZE = 7, DATA_OFFSET = 9, DICTIONARY_OFFSET = 11, STATISTICS = 12 };
enum { SIGNED_MOST = 1, SIGNED_LEAST = 2, NULL_COUNT = 3, MOST = 5, LEAST = 6 };

typedef struct {
    thrift in;
    parquet_findings found;
    bytes formats; /* of each leaf: 'l' for int64, 'L' for uint64, and otherwise 0 */
    bool out_of_memory;
} walk;

static void append(walk *w, bytes *to, const void *data, size_t size)
{
    if (rfi_bytes_append(to, data, size))
        return;
    w->out_of_memory = true;
    w->in.at = w->in.end;
}

static bool goes_on(const walk *w)
{
    return w->in.at < w->in.end;
}

/* ---- The schema, which is a tree laid out depth first ---- */

typedef struct {
    const unsigned char *name;
    uint64_t name_size, children;
    bool has_type;
} schema_element;

static schema_element read_element(thrift *in)
{
    schema_element element = {0};

    for (thrift_field f = {0}; thrift_next_field(in, &f);) {
        element.has_type |= f.number == ELEMENT_TYPE;
        if (f.number == ELEMENT_NAME && f.type == BINARY) {
            element.name_size = thrift_varint(in);
            element.name = thrift_take(in, element.name_size);
        } else if (f.number == ELEMENT_CHILDREN && f.type == I32) {
            element.children = (uint32_t)thrift_count(in);
        } else {
            thrift_skip(in, f.type, 0);
        }
    }
    return element;
}

static void add_column(walk *w, const schema_element *element)
{
    chunk_map *map = w->found.map;

    append(w, &map->first_leaves, &map->leaf_count, sizeof map->leaf_count);
    if (!w->found.names)
        return;
    if (element->name)
        append(w, w->found.names, element->name, strnlen((const char *)element->name, element->name_size));
    append(w, w->found.names, "", 1);
}

static void read_schema(walk *w)
{
    chunk_map *map = w->found.map;
    unsigned type;
    const uint64_t count = thrift_list(&w->in, &type);
    uint64_t left_in_column = 0;

    read_element(&w->in); /* the root */
    for (uint64_t i = 1; i < count && type == STRUCT && goes_on(w); i++) {
        const schema_element element = read_element(&w->in);

        if (left_in_column == 0)
            add_column(w, &element);
        else
            left_in_column--;
        left_in_column += element.children;
        map->leaf_count += element.children == 0 && element.has_type;
    }
    append(w, &map->first_leaves, &map->leaf_count, sizeof map->leaf_count);
}

/* ---- The row groups ---- */

static uint8_t mark_bound(thrift *in, uint64_t number, unsigned char format)
{
    const uint64_t limit = UINT64_C(1) << 53, size = thrift_varint(in);
    const unsigned char *stored = thrift_take(in, size);
    const bool is_old = number == SIGNED_MOST || number == SIGNED_LEAST;
    uint64_t value;

    if (!stored || size != sizeof value || !format || (is_old && format == 'L'))
        return 0;
    if (!is_old && number != MOST && number != LEAST)
        return 0;
    memcpy(&value, stored, sizeof value);
    value = le64toh(value);
    if (value > INT64_MAX && format == 'L')
        return LEAF_HAS_BIG_INTEGERS | LEAF_PAST_INT64;
    return value > limit && -value > limit ? LEAF_HAS_BIG_INTEGERS : 0;
}

static uint8_t read_statistics(thrift *in, unsigned char format)
{
    uint8_t mark = 0;

    for (thrift_field f = {0}; thrift_next_field(in, &f);) {
        if (f.number == NULL_COUNT && f.type == I64)
            mark |= thrift_count(in) ? LEAF_HAS_NULLS : 0;
        else if (f.type == BINARY)
            mark |= mark_bound(in, f.number, format);
        else
            thrift_skip(in, f.type, 0);
    }
    return mark;
}

static chunk read_metadata(walk *w, size_t leaf)
{
    const bool marks_fit = w->formats.size == w->found.map->leaf_count;
    uint64_t size = 0, data = 0, dictionary = 0;

    for (thrift_field f = {0}; thrift_next_field(&w->in, &f);) {
        if (f.number == STORED_SIZE && f.type == I64)
            size = thrift_count(&w->in);
        else if (f.number == DATA_OFFSET && f.type == I64)
            data = thrift_count(&w->in);
        else if (f.number == DICTIONARY_OFFSET && f.type == I64)
            dictionary = thrift_count(&w->in);
        else if (f.number == STATISTICS && f.type == STRUCT && marks_fit)
            w->found.marks->data[leaf] |= read_statistics(&w->in, w->formats.data[leaf]);
        else
            thrift_skip(&w->in, f.type, 0);
    }

    /* Some writers give 0 for a dictionary that is not there. */
    const uint64_t begin = dictionary ? min_u64(dictionary, data) : data;
    return (chunk){begin, begin + size};
}

static void read_chunks(walk *w)
{
    chunk_map *map = w->found.map;
    unsigned type;
    const uint64_t count = thrift_list(&w->in, &type);

    if (type != STRUCT || count != map->leaf_count)
        w->in.at = w->in.end;
    for (size_t leaf = 0; leaf < count && goes_on(w); leaf++) {
        chunk place = {0};

        for (thrift_field f = {0}; thrift_find_field(&w->in, &f, CHUNK_METADATA, STRUCT);)
            place = read_metadata(w, leaf);
        append(w, &map->chunks, &place, sizeof place);
    }
}

static void read_group(walk *w)
{
    chunk_map *map = w->found.map;
    uint64_t end = chunk_map_first_row(map, chunk_map_groups(map));

    for (thrift_field f = {0}; thrift_next_field(&w->in, &f);) {
        if (f.number == GROUP_COLUMNS && f.type == LIST)
            read_chunks(w);
        else if (f.number == GROUP_ROWS && f.type == I64)
            end += min_u64(thrift_count(&w->in), INT64_MAX - end);
        else
            thrift_skip(&w->in, f.type, 0);
    }
    append(w, &map->group_ends, &end, sizeof end);
}

static void read_file(walk *w)
{
    thrift_field f = {0};
    unsigned type;

    if (!thrift_find_field(&w->in, &f, FILE_SCHEMA, LIST))
        return;
    read_schema(w);
    if (!thrift_find_field(&w->in, &f, FILE_ROW_GROUPS, LIST))
        return;
    for (uint64_t count = thrift_list(&w->in, &type); count > 0 && type == STRUCT && goes_on(w); count--)
        read_group(w);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the schema
static void list_leaves(walk *w, const struct ArrowSchema *schema)
{
    const bool is_wide = !schema->dictionary && (strcmp(schema->format, "l") == 0 || strcmp(schema->format, "L") == 0);

    for (int64_t i = 0; i < schema->n_children; i++)
        list_leaves(w, schema->children[i]);
    if (schema->n_children > 0)
        return;
    append(w, &w->formats, is_wide ? schema->format : "", 1);
    append(w, w->found.marks, "", 1);
}

bool rfi_parquet_footer_walk(const void *data, size_t size, parquet_findings findings)
{
    walk w = {.in = {data, (const unsigned char *)data + size}, .found = findings};

    if (findings.schema)
        list_leaves(&w, findings.schema);
    read_file(&w);
    rfi_bytes_free(&w.formats);
    return !w.out_of_memory;
}
