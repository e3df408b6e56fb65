check_suites += tests/check_mix_resume
tests_check_mix_resume_SOURCES = tests/mix/resume.c tests/mix/corpus.c tests/mix/corpus.h
tests_check_mix_resume_LDADD = $(test_libs)

check_suites += tests/check_mix_sources
tests_check_mix_sources_SOURCES = tests/mix/sources.c tests/mix/corpus.c tests/mix/corpus.h
tests_check_mix_sources_LDADD = $(test_libs)
