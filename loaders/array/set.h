/* Arrays joined along their first axis, as a source in either style. */
#ifndef RF_LOADERS_ARRAY_SET_H
#define RF_LOADERS_ARRAY_SET_H

#include "../driver/driver.h"
#include "base/clock.h"
#include "region.h"
#include "stages/documents/ids.h"

/* The rows of one file, or of the caller's memory. */
typedef struct {
    array_region *regions; /* none for the caller's memory */
    size_t region_count;
    array_view *views;      /* one for each field */
    uint64_t rows;          /* RF_UNKNOWN if only reading it tells */
    uint64_t size;          /* in bytes, roughly: it decides the number of parts */
    bool streamed;          /* its rows are read as they are needed, so its views have no `first` */
    bool takes_advice;      /* all of its regions that are mapped do */
    bool fetched;           /* some of its regions are */
    uint64_t buffered_size; /* the bytes of a row in those, unless rows vary */

    /* For documents, if one of the regions tells where each lies in the first. */
    const array_region *index_region;
    void *index_notes; /* the format's own, which is freed with the piece */

    /* Worked out when the set is published. */
    uint64_t first_row, first_part;
    size_t likeness; /* the same for pieces whose rows can be copied together */
} array_piece;

/* Where a document lies among its region's items. */
typedef struct {
    uint64_t begin, size;
    bool found; /* otherwise the index is damaged there */
} row_place;

typedef struct array_worker array_worker;

/* How to read an `index_region`. Finding a document takes up to this many reads, each of which needs the last. */
enum { INDEX_STEPS = 2 };
typedef struct {
    /* These add what a step reads, for one document or, if the index is mapped, a run. Step 0 never waits. */
    void (*add_ranges)(array_worker *w, const array_piece *piece, uint64_t row, int step, range_list *ranges);
    void (*add_run)(const array_piece *piece, uint64_t begin, uint64_t end, int step, range_list *ranges);

    /* In the place of a view's `locate`, if the index is fetched. */
    rf_status (*fetch_place)(array_worker *w, const array_piece *piece, uint64_t row, row_place *place,
                             rf_error *error);
} document_index_ops;

typedef struct array_set {
    driver_source base; /* its parts are ranges of a piece's rows */
    array_piece *pieces;
    size_t piece_count;
    rf_field *fields;
    size_t field_count;
    bool gives_origins; /* in one more field */
    id_rule ids;        /* for a lone field */
    const document_index_ops *index_ops;

    /* For the caller's memory, if some of it is a mapped file. */
    void (*add_own_ranges)(const struct array_set *set, const uint64_t *indices, size_t count, range_list *ranges);

    /* Worked out when the set is published. */
    bool is_stored;              /* not all of it is sure to be in memory */
    bool fetches, fetches_index; /* some piece does */
    uint64_t row_bytes;          /* on average, and at least 1 */
} array_set;

/* These allocate zeroed pieces, and zeroed fields and views. Call rfi_array_set_free() whatever the result. */
rf_status rfi_array_set_init(array_set *set, size_t piece_count, rf_error *error);
rf_status rfi_array_set_add_fields(array_set *set, size_t field_count, rf_error *error);
void rfi_array_set_free(array_set *set);

/* Ends the preparing of a set whose pieces have their views and rows. */
rf_status rfi_array_set_finish(array_set *set, const open_request *r, rf_error *error);

/* For a set whose samples are its rows. */
extern const record_ops rfi_array_ops;

/* The rest is shared by the files that read a set. */

/* The piece that a part is of. */
const array_piece *rfi_array_piece_of(const driver_source *source, const file_part *part);

/* Whether that can be entered anywhere without decoding all that lies before. */
bool rfi_array_can_slice(const driver_source *source, const file_part *part);

enum { ROWS_AT_ONCE = 512 };

typedef struct {
    unsigned char *data;
    row_place place; /* only its size, unless it is a document */
} buffered_row;

/* Rows of pieces that are alike, on their way to the batch's rows from `to` on. */
typedef struct {
    size_t count, to;
    uint64_t passed;      /* the rows of the file before those that the views show */
    bool mixed;           /* otherwise all are of the first of `pieces`, and the rest is not filled in */
    const uint64_t *rows; /* within their pieces: `own_rows`, unless the indices are that already */
    const array_piece *pieces[ROWS_AT_ONCE];
    uint64_t own_rows[ROWS_AT_ONCE];
    buffered_row *buffered; /* if the pieces are fetched */
} selection;

struct array_worker {
    driver_worker base;
    selection selected;
    bool random; /* it reads from all over, so a page fault should bring nothing more */
    uint64_t last_read, last_hinted;
    uint64_t warm_at;   /* when a stream's rows were last found to be in memory, by clock_coarse() */
    range_list entries; /* of an index */
    rf_error failure;   /* the first, in reading an index to prefetch by */

    /* For pieces that are fetched. */
    buffered_row *buffered;
    bytes buffer, scratch;
};

static inline const array_piece *piece_selected(const selection *s, size_t i)
{
    return s->pieces[s->mixed ? i : 0];
}

/* The last piece that begins at or before the row, which passes over those that have none. */
static inline const array_piece *piece_of_row(const array_set *set, uint64_t row)
{
    return set->pieces + last_start_by(row, &set->pieces->first_row, set->piece_count, sizeof *set->pieces);
}

static inline const array_set *set_of(const driver_worker *worker)
{
    return (const array_set *)worker->source;
}

rf_status rfi_array_get_batch(driver_worker *worker, const uint64_t *indices, size_t count, rf_sample *rows,
                              rf_error *error);

/* Readies the piece's mappings for reading, or fails if a file has been written to. `now` is from clock_coarse(). */
rf_status rfi_array_check_files(array_worker *w, const array_piece *piece, uint64_t now, rf_error *error);

/* With RF_ERR_SAMPLE, it leaves in `s->count` the good rows before the bad one. */
rf_status rfi_array_write(const array_set *set, selection *s, rf_sample *rows);

/* Writes `size` bytes as the selected row of a field that varies. A bad id is RF_ERR_SAMPLE, with its `cause`. */
rf_status rfi_array_write_run(const array_set *set, const row_layout *layout, const unsigned char *from, size_t size,
                              rf_sample *rows, size_t field, rf_error *cause);

/* fetch.c: reads the selected rows of fetched pieces. It may leave fewer in the selection, but at least one. */
rf_status rfi_array_fetch(array_worker *w, selection *s, rf_error *error);

/* Reads from a fetched region. `offset` counts from its first item. */
rf_status rfi_array_read_at(array_worker *w, const array_region *region, uint64_t offset, void *data, size_t size,
                            rf_error *error);

/* Finds a document of a file. One that is not found has no bytes. */
rf_status rfi_array_place(array_worker *w, const array_piece *piece, uint64_t row, row_place *place, rf_error *error);

/* prefetch.c: a guess at whether these rows, one or more, are part of a pass from start to end. */
bool rfi_array_in_order(const array_set *set, uint64_t previous, const uint64_t *indices, size_t count);

void rfi_array_add_ranges(driver_worker *worker, const uint64_t *indices, size_t count, range_list *ranges);

/* The same for the rows of a piece from `begin` up to `end`. */
void rfi_array_add_run(array_worker *w, const array_piece *piece, uint64_t begin, uint64_t end, range_list *ranges);

void rfi_array_add_slice_ranges(const driver_reader *reader, range_list *ranges);

/* Adds what reading a streamed region takes, from its items' byte `begin` up to `end`. */
void rfi_region_add_streamed(const array_region *region, uint64_t begin, uint64_t end, range_list *ranges);

/* Asks for all of a batch's fetched rows at once, since no hint may have come. It waits for their index. */
rf_status rfi_array_prefetch_batch(array_worker *w, const uint64_t *indices, size_t count, rf_error *error);

#endif
