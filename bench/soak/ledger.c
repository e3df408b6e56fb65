#include "ledger.h"

#include <stdlib.h>
#include <string.h>

#include "cli/common/console.h"

typedef struct {
    char *data;
    size_t size;
} image;

struct ledger {
    uint64_t samples;
    bool recorded;
    image *images; /* of the recorded batches */
    size_t image_count;
    uint64_t *places; /* for each key, where it came in the record */

    /* The epoch under way. */
    bool *seen;
    size_t batches;
    uint64_t rows, last_place;
};

ledger *ledger_open(uint64_t samples)
{
    ledger *l = allocated(malloc(sizeof *l));

    *l = (ledger){.samples = samples,
                  .places = allocated(calloc(samples, sizeof *l->places)),
                  .seen = allocated(calloc(samples, sizeof *l->seen))};
    return l;
}

void ledger_close(ledger *l)
{
    for (size_t i = 0; i < l->image_count; i++)
        free(l->images[i].data);
    free(l->images);
    free(l->places);
    free(l->seen);
    free(l);
}

/* Shows `visit` every byte that a consumer can read from the batch. */
static void visit_parts(const rf_batch *batch, void (*visit)(void *context, const void *data, size_t size),
                        void *context)
{
    const size_t rows = rf_batch_size(batch);
    const uint64_t heading[] = {rows, rf_batch_real_size(batch), rf_batch_epoch(batch)};
    size_t field_count;
    const rf_field *fields = rf_batch_fields(batch, &field_count);

    visit(context, heading, sizeof heading);
    visit(context, rf_batch_ids(batch), rows * sizeof(uint64_t));
    for (size_t i = 0; i < field_count; i++) {
        const size_t dimensions = fields[i].ndim ? (size_t)fields[i].ndim : 1;

        if (rf_batch_bytes(batch, i))
            visit(context, rf_batch_data(batch, i), rf_batch_bytes(batch, i));
        if (rf_batch_offsets(batch, i))
            visit(context, rf_batch_offsets(batch, i), (rows + 1) * sizeof(int64_t));
        if (rf_batch_row_shapes(batch, i))
            visit(context, rf_batch_row_shapes(batch, i), rows * dimensions * sizeof(int64_t));
        if (rf_batch_nulls(batch, i))
            visit(context, rf_batch_nulls(batch, i), rows * sizeof(bool));
    }
}

static void append_part(void *context, const void *data, size_t size)
{
    image *copy = context;

    copy->data = allocated(realloc(copy->data, copy->size + size));
    memcpy(copy->data + copy->size, data, size);
    copy->size += size;
}

/* Eats the part off the front of the image, or sets its data to NULL if it is not there. */
static void match_part(void *context, const void *data, size_t size)
{
    image *rest = context;

    if (rest->data && size <= rest->size && memcmp(rest->data, data, size) == 0)
        *rest = (image){rest->data + size, rest->size - size};
    else
        rest->data = NULL;
}

static bool matches_record(const ledger *l, const rf_batch *batch)
{
    image rest = l->batches < l->image_count ? l->images[l->batches] : (image){0};

    visit_parts(batch, match_part, &rest);
    return rest.data && rest.size == 0;
}

static void add_key(ledger *l, uint64_t key, faults *found)
{
    if (l->seen[key]) {
        found->repeated++;
        return;
    }
    l->seen[key] = true;
    if (!l->recorded)
        l->places[key] = l->rows++;
    found->reordered += l->places[key] < l->last_place;
    l->last_place = l->places[key];
}

void ledger_add(ledger *l, const rf_batch *batch, faults *found)
{
    const uint64_t *keys = rf_batch_data(batch, 0);

    /* A damaged key shows as a changed batch, and as the loss of the key that it should be. */
    for (size_t row = 0; row < rf_batch_size(batch); row++)
        if (keys[row] < l->samples)
            add_key(l, keys[row], found);

    if (l->recorded) {
        found->changed += !matches_record(l, batch);
    } else {
        l->images = allocated(reallocarray(l->images, l->image_count + 1, sizeof *l->images));
        l->images[l->image_count] = (image){0};
        visit_parts(batch, append_part, &l->images[l->image_count++]);
    }
    l->batches++;
}

void ledger_end(ledger *l, faults *found)
{
    for (uint64_t key = 0; key < l->samples; key++) {
        found->lost += !l->seen[key];
        l->seen[key] = false;
    }
    l->recorded = true;
    l->batches = 0;
    l->last_place = 0;
}
