# What ringfeed and loaderbench share.
tool_sources = \
	src/cli/common/console.c src/cli/common/console.h \
	src/cli/common/data.c src/cli/common/data.h \
	src/cli/common/flags.c src/cli/common/flags.h \
	src/cli/common/help.c src/cli/common/help.h \
	src/cli/common/loading.c src/cli/common/loading.h \
	src/cli/common/tool.c src/cli/common/tool.h

bin_PROGRAMS += ringfeed
ringfeed_SOURCES = $(tool_sources) \
	src/cli/cat.c \
	src/cli/commands.h \
	src/cli/inspect.c \
	src/cli/main.c \
	src/cli/pack.c \
	src/cli/plan.c src/cli/plan.h \
	src/cli/print.c src/cli/print.h \
	src/cli/float_text.c \
	src/cli/rows.c src/cli/rows.h \
	src/cli/sheet.c src/cli/sheet.h \
	src/cli/snapshot.c \
	src/cli/task.c src/cli/task.h \
	src/cli/verify.c
ringfeed_LDADD = libringfeed.la $(CJSON_LIBS) $(ZLIB_LIBS) -lm

# bash-completion looks for a file with the name of the command.
bashcompletiondir = $(datadir)/bash-completion/completions
completed_tools = ringfeed loaderbench
EXTRA_DIST += completion/ringfeed.bash

install-data-local:
	$(MKDIR_P) "$(DESTDIR)$(bashcompletiondir)"
	for tool in $(completed_tools); do \
		$(INSTALL_DATA) $(srcdir)/completion/ringfeed.bash "$(DESTDIR)$(bashcompletiondir)/$$tool" || exit; \
	done

uninstall-local:
	for tool in $(completed_tools); do rm -f "$(DESTDIR)$(bashcompletiondir)/$$tool" || exit; done
