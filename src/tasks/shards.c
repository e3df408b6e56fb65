/* Writing numbered shards. Each begins with zeros until all are done, so no shard of an unfinished pack can be read. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "tasks/shards.h"
#include "tasks/task.h"

enum { MOST_SHARDS = 1000000, MAGIC_SIZE = 4 };

ZSTD_CCtx *rfi_packed_compressor(int level)
{
    ZSTD_CCtx *context = ZSTD_createCCtx();

    if (context) {
        ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level);
        ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    }
    return context;
}

rf_status rfi_shards_begin(shard_writer *w, const rf_source *source, rf_error *error)
{
    const rf_source_info *info = rf_source_describe(source);
    const char *categories = rf_source_categories(source);
    char *text = categories ? rfi_packed_header_print(info->fields, info->field_count, categories) : NULL;
    ZSTD_CCtx *context = rfi_packed_compressor(ZSTD_CLEVEL_DEFAULT);
    const size_t size = text ? strlen(text) : 0;
    bool good = text && context && rfi_bytes_reserve(&w->header, ZSTD_compressBound(size));

    if (good) {
        w->header_size = (uint32_t)size;
        w->header_hash = XXH3_64bits(text, size);
        w->header.size = ZSTD_compress2(context, w->header.data, w->header.capacity, text, size);
        good = !ZSTD_isError(w->header.size);
    }
    ZSTD_freeCCtx(context);
    free(text);
    if (size > MOST_HEADER_BYTES)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s: the names of the fields, classes and categories take over 16 MiB; choose fewer with "
                            "the option `fields`",
                            w->name);
    return good ? RF_OK : rfi_error_no_memory(error);
}

static int open_shard(const shard_writer *w, uint64_t number, int flags)
{
    char name[32];

    snprintf(name, sizeof name, "%06" PRIu64 PACKED_ENDING, number);
    return descriptor_lift(openat(w->folder, name, O_WRONLY | O_CLOEXEC | flags, 0666));
}

static rf_status refuse_write(const shard_writer *w, rf_error *error)
{
    return rfi_error_errno(error, RF_ERR_FILE, "%s: cannot write a shard", w->name);
}

static rf_status append(shard_writer *w, const void *data, size_t size, rf_error *error)
{
    if (w->fd < 0 || !rfi_write_at(w->fd, w->size, data, size))
        return refuse_write(w, error);
    w->size += size;
    return RF_OK;
}

static rf_status begin_shard(shard_writer *w, rf_error *error)
{
    const frame_sizes sizes = {(uint32_t)w->header.size, w->header_size};

    if (w->shards == MOST_SHARDS)
        return rf_error_set(error, RF_ERR_ARGUMENT, "%s: a pack has at most a million shards; make them larger",
                            w->name);
    if (!rfi_bytes_assign(&w->frames, &sizes, sizeof sizes))
        return rfi_error_no_memory(error);
    w->rows.size = 0;
    w->size = MAGIC_SIZE;
    w->fd = open_shard(w, w->shards++, O_CREAT | O_EXCL);
    return append(w, w->header.data + MAGIC_SIZE, w->header.size - MAGIC_SIZE, error);
}

static rf_status end_shard(shard_writer *w, rf_error *error)
{
    bytes index = {0};
    rf_status status = rfi_packed_index_print(&index, &w->frames, &w->rows, w->header_hash)
                           ? append(w, index.data, index.size, error)
                           : rfi_error_no_memory(error);

    if (close(w->fd) != 0 && status == RF_OK)
        status = refuse_write(w, error);
    w->fd = -1;
    rfi_bytes_free(&index);
    return status;
}

rf_status rfi_shards_add(shard_writer *w, const void *data, frame_sizes sizes, uint32_t rows, rf_error *error)
{
    rf_status status = w->fd < 0 ? begin_shard(w, error) : RF_OK;

    if (status != RF_OK || (status = append(w, data, sizes.stored, error)) != RF_OK)
        return status;
    if (!rfi_bytes_append(&w->frames, &sizes, sizeof sizes) || !rfi_bytes_append(&w->rows, &rows, sizeof rows))
        return rfi_error_no_memory(error);
    w->largest_frame = (uint32_t)max_u64(w->largest_frame, sizes.plain);
    return w->size >= w->shard_bytes || w->rows.size == MOST_BLOCKS * sizeof rows ? end_shard(w, error) : RF_OK;
}

rf_status rfi_shards_seal(shard_writer *w, rf_error *error)
{
    rf_status status = w->shards ? RF_OK : begin_shard(w, error);

    if (status == RF_OK && w->fd >= 0)
        status = end_shard(w, error);
    for (uint64_t i = 0; status == RF_OK && i < w->shards; i++) {
        int fd = open_shard(w, i, 0);
        if (fd < 0 || !rfi_write_at(fd, 0, w->header.data, MAGIC_SIZE) || fsync(fd) != 0)
            status = refuse_write(w, error);
        descriptor_close(&fd);
    }
    return status;
}

void rfi_shards_free(shard_writer *w)
{
    descriptor_close(&w->fd);
    rfi_bytes_free(&w->header);
    rfi_bytes_free(&w->frames);
    rfi_bytes_free(&w->rows);
}
