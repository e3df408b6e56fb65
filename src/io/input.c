/* Reads a content in order or at any place: a plain file, a compressed stream, or the frames of seekable zstd. */
#include "io/input.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/number.h"
#include "io/encoding.h"

#define CHUNK (64 * KIB) /* small enough to be parsed while it is still in the cache */

/* A worker takes its shards in turns, and a large window leaves the cache between them. This makes a turn worth it. */
#define STREAM_PIECE (2 * MIB)
#define LARGEST_PIECE (4 * MIB)

static rf_status look_for_frames(content *c, handle *h, rf_error *error)
{
    const bool may_have = c->codec == &rfi_codec_zstd && !c->file->pipe;
    const rf_status status = may_have && !c->complete ? rfi_frames_read(h, &c->frames, error) : RF_OK;

    c->complete = status == RF_OK;
    return status;
}

rf_status rfi_content_complete(content *c, rf_error *error)
{
    handle h = handle_of(c->file);
    const rf_status status = look_for_frames(c, &h, error);

    rfi_handle_close(&h);
    return status;
}

void rfi_content_free(content *c)
{
    free(c->frames);
    c->frames = NULL;
    c->complete = false;
}

static rf_status read_plain(input *in, void *data, size_t size, size_t *got, rf_error *error)
{
    for (size_t part; *got < size; *got += part, in->position += part) {
        const rf_status status =
            rfi_handle_read_some(&in->handle, in->position, (unsigned char *)data + *got, size - *got, &part, error);
        if (status != RF_OK)
            return status;
    }
    return RF_OK;
}

/* Readies the decoder for a frame of the seek table. Without a table, frame 0 is the whole file. */
static rf_status enter_frame(input *in, size_t index, rf_error *error)
{
    const content *c = &in->content;
    const bool sums = c->frames && c->frames->has_checksums;

    if (c->codec->missing_package)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: this build cannot read %s; install %s and rebuild it",
                            c->file->name, c->codec->name, c->codec->missing_package);
    if (!rfi_bytes_reserve(&in->packed, CHUNK) || (sums && !in->sum && !(in->sum = XXH64_createState())) ||
        (!in->decoder && !(in->decoder = c->codec->create(&c->limits))))
        return rfi_error_no_memory(error);
    c->codec->reset(in->decoder);
    if (sums)
        XXH64_reset(in->sum, 0);
    in->frame = index;
    in->position = c->frames ? c->frames->at[index].begin : 0;
    in->packed_position = c->frames ? c->frames->at[index].packed : 0;
    in->flow = (codec_flow){.in = in->packed.data, .in_end = in->packed.data};
    in->ahead.size = in->ahead_next = 0;
    in->stopped.status = RF_OK;
    return RF_OK;
}

/* Decodes from the file's bytes before `end`. */
static rf_status decode_some(input *in, uint64_t end, rf_error *error)
{
    const file *f = in->content.file;
    codec_flow *flow = &in->flow;
    rf_status status;

    if (flow->in == flow->in_end && in->packed_position < end) {
        const size_t room = in->content.frames ? (size_t)(flow->out_end - flow->out) : 0;
        size_t size = min_u64(clamp_u64(room, CHUNK, LARGEST_PIECE), end - in->packed_position);

        if (!rfi_bytes_reserve(&in->packed, size))
            return rfi_error_no_memory(error);
        if ((status = rfi_handle_read_some(&in->handle, in->packed_position, in->packed.data, size, &size, error)) < 0)
            return status;
        size = status == RF_END ? 0 : size;
        in->packed_position += size;
        flow->in = in->packed.data;
        flow->in_end = flow->in + size;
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
                            f->name, in->content.codec->name, in->packed_position);
    return RF_OK;
}

/* A step that meets damage gives nothing, so a stream's are short. A frame of a seek table stands or falls whole. */
static rf_status decode(input *in, uint64_t end, void *data, size_t size, size_t *got, rf_error *error)
{
    const size_t step = in->content.frames ? size : CHUNK;
    rf_status status = RF_OK;

    if (in->content.codec->warm)
        in->content.codec->warm(in->decoder, size);
    in->flow.out = data;
    for (*got = 0; status == RF_OK && *got < size; *got = (size_t)(in->flow.out - (unsigned char *)data)) {
        in->flow.out_end = in->flow.out + min_u64(size - *got, step);
        status = decode_some(in, end, error);
    }
    return status;
}

static rf_status refuse_frame(const input *in, const char *what, rf_error *error)
{
    return rf_error_set(error, RF_ERR_FORMAT,
                        "%s: the zstd data is damaged: the frame at byte %" PRIu64
                        " does not have the %s that the seek table gives",
                        in->content.file->name, in->content.frames->at[in->frame].packed, what);
}

/* Other readers rely on the table to say where their content begins, so each frame is held to it. */
static rf_status finish_frame(input *in, rf_error *error)
{
    const frame *f = &in->content.frames->at[in->frame];
    unsigned char surplus;
    size_t got;
    const rf_status status = decode(in, f[1].packed, &surplus, 1, &got, error);

    if (status != RF_END)
        return status == RF_OK ? refuse_frame(in, "size", error) : status;
    if (in->sum && (uint32_t)XXH64_digest(in->sum) != f->checksum)
        return refuse_frame(in, "checksum", error);
    return enter_frame(in, in->frame + 1, error);
}

static rf_status read_frames(input *in, unsigned char *data, size_t size, size_t *got, rf_error *error)
{
    const frame_table *table = in->content.frames;
    rf_status status = RF_OK;

    for (size_t part; *got < size; *got += part) {
        if (in->frame == table->count)
            return RF_END;

        const frame *next = &table->at[in->frame + 1];
        status = decode(in, next->packed, data + *got, min_u64(size - *got, next->begin - in->position), &part, error);
        in->position += part;
        if (in->sum)
            XXH64_update(in->sum, data + *got, part);
        if (status == RF_END)
            status = refuse_frame(in, "size", error);
        else if (status == RF_OK && in->position == next->begin)
            status = finish_frame(in, error);
        if (status != RF_OK)
            return status; /* without these bytes, which may be wrong */
    }
    return status;
}

/* How much of a stream to decode at once, or 0 for no more than is asked. It grows, so that first samples come soon. */
static size_t piece_size(const input *in)
{
    const content *c = &in->content;

    return c->codec->warm && !c->file->pipe && in->position >= CHUNK ? min_u64(in->position, STREAM_PIECE) : 0;
}

/* Gives up to `size` bytes, or none if it has only decoded ahead. */
static rf_status read_stream_once(input *in, void *data, size_t size, size_t *got, rf_error *error)
{
    const uint64_t end = in->content.file->size;
    const size_t piece = piece_size(in);

    *got = in->ahead.data ? min_u64(size, in->ahead.size - in->ahead_next) : 0;
    if (*got) {
        memcpy(data, in->ahead.data + in->ahead_next, *got);
        in->ahead_next += *got;
        return RF_OK;
    }
    if (in->stopped.status != RF_OK)
        return in->stopped.status == RF_END ? RF_END : rfi_error_copy(error, &in->stopped);
    if (size >= piece)
        return decode(in, end, data, size, got, error);
    if (!rfi_bytes_reserve(&in->ahead, piece))
        return rfi_error_no_memory(error);
    in->ahead_next = 0;
    in->stopped.status = decode(in, end, in->ahead.data, piece, &in->ahead.size, &in->stopped);
    return RF_OK;
}

static rf_status read_stream(input *in, unsigned char *data, size_t size, size_t *got, rf_error *error)
{
    rf_status status = RF_OK;

    for (size_t part; status == RF_OK && *got < size; *got += part, in->position += part)
        status = read_stream_once(in, data + *got, size - *got, &part, error);
    return status;
}

static rf_status read_compressed(input *in, void *data, size_t size, size_t *got, rf_error *error)
{
    const rf_status status = in->decoder ? RF_OK : enter_frame(in, 0, error);

    if (status != RF_OK)
        return status;
    return (in->content.frames ? read_frames : read_stream)(in, data, size, got, error);
}

static rf_status read_content(input *in, void *data, size_t size, size_t *got, rf_error *error)
{
    if (in->content.encoding)
        return rfi_encoding_read(in, data, size, got, error);
    if (in->content.codec)
        return read_compressed(in, data, size, got, error);
    return read_plain(in, data, size, got, error);
}

rf_status rfi_input_read(input *in, void *data, size_t size, size_t *got, rf_error *error)
{
    *got = 0;

    const rf_status status = read_content(in, data, size, got, error);
    in->failed = status < 0;
    return status;
}

size_t rfi_input_best_size(const input *in)
{
    const frame_table *table = in->content.frames;

    if (in->content.encoding)
        return CHUNK;
    if (in->ahead_next < in->ahead.size)
        return in->ahead.size - in->ahead_next;
    if (!table && in->content.codec)
        return max_u64(piece_size(in), CHUNK);
    if (!table || in->frame == table->count || in->position != table->at[in->frame].begin)
        return CHUNK;

    const uint64_t size = table->at[in->frame + 1].begin - in->position;
    return size <= LARGEST_PIECE ? size : CHUNK;
}

static rf_status discard_to(input *in, uint64_t position, rf_error *error)
{
    if (in->position == position)
        return RF_OK;

    void *discarded = malloc(CHUNK);
    rf_status status = discarded ? RF_OK : rfi_error_no_memory(error);
    for (size_t got; status == RF_OK && in->position < position;)
        status = rfi_input_read(in, discarded, min_u64(CHUNK, position - in->position), &got, error);
    free(discarded);
    return status;
}

/* A manifest's files are not looked at until they are read, and then each reader has its own seek table. */
static rf_status complete_own(input *in, rf_error *error)
{
    const rf_status status = look_for_frames(&in->content, &in->handle, error);

    in->owns_frames = true;
    return status == RF_OK && in->content.frames ? enter_frame(in, 0, error) : status;
}

static rf_status start_near(input *in, uint64_t position, rf_error *error)
{
    const rf_status status = in->content.complete || position == 0 ? RF_OK : complete_own(in, error);
    const size_t index = in->content.frames ? rfi_frames_find(in->content.frames, position) : 0;

    if (status != RF_OK || (!in->failed && index == in->frame && position >= in->position))
        return status;
    return enter_frame(in, index, error);
}

rf_status rfi_input_skip_to(input *in, uint64_t position, rf_error *error)
{
    const file *f = in->content.file;

    if (in->content.encoding) {
        if (in->failed || position < in->position)
            rfi_encoding_close(in);
        in->failed = false;
        return discard_to(in, position, error);
    }
    if (!in->content.codec) {
        in->position = min_u64(position, f->pipe ? in->position : f->size);
        return f->pipe ? discard_to(in, position, error) : in->position < position ? RF_END : RF_OK;
    }

    const rf_status status = start_near(in, position, error);
    in->failed = status != RF_OK;
    return status == RF_OK ? discard_to(in, position, error) : status;
}

static rf_status read_exactly(input *in, uint64_t position, void *data, size_t size, rf_error *error)
{
    rf_status status = rfi_input_skip_to(in, position, error);
    size_t got;

    if (status == RF_OK)
        status = rfi_input_read(in, data, size, &got, error);
    if (status != RF_END)
        return status;
    return rf_error_set(error, RF_ERR_FORMAT,
                        "%s: %zu bytes are expected at byte %" PRIu64 ", but the content ends at byte %" PRIu64,
                        in->content.file->name, size, position, in->position);
}

static rf_status hold_frame(input *in, const frame *f, rf_error *error)
{
    const size_t size = f[1].begin - f->begin;

    if (in->held.size && in->held_begin == f->begin)
        return RF_OK;
    if (!rfi_bytes_reserve(&in->held, size))
        return rfi_error_no_memory(error);

    const rf_status status = read_exactly(in, f->begin, in->held.data, size, error);
    in->held.size = status == RF_OK ? size : 0;
    in->held_begin = f->begin;
    return status;
}

rf_status rfi_input_read_at(input *in, uint64_t position, void *data, size_t size, rf_error *error)
{
    const frame_table *table = in->content.frames;
    rf_status status = RF_OK;

    for (size_t done = 0, part; status == RF_OK && done < size; done += part, position += part) {
        unsigned char *to = (unsigned char *)data + done;
        if (!table || in->content.encoding || position >= content_size(&in->content))
            return read_exactly(in, position, to, size - done, error);

        const frame *f = &table->at[rfi_frames_find(table, position)];
        const uint64_t frame_size = f[1].begin - f->begin;
        part = min_u64(size - done, f[1].begin - position);
        if (part == frame_size || frame_size > LARGEST_HELD_FRAME)
            status = read_exactly(in, position, to, part, error);
        else if ((status = hold_frame(in, f, error)) == RF_OK)
            memcpy(to, in->held.data + (position - f->begin), part);
    }
    return status;
}

void rfi_input_close(input *in)
{
    rfi_encoding_close(in);
    if (in->decoder)
        in->content.codec->destroy(in->decoder);
    rfi_bytes_free(&in->packed);
    if (in->owns_frames)
        rfi_content_free(&in->content);
    XXH64_freeState(in->sum);
    rfi_bytes_free(&in->held);
    rfi_bytes_free(&in->ahead);
    in->decoder = NULL;
    in->sum = NULL;
    rfi_handle_close(&in->handle);
}

rf_status rfi_content_peek(const content *c, void *data, size_t size, size_t *got, rf_error *error)
{
    input in = input_of(c);
    const rf_status status = rfi_input_read(&in, data, size, got, error);

    rfi_input_close(&in);
    return status == RF_END ? RF_OK : status;
}
