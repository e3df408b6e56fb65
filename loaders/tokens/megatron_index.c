/* Finds a document by Megatron's index, whether that is in memory or is read as it is needed. */
#include "megatron_index.h"

/* In a document whose index is fetched. Its entries then take 192 MiB. */
enum { MOST_SEQUENCES = 1 << 24 };

typedef struct {
    uint64_t first, end;
} sequence_range;

static bool is_sound(const index_header *h, sequence_range s)
{
    return s.first <= s.end && s.end <= h->sequences;
}

/* Of the documents from `begin` up to `end`, by an index in memory. */
static sequence_range sequences_of(const pair_index *pair, uint64_t begin, uint64_t end)
{
    const index_header *h = &pair->header;
    const unsigned char *index = pair->regions[IDX].data;

    if (!has_documents(h))
        return (sequence_range){begin, end};
    return (sequence_range){little_endian(index + bound_at(h, begin), 8), little_endian(index + bound_at(h, end), 8)};
}

/* The places that are read: those of the sequences, and that of the next. */
static uint64_t place_count(const index_header *h, sequence_range s)
{
    return s.end - s.first + (s.end < h->sequences);
}

/* Sequences must follow one another, as Megatron writes them. The entries begin with those of `s.first`. */
static inline bool join_sequences(const pair_index *pair, sequence_range s, const unsigned char *lengths,
                                  const unsigned char *places, uint64_t *begin, uint64_t *size)
{
    const array_region *bin = &pair->regions[BIN];
    const uint64_t count = s.end - s.first, element_size = bin->layout.item_size;

    if (count == 0)
        return true;
    *begin = little_endian(places, 8);
    if (*begin > bin->size)
        return false;
    for (uint64_t i = 0; i < count; i++) {
        if (little_endian(places + 8 * i, 8) != *begin + *size)
            return false;
        *size += little_endian(lengths + 4 * i, 4) * element_size;
        if (*size > bin->size - *begin)
            return false;
    }

    /* Tokens between two documents would be in neither. */
    const uint64_t next = s.end < pair->header.sequences ? little_endian(places + 8 * count, 8) : bin->size;
    return *begin % element_size == 0 && *begin + *size == next;
}

bool rfi_megatron_locate(const void *index, uint64_t row, size_t element_size, uint64_t *begin, uint64_t *size)
{
    const pair_index *pair = index;
    const index_header *h = &pair->header;
    const unsigned char *entries = pair->regions[IDX].data;
    const sequence_range s = sequences_of(pair, row, row + 1);

    (void)element_size;
    *begin = *size = 0;
    return is_sound(h, s) &&
           join_sequences(pair, s, entries + length_at(s.first), entries + place_at(h, s.first), begin, size);
}

static rf_status fetch_sequences(array_worker *w, const pair_index *pair, uint64_t row, sequence_range *s,
                                 rf_error *error)
{
    unsigned char bounds[16];

    *s = (sequence_range){row, row + 1};
    if (!has_documents(&pair->header))
        return RF_OK;
    RETURN_ON_ERROR(
        rfi_array_read_at(w, &pair->regions[IDX], bound_at(&pair->header, row), bounds, sizeof bounds, error));
    *s = (sequence_range){little_endian(bounds, 8), little_endian(bounds + 8, 8)};
    return RF_OK;
}

static bool can_be_fetched(const index_header *h, sequence_range s)
{
    return is_sound(h, s) && s.end - s.first <= MOST_SEQUENCES;
}

static rf_status fetch_place(array_worker *w, const array_piece *piece, uint64_t row, row_place *place, rf_error *error)
{
    const pair_index *pair = piece->index_notes;
    const index_header *h = &pair->header;
    sequence_range s;

    RETURN_ON_ERROR(fetch_sequences(w, pair, row, &s, error));
    place->found = can_be_fetched(h, s);
    if (!place->found || s.first == s.end)
        return RF_OK;

    const size_t lengths_size = 4 * (s.end - s.first), places_size = 8 * place_count(h, s);
    if (!rfi_bytes_reserve(&w->scratch, lengths_size + places_size))
        return rfi_error_no_memory(error);

    unsigned char *lengths = w->scratch.data, *places = lengths + lengths_size;
    RETURN_ON_ERROR(rfi_array_read_at(w, piece->index_region, length_at(s.first), lengths, lengths_size, error));
    RETURN_ON_ERROR(rfi_array_read_at(w, piece->index_region, place_at(h, s.first), places, places_size, error));
    place->found = join_sequences(pair, s, lengths, places, &place->begin, &place->size);
    return RF_OK;
}

/* Then a document's sequence can be guessed, and one step does. */
static bool has_a_sequence_each(const index_header *h)
{
    return !has_documents(h) || h->bounds - 1 == h->sequences;
}

static void add_sequences(const pair_index *pair, sequence_range s, range_list *ranges)
{
    const index_header *h = &pair->header;
    const file *idx = pair->regions[IDX].extent.content->file;

    if (!can_be_fetched(h, s))
        return;
    rfi_range_list_add(ranges, idx, length_at(s.first), length_at(s.end));
    rfi_range_list_add(ranges, idx, place_at(h, s.first), place_at(h, s.first + place_count(h, s)));
}

static void add_run(const array_piece *piece, uint64_t begin, uint64_t end, int step, range_list *ranges)
{
    const pair_index *pair = piece->index_notes;
    const index_header *h = &pair->header;

    if (step == 0 && has_documents(h))
        rfi_range_list_add(ranges, piece->index_region->extent.content->file, bound_at(h, begin), bound_at(h, end + 1));
    if (step == 0 && has_a_sequence_each(h))
        add_sequences(pair, (sequence_range){begin, end}, ranges);
    if (step == 1 && !has_a_sequence_each(h))
        add_sequences(pair, sequences_of(pair, begin, end), ranges);
}

static void add_ranges(array_worker *w, const array_piece *piece, uint64_t row, int step, range_list *ranges)
{
    const pair_index *pair = piece->index_notes;
    sequence_range s;

    if (step == 0 || !piece->index_region->fetched)
        add_run(piece, row, row + 1, step, ranges);
    else if (!has_a_sequence_each(&pair->header) && w->failure.status == RF_OK &&
             fetch_sequences(w, pair, row, &s, &w->failure) == RF_OK)
        add_sequences(pair, s, ranges);
}

const document_index_ops rfi_megatron_index_ops = {
    .add_ranges = add_ranges, .add_run = add_run, .fetch_place = fetch_place};
