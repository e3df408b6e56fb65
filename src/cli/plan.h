/* A source's stages and the time that each takes, for a person to read. */
#ifndef RF_CLI_PLAN_H
#define RF_CLI_PLAN_H

#include <ringfeed.h>

/* Prints nothing for a source of one stage. It times the stages on the first batches, if they can be read again. */
void print_plan(rf_source *source, rf_options options);

#endif
