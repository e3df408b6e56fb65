/* What every test program shares: main(), and a folder for its files. */
#ifndef RF_TESTS_SUITE_H
#define RF_TESTS_SUITE_H

#include <check.h>

#include <ringfeed.h>

/* Each test program defines this. Check runs every test in a process, and a process group, of its own. */
Suite *test_suite(void);

/* Adds a case to `suite`, with a time limit that only a hang reaches. */
TCase *add_case(Suite *suite, const char *name);

/* How many of a random test's `count` seeds to run: all, unless SEEDS_PERCENT asks for a share. */
int seed_count(int count);

/* The path of `name` in an empty folder that belongs to the running test. It stays valid until the test ends. */
const char *scratch_path(const char *name);

/* Writes a file there, and returns its path. */
const char *scratch_file(const char *name, const void *data, size_t size);

#define assert_contains(text, part)                                                            \
    do {                                                                                       \
        const char *text_ = (text), *part_ = (part);                                           \
        ck_assert_msg(strstr(text_, part_) != NULL, "\"%.1500s\" lacks \"%s\"", text_, part_); \
    } while (0)

#endif
