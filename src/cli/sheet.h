/* A contact sheet: the images of some samples, in a grid, as one PNG. */
#ifndef RF_CLI_SHEET_H
#define RF_CLI_SHEET_H

#include <ringfeed.h>

typedef struct sheet sheet;

/* It draws the first field that is shaped like an image, and fails if there is none. */
sheet *sheet_open(const rf_source_info *info, uint64_t cells);
void sheet_add(sheet *s, const rf_batch *batch, size_t row);
void sheet_write(const sheet *s, const char *path, bool replace);

/* Accepts NULL. */
void sheet_close(sheet *s);

#endif
