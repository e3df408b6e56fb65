/* The names of classes, which Hugging Face's `datasets` keeps in a schema's metadata. */
#ifndef RF_LOADERS_ARROW_CLASSES_H
#define RF_LOADERS_ARROW_CLASSES_H

#include "arrow.h"

/*
 * Gives `classes` to each of the table's columns that is a ClassLabel, or an array of them. Metadata that is not as
 * `datasets` writes it gives none.
 */
rf_status rfi_arrow_read_classes(arrow_table *table, const struct ArrowSchema *described, rf_error *error);

/* Refuses a schema in which a number of a delivered column stands for another class than in the plan. */
rf_status rfi_arrow_compare_classes(arrow_table *table, const struct ArrowSchema *described, const arrow_plan *plan,
                                    rf_error *error);

#endif
