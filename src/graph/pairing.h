/* A zip pairs folders by the order of their files, which need not be the same: 1.png sorts first, and 1_mask.png last.
 */
#ifndef RF_GRAPH_PAIRING_H
#define RF_GRAPH_PAIRING_H

#include <ringfeed.h>

typedef struct {
    enum { FILES_UNRELATED, FILES_LINE_UP, FILES_MISPAIRED } verdict;
    const char *files[2]; /* the first wrong pair. They last as long as the sources */
} file_pairing;

/* Compares the names of two sources' files, if each file is one sample. It fails only if memory runs out. */
rf_status rfi_pair_files(const rf_source *a, const rf_source *b, file_pairing *found, rf_error *error);

#endif
