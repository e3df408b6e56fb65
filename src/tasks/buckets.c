/*
 * Writes and reads a file of buckets. Each bucket fills a buffer, which is appended as a chunk that ends with the place
 * of the bucket's previous one. So one descriptor and a fixed amount of memory serve data of any size.
 */
#include "tasks/buckets.h"

#include <stdlib.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/number.h"
#include "tasks/task.h"

#define LEAST_BUFFER UINT64_C(512)
#define MOST_BUFFER MIB /* enough for a spinning disk to spend its time reading rather than seeking */

static rf_status refuse_file(const bucket_file *f, rf_error *error)
{
    return rfi_error_errno(error, RF_ERR_FILE, "%s: cannot use the shuffle's temporary file", f->folder);
}

rf_status rfi_buckets_open(bucket_file *f, const char *folder, unsigned shared_bits, unsigned bits, uint64_t memory,
                           rf_error *error)
{
    *f = (bucket_file){.folder = folder, .shared_bits = shared_bits, .bits = bits};
    f->fd = rfi_temporary_file(folder);
    if (f->fd < 0)
        return refuse_file(f, error);
    f->buffer_size = clamp_u64(memory >> bits, LEAST_BUFFER, MOST_BUFFER);
    f->buffers = malloc(f->buffer_size << bits);
    if (!f->buffers)
        return rfi_error_no_memory(error);
    return RF_OK;
}

static rf_status append(bucket_file *f, const void *data, size_t size, rf_error *error)
{
    if (!rfi_write_at(f->fd, f->size, data, size))
        return refuse_file(f, error);
    f->size += size;
    return RF_OK;
}

static rf_status flush(bucket_file *f, size_t index, rf_error *error)
{
    bucket *b = &f->buckets[index];
    unsigned char *buffer = f->buffers + index * f->buffer_size;
    const bucket_chunk chunk = {f->size, b->buffered + sizeof chunk};

    memcpy(buffer + b->buffered, &b->last, sizeof chunk);
    b->last = chunk;
    b->buffered = 0;
    return append(f, buffer, chunk.size, error);
}

/* A record that no buffer has room for is a chunk of its own. */
static rf_status write_alone(bucket_file *f, bucket *b, record_head head, const void *data, rf_error *error)
{
    const uint64_t offset = f->size;

    RETURN_ON_ERROR(append(f, &head, sizeof head, error));
    RETURN_ON_ERROR(append(f, data, head.size, error));
    RETURN_ON_ERROR(append(f, &b->last, sizeof b->last, error));
    b->last = (bucket_chunk){offset, f->size - offset};
    return RF_OK;
}

rf_status rfi_buckets_add(bucket_file *f, record_head head, const void *data, rf_error *error)
{
    const size_t index = key_bits(head.key, f->shared_bits, f->bits);
    const size_t size = sizeof head + head.size, room = f->buffer_size - sizeof(bucket_chunk);
    bucket *b = &f->buckets[index];

    b->records++;
    b->size += size;
    if (size > room)
        return write_alone(f, b, head, data, error);
    if (b->buffered + size > room)
        RETURN_ON_ERROR(flush(f, index, error));

    unsigned char *to = f->buffers + index * f->buffer_size + b->buffered;
    memcpy(to, &head, sizeof head);
    memcpy(to + sizeof head, data, head.size);
    b->buffered += size;
    return RF_OK;
}

rf_status rfi_buckets_finish(bucket_file *f, rf_error *error)
{
    for (size_t i = 0; i < MOST_BUCKETS; i++)
        if (f->buckets[i].buffered > 0)
            RETURN_ON_ERROR(flush(f, i, error));
    free(f->buffers);
    f->buffers = NULL;
    return RF_OK;
}

rf_status rfi_buckets_read(const bucket_file *f, bucket_chunk *chunk, bytes *records, rf_error *error)
{
    if (!rfi_bytes_reserve(records, records->size + chunk->size))
        return rfi_error_no_memory(error);
    if (!rfi_read_at(f->fd, chunk->offset, records->data + records->size, chunk->size))
        return refuse_file(f, error);
    records->size += chunk->size - sizeof *chunk;
    memcpy(chunk, records->data + records->size, sizeof *chunk);
    return RF_OK;
}

void rfi_buckets_close(bucket_file *f)
{
    descriptor_close(&f->fd);
    free(f->buffers);
    f->buffers = NULL;
}
