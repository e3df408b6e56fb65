/* Arrays joined along their first axis, as a source in either style. */
#ifndef RF_LOADERS_ARRAY_SET_H
#define RF_LOADERS_ARRAY_SET_H

#include "region.h"
#include "stages/documents/ids.h"

/* The rows of one file, or of the caller's memory. */
typedef struct {
    array_region *regions; /* none for the caller's memory */
    size_t region_count;
    array_view *views; /* one for each field */
    uint64_t rows;     /* RF_UNKNOWN if only reading it tells */
    uint64_t size;     /* in bytes, roughly: it decides the number of parts */
    bool streamed;     /* its rows are read as they are needed, so its views have no `first` */

    /* Worked out when the set is published. */
    uint64_t first_row, first_part, parts;
    size_t likeness; /* the same for pieces whose rows can be copied together */
} array_piece;

typedef struct {
    array_piece *pieces;
    size_t piece_count;
    rf_field *fields;
    size_t field_count;
    bool gives_origins; /* in one more field */
    id_rule ids;        /* for a lone field */
    uint64_t length, parts;

    /* Other callbacks for iterating, which find samples of their own among the rows. Their context is the set. */
    const rf_iterable_spec *scanning;
} array_set;

/* These allocate zeroed pieces, and zeroed fields and views. Call rfi_array_set_free() whatever the result. */
rf_status rfi_array_set_init(array_set *set, size_t piece_count, rf_error *error);
rf_status rfi_array_set_add_fields(array_set *set, size_t field_count, rf_error *error);
void rfi_array_set_free(array_set *set);

typedef struct {
    open_request *open_request; /* NULL for the caller's memory */
    bool iterable;
    const char *fingerprint;
    void (*destroy)(void *set);
} array_publishing;

/* Makes the source, which then owns the set. */
rf_source *rfi_array_set_publish(array_set *set, const array_publishing *how, rf_error *error);

/* The rest is shared by set.c and the callbacks. */

enum { ROWS_AT_ONCE = 512 };

/* Rows of pieces that are alike, on their way to the batch's rows from `to` on. */
typedef struct {
    size_t count, to;
    uint64_t passed;      /* the rows of the file before those that the views show */
    bool mixed;           /* otherwise all are of the first of `pieces`, and the rest is not filled in */
    const uint64_t *rows; /* within their pieces: `own_rows`, unless the indices are that already */
    const array_piece *pieces[ROWS_AT_ONCE];
    uint64_t own_rows[ROWS_AT_ONCE];
} selection;

typedef struct {
    const array_set *set;
    selection selected;
    uint64_t checked[]; /* for each piece, when its files were last seen to be unchanged */
} array_worker;

rf_status rfi_array_open_worker(void *set, const rf_worker *worker, void **state, rf_error *error);
rf_status rfi_array_get_batch(void *worker, const uint64_t *indices, size_t count, rf_sample *rows);

/* Fails if a file that the piece maps has been written to. `now` is from clock_coarse(). */
rf_status rfi_array_check_files(array_worker *w, const array_piece *piece, uint64_t now, rf_sample *rows);

/* With RF_ERR_SAMPLE, it leaves in `s->count` the good rows before the bad one. */
rf_status rfi_array_write(const array_set *set, selection *s, rf_sample *rows);

/* Writes `size` bytes as the selected row of a field that varies. A bad id is RF_ERR_SAMPLE, with its `cause`. */
rf_status rfi_array_write_run(const array_set *set, const row_layout *layout, const unsigned char *from, size_t size,
                              rf_sample *rows, size_t field, rf_error *cause);

/* A row of a piece, as saved states hold it: little-endian. */
typedef struct {
    uint64_t row, version;
} array_cursor;

/* What `tell` and `seek` do. `*row` may move forward up to `end`. */
rf_status rfi_array_tell(array_cursor *kept, uint64_t row, const void **cursor, size_t *size);
rf_status rfi_array_seek(uint64_t *row, uint64_t end, const void *cursor, size_t size, rf_error *error);

/* A part's rows within its piece. */
file_part rfi_array_part(const array_set *set, uint64_t part, const array_piece **piece);

/* The callbacks for iterating. */
extern const rf_iterable_spec rfi_array_iteration;

#endif
