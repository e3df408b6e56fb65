/*
 * Makes the last step of a source again, over other inputs. A step is a transform, a shard stage or a built-in wrapper.
 * This is how a split gets beneath a mix, and how decoding is left for a later stage.
 */
#ifndef RF_GRAPH_REBUILD_H
#define RF_GRAPH_REBUILD_H

#include "graph/source.h"

/* What the last step reads, or NULL after its last input. */
rf_source *rfi_step_input(const rf_source *source, size_t input);

/* The field of an input that the last step hands on as `field` without looking at it, or NO_FIELD. */
size_t rfi_step_passed_field(const rf_source *source, size_t input, size_t field);

/* Returns a new reference to what replaces an input of `step`. Only the types of passed fields may differ. */
typedef rf_source *input_maker(rf_source *step, size_t input, const void *context, rf_error *error);

/* The source must have an input. The new step shares its context with the old. */
rf_source *rfi_source_rebuild(rf_source *source, input_maker *make_input, const void *context, rf_error *error);

/* Whether the source, or any step or source beneath it, passes the test. */
bool rfi_source_holds(const rf_source *source, bool (*test)(const rf_source *step));
bool rfi_source_holds_stage(const rf_source *source);

#endif
