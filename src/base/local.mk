libinternal_la_SOURCES += \
	src/base/arrow_abi.h \
	src/base/bytes.c src/base/bytes.h \
	src/base/clock.h \
	src/base/cpu.h \
	src/base/decimal.h \
	src/base/descriptor.h \
	src/base/atomic_file.c src/base/atomic_file.h \
	src/base/element.c src/base/element.h \
	src/base/error.c src/base/error.h \
	src/base/hash.h \
	src/base/hint_window.h \
	src/base/launcher.c src/base/launcher.h \
	src/base/library.c src/base/library.h \
	src/base/machine.c src/base/machine.h \
	src/base/number.h \
	src/base/origin.h \
	src/base/part_layout.h \
	src/base/pins.c src/base/pins.h \
	src/base/pipes.c src/base/pipes.h \
	src/base/pulse.c src/base/pulse.h \
	src/base/record_place.h \
	src/base/memory_budget.c src/base/memory_budget.h \
	src/base/remarks.c src/base/remarks.h \
	src/base/schema.c src/base/schema.h \
	src/base/search.h \
	src/base/sized.c src/base/sized.h \
	src/base/store.c src/base/store.h \
	src/base/table_reader.c src/base/table_reader.h \
	src/base/type.c src/base/type.h \
	src/base/utf8.h \
	src/base/utf8_bulk.c src/base/utf8_bulk.h \
	src/base/version.c
