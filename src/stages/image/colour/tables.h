/* The steps that give each level of a plane a new one. A run of them is one table, and one pass over the image. */
#ifndef RF_STAGES_IMAGE_COLOUR_TABLES_H
#define RF_STAGES_IMAGE_COLOUR_TABLES_H

#include "stages/image/canvas.h"
#include "stages/image/colour/kernels.h"
#include "stages/image/steps.h"

/* What has yet to be done to an image's planes. */
typedef struct {
    enum { PENDING_NOTHING, PENDING_LINE, PENDING_ENTRIES } pending;
    level_line line; /* a lone change of brightness or contrast is quicker to work out than to look up */
    uint8_t entries[MOST_CHANNELS][LEVELS];
} level_tables;

/* Each of these adds to the tables. */
void rfi_tables_scale(level_tables *t, double factor, double fixed_level, bool rounds);
void rfi_tables_solarize(level_tables *t, unsigned threshold);
void rfi_tables_posterize(level_tables *t, unsigned bits);
void rfi_tables_equalize(level_tables *t, const planes *image);
void rfi_tables_autocontrast(level_tables *t, const planes *image, const colour_kernels *kernels);

/* Does to the image what is pending. */
void rfi_tables_flush(level_tables *t, const planes *image, const colour_kernels *kernels);

#endif
