/* ---- Sources from memory --------------------------------------------------------------------------------------- */

/* Where one field's values lie. They need no alignment. */
typedef struct rf_array {
    const void *data;       /* the first element of row 0 */
    const int64_t *strides; /* in bytes: from row to row, then along each dimension. NULL: packed, in C order */
    const int64_t *offsets; /* variable fields: row i is the packed elements from offsets[i] up to offsets[i + 1] */
    const bool *nulls;      /* nullable fields: true for each row that has no value. May be NULL */
    size_t width;           /* strings with no `offsets`: the bytes of each, of which zeros at the end are padding */
    bool utf32;             /* text with no `offsets` is in UTF-32 */
    bool swapped;           /* the byte order is not the machine's */
    uint8_t reserved[22];
} rf_array;

/* What `data`, `offsets` and `nulls` point to is not copied: it must last, unchanged, until `destroy` is called. */
typedef struct rf_arrays_spec {
    size_t size;
    const rf_field *fields;
    size_t field_count;
    void *context; /* for `destroy` */
    uint64_t length;
    const rf_array *arrays; /* one for each field */
    bool iterable;          /* read the rows in parts, rather than by index */
    void (*destroy)(void *context);
    const char *fingerprint;
} rf_arrays_spec;

/* Sample i is row i of each array. */
RF_API rf_source *rf_source_from_arrays(const rf_arrays_spec *spec, rf_error *error);
