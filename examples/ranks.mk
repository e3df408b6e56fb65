# These need MPI, torch or Ray, so the tests in tests/ranks and tests/python build or run them.
EXTRA_DIST += examples/allreduce.c examples/ddp.py examples/ray_train.py

loaderbench_SOURCES += bench/ranks.c bench/ranks.h
