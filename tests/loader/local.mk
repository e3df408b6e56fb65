check_suites += tests/check_loader_property
tests_check_loader_property_SOURCES = tests/loader/property.c
tests_check_loader_property_LDADD = $(test_libs)
