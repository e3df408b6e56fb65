noinst_PROGRAMS += examples/dqn
examples_dqn_SOURCES = examples/dqn.c
examples_dqn_LDADD = libringfeed.la -lm
