/* The tests that what each format reads lies within what it has hinted. */
#ifndef RF_TESTS_HINTS_H
#define RF_TESTS_HINTS_H

#include "loaders/kinds.h"

void add_hint_tests(Suite *suite, const kind *all, int count);

#endif
