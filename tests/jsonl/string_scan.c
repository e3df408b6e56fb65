/* Each processor's loops over the text of a string, against answers that are worked out a character at a time. */
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/number.h"
#include "base/utf8.h"
#include "loaders/jsonl/json.h"
#include "support/suite.h"
#include "support/watch.h"

enum { BLOCK = 64, MOST_TEXT = 2000 }; /* no loop takes more than a block at once */

typedef struct {
    const char *written, *meant;
} piece;

static const piece pieces[] = {
    {"n", "n"},
    {"\\n", "\n"},
    {"\\\"", "\""},
    {"\\\\", "\\"},
    {"\\t", "\t"},
    {"\\/", "/"},
    {"\\u0022", "\""},
    {"\\ud83d\\ude00", "\xF0\x9F\x98\x80"},
    {"\x7F", "\x7F"},
    {"\xC3\xA9", "\xC3\xA9"},
    {"\xE0\xA8\x8A", "\xE0\xA8\x8A"},
    {"\xED\x9F\xBF", "\xED\x9F\xBF"},
    {"\xF0\x9F\x98\x80", "\xF0\x9F\x98\x80"},
};

static json_parser parser = {.max_depth = 1};

/* Where the processor lacks those loops, the next best are tested again. */
static void choose_loops(int first)
{
    for (rfi_string_scan = &rfi_string_scan_choices[first]; !rfi_string_scan->runs_here();)
        rfi_string_scan++;
}

/* A copy with just the slack that a line has, so that the sanitizers see any read past it. */
static char *as_line(const char *text, size_t size)
{
    char *line = malloc(size + 1 + JSON_SLACK);

    memset(mempcpy(line, text, size), '\n', 1 + JSON_SLACK);
    return line;
}

static void require_meaning(const char *written, const char *meant)
{
    char *line = as_line(written, strlen(written)), *found = malloc(strlen(written) + JSON_SLACK);
    const json_value *v;

    require_msg(rfi_json_parse(&parser, line, strlen(written), &v, NULL) == RF_OK, "%s is refused", written);
    require_msg(v->escaped == (strchr(written, '\\') != NULL), "%s is marked wrongly", written);
    require_msg(rfi_json_string(v, found) == strlen(meant) && memcmp(found, meant, strlen(meant)) == 0, "%s is misread",
                written);
    free(line);
    free(found);
}

START_TEST(any_mixture_of_pieces_means_what_each_does)
{
    choose_loops(_i);
    for (uint64_t seed = 0; seed < 20000; seed++) {
        const uint64_t count = hash_pair(seed, 1000) % 150, kinds = 1 + hash_pair(seed, 1001) % COUNT_OF(pieces);
        char written[MOST_TEXT] = "\"", meant[MOST_TEXT] = "", *w = written + 1, *m = meant;

        for (uint64_t i = 0; i < count; i++) {
            const uint64_t draw = hash_pair(seed, i);
            const piece *p = &pieces[draw % (1 + seed % 8) ? 0 : (draw >> 32) % kinds];

            w = stpcpy(w, p->written);
            m = stpcpy(m, p->meant);
        }
        *w = '"';
        require_meaning(written, meant);
    }
}
END_TEST

/* The column of the fault in a string that holds `inner` after `before` letters, or 0 if it has none. */
static size_t fault_in(size_t before, const void *inner, size_t size)
{
    char text[3 * BLOCK];
    const json_value *v;
    rf_error error;

    memset(text, 'a', sizeof text);
    text[0] = text[sizeof text - 1] = '"';
    memcpy(text + 1 + before, inner, size);

    char *line = as_line(text, sizeof text);
    const rf_status status = rfi_json_parse(&parser, line, sizeof text, &v, &error);
    free(line);
    return status == RF_OK ? 0 : strtoul(error.message + strlen("column "), NULL, 10);
}

START_TEST(a_fault_is_found_wherever_it_lies)
{
    static const struct {
        const char *text;
        size_t fault;
    } faults[] = {{"\t", 0},      {"\\x", 0},          {"\\u12g", 0},       {"\\\\\\a", 2},         {"\\\xC3\xA9", 0},
                  {"\\n\x01", 2}, {"\\\"\"", 3},       {"\\\\\"", 3},       {"\xC3\"", 0},          {"\xE2\x82\\n", 0},
                  {"\\n\x80", 2}, {"\xF0\x9F\x98", 0}, {"\xC3\xA9\xA9", 2}, {"\xE2\x82\xAC\x80", 3}};

    choose_loops(_i);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        for (size_t before = 0; before < 2 * BLOCK + 4; before++)
            require_msg(fault_in(before, faults[i].text, strlen(faults[i].text)) == 2 + before + faults[i].fault,
                        "fault %zu after %zu letters", i, before);
}
END_TEST

/* Of the bytes that follow a first, only the ends of their ranges matter. */
START_TEST(just_the_encodings_of_characters_are_passed)
{
    static const unsigned char ends[] = {0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0, 0xC2, 0xFF};
    const size_t n = COUNT_OF(ends);

    choose_loops(_i);
    for (size_t i = 0; i < 0x80 * n * n * 2; i++) {
        const unsigned char text[] = {(unsigned char)(0x80 + i % 0x80), ends[i / 0x80 % n], ends[i / 0x80 / n % n],
                                      ends[i / 0x80 / n / n]};

        for (size_t before = BLOCK - sizeof text; before < BLOCK; before++)
            require_msg(!fault_in(before, text, sizeof text) == utf8_is_valid(text, sizeof text),
                        "%02x %02x %02x %02x after %zu letters", text[0], text[1], text[2], text[3], before);
    }
}
END_TEST

START_TEST(the_fastest_loops_that_run_here_are_chosen)
{
    const string_scan_loops *chosen = rfi_string_scan;

    choose_loops(0);
    ck_assert_ptr_eq(chosen, rfi_string_scan);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("prose");
    TCase *tests = add_case(suite, "prose");
    const int choices = (int)rfi_string_scan_choice_count;

    tcase_add_test(tests, the_fastest_loops_that_run_here_are_chosen);
    tcase_add_loop_test(tests, any_mixture_of_pieces_means_what_each_does, 0, choices);
    tcase_add_loop_test(tests, a_fault_is_found_wherever_it_lies, 0, choices);
    tcase_add_loop_test(tests, just_the_encodings_of_characters_are_passed, 0, choices);
    return suite;
}
