#include "cli/common/help.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common/console.h"

enum { HELP_COLUMN = 24, LINE_WIDTH = 80 };

RF_PRINTF(2, 3) static void add(phrase *p, const char *format, ...)
{
    const size_t used = strlen(p->text);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(p->text + used, sizeof p->text - used, format, arguments);
    va_end(arguments);
}

/* As the user would write it. */
static void add_value(phrase *p, const flag *f, double value)
{
    int unit = 0;

    for (; f->bytes && fmod(value, 1024) == 0 && fmod(value, 1000) != 0 && SIZE_UNITS[unit]; unit++)
        value /= 1024;
    if (f->choices)
        add(p, "%s", f->choices[(size_t)value]);
    else if (value == ANY_WHOLE)
        add(p, "%" PRIu64, UINT64_MAX);
    else
        add(p, "%.15g%.*s", value, unit > 0, &SIZE_UNITS[unit ? unit - 1 : 0]);
}

static void add_choices(phrase *p, const flag *f, const char *between, const char *before_last)
{
    for (size_t i = 0; f->choices[i]; i++)
        add(p, "%s%s", i == 0 ? "" : f->choices[i + 1] ? between : before_last, f->choices[i]);
}

phrase help_expected(const flag *f)
{
    phrase p = {""};

    if (f->choices) {
        add_choices(&p, f, ", ", " or ");
        return p;
    }
    if (f->bytes)
        add(&p, "bytes, such as 4096, 64K or 16M, from ");
    else
        add(&p, "%sa %snumber from ", f->integer_or_auto ? "auto or " : "", f->number || f->numbers ? "" : "whole ");
    add_value(&p, f, f->least);
    add(&p, " to ");
    add_value(&p, f, f->most);
    return p;
}

/* NaN unless the flag takes one number or choice. */
static double single_value(const flag *f)
{
    const int *integer = f->integer ? f->integer : f->integer_or_auto;

    if (integer)
        return *integer;
    return f->whole ? (double)*f->whole : f->number ? *f->number : f->choice ? (double)*f->choice : NAN;
}

static phrase default_of(const flag *f)
{
    const list *items = f->wholes ? f->wholes : f->numbers ? f->numbers : f->chosen;
    const double value = single_value(f);
    phrase p = {""};

    if (f->integer_or_auto && value == RF_AUTO)
        return (phrase){"auto"};
    if (f->chosen && !f->choices[f->chosen->count])
        return (phrase){"all"};
    if (f->choice || (value >= f->least && value <= f->most))
        add_value(&p, f, value);
    for (size_t i = 0; items && i < items->count; i++) {
        add(&p, "%s", i ? "," : "");
        add_value(&p, f, items->values[i]);
    }
    return p;
}

/* Continues a line that has reached `column`, and wraps it between words. */
static void print_wrapped(const char *text, int column)
{
    for (bool first = true; *text; first = false) {
        const int length = (int)strcspn(text, " ");

        if (first ? column + 2 > HELP_COLUMN : column + 1 + length > LINE_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s%.*s", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "", length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

static void print_flag(const flag *f)
{
    const char *separator = f->chosen ? "," : "|";
    const phrase usual = default_of(f);
    phrase head = {""}, body = {""};

    add(&head, "%s%s", f->name[1] ? "--" : "-", f->name);
    if (f->value_name)
        add(&head, " %s%s", f->value_name, f->integer_or_auto ? "|auto" : "");
    if (f->choices) {
        add(&head, " ");
        add_choices(&head, f, separator, separator);
    }
    add(&body, "%s", f->help);
    if (*usual.text)
        add(&body, " (default %s)", usual.text);
    print_wrapped(body.text, printf("  %s", head.text));
}

static void print_help(const syntax *command)
{
    printf("Usage: %s\n\n%s\n\nOptions:\n", command->usage, command->about);
    for (const flag *f = command->flags; f->name; f++)
        print_flag(f);
    print_flag(&(flag){"help", .help = "show this help"});
    print_flag(&(flag){"version", .help = "show the version"});
    printf("\nExamples:\n%s\nSee %s(1).\n", command->examples, console_tool());
}

bool help_is_asked(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

void help_print_version(void)
{
    printf("%s %s\n", console_tool(), rf_version());
}

void help_answer(const syntax *command, const char *word)
{
    if (help_is_asked(word))
        print_help(command);
    else if (strcmp(word, "--version") == 0)
        help_print_version();
    else
        return;
    output_finish();
    exit(EXIT_SUCCESS);
}
