/*
 * This is not getopt_long(), which takes any prefix for a flag. So --epoch would pass for --epochs, and each new flag
 * could break a script.
 */
#include "cli/common/flags.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common/console.h"
#include "cli/common/help.h"

noreturn static void refuse_value(const flag *f, const char *text)
{
    fail_usage("--%s takes %s, not \"%s\"", f->name, help_expected(f).text, text);
}

/* Reads a decimal such as 12, 0.5 or 1e6, and returns what follows it. NaN if there is none. */
static const char *read_decimal(const char *text, double *value)
{
    char *end;

    *value = strtod(text, &end);
    if (end == text || (size_t)(end - text) > strspn(text, "0123456789.eE+-") || strchr("+-", *text))
        *value = NAN;
    return end;
}

double flags_read_size(const char *text)
{
    double value;
    const char *suffix = read_decimal(text, &value), *unit = strchr(SIZE_UNITS, toupper((unsigned char)*suffix));

    if (!*suffix)
        return value;
    if (!unit || (suffix[1] && strcmp(suffix + 1, "iB") != 0))
        return NAN;
    return ldexp(value, 10 * (int)(unit - SIZE_UNITS + 1));
}

static double parse_number(const flag *f, const char *text)
{
    double value;

    if (f->bytes)
        value = flags_read_size(text);
    else if (*read_decimal(text, &value))
        value = NAN;
    if (!(value >= f->least && value <= f->most))
        refuse_value(f, text);
    return value;
}

static uint64_t parse_whole(const flag *f, const char *text)
{
    const double value = parse_number(f, text);

    if (value != floor(value))
        refuse_value(f, text);
    if (value < 0x1p53)
        return (uint64_t)value;

    /* From here a double rounds, so only plain digits will do. */
    char *end;
    errno = 0;
    const uint64_t exact = strtoull(text, &end, 10);
    if (*end || errno)
        refuse_value(f, text);
    return exact;
}

static unsigned parse_choice(const flag *f, const char *text)
{
    for (unsigned i = 0; f->choices[i]; i++)
        if (strcmp(text, f->choices[i]) == 0)
            return i;
    refuse_value(f, text);
}

static void append(const flag *f, list *items, double value)
{
    for (size_t i = 0; i < items->count; i++)
        if (items->values[i] == value)
            return;
    if (items->count == LIST_CAPACITY)
        fail_usage("--%s takes at most %d values", f->name, LIST_CAPACITY);
    items->values[items->count++] = value;
}

static void append_range(const flag *f, list *items, char *text)
{
    char *dash = *text ? strchr(text + 1, '-') : NULL;

    if (dash)
        *dash = '\0';

    const uint64_t first = parse_whole(f, text), last = dash ? parse_whole(f, dash + 1) : first;
    if (dash && last < first)
        fail_usage("--%s takes ranges that rise, not \"%s-%s\"", f->name, text, dash + 1);
    for (uint64_t value = first; value <= last; value++)
        append(f, items, (double)value);
}

static void parse_list(const flag *f, list *items, const char *text)
{
    char *copy = allocated(strdup(text)), *rest = copy;

    items->count = 0;
    for (char *item; (item = strsep(&rest, ","));) {
        if (f->wholes)
            append_range(f, items, item);
        else
            append(f, items, f->chosen ? parse_choice(f, item) : parse_number(f, item));
    }
    free(copy);
}

static void apply(const flag *f, const char *value)
{
    if (f->whole)
        *f->whole = parse_whole(f, value);
    else if (f->integer)
        *f->integer = (int)parse_whole(f, value);
    else if (f->integer_or_auto)
        *f->integer_or_auto = strcmp(value, "auto") == 0 ? RF_AUTO : (int)parse_whole(f, value);
    else if (f->number)
        *f->number = parse_number(f, value);
    else if (f->choice)
        *f->choice = parse_choice(f, value);
    else if (f->text)
        *f->text = value;
    else if (f->each)
        f->each(f->context, value);
    else
        parse_list(f, f->wholes ? f->wholes : f->numbers ? f->numbers : f->chosen, value);
}

/* Sets `*value` to what is joined to the name, as in --seed=1 and -omode=map, or to NULL. */
static const flag *find_flag(const flag *flags, const char *word, const char **value)
{
    const bool is_long = word[1] == '-';
    const char *name = word + 1 + is_long;
    const size_t length = is_long ? strcspn(name, "=") : 1;

    *value = name[length] ? name + length + is_long : NULL;
    for (const flag *f = flags; f->name; f++)
        if (strlen(f->name) == length && strncmp(f->name, name, length) == 0 && is_long == (length > 1))
            return f;
    fail_usage("there is no option %.*s", (int)strcspn(word, "="), word);
}

/* Returns how many of the words it takes. They end with NULL. */
static int take_flag(const flag *flags, char *const *words)
{
    const char *value;
    const flag *f = find_flag(flags, words[0], &value);
    const bool is_switch = !f->value_name && !f->choices, joined = value != NULL;

    if (f->given)
        *f->given = true;
    if (is_switch && joined)
        fail_usage("--%s takes no value", f->name);
    if (is_switch)
        return 1;
    if (!joined)
        value = words[1];

    /* A flag is far likelier to follow a forgotten value than to be the name of a file. */
    if (!value || !*value || (!joined && strncmp(value, "--", 2) == 0))
        fail_usage("%s%s needs a value", f->name[1] ? "--" : "-", f->name);
    apply(f, value);
    return joined ? 1 : 2;
}

size_t flags_parse(const syntax *command, int argc, char **argv)
{
    bool past_flags = false;
    size_t operands = 0;

    /* First, so that the help shows the defaults, and so that no mistake is in its way. */
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        help_answer(command, argv[i]);

    for (int i = 1; i < argc;) {
        if (past_flags || argv[i][0] != '-' || !argv[i][1]) {
            argv[++operands] = argv[i++];
        } else if (strcmp(argv[i], "--") == 0) {
            past_flags = true;
            i++;
        } else {
            i += take_flag(command->flags, argv + i);
        }
    }
    if (operands && !command->takes_operands)
        fail_usage("%s takes only options, not \"%s\"", argv[0], argv[1]);
    return operands;
}
