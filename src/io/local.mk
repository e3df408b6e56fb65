include src/io/storage.mk
include src/io/content.mk
