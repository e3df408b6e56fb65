/* The tests of what each stream tells the planner in its part_layout. */
#ifndef RF_TESTS_SLICES_H
#define RF_TESTS_SLICES_H

#include "loaders/kinds.h"

void add_slice_tests(Suite *suite, const kind *kinds, int count);

#endif
