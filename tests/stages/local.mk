check_suites += tests/check_apply
tests_check_apply_SOURCES = tests/stages/apply.c tests/stages/applying.h $(loader_fixtures)
tests_check_apply_LDADD = $(test_libs)

check_suites += tests/check_batch_mix
tests_check_batch_mix_SOURCES = tests/stages/batch_mix.c
tests_check_batch_mix_LDADD = $(test_libs)

check_suites += tests/check_audio
tests_check_audio_SOURCES = tests/stages/audio.c tests/stages/applying.h tests/stages/wav_header.h $(loader_fixtures)
tests_check_audio_LDADD = $(test_libs)
EXTRA_DIST += tests/fuzz/audio.c

check_suites += tests/check_filter
tests_check_filter_SOURCES = tests/stages/filter.c tests/stages/applying.h $(loader_fixtures)
tests_check_filter_LDADD = $(test_libs)

check_suites += tests/check_pad
tests_check_pad_SOURCES = tests/stages/pad.c tests/stages/applying.h $(loader_fixtures)
tests_check_pad_LDADD = $(test_libs)

if WITH_PNG
check_suites += tests/check_postpone
endif
tests_check_postpone_SOURCES = tests/stages/postpone.c tests/stages/applying.h $(picture_samples) $(loader_fixtures)
tests_check_postpone_LDADD = $(test_libs)

check_suites += tests/check_wrapped
tests_check_wrapped_SOURCES = tests/stages/wrapped.c
tests_check_wrapped_LDADD = $(test_libs)

check_suites += tests/check_stages
tests_check_stages_SOURCES = tests/stages/conformance.c tests/stages/pipelines.c tests/stages/pipelines.h \
	tests/stages/wav_header.h
tests_check_stages_LDADD = $(test_libs)
