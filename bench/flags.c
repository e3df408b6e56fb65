#include "flags.h"

#include <assert.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "console.h"

enum { MAX_FLAGS = 24, HELP = 256, VERSION, FIRST_FLAG };

void print_version(void)
{
    printf("loaderbench %s\n", rf_version());
}

static void print_help(const syntax *command)
{
    printf("Usage: %s\n\n%s\n\nOptions:\n", command->usage, command->about);
    for (const flag *f = command->flags; f->name; f++) {
        const int width = printf("  %s%s %s", f->name[1] ? "--" : "-", f->name, f->value_name ? f->value_name : "");
        printf("%*s%s\n", 24 - width, "", f->help);
    }
    printf("  %-22sshow this help\n  %-22sshow the version\n\nExamples:\n%s", "--help", "--version", command->examples);
}

static double parse_number(const flag *f, const char *text, bool whole)
{
    char *end;
    const double value = strtod(text, &end);

    if (end == text || *end || !(value >= f->least && value <= f->most) || (whole && value != floor(value)))
        fail_usage("--%s: expected a %snumber from %.15g to %.15g, found '%s'", f->name, whole ? "whole " : "",
                   f->least, f->most, text);
    return value;
}

static double parse_choice(const flag *f, const char *text)
{
    char known[256] = "";

    for (size_t i = 0; f->choices[i]; i++) {
        const size_t used = strlen(known);

        if (strcmp(text, f->choices[i]) == 0)
            return (double)i;
        snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", f->choices[i]);
    }
    fail_usage("--%s: expected one of %s, found '%s'", f->name, known, text);
}

static void append(const flag *f, list *items, double value)
{
    for (size_t i = 0; i < items->count; i++)
        if (items->values[i] == value)
            return;
    if (items->count == LIST_CAPACITY)
        fail_usage("--%s: expected at most %d values", f->name, LIST_CAPACITY);
    items->values[items->count++] = value;
}

static void append_range(const flag *f, list *items, char *text)
{
    char *dash = *text ? strchr(text + 1, '-') : NULL;

    if (dash)
        *dash = '\0';

    const uint64_t first = (uint64_t)parse_number(f, text, true);
    const uint64_t last = dash ? (uint64_t)parse_number(f, dash + 1, true) : first;
    if (dash && last < first)
        fail_usage("--%s: the range %s-%s runs backwards", f->name, text, dash + 1);
    for (uint64_t value = first; value <= last; value++)
        append(f, items, (double)value);
}

static void parse_list(const flag *f, list *items, char *text)
{
    items->count = 0;
    for (char *item; (item = strsep(&text, ","));) {
        if (f->wholes)
            append_range(f, items, item);
        else
            append(f, items, f->chosen ? parse_choice(f, item) : parse_number(f, item, false));
    }
}

static void apply(const flag *f, char *value)
{
    if (f->present)
        *f->present = true;
    else if (f->whole)
        *f->whole = (uint64_t)parse_number(f, value, true);
    else if (f->number)
        *f->number = parse_number(f, value, false);
    else if (f->text)
        *f->text = value;
    else if (f->each)
        f->each(f->context, value);
    else
        parse_list(f, f->wholes ? f->wholes : f->numbers ? f->numbers : f->chosen, value);
}

noreturn static void refuse(int code, const char *word)
{
    if (code == ':')
        fail_usage("%s needs a value", word);
    if (optopt >= HELP)
        fail_usage("%.*s takes no value", (int)strcspn(word, "="), word);
    if (optopt)
        fail_usage("unknown option -%c", optopt);
    fail_usage("unknown option %s", word);
}

/* Puts the table in the forms that getopt_long() takes. Both arrays start out zeroed. */
static void describe_flags(const flag *flags, char *letters, struct option *options)
{
    letters = stpcpy(letters, ":h");
    *options++ = (struct option){.name = "help", .val = HELP};
    *options++ = (struct option){.name = "version", .val = VERSION};
    for (int i = 0; flags[i].name; i++) {
        assert(i < MAX_FLAGS);
        if (flags[i].name[1])
            *options++ = (struct option){.name = flags[i].name, .has_arg = !flags[i].present, .val = FIRST_FLAG + i};
        else
            letters = stpcpy(stpcpy(letters, flags[i].name), ":");
    }
}

static const flag *find_flag(const flag *flags, int code)
{
    for (int i = 0; flags[i].name; i++)
        if (code == (flags[i].name[1] ? FIRST_FLAG + i : flags[i].name[0]))
            return &flags[i];
    return NULL;
}

int flags_parse(const syntax *command, int argc, char **argv)
{
    struct option options[MAX_FLAGS + 3] = {0};
    char letters[2 * MAX_FLAGS + 3] = "";

    describe_flags(command->flags, letters, options);
    for (int code; (code = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
        const flag *f = find_flag(command->flags, code);

        if (f) {
            apply(f, optarg);
            continue;
        }
        if (code == HELP || code == 'h')
            print_help(command);
        else if (code == VERSION)
            print_version();
        else
            refuse(code, argv[optind - 1]);
        exit(EXIT_SUCCESS);
    }
    if (optind < argc && !command->takes_operands)
        fail_usage("unexpected argument '%s'", argv[optind]);
    return optind;
}
