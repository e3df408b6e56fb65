/* How a pass would end if parts were dealt to so many groups, which then take turns by the row. */
#ifndef RF_PLAN_ENDING_H
#define RF_PLAN_ENDING_H

#include <ringfeed.h>

/* A batch that draws on this many places in the data counts as mixed. */
enum { ENOUGH_PLACES = 8 };

/* Each is a share of the data. */
typedef struct {
    double even;   /* what comes before any group has run out */
    double early;  /* what is in the groups that run out long before the end */
    double narrow; /* what comes last, from too few places to be well mixed */
} ending;

/* With no `weights`, the parts are equal. There are no more groups than parts. False if memory runs out. */
bool rfi_ending_foresee(ending *end, const uint64_t *weights, uint64_t parts, uint64_t groups);

#endif
