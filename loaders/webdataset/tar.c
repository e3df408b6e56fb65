/* Walking a tar archive's headers, and reading its members. */
#include "tar.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"

#define LEAST_READ_AHEAD (4 * KIB)
#define MOST_READ_AHEAD (64 * KIB)
#define LARGEST_EXTENSION MIB
#define LARGEST_SIZE (UINT64_C(1) << 62)

typedef struct {
    char name[100], mode[8], owner[8], group[8], size[12], modified[12], checksum[8];
    char type, link[100], magic[6], version[2], names[64], device[16], prefix[155], unused[12];
} header;

_Static_assert(sizeof(header) == TAR_BLOCK, "a header is one block");

/* Octal between blanks, or GNU's base 256. RF_UNKNOWN if it is neither. */
static uint64_t header_number(const char *text, size_t size)
{
    const unsigned char *at = (const unsigned char *)text, *end = at + size;
    uint64_t value = 0;

    if (*at == 0x80) {
        while (++at < end && value < LARGEST_SIZE >> 8)
            value = value << 8 | *at;
        return at == end ? value : RF_UNKNOWN;
    }
    while (at < end && *at == ' ')
        at++;
    for (; at < end && *at >= '0' && *at <= '7'; at++)
        value = value * 8 + (*at - '0');
    return at == end || *at == '\0' || *at == ' ' ? value : RF_UNKNOWN;
}

bool rfi_tar_is_header(const unsigned char block[TAR_BLOCK])
{
    const header *h = (const header *)block;
    const uint64_t stored = header_number(h->checksum, sizeof h->checksum);
    uint32_t sum = 0;

    for (size_t i = 0; i < TAR_BLOCK; i++)
        sum += block[i];
    for (size_t i = 0; i < sizeof h->checksum; i++)
        sum += ' ' - (unsigned char)h->checksum[i];
    if (sum == stored)
        return true;
    for (size_t i = 0; i < TAR_BLOCK; i++) /* some old writers summed signed bytes */
        sum -= block[i] >= 0x80 ? 256 : 0;
    return sum == stored && stored > 0;
}

void rfi_tar_open(tar_reader *t, const content *c)
{
    *t = (tar_reader){.input = input_of(c)};
    rfi_tar_move(t, 0, RF_UNLIMITED);
}

void rfi_tar_close(tar_reader *t)
{
    rfi_input_close(&t->input);
    rfi_bytes_free(&t->name);
    rfi_bytes_free(&t->extension);
    rfi_bytes_free(&t->buffer);
}

void rfi_tar_move(tar_reader *t, uint64_t begin, uint64_t end)
{
    t->next = begin;
    t->end = end;
    t->buffer.size = 0;
    t->buffered_from = begin;
    t->read_ahead = LEAST_READ_AHEAD;
    t->fault.status = RF_OK;
}

/* Like rfi_input_read(), from any place. */
static rf_status read_content(tar_reader *t, uint64_t position, void *data, size_t size, size_t *got, rf_error *error)
{
    *got = 0;
    if (t->fault.status != RF_OK)
        return rfi_error_copy(error, &t->fault);
    if (!t->random) {
        RETURN_ON_ERROR(rfi_input_skip_to(&t->input, position, error));
        return rfi_input_read(&t->input, data, size, got, error);
    }

    const uint64_t total = content_size(&t->input.content);
    const size_t available = min_u64(size, total - min_u64(position, total));
    RETURN_ON_ERROR(rfi_input_read_at(t->random, position, data, available, error));
    *got = available;
    return available < size ? RF_END : RF_OK;
}

/* Reads further ahead while each read follows the last, so that small members share a call and large ones no copy. */
static rf_status refill(tar_reader *t, uint64_t position, size_t needed, rf_error *error)
{
    const bool follows = position == t->buffered_from + t->buffer.size;
    rf_error fault;

    t->read_ahead = follows ? min_u64(2 * t->read_ahead, MOST_READ_AHEAD) : LEAST_READ_AHEAD;

    const size_t size = clamp_u64(t->end - min_u64(position, t->end), needed, max_u64(needed, t->read_ahead));
    if (!rfi_bytes_reserve(&t->buffer, size))
        return rfi_error_no_memory(error);
    t->buffered_from = position;

    const rf_status status = read_content(t, position, t->buffer.data, size, &t->buffer.size, &fault);
    if (status < 0)
        t->fault = fault;
    if (t->buffer.size >= needed)
        return RF_OK;
    return status < 0 ? rfi_error_copy(error, &fault) : RF_END;
}

uint64_t rfi_tar_overread(uint64_t length)
{
    return min_u64(align_up(length, TAR_BLOCK) + 2 * LEAST_READ_AHEAD, MOST_READ_AHEAD);
}

/* Exactly `size` bytes, or RF_END. A stream cannot go back, so `position` never does. */
static rf_status take(tar_reader *t, uint64_t position, void *data, size_t size, rf_error *error)
{
    const uint64_t skipped = position - t->buffered_from;
    const size_t buffered = skipped < t->buffer.size ? min_u64(size, t->buffer.size - skipped) : 0;
    const size_t rest = size - buffered;
    size_t got;

    if (buffered)
        memcpy(data, t->buffer.data + skipped, buffered);
    if (rest == 0)
        return RF_OK;
    if (rest >= t->read_ahead)
        return read_content(t, position + buffered, (char *)data + buffered, rest, &got, error);

    const rf_status status = refill(t, position + buffered, rest, error);
    if (status == RF_OK)
        memcpy((char *)data + buffered, t->buffer.data, rest);
    return status;
}

/* That of a stream is known once a read has met it. */
static uint64_t content_end(const tar_reader *t)
{
    return content_is_seekable(&t->input.content) ? content_size(&t->input.content) : t->input.position;
}

static const char *unpacked(const tar_reader *t)
{
    return t->input.content.codec ? " of its content" : "";
}

/* `expected` is where a header should have been. */
static rf_status refuse_cut(const tar_reader *t, uint64_t expected, rf_error *error)
{
    const uint64_t end = content_end(t);
    const char *place = end > expected ? "within a header" : end < expected ? "within a member" : "with no end marker";

    return rf_error_set(error, RF_ERR_FORMAT,
                        "%s: the tar archive stops at byte %" PRIu64 "%s, %s; was the download cut short?",
                        t->input.content.file->name, end, unpacked(t), place);
}

static rf_status refuse_header(const tar_reader *t, uint64_t offset, const char *cause, rf_error *error)
{
    return rf_error_set(error, RF_ERR_FORMAT, "%s: the tar header at byte %" PRIu64 "%s %s",
                        t->input.content.file->name, offset, unpacked(t), cause);
}

static bool is_zeros(const header *h)
{
    static const header zeros;

    return memcmp(h, &zeros, sizeof zeros) == 0;
}

/* Goes on past an end marker, so that nothing of a joined archive is lost, and a compressed file's checksum is met. */
static rf_status read_header(tar_reader *t, header *h, rf_error *error)
{
    for (uint64_t zeros = 0; t->next < t->end; zeros++, t->next += TAR_BLOCK) {
        const rf_status status = take(t, t->next, h, sizeof *h, error);

        if (status == RF_END && (zeros == 0 || content_end(t) > t->next))
            return refuse_cut(t, t->next, error);
        if (status == RF_END)
            t->next = RF_UNLIMITED;
        RETURN_ON_ERROR(status);
        if (is_zeros(h))
            continue;
        if (zeros == 1)
            return refuse_header(t, t->next - TAR_BLOCK, "is blank, but more follows; the archive is damaged", error);
        if (!rfi_tar_is_header((const unsigned char *)h))
            return refuse_header(t, t->next, "fails its checksum; the archive is damaged, or is not one", error);
        t->member.new_archive |= zeros > 0;
        return RF_OK;
    }
    return RF_END;
}

static rf_status set_name(tar_reader *t, const char *name, size_t size, rf_error *error)
{
    if (!rfi_bytes_assign(&t->name, name, strnlen(name, size)) || !rfi_bytes_append(&t->name, "", 1))
        return rfi_error_no_memory(error);
    t->member.name = (char *)t->name.data;
    return RF_OK;
}

/* GNU's headers have another magic, and keep other things where the prefix is. */
static rf_status set_name_from_header(tar_reader *t, const header *h, rf_error *error)
{
    char name[sizeof h->prefix + 1 + sizeof h->name];
    size_t size = memcmp(h->magic, "ustar", sizeof h->magic) == 0 ? strnlen(h->prefix, sizeof h->prefix) : 0;

    memcpy(name, h->prefix, size);
    if (size)
        name[size++] = '/';
    memcpy(name + size, h->name, sizeof h->name);
    return set_name(t, name, size + sizeof h->name, error);
}

/* Leaves `*at` after the digits. RF_UNKNOWN if there are none, or too many. */
static uint64_t decimal(const char **at, const char *end)
{
    const char *first = *at;
    uint64_t value = 0;

    for (; *at < end && **at >= '0' && **at <= '9' && value < LARGEST_SIZE / 10; ++*at)
        value = value * 10 + (uint64_t)(**at - '0');
    return *at > first && (*at == end || **at == ' ') ? value : RF_UNKNOWN;
}

static bool skip_word(const char **at, const char *end, const char *word)
{
    const bool found = (size_t)(end - *at) >= strlen(word) && memcmp(*at, word, strlen(word)) == 0;

    *at += found ? strlen(word) : 0;
    return found;
}

static const char sparse[] = "is of a sparse file; make the archive again without --sparse";

/* Each record is "LENGTH KEY=VALUE\n", and LENGTH counts all of that. */
static rf_status apply_pax(tar_reader *t, uint64_t offset, rf_error *error)
{
    static const char malformed[] = "has a malformed PAX record; the archive is damaged";
    const char *record = (const char *)t->extension.data, *end = record + t->extension.size;
    rf_status status = RF_OK;

    while (status == RF_OK && record < end && *record) {
        const char *at = record;
        const uint64_t length = decimal(&at, end);
        if (length > (size_t)(end - record) || record + length < at + 2 || record[length - 1] != '\n')
            return refuse_header(t, offset, malformed, error);

        const char *newline = record + length - 1;
        if (skip_word(&at, newline, " path="))
            status = set_name(t, at, (size_t)(newline - at), error);
        else if (skip_word(&at, newline, " size=") && (t->member.size = decimal(&at, newline)) == RF_UNKNOWN)
            status = refuse_header(t, offset, malformed, error);
        else if (skip_word(&at, newline, " GNU.sparse."))
            status = refuse_header(t, offset, sparse, error);
        record += length;
    }
    return status;
}

static rf_status read_data(tar_reader *t, void *data, size_t size, rf_error *error)
{
    const rf_status status = take(t, t->data, data, size, error);

    return status == RF_END ? refuse_cut(t, t->next, error) : status;
}

/* A header whose data amends the next one: a long name of GNU's, or PAX records. */
static rf_status read_extension(tar_reader *t, char type, uint64_t size, rf_error *error)
{
    const uint64_t offset = t->data - TAR_BLOCK;

    if (size > LARGEST_EXTENSION)
        return refuse_header(t, offset, "has more than 1 MiB of name or attributes", error);
    if (!rfi_bytes_reserve(&t->extension, size))
        return rfi_error_no_memory(error);
    t->extension.size = size;

    RETURN_ON_ERROR(read_data(t, t->extension.data, size, error));
    return type == 'L' ? set_name(t, (const char *)t->extension.data, size, error) : apply_pax(t, offset, error);
}

static bool is_one_of(char type, const char *types)
{
    return type && strchr(types, type);
}

/* One entry of any type, with the headers that amend it. */
static rf_status read_entry(tar_reader *t, header *h, rf_error *error)
{
    tar_member *m = &t->member;

    *m = (tar_member){.size = RF_UNKNOWN, .offset = RF_UNKNOWN, .new_archive = m->new_archive};
    for (;;) {
        const rf_status status = read_header(t, h, error);
        if (status == RF_END && m->offset != RF_UNKNOWN)
            return refuse_header(t, m->offset, "amends a member that is not there; the archive is damaged", error);
        RETURN_ON_ERROR(status);

        const bool amends = is_one_of(h->type, "xXLK");
        uint64_t size = amends || m->size == RF_UNKNOWN ? header_number(h->size, sizeof h->size) : m->size;
        if (is_one_of(h->type, "123456"))
            size = 0; /* links, devices and folders have no data, whatever they say */
        if (size == RF_UNKNOWN || h->type == 'S')
            return refuse_header(t, t->next, h->type == 'S' ? sparse : "has no valid size; the archive is damaged",
                                 error);
        m->offset = min_u64(m->offset, t->next);
        t->data = t->next + TAR_BLOCK;
        t->next = t->data + align_up(size, TAR_BLOCK);
        if (t->next > content_size(&t->input.content))
            return refuse_cut(t, t->next, error); /* before anyone makes room for the member */
        if (!amends) {
            m->size = size;
            return RF_OK;
        }
        if (h->type != 'K')
            RETURN_ON_ERROR(read_extension(t, h->type, size, error));
    }
}

rf_status rfi_tar_next(tar_reader *t, rf_error *error)
{
    header h = {0};

    t->member.new_archive = false;
    do
        RETURN_ON_ERROR(read_entry(t, &h, error));
    while (h.type != '\0' && h.type != '0' && h.type != '7');
    return t->member.name ? RF_OK : set_name_from_header(t, &h, error);
}

rf_status rfi_tar_read(tar_reader *t, void *data, rf_error *error)
{
    return read_data(t, data, t->member.size, error);
}

rf_status rfi_tar_read_start(tar_reader *t, void *data, size_t size, rf_error *error)
{
    return read_data(t, data, size, error);
}

rf_status rfi_tar_find_header(tar_reader *t, uint64_t begin, uint64_t end, rf_error *error)
{
    unsigned char block[TAR_BLOCK];

    for (rfi_tar_move(t, align_up(begin, TAR_BLOCK), RF_UNLIMITED); t->next < end; t->next += TAR_BLOCK) {
        RETURN_ON_ERROR(take(t, t->next, block, sizeof block, error));
        if (rfi_tar_is_header(block))
            return RF_OK;
    }
    return RF_END;
}
