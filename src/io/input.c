#include "io/input.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/number.h"

#define CHUNK (64 * KIB)

static const codec *const codecs[] = {&rfi_codec_zstd, &rfi_codec_gzip, NULL};

rf_status rfi_content_identify(content *c, const file *f, const codec_limits *limits, rf_error *error)
{
    unsigned char magic[CODEC_MAGIC_SIZE] = {0};
    handle h = handle_of(f);
    const rf_status status = rfi_handle_read(&h, 0, magic, min_u64(sizeof magic, f->size), error);

    rfi_handle_close(&h);
    *c = (content){.file = f, .limits = *limits};
    for (size_t i = 0; codecs[i]; i++)
        if (codecs[i]->recognise(magic))
            c->codec = codecs[i];
    return status;
}

static rf_status read_plain(input *in, void *data, size_t size, size_t *got, rf_error *error)
{
    const size_t available = min_u64(size, in->content.file->size - in->position);
    const rf_status status = available ? rfi_handle_read(&in->handle, in->position, data, available, error) : RF_OK;

    if (status != RF_OK)
        return status;
    *got = available;
    return available < size ? RF_END : RF_OK;
}

static rf_status start_decoder(input *in, rf_error *error)
{
    in->packed = malloc(CHUNK);
    in->decoder = in->packed ? in->content.codec->create(&in->content.limits) : NULL;
    in->flow.in = in->flow.in_end = in->packed;
    return in->decoder ? RF_OK : rfi_error_no_memory(error);
}

static rf_status decode_some(input *in, rf_error *error)
{
    const file *f = in->content.file;
    codec_flow *flow = &in->flow;
    rf_status status;

    if (flow->in == flow->in_end && in->packed_position < f->size) {
        const size_t size = min_u64(CHUNK, f->size - in->packed_position);
        if ((status = rfi_handle_read(&in->handle, in->packed_position, in->packed, size, error)) != RF_OK)
            return status;
        in->packed_position += size;
        flow->in = in->packed;
        flow->in_end = in->packed + size;
    }

    const bool exhausted = flow->in == flow->in_end;
    const unsigned char *before = flow->out;
    if (exhausted && flow->may_end)
        return RF_END;
    if ((status = in->content.codec->decode(in->decoder, flow, error)) != RF_OK) {
        rfi_error_prefix(error, "%s: near byte %" PRIu64, f->name,
                         in->packed_position - (uint64_t)(flow->in_end - flow->in));
        return status;
    }
    if (exhausted && flow->out == before && !flow->may_end)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the %s data stops unfinished at byte %" PRIu64 "; was the download cut short?",
                            f->name, in->content.codec->name, f->size);
    return RF_OK;
}

static rf_status read_compressed(input *in, void *data, size_t size, size_t *got, rf_error *error)
{
    rf_status status = in->decoder ? RF_OK : start_decoder(in, error);

    in->flow.out = data;
    in->flow.out_end = in->flow.out + size;
    while (status == RF_OK && in->flow.out < in->flow.out_end)
        status = decode_some(in, error);
    *got = size - (size_t)(in->flow.out_end - in->flow.out);
    return status;
}

rf_status rfi_input_read(input *in, void *data, size_t size, size_t *got, rf_error *error)
{
    *got = 0;

    const rf_status status = (in->content.codec ? read_compressed : read_plain)(in, data, size, got, error);
    in->position += *got;
    in->failed = status < 0;
    return status;
}

rf_status rfi_input_skip_to(input *in, uint64_t position, rf_error *error)
{
    if (!in->content.codec) {
        in->position = min_u64(position, in->content.file->size);
        return in->position < position ? RF_END : RF_OK;
    }

    void *discarded = malloc(CHUNK);
    rf_status status = discarded ? RF_OK : rfi_error_no_memory(error);
    for (size_t got; status == RF_OK && in->position < position;)
        status = rfi_input_read(in, discarded, min_u64(CHUNK, position - in->position), &got, error);
    free(discarded);
    return status;
}

rf_status rfi_input_load(input *in, size_t size, mapping *m, size_t *got, rf_error *error)
{
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    *got = 0;
    if (data == MAP_FAILED)
        return rfi_error_errno(error, RF_ERR_MEMORY, "%s: cannot hold its %zu bytes of content", in->content.file->name,
                               size);
    *m = (mapping){.data = data, .size = size};
    madvise(data, size, MADV_HUGEPAGE); /* fewer TLB misses in a shuffled gather, and less for a fork to copy */

    const rf_status status = rfi_input_read(in, data, size, got, error);
    mprotect(data, size, PROT_READ);
    return status;
}

void rfi_input_close(input *in)
{
    if (in->decoder)
        in->content.codec->destroy(in->decoder);
    free(in->packed);
    in->decoder = in->packed = NULL;
    rfi_handle_close(&in->handle);
}

rf_status rfi_content_peek(const content *c, void *data, size_t size, size_t *got, rf_error *error)
{
    input in = input_of(c);
    const rf_status status = rfi_input_read(&in, data, size, got, error);

    rfi_input_close(&in);
    return status == RF_END ? RF_OK : status;
}
