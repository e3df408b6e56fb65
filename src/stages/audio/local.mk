libinternal_la_SOURCES += \
	src/stages/audio/clip.c src/stages/audio/clip.h \
	src/stages/audio/container.c src/stages/audio/container.h \
	src/stages/audio/decoder.c src/stages/audio/decoder.h \
	src/stages/audio/flac.c \
	src/stages/audio/mp3.c \
	src/stages/audio/ogg.c \
	src/stages/audio/resampler.c src/stages/audio/resampler.h \
	src/stages/audio/stage.c src/stages/audio/stage.h \
	src/stages/audio/wav.c
