#include "plan/ending.h"

#include <stdlib.h>

#include "base/number.h"
#include "plan/deal.h"
#include "plan/ranks.h"

/* A group that has less than this of the mean runs out early. */
static const double NEARLY_ALL = 0.9;

/* The groups' weights are sorted, the lightest first. */
static ending ending_of(const uint64_t *sorted, uint64_t groups, uint64_t parts)
{
    const uint64_t enough = min_u64(divide_up(groups, 2), divide_up(ENOUGH_PLACES * groups, parts));
    double total = 0, early = 0, narrow = 0;

    for (uint64_t i = 0; i < groups; i++)
        total += (double)sorted[i];
    if (total <= 0)
        return (ending){.even = 1};
    for (uint64_t i = 0; i < groups; i++) {
        early += (double)sorted[i] < NEARLY_ALL * total / (double)groups ? (double)sorted[i] : 0;
        narrow += i > groups - enough ? (double)(sorted[i] - sorted[groups - enough]) : 0;
    }
    return (ending){(double)sorted[0] * (double)groups / total, early / total, narrow / total};
}

/* Only the groups' weights. */
static bool deal_equal_parts(deal *d, uint64_t parts, uint64_t groups)
{
    d->weights = calloc(groups, sizeof *d->weights);
    for (uint64_t group = 0; d->weights && group < groups; group++)
        d->weights[group] = share_of(parts, group, groups);
    return d->weights != NULL;
}

bool rfi_ending_foresee(ending *end, const uint64_t *weights, uint64_t parts, uint64_t groups)
{
    deal d = {0};
    const bool dealt =
        weights ? rfi_deal_make(&d, weights, parts, groups, 1, true) : deal_equal_parts(&d, parts, groups);

    if (dealt) {
        qsort(d.weights, groups, sizeof *d.weights, compare_u64);
        *end = ending_of(d.weights, groups, parts);
    }
    rfi_deal_free(&d);
    return dealt;
}
