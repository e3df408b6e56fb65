/* Reading an array's bytes from a file, a member of a zip archive or memory. */
#include "extent.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/error.h"
#include "base/number.h"

#define CHUNK (64 * KIB)

struct inflater {
    z_stream stream;
    uint64_t taken; /* of the packed bytes */
    unsigned char packed[CHUNK];
};

static rf_status refuse_member(const extent *e, const char *cause, rf_error *error)
{
    return rf_error_set(error, RF_ERR_FORMAT, "%s: the zip archive is damaged: %s", e->name, cause);
}

static rf_status start_inflater(extent_reader *r, rf_error *error)
{
    struct inflater *made = calloc(1, sizeof *made);

    if (!made || inflateInit2(&made->stream, -MAX_WBITS) != Z_OK) {
        free(made);
        rfi_error_no_memory(error);
        return RF_ERR_MEMORY;
    }
    r->inflater = made;
    return RF_OK;
}

static rf_status inflate_some(extent_reader *r, rf_error *error)
{
    struct inflater *i = r->inflater;
    const extent *e = r->extent;
    z_stream *z = &i->stream;

    if (z->avail_in == 0 && i->taken < e->packed_size) {
        const size_t size = min_u64(CHUNK, e->packed_size - i->taken);
        RETURN_ON_ERROR(rfi_input_read_at(&r->in, e->offset + i->taken, i->packed, size, error));
        i->taken += size;
        z->next_in = i->packed;
        z->avail_in = (uInt)size;
    }

    const int result = inflate(z, Z_NO_FLUSH);
    if (result == Z_OK || (result == Z_STREAM_END && z->avail_out == 0))
        return RF_OK;
    if (result == Z_MEM_ERROR)
        return rfi_error_no_memory(error);
    return refuse_member(e, z->msg ? z->msg : "the member is shorter than the directory says", error);
}

static rf_status inflate_exactly(extent_reader *r, unsigned char *data, size_t size, rf_error *error)
{
    rf_status status = r->inflater ? RF_OK : start_inflater(r, error);

    for (unsigned char *end = data + size; status == RF_OK && data < end; data = r->inflater->stream.next_out) {
        r->inflater->stream.next_out = data;
        r->inflater->stream.avail_out = (uInt)min_u64((size_t)(end - data), UINT_MAX);
        status = inflate_some(r, error);
    }
    return status;
}

static rf_status read_member(extent_reader *r, void *data, size_t size, size_t *got, rf_error *error)
{
    const extent *e = r->extent;
    const size_t available = min_u64(size, e->size - r->position);

    if (e->deflated)
        RETURN_ON_ERROR(inflate_exactly(r, data, available, error));
    else
        RETURN_ON_ERROR(rfi_input_read_at(&r->in, e->offset + r->position, data, available, error));
    *got = available;
    if (!r->jumped && available)
        r->crc = (uint32_t)crc32_z(r->crc, data, available);
    if (!r->jumped && r->position + available == e->size && r->crc != e->crc)
        return refuse_member(e, "the member fails its checksum", error);
    return available < size ? RF_END : RF_OK;
}

static rf_status read_memory(const extent_reader *r, void *data, size_t size, size_t *got)
{
    *got = min_u64(size, r->extent->size - r->position);
    memcpy(data, r->extent->memory + r->position, *got);
    return *got < size ? RF_END : RF_OK;
}

rf_status rfi_extent_read(extent_reader *r, void *data, size_t size, size_t *got, rf_error *error)
{
    *got = 0;

    const rf_status status = r->extent->memory   ? read_memory(r, data, size, got)
                             : r->extent->zipped ? read_member(r, data, size, got, error)
                                                 : rfi_input_read(&r->in, data, size, got, error);
    r->position += *got;
    r->failed = status < 0;
    return status;
}

static rf_status discard_to(extent_reader *r, uint64_t position, rf_error *error)
{
    unsigned char discarded[4096];

    for (size_t got; r->position < position;)
        RETURN_ON_ERROR(rfi_extent_read(r, discarded, min_u64(sizeof discarded, position - r->position), &got, error));
    return RF_OK;
}

rf_status rfi_extent_skip_to(extent_reader *r, uint64_t position, rf_error *error)
{
    const extent *e = r->extent;

    if (!e->zipped) {
        const rf_status status = rfi_input_skip_to(&r->in, position, error);
        r->position = r->in.position;
        return status;
    }

    if (e->deflated || position - r->position <= LONGEST_SKIP_READ)
        return discard_to(r, position, error);
    r->jumped = true;
    r->position = min_u64(position, e->size);
    return r->position < position ? RF_END : RF_OK;
}

rf_status rfi_extent_fill(extent_reader *r, bytes *buffer, uint64_t begin, size_t size, rf_error *error)
{
    const size_t kept = r->position - min_u64(begin, r->position);
    size_t got;

    if (!rfi_bytes_reserve(buffer, size))
        return rfi_error_no_memory(error);
    memmove(buffer->data, buffer->data + buffer->size - kept, kept);
    buffer->size = kept;
    RETURN_ON_ERROR(rfi_extent_skip_to(r, begin + kept, error));

    const rf_status status = rfi_extent_read(r, buffer->data + kept, size - kept, &got, error);
    buffer->size += got;
    return status;
}

void rfi_extent_close(extent_reader *r)
{
    if (r->inflater)
        inflateEnd(&r->inflater->stream);
    free(r->inflater);
    r->inflater = NULL;
    rfi_input_close(&r->in);
}

rf_status rfi_extent_check(const extent *e, rf_error *error)
{
    extent_reader r = extent_reader_of(e);
    const rf_status status = discard_to(&r, e->size, error);

    rfi_extent_close(&r);
    return status;
}
