libinternal_la_SOURCES += \
	loaders/webdataset/adjacency.c loaders/webdataset/adjacency.h \
	loaders/webdataset/entries.c loaders/webdataset/entries.h \
	loaders/webdataset/groups.c loaders/webdataset/groups.h \
	loaders/webdataset/header_pass.c loaders/webdataset/header_pass.h \
	loaders/webdataset/fields.c \
	loaders/webdataset/members.c loaders/webdataset/members.h \
	loaders/webdataset/infer.c \
	loaders/webdataset/observe.c loaders/webdataset/observe.h \
	loaders/webdataset/open.c \
	loaders/webdataset/read.c \
	loaders/webdataset/tar.c loaders/webdataset/tar.h \
	loaders/webdataset/webdataset.h
