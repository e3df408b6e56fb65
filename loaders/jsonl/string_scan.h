/*
 * The loops over the text of a JSON string, for each kind of processor. In prose \n and \" are so common and irregular
 * that a branch for each would be most of the time, so the vector loops take them in their stride.
 */
#ifndef RF_LOADERS_JSONL_STRING_SCAN_H
#define RF_LOADERS_JSONL_STRING_SCAN_H

#include <stdbool.h>
#include <stddef.h>

enum { STRING_SCAN_SLACK = 72 }; /* how far past where it stops a loop may read or write */

typedef struct {
    const char *from;
    char *to;
} string_scan_copy;

typedef struct {
    bool (*runs_here)(void);

    /*
     * Passes over whole characters and escapes that are right in a string, and sets `*escaped` if any is an escape. It
     * stops at a quote, backslash, control character or byte beyond ASCII, though perhaps not at the first.
     */
    const unsigned char *(*skip)(const unsigned char *at, bool *escaped);

    /* Decodes checked text up to `end`, or up to an escape that it leaves to its caller. */
    string_scan_copy (*copy)(string_scan_copy c, const char *end);
} string_scan_loops;

/* The fastest first. The last runs anywhere. */
extern const string_scan_loops rfi_string_scan_choices[];
extern const size_t rfi_string_scan_choice_count;

extern const string_scan_loops *rfi_string_scan; /* the first that runs here */

#endif
