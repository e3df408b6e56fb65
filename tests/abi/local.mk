# tests/python/test_abi.py compares the library with this record.
abi_record = $(srcdir)/tests/abi/ringfeed.abi

abi-record: libringfeed.la
	CC='$(CC)' python3 $(srcdir)/tests/abi/abi.py $(srcdir)/include/ringfeed.h .libs/libringfeed.so >$(abi_record).new
	mv $(abi_record).new $(abi_record)

.PHONY: abi-record

EXTRA_DIST += tests/abi/abi.py tests/abi/ringfeed.abi
