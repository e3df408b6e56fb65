#include "plot.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/number.h"
#include "cli/common/console.h"
#include "escape.h"

/* In pixels. Text is laid out from a generous mean width of a character, since the viewer chooses the font. */
enum { WIDTH = 1020, LEFT = 78, RIGHT = 24, GAP = 28, PANEL_HEIGHT = 340, LINE = 20, CHARACTER = 7, SWATCH = 44 };

#define INK "#222"
#define PALE_INK "#555"

typedef struct {
    bool log;
    double least, most; /* values */
    double from, to;    /* their places on the page */
} axis;

/* Okabe and Ito's colours, which colour-blind readers can tell apart. */
static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"};

/* Hollow and of different outlines, so that points in one place can all be seen. */
static const char *const markers[] = {"m-6,0a6,6 0 1,0 12,0a6,6 0 1,0 -12,0", "m-4,-4h8v8h-8z", "m0,-6l5.5,9.5h-11z",
                                      "m-4,-4l8,8m0,-8l-8,8", "m0,-6l6,6l-6,6l-6,-6z"};

static const char *colour_of(const series *s)
{
    return s->look == GREY ? PALE_INK : colours[s->look % COUNT_OF(colours)];
}

series *plot_add_series(figure *f, size_t panel, size_t look, bool band)
{
    f->series = allocated(reallocarray(f->series, f->series_count + 1, sizeof *f->series));
    f->series[f->series_count] = (series){.panel = panel, .look = look, .band = band};
    return &f->series[f->series_count++];
}

void plot_add_point(series *s, double x, double y)
{
    size_t at = s->x.count++;

    for (s->y.count++; at > 0 && s->x.values[at - 1] > x; at--) {
        s->x.values[at] = s->x.values[at - 1];
        s->y.values[at] = s->y.values[at - 1];
    }
    s->x.values[at] = x;
    s->y.values[at] = y;
}

/* A linear axis starts at 0. A logarithmic one takes in 1, and draws 0 at its start. */
static axis fit_axis(const figure *f, bool vertical)
{
    axis a = {.log = vertical ? f->log_y : f->log_x, .least = 1, .most = 0};

    for (size_t i = 0; i < f->series_count; i++) {
        const list *points = vertical ? &f->series[i].y : &f->series[i].x;

        for (size_t j = 0; j < points->count; j++) {
            a.least = points->values[j] > 0 ? fmin(a.least, points->values[j]) : a.least;
            a.most = fmax(a.most, points->values[j]);
        }
    }

    if (!a.log)
        return (axis){.most = a.most > 0 ? a.most : 1};

    /* Reaching a tick that is just above the highest point makes that point easy to read. */
    a.most = fmax(fmax(a.most, exp2(round(log2(a.most)))), 2 * a.least);
    return a;
}

static double place(const axis *a, double value)
{
    const double share = a->log ? log(fmax(value / a->least, 1)) / log(a->most / a->least) : value / a->most;

    return a->from + share * (a->to - a->from);
}

/* Ticks are powers of two, or multiples of 1, 2 or 5 times a power of ten that is at least `finest`. */
static double tick(const axis *a, int index, double finest)
{
    if (a->log)
        return exp2(ceil(log2(a->least)) + index);

    const double rough = fmax(a->most / 8, finest), unit = pow(10, floor(log10(rough)));
    return index * unit * (rough <= unit ? 1 : rough <= 2 * unit ? 2 : rough <= 5 * unit ? 5 : 10);
}

static void draw_text(FILE *svg, double x, double y, const char *attributes, const char *text)
{
    fprintf(svg, "<text x='%.1f' y='%.1f' %s>", x, y, attributes);
    write_xml_text(svg, text);
    fputs("</text>\n", svg);
}

static void draw_tick_label(FILE *svg, double x, double y, const char *attributes, double value)
{
    const double unit = value >= 1e6 ? 1e6 : value >= 1e4 ? 1e3 : 1;
    char label[32];

    snprintf(label, sizeof label, "%.4g%s", value / unit, unit == 1e6 ? "M" : unit == 1e3 ? "k" : "");
    draw_text(svg, x, y, attributes, label);
}

/* Breaks at spaces where it can, and returns the y below the last line. Without `svg` it only measures. */
static double draw_paragraph(FILE *svg, double y, int character, const char *attributes, const char *text)
{
    const size_t room = (size_t)((WIDTH - LEFT - RIGHT) / character);
    char line[WIDTH];

    while (*text) {
        size_t length = strnlen(text, room);
        const char *space = text[length] ? memrchr(text + 1, ' ', length) : NULL;

        if (space)
            length = (size_t)(space - text);
        while (length > 1 && (text[length] & 0xC0) == 0x80)
            length--;
        snprintf(line, sizeof line, "%.*s", (int)length, text);
        if (svg)
            draw_text(svg, LEFT, y, attributes, line);
        text += length + strspn(text + length, " ");
        y += LINE;
    }
    return y;
}

static void begin_line(FILE *svg, const series *s)
{
    fprintf(svg, "<polyline fill='none' stroke='%s' stroke-linejoin='round' stroke-linecap='round' %s points='",
            colour_of(s), s->band ? "stroke-width='9' stroke-opacity='0.22'" : "stroke-width='1.5'");
}

static void draw_marker(FILE *svg, const series *s, double x, double y)
{
    if (!s->band)
        fprintf(svg, "<path d='M%.1f,%.1f%s' fill='none' stroke='%s' stroke-width='1.8'/>\n", x, y,
                markers[s->look % COUNT_OF(markers)], colour_of(s));
}

static void draw_series(FILE *svg, const series *s, const axis *x, const axis *y)
{
    begin_line(svg, s);
    for (size_t i = 0; i < s->x.count; i++)
        fprintf(svg, "%.1f,%.1f ", place(x, s->x.values[i]), place(y, s->y.values[i]));
    fputs("'/>\n", svg);
    for (size_t i = 0; i < s->x.count; i++)
        draw_marker(svg, s, place(x, s->x.values[i]), place(y, s->y.values[i]));
}

/* Like draw_paragraph(). */
static double draw_legend(FILE *svg, double y, const figure *f)
{
    double x = LEFT;

    for (const series *s = f->series; s < f->series + f->series_count; s++) {
        const double width = SWATCH + (double)strlen(s->label) * CHARACTER + 12;

        if (!s->label[0])
            continue;
        if (x + width > WIDTH) {
            x = LEFT;
            y += LINE;
        }
        if (svg) {
            begin_line(svg, s);
            fprintf(svg, "%.1f,%.1f %.1f,%.1f'/>\n", x + 4, y - 4, x + 34, y - 4);
            draw_marker(svg, s, x + 19, y - 4);
            draw_text(svg, x + SWATCH, y, "", s->label);
        }
        x += width;
    }
    return y + LINE;
}

static void draw_panel(FILE *svg, const figure *f, size_t panel, double top)
{
    const double width = (double)(WIDTH - LEFT - RIGHT + GAP) / (double)f->panel_count - GAP;
    const double left = LEFT + (double)panel * (width + GAP), bottom = top + PANEL_HEIGHT;
    axis x = fit_axis(f, false), y = fit_axis(f, true);
    double value;

    x.from = left + 20, x.to = left + width - 20;
    y.from = bottom - 20, y.to = top + 20;

    draw_text(svg, left, top - 27, "font-size='15' font-weight='bold'", f->panels[panel].title);
    draw_text(svg, left, top - 9, "fill='" PALE_INK "'", f->panels[panel].subtitle);
    for (int i = 0; (value = tick(&y, i, 0)) <= y.most; i++) {
        /* On a scale of ratios, 1 is the line to compare with. */
        fprintf(svg, "<path d='M%.1f,%.1fh%.1f' stroke='%s'/>\n", left, place(&y, value), width,
                y.log && value == 1 ? "#888" : "#e4e4e4");
        if (panel == 0)
            draw_tick_label(svg, left - 8, place(&y, value) + 4, "text-anchor='end'", value);
    }
    for (int i = 0; (value = tick(&x, i, 1)) <= x.most; i++) {
        fprintf(svg, "<path d='M%.1f,%.1fv5' stroke='#888'/>\n", place(&x, value), bottom);
        draw_tick_label(svg, place(&x, value), bottom + 20, "text-anchor='middle'", value);
    }
    fprintf(svg, "<rect x='%.1f' y='%.1f' width='%.1f' height='%d' fill='none' stroke='#bbb'/>\n", left, top, width,
            PANEL_HEIGHT);
    draw_text(svg, left + width / 2, bottom + 40, "text-anchor='middle'", f->x_label);

    for (size_t i = 0; i < f->series_count; i++)
        if (f->series[i].panel == panel && f->series[i].x.count)
            draw_series(svg, &f->series[i], &x, &y);
}

/* Returns the height of it all. Without `svg` it only measures. */
static double draw_figure(FILE *svg, const figure *f)
{
    double y = draw_paragraph(svg, 34, 11, "font-size='18' font-weight='bold'", f->title);

    y = draw_legend(svg, y + 10, f) + (f->panels[0].title[0] ? 48 : 0);
    if (svg) {
        for (size_t panel = 0; panel < f->panel_count; panel++)
            draw_panel(svg, f, panel, y);
        draw_text(svg, -(y + PANEL_HEIGHT / 2.0), 24, "transform='rotate(-90)' text-anchor='middle'", f->y_label);
    }
    return draw_paragraph(svg, y + PANEL_HEIGHT + 72, CHARACTER, "fill='" PALE_INK "'", f->caption);
}

static FILE *open_file(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);

    if (!file)
        fail("--plot: cannot write %s: %s", path, strerror(errno));
    return file;
}

void plot_check_path(const char *path)
{
    if (!path)
        return;

    /* A run that is interrupted leaves an earlier plot as it was, and no empty one. */
    FILE *created = fopen(path, "wxe");
    fclose(created ? created : open_file(path, "ae"));
    if (created)
        unlink(path);
}

void plot_write(figure *f, const char *path)
{
    if (path) {
        FILE *svg = open_file(path, "we");
        const double height = draw_figure(NULL, f);

        fprintf(svg,
                "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%.0f' viewBox='0 0 %d %.0f' "
                "font-family='Helvetica, Arial, sans-serif' font-size='13' fill='" INK "'>\n"
                "<rect width='100%%' height='100%%' fill='white'/>\n",
                WIDTH, height, WIDTH, height);
        draw_figure(svg, f);
        fputs("</svg>\n", svg);

        const bool damaged = ferror(svg);
        if (fclose(svg) != 0 || damaged)
            fail("--plot: cannot write %s: %s", path, strerror(errno));
    }
    free(f->series);
}
