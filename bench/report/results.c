#include "results.h"

#include <assert.h>
#include <math.h>
#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cJSON.h>

#include "../rig/processes.h"
#include "cli/common/console.h"
#include "escape.h"

enum { MAX_COLUMNS = 16, NUMBER_SIZE = 48 };

struct results {
    results_format format;
    const column *columns;
    size_t next_column;
    cJSON *root, *rows, *row;
    cJSON *notes; /* the paragraphs under the table */
};

static void add(cJSON *object, const char *name, cJSON *value)
{
    if (!cJSON_AddItemToObject(object, name, value))
        fail("out of memory");
}

static cJSON *make_text(const char *text)
{
    if (!text)
        return cJSON_CreateNull();

    char *clean = printable(text);
    cJSON *value = cJSON_CreateString(clean);
    free(clean);
    return value;
}

/* Digits past the seventh are noise, except in a count. */
static cJSON *make_number(double value)
{
    char digits[NUMBER_SIZE];

    if (!isfinite(value))
        return cJSON_CreateNull();
    snprintf(digits, sizeof digits, "%.7g", value);
    return cJSON_CreateNumber(value == floor(value) ? value : strtod(digits, NULL));
}

static cJSON *describe_machine(void)
{
    cJSON *machine = allocated(cJSON_CreateObject());
    struct utsname system = {0};
    cpu_set_t usable;
    char model[128];

    uname(&system);
    add(machine, "cpu", make_text(proc_field("/proc/cpuinfo", "model name", model, sizeof model) ? model : NULL));
    add(machine, "architecture", make_text(system.machine));
    add(machine, "cpus", make_number(sched_getaffinity(0, sizeof usable, &usable) ? (double)NAN : CPU_COUNT(&usable)));
    add(machine, "memory_bytes", make_number((double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE)));
    add(machine, "kernel", make_text(system.release));
    add(machine, "ringfeed", make_text(rf_version()));
    return machine;
}

results *results_open(results_format format, const char *rows_name, const column *columns)
{
    if (format.json && format.csv)
        fail_usage("give --json or --csv, not both");

    results *r = allocated(malloc(sizeof *r));
    *r = (results){.format = format,
                   .columns = columns,
                   .root = allocated(cJSON_CreateObject()),
                   .rows = cJSON_CreateArray(),
                   .notes = allocated(cJSON_CreateArray())};
    add(r->root, "machine", describe_machine());
    add(r->root, rows_name, r->rows);
    return r;
}

static void add_cell(results *r, cJSON *value)
{
    assert(r->next_column < MAX_COLUMNS);
    if (r->next_column == 0) {
        r->row = allocated(cJSON_CreateObject());
        cJSON_AddItemToArray(r->rows, r->row);
    }
    add(r->row, r->columns[r->next_column++].name, value);
    if (!r->columns[r->next_column].name)
        r->next_column = 0;
}

void results_text(results *r, const char *text)
{
    add_cell(r, make_text(text));
}

void results_number(results *r, double value)
{
    add_cell(r, make_number(value));
}

void results_bool(results *r, bool value)
{
    add_cell(r, cJSON_CreateBool(value));
}

void results_total(results *r, const char *name, double value)
{
    add(r->root, name, make_number(value));
}

void results_label(results *r, const char *name, const char *text)
{
    add(r->root, name, make_text(text));
}

void results_note(results *r, const char *name, const char *format, ...)
{
    char text[4096];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    cJSON_AddItemToArray(r->notes, allocated(make_text(text)));
    if (name)
        add(r->root, name, make_text(text));
    if (name && r->format.csv)
        remark("%s", text);
}

static const char *table_text(const cJSON *cell, const column *c, char number[NUMBER_SIZE])
{
    if (cJSON_IsString(cell))
        return cell->valuestring;
    if (cJSON_IsBool(cell))
        return cJSON_IsTrue(cell) ? "yes" : "no";
    if (!cJSON_IsNumber(cell))
        return "-";

    if (c->decimals == AS_IS && fabs(cell->valuedouble) < 100)
        snprintf(number, NUMBER_SIZE, "%.3g", cell->valuedouble);
    else
        snprintf(number, NUMBER_SIZE, "%.*f", c->decimals == AS_IS ? 0 : c->decimals, cell->valuedouble);
    return number;
}

/* A negative width aligns to the left. */
static void print_aligned(const results *r, size_t index, int width, const char *text)
{
    const bool last = !r->columns[index + 1].name;

    printf("%*s%s", last && width < 0 ? 0 : width, text, last ? "\n" : "  ");
}

static int column_width(const results *r, const column *c)
{
    size_t width = strlen(c->name);
    bool has_text = false;

    for (const cJSON *row = r->rows->child; row; row = row->next) {
        const cJSON *cell = cJSON_GetObjectItemCaseSensitive(row, c->name);
        char number[NUMBER_SIZE];
        const size_t length = strlen(table_text(cell, c, number));

        width = length > width ? length : width;
        has_text |= cJSON_IsString(cell);
    }
    return has_text ? -(int)width : (int)width;
}

static void print_table(const results *r)
{
    int widths[MAX_COLUMNS] = {0};
    char number[NUMBER_SIZE];

    for (size_t i = 0; r->columns[i].name; i++) {
        widths[i] = column_width(r, &r->columns[i]);
        print_aligned(r, i, widths[i], r->columns[i].name);
    }
    for (const cJSON *row = r->rows->child; row; row = row->next) {
        size_t i = 0;
        for (const cJSON *cell = row->child; cell; cell = cell->next, i++)
            print_aligned(r, i, widths[i], table_text(cell, &r->columns[i], number));
    }
    for (const cJSON *note = r->notes->child; note; note = note->next)
        printf("%s%s\n", note == r->notes->child ? "\n" : "", note->valuestring);
}

static void print_csv(const results *r)
{
    for (const column *c = r->columns; c->name; c++)
        printf("%s%c", c->name, c[1].name ? ',' : '\n');
    for (const cJSON *row = r->rows->child; row; row = row->next) {
        for (const cJSON *cell = row->child; cell; cell = cell->next) {
            if (cJSON_IsString(cell))
                write_csv_text(stdout, cell->valuestring);
            else if (cJSON_IsNumber(cell))
                printf("%.15g", cell->valuedouble);
            else if (cJSON_IsBool(cell))
                fputs(cJSON_IsTrue(cell) ? "true" : "false", stdout);
            putchar(cell->next ? ',' : '\n');
        }
    }
}

static void print_json(const results *r)
{
    char *text = allocated(cJSON_Print(r->root));

    puts(text);
    cJSON_free(text);
}

void results_close(results *r)
{
    progress_clear();
    if (r->format.json)
        print_json(r);
    else if (r->format.csv)
        print_csv(r);
    else
        print_table(r);
    cJSON_Delete(r->root);
    cJSON_Delete(r->notes);
    free(r);
}
