/* Bounding boxes, which move with the image's pixels, and the fields that have a value for each box. */
#ifndef RF_STAGES_IMAGE_GEOMETRY_BOXES_H
#define RF_STAGES_IMAGE_GEOMETRY_BOXES_H

#include "batch/sample.h"
#include "stages/image/geometry/geometry.h"

typedef enum { BOXES_XYXY, BOXES_XYWH, BOXES_CXCYWH } box_format;

static inline const rf_field *type_in_sample(const rf_sample *sample, size_t field)
{
    return sample->table->columns[field].type->field;
}

/* Checks that a field can be boxes, and works out what comes of it: float32 [variable, 4]. */
rf_status rfi_boxes_declare(rf_field *out, const rf_field *in, rf_error *error);

/* The same for a field whose first dimension has an entry for each box. */
rf_status rfi_box_labels_declare(rf_field *out, const rf_field *in, rf_error *error);

/* One sample's boxes on their way. It keeps its memory from sample to sample, and all zero is empty. */
typedef struct {
    size_t given, kept;
    bool null; /* the sample's field has no value, and nor will the output's */
    bytes corners, numbers;
} box_list;

/* Which of the given boxes each kept one is, in rising order. */
static inline size_t *box_numbers(const box_list *boxes)
{
    return (size_t *)(void *)boxes->numbers.data;
}

/* Refuses the kinds of padding that boxes cannot follow. */
rf_status rfi_boxes_check_padding(padding_mode mode, rf_error *error);

/* Reads the boxes of an image of `size`, takes a sample's steps, of every kind, and drops those that nothing is left
 * of. */
rf_status rfi_boxes_move(box_list *boxes, const rf_sample *in, size_t field, box_format format, const uint32_t *size,
                         const step *steps, size_t count, rf_error *error);

/* These write the entries that were kept. Labels that are not as many as the boxes are RF_ERR_SAMPLE. */
rf_status rfi_boxes_write(const box_list *boxes, box_format format, rf_sample *out, size_t field, rf_error *error);
rf_status rfi_box_labels_write(const box_list *boxes, const rf_sample *in, size_t in_field, rf_sample *out,
                               size_t out_field, rf_error *error);

/* For a stack of instance masks, one for each box: leaves those that were kept in `to`. */
rf_status rfi_boxes_keep_planes(const box_list *boxes, const planes *from, canvas *to, rf_error *error);

void rfi_boxes_free(box_list *boxes);

#endif
