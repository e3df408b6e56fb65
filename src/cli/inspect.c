/* ringfeed inspect: what the data is, for a person to read. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "cli/print.h"
#include "cli/progress.h"
#include "cli/rows.h"
#include "cli/sheet.h"

static const char help[] = "Usage: ringfeed inspect DATA... [OPTION]...\n"
                           "Shows the format, the fields, the count, how many workers the data can keep busy and\n"
                           "the first samples. DATA is as for `ringfeed cat`.\n"
                           "\n"
                           "  -o KEY=VALUE     an option of the format; VALUE is JSON, or else a string\n"
                           "  --limit N        show N samples (default: 3, or 36 with --sheet)\n"
                           "  --sheet FILE     draw their pictures, as a training loop gets them, in one PNG\n"
                           "  --replace        let an earlier FILE give way\n"
                           "  --count          count the samples of a stream, even if it has over 64 MB\n"
                           "  --shuffle, --seed N, --epoch N, --on-error fail|skip, --workers N\n"
                           "                   as for `ringfeed cat`\n"
                           "\n"
                           "Examples:\n"
                           "  ringfeed inspect train.parquet\n"
                           "  ringfeed inspect photos/ -o crop=random_resized -o size=224 --shuffle --sheet crops.png\n"
                           "\n"
                           "See ringfeed(1).\n";

enum { MOST_BYTES_TO_COUNT = 64000000, VALUE_WIDTH = 72, MOST_CLASSES = 10 };

static void print_origin(const rf_origin *o)
{
    printf("format       %s%s\n", o->format, o->snapshot ? ", by a manifest" : "");
    if (o->bytes == RF_UNKNOWN)
        printf("files        %" PRIu64 ", with a pipe\n", o->files);
    else
        printf("files        %" PRIu64 " (%s)\n", o->files, spell_size(o->bytes).text);
    if (strcmp(o->compression, "none") != 0)
        printf("compression  %s\n", o->compression);
}

static bool is_small(const data_arguments *data)
{
    uint64_t total = 0;

    for (size_t i = 0; i < data->origin_count && total <= MOST_BYTES_TO_COUNT; i++)
        total = data->origins[i].bytes == RF_UNKNOWN ? RF_UNKNOWN : total + data->origins[i].bytes;
    return total <= MOST_BYTES_TO_COUNT;
}

static int print_count(const command_line *a, rf_source *source)
{
    const rf_source_info *info = rf_source_describe(source);
    rf_task task = a->task;
    progress p = {0};
    rf_error error;

    if (info->length != RF_UNKNOWN) {
        printf("samples      %" PRIu64 "\n", info->length);
        return EXIT_SUCCESS;
    }
    if (!info->replayable || (!arguments_have(a, FLAG_COUNT) && !is_small(&a->data))) {
        printf("samples      not known%s\n", info->replayable ? "; --count reads them all" : "");
        return EXIT_SUCCESS;
    }
    progress_follow(&p, &task);
    if (rf_verify(source, &task, &error) != RF_OK && p.faults == 0)
        return report_error(&error);
    progress_clear();
    printf("samples      %" PRIu64 ", counted by reading", p.done);
    if (p.faults)
        printf(", and %" PRIu64 " fault%s that `ringfeed verify` lists", p.faults, plural(p.faults));
    putchar('\n');
    return EXIT_SUCCESS;
}

static void print_style(const rf_source_info *info)
{
    printf("style        %s\n", !info->iterable ? "map" : info->replayable ? "iterable" : "iterable, once");
    if (info->parts)
        printf("parts        %" PRIu64 "\n", info->parts);
    if (info->max_shards == RF_UNLIMITED)
        puts("workers      any number");
    else if (info->max_shards == 1)
        puts("workers      1 can read it; `ringfeed pack` would split it");
    else
        printf("workers      up to %" PRIu64 " can read it, over all ranks\n", info->max_shards);
    printf("fingerprint  %s\n", info->fingerprint);
}

static void print_classes(const rf_field *field)
{
    const char *const *names = field->classes;
    size_t count = 0;

    if (!names)
        return;
    while (names[count])
        count++;
    printf("classes      %zu:", count);
    for (size_t i = 0; i < count && i < MOST_CLASSES; i++) {
        putchar(' ');
        print_string(stdout, names[i], strlen(names[i]));
    }
    puts(count > MOST_CLASSES ? " ..." : "");
}

/* Begins a line with a field's name, in a column. */
static void print_name(const rf_field *fields, size_t count, size_t index)
{
    size_t width = 10;

    for (size_t i = 0; i < count; i++)
        if (strlen(fields[i].name) > width && strlen(fields[i].name) <= 32)
            width = strlen(fields[i].name);
    fputs("  ", stdout);
    for (const char *at = fields[index].name; *at; at++) {
        putchar((unsigned char)*at < ' ' ? '?' : *at);
        width -= width && (*at & 0xC0) != 0x80;
    }
    printf("%*s ", (int)width, "");
}

static void print_fields(const rf_source_info *info)
{
    puts("fields");
    for (size_t i = 0; i < info->field_count; i++) {
        const rf_field *f = &info->fields[i];

        print_name(info->fields, info->field_count, i);
        fputs(f->json ? "json" : rf_dtype_name(f->dtype), stdout);
        for (int d = 0; d < f->ndim; d++) {
            if (f->shape[d] == RF_VARIABLE)
                fputs("[?]", stdout);
            else
                printf("[%" PRId64 "]", f->shape[d]);
        }
        printf("%s%s\n", f->padded ? ", padded" : "", f->nullable ? ", nullable" : "");
    }
}

/* A value's beginning, cut between two characters. */
static void print_brief(const rf_batch *batch, size_t field, size_t row)
{
    char text[2 * VALUE_WIDTH] = {0};
    FILE *to = fmemopen(text, sizeof text - 1, "w");
    int size = VALUE_WIDTH;

    if (to) {
        print_value(to, batch, field, row);
        fclose(to);
    }
    while (size > 0 && (text[size] & 0xC0) == 0x80)
        size--;
    printf("%.*s%s\n", size, text, text[size] ? "..." : "");
}

typedef struct {
    uint64_t shown;
    sheet *sheet; /* or NULL */
} gallery;

static void show_row(void *context, const rf_batch *batch, size_t row)
{
    gallery *g = context;
    size_t count;
    const rf_field *fields = rf_batch_fields(batch, &count);

    printf("sample %" PRIu64 "\n", g->shown++);
    for (size_t i = 0; i < count; i++) {
        print_name(fields, count, i);
        print_brief(batch, i, row);
    }
    if (g->sheet)
        sheet_add(g->sheet, batch, row);
}

static int show_samples(const command_line *a, rf_source *source)
{
    const uint64_t limit = arguments_have(a, FLAG_LIMIT) ? a->limit : a->output ? 36 : 3;
    rf_options options = a->loading;
    gallery g = {0};
    int status = a->output ? sheet_open(&g.sheet, rf_source_describe(source), limit) : EXIT_SUCCESS;

    options.batch_size = 1;
    if (!arguments_have(a, FLAG_WORKERS))
        options.workers = 0;
    if (status == EXIT_SUCCESS)
        status = visit_rows(source, options, limit, show_row, &g);
    if (status == EXIT_SUCCESS && g.sheet)
        status = sheet_write(g.sheet, a->output, a->task.replace);
    sheet_close(g.sheet);
    return status;
}

static int run(command_line *a)
{
    rf_source *source = NULL;
    int status = data_inspect(&a->data, &source);

    for (size_t i = 0; status == EXIT_SUCCESS && i < a->data.origin_count; i++)
        print_origin(&a->data.origins[i]);
    if (status == EXIT_SUCCESS && (status = print_count(a, source)) == EXIT_SUCCESS) {
        print_style(rf_source_describe(source));
        for (size_t i = 0; i < rf_source_describe(source)->field_count; i++)
            print_classes(&rf_source_describe(source)->fields[i]);
        print_fields(rf_source_describe(source));
        status = show_samples(a, source);
    }
    rf_source_close(source);
    return status;
}

const command inspect_command = {.name = "inspect",
                                 .summary = "show the format, fields, count, parts and first samples",
                                 .help = help,
                                 .flags = FLAGS_OF_ORDER | FLAG_BIT(FLAG_WORKERS) | FLAG_BIT(FLAG_ON_ERROR) |
                                          FLAG_BIT(FLAG_LIMIT) | FLAG_BIT(FLAG_COUNT) | FLAG_BIT(FLAG_SHEET) |
                                          FLAG_BIT(FLAG_REPLACE),
                                 .run = run};
