/* Line charts in SVG: panels side by side, on shared axes. */
#ifndef LOADERBENCH_PLOT_H
#define LOADERBENCH_PLOT_H

#include "cli/common/flags.h"

#define GREY SIZE_MAX /* a look for what stands for every colour */

enum { MAX_PANELS = 3, LABEL_SIZE = 96 };

typedef struct {
    size_t panel;
    size_t look;            /* picks the colour and the marker */
    bool band;              /* a wide, pale line without markers, which stays visible under another */
    char label[LABEL_SIZE]; /* for the legend; may be empty */
    list x, y;
} series;

typedef struct {
    const char *title, *caption, *x_label, *y_label;
    bool log_x, log_y;
    size_t panel_count;
    struct {
        char title[LABEL_SIZE], subtitle[LABEL_SIZE];
    } panels[MAX_PANELS];
    size_t series_count;
    series *series;
} figure;

/* Fails now, rather than after a long run, if the file cannot be written. Both do nothing if `path` is NULL. */
void plot_check_path(const char *path);

/* Writes the figure, and frees its series. */
void plot_write(figure *f, const char *path);

/* The result is valid until the next is added. */
series *plot_add_series(figure *f, size_t panel, size_t look, bool band);

/* Points may come in any order. */
void plot_add_point(series *s, double x, double y);

#endif
