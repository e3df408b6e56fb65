/* A checked copy of a source's fields, with the sizes that follow from them. */
#ifndef RF_BASE_SCHEMA_H
#define RF_BASE_SCHEMA_H

#include <ringfeed.h>

/* No field or batch may be larger. It is far above any memory, and sums of a few thousand such sizes cannot wrap. */
#define MAX_BYTES (UINT64_C(1) << 46)

enum { MAX_FIELDS = 65536 };

typedef struct {
    const rf_field *field;
    size_t element;   /* bytes */
    size_t row_bytes; /* with each variable dimension counted as 1 */
    int ndim;         /* a string has one variable dimension here */
    int variable_dims;
    int64_t shape[RF_MAX_DIMS];
} field_type;

typedef struct {
    size_t count; /* 0: the source is opaque */
    rf_field *fields;
    field_type *types;
    size_t variable_count;
    size_t row_bytes; /* what a row takes, apart from the values of its variable fields */
} schema;

/* Call rfi_schema_free() whatever the result. */
rf_status rfi_schema_init(schema *s, const rf_field *fields, size_t count, rf_error *error);
void rfi_schema_free(schema *s);

size_t rfi_class_count(const rf_field *field);
bool rfi_classes_agree(const rf_field *a, const rf_field *b);

/* Whether two fields of one dtype have the same value, side and multiple to pad with. */
bool rfi_paddings_agree(const rf_field *a, const rf_field *b);
void rfi_padding_copy(rf_field *to, const rf_field *from);

/* Such as "id:int64,tokens:int32[?]". The caller frees it. NULL if memory runs out. */
char *rfi_schema_text(const schema *s);

#endif
