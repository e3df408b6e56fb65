/* Writing down what a table should give. */
#ifndef RF_TESTS_ROWS_H
#define RF_TESTS_ROWS_H

#include "loaders/fixtures.h"

/* Backquotes stand for double quotes, in files, options and rows. */
static inline const char *quoted(const char *text)
{
    char *copy = keep(strdup(text));

    for (char *at = copy; (at = strchr(at, '`'));)
        *at = '"';
    return copy;
}

/* Only a stream's reports name a shard. */
static inline void assert_same_rows(const char *mapped, const char *streamed)
{
    static const char shard[] = " of shard 0";
    char *copy = keep(strdup(streamed));

    for (char *at = copy; (at = strstr(at, shard));)
        memmove(at, at + strlen(shard), strlen(at + strlen(shard)) + 1);
    assert_same_text(mapped, copy);
}

#endif
