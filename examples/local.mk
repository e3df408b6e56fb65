noinst_PROGRAMS += examples/softmax
examples_softmax_SOURCES = examples/softmax.c
examples_softmax_LDADD = libringfeed.la -lm

include examples/ranks.mk
include examples/replay.mk
