/* Floats print in the shortest form that reads back exactly. */
#include <math.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/number.h"
#include "cli/print.h"
#include "support/suite.h"

static const char *printed(rf_dtype dtype, const void *element)
{
    static char text[64];
    FILE *out = fmemopen(text, sizeof text, "w");

    print_float(out, dtype, element);
    fclose(out);
    return text;
}

/* The expected texts are what Python's repr() and NumPy print, but for infinity and NaN. */
START_TEST(known_values_print_as_python_prints_them)
{
    static const char *const doubles[] = {"0.1",
                                          "-0.0",
                                          "100.0",
                                          "1e+16",
                                          "1000000000000000.0",
                                          "0.0001",
                                          "1e-05",
                                          "1e+23",
                                          "5e-324",
                                          "123456.789",
                                          "0.30000000000000004",
                                          "2.2250738585072014e-308",
                                          "1.7976931348623157e+308",
                                          "5.684341886080802e-14",
                                          "1e999",
                                          "-1e999"};
    static const char *const floats[] = {"0.1", "16777216.0", "1e-45", "3.4028235e+38", "0.33333334", "1.1754944e-38"};

    for (size_t i = 0; i < COUNT_OF(doubles); i++)
        ck_assert_str_eq(printed(RF_FLOAT64, &(double){strtod(doubles[i], NULL)}), doubles[i]);
    for (size_t i = 0; i < COUNT_OF(floats); i++)
        ck_assert_str_eq(printed(RF_FLOAT32, &(float){strtof(floats[i], NULL)}), floats[i]);
    ck_assert_str_eq(printed(RF_FLOAT32, &(float){NAN}), "null");
    ck_assert_str_eq(printed(RF_FLOAT16, &(uint16_t){0x2E66}), "0.1");
    ck_assert_str_eq(printed(RF_FLOAT16, &(uint16_t){0x0001}), "6e-08");
    ck_assert_str_eq(printed(RF_FLOAT16, &(uint16_t){0x7BFF}), "65500.0");
    ck_assert_str_eq(printed(RF_FLOAT16, &(uint16_t){0xFC00}), "-1e999");
    ck_assert_str_eq(printed(RF_BFLOAT16, &(uint16_t){0x4049}), "3.14");
}
END_TEST

START_TEST(random_values_read_back_exactly)
{
    for (uint64_t i = 0; i < 20000; i++) {
        const union {
            uint64_t bits;
            double wide;
            float narrow;
        } v = {hash_pair(3, i)};

        if (!isnan(v.wide) && strtod(printed(RF_FLOAT64, &v.wide), NULL) != v.wide)
            ck_abort_msg("%a prints as %s", v.wide, printed(RF_FLOAT64, &v.wide));
        if (!isnan(v.narrow) && strtof(printed(RF_FLOAT32, &v.narrow), NULL) != v.narrow)
            ck_abort_msg("%a prints as %s", v.narrow, printed(RF_FLOAT32, &v.narrow));
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("reals");
    TCase *tests = add_case(suite, "reals");

    tcase_add_test(tests, known_values_print_as_python_prints_them);
    tcase_add_test(tests, random_values_read_back_exactly);
    return suite;
}
