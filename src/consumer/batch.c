#include "consumer/batch.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/descriptor.h"
#include "base/error.h"

/* A flag that the kernel clears in a fork, or NULL where it will not. */
static const bool *mark_home(void)
{
    bool *flag = mmap(NULL, sizeof *flag, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (flag == MAP_FAILED)
        return NULL;
    *flag = true;
    if (madvise(flag, sizeof *flag, MADV_WIPEONFORK) == 0)
        return flag;
    munmap(flag, sizeof *flag);
    return NULL;
}

static void free_buffer_pool(buffer_pool *d)
{
    if (d->home)
        munmap((void *)d->home, sizeof *d->home);
    rfi_segment_close(&d->segment);
    rfi_schema_free(&d->schema);
    free(d);
}

buffer_pool *rfi_buffer_pool_open(const schema *fields, size_t control_size, rf_error *error)
{
    buffer_pool *d = calloc(1, sizeof *d);

    if (!d) {
        rfi_error_no_memory(error);
        return NULL;
    }
    d->pid = getpid();
    d->home = mark_home();
    if (rfi_segment_create(&d->segment, control_size, error) == RF_OK &&
        rfi_schema_init(&d->schema, fields->fields, fields->count, error) == RF_OK)
        return d;
    free_buffer_pool(d);
    return NULL;
}

rf_batch *rfi_buffer_pool_grow(buffer_pool *d, rf_error *error)
{
    const size_t blocks = BLOCK_VALUES + (d->schema.count ? d->schema.variable_count : 1);
    const uint64_t root = rfi_buffer_create(&d->segment, blocks, error);
    rf_batch *batch = root ? calloc(1, sizeof *batch) : NULL;

    if (!batch || !rfi_table_init(&batch->table, &d->schema)) {
        if (root)
            rfi_error_no_memory(error);
        free(batch);
        return NULL;
    }
    batch->buffers = d;
    rfi_buffer_open(&batch->buffer, &d->segment, root);
    d->batches++;
    return batch;
}

/* A later fork of the caller has the memory mapped too, so unmapping ours would not free it. Punching does. */
static void dispose(rf_batch *batch, bool punch)
{
    if (punch && buffer_pool_is_home(batch->buffers))
        rfi_buffer_punch(&batch->buffer);
    rfi_table_free(&batch->table);
    free(batch);
}

static void leave_buffer_pool(buffer_pool *d)
{
    if (!free_list_disposed(&d->free_list))
        return;
    if (buffer_pool_is_home(d))
        rfi_segment_punch_all(&d->segment);
    free_buffer_pool(d);
}

void rfi_buffer_pool_close(buffer_pool *d)
{
    size_t free_batches = 0;

    if (!d)
        return;

    /* Before other threads may release: from then on the segment must not change. */
    const bool mapped = segment_sync(&d->segment, NULL) == RF_OK;
    descriptor_close(&d->segment.fd);
    free_list_close(&d->free_list, d->batches);
    for (const free_item *item = d->free_list.free; item; item = item->next)
        free_batches++;

    /* With none held, the whole segment is about to go at once. */
    for (free_item *item; (item = free_list_take(&d->free_list)); free_list_disposed(&d->free_list))
        dispose((rf_batch *)item, mapped && free_batches < d->batches);
    leave_buffer_pool(d);
}

void rf_batch_release(rf_batch *batch)
{
    buffer_pool *d = batch ? batch->buffers : NULL;

    if (!d || free_list_return(&d->free_list, &batch->item))
        return;
    dispose(batch, true);
    leave_buffer_pool(d);
}

size_t rf_batch_size(const rf_batch *batch)
{
    return batch->table.rows;
}

size_t rf_batch_real_size(const rf_batch *batch)
{
    return batch->real;
}

uint64_t rf_batch_epoch(const rf_batch *batch)
{
    return batch->epoch;
}

const rf_field *rf_batch_fields(const rf_batch *batch, size_t *count)
{
    if (count)
        *count = batch->table.schema->count;
    return batch->table.schema->fields;
}

const uint64_t *rf_batch_ids(const rf_batch *batch)
{
    return batch->table.ids;
}

/* For a field that is not there, a column with nothing in it. */
static const column *column_of(const rf_batch *batch, size_t field)
{
    return &batch->table.columns[min_u64(field, batch->table.schema->count)];
}

void *rf_batch_data(const rf_batch *batch, size_t field)
{
    return column_of(batch, field)->data;
}

size_t rf_batch_bytes(const rf_batch *batch, size_t field)
{
    const column *c = column_of(batch, field);

    return c->type ? column_start(c, batch->table.rows) : 0;
}

int rf_batch_shape(const rf_batch *batch, size_t field, int64_t shape[RF_MAX_DIMS + 1])
{
    const column *c = column_of(batch, field);
    const size_t rows = batch->table.rows;

    if (!c->type)
        return 0;
    if (c->offsets && !c->type->field->padded) {
        shape[0] = c->offsets[rows];
        return 1;
    }
    shape[0] = (int64_t)rows;
    rfi_column_bounds(c, rows, shape + 1);
    return 1 + c->type->ndim;
}

const int64_t *rf_batch_offsets(const rf_batch *batch, size_t field)
{
    return column_of(batch, field)->offsets;
}

const int64_t *rf_batch_row_shapes(const rf_batch *batch, size_t field)
{
    return column_of(batch, field)->shapes;
}

const bool *rf_batch_nulls(const rf_batch *batch, size_t field)
{
    return column_of(batch, field)->nulls;
}

void *rf_batch_attachment(const rf_batch *batch, size_t index, size_t *size)
{
    return rfi_table_attachment(&batch->table, index, size);
}
