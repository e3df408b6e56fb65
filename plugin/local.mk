# The only C++. The library loads it at first use: see loaders/parquet/plugin.c.
EXTRA_DIST += plugin/.clang-tidy plugin/plugin.sym

if WITH_ARROW
pkglib_LTLIBRARIES = arrow-plugin.la
endif
arrow_plugin_la_SOURCES = plugin/plugin.cc \
	plugin/file.hh plugin/footer.hh plugin/ipc.hh plugin/numbers.hh plugin/parquet.hh \
	plugin/pool.hh plugin/row_sizes.hh
arrow_plugin_la_CPPFLAGS = -I$(top_srcdir)/include -I$(top_srcdir)/src $(ARROW_CFLAGS)
arrow_plugin_la_CXXFLAGS = -std=c++20 -fvisibility=hidden $(WARN_CXXFLAGS) $(SANITIZER_FLAGS)
arrow_plugin_la_LDFLAGS = -module -avoid-version -shared -Wl,--version-script=$(top_srcdir)/plugin/plugin.sym
arrow_plugin_la_LIBADD = $(ARROW_LIBS)
EXTRA_arrow_plugin_la_DEPENDENCIES = plugin/plugin.sym

# A wheel's libraries lie beside the plug-in, as links in the build tree and as copies when it is installed.
if ARROW_FROM_WHEEL
wheel_libraries = libarrow.so.$(ARROW_SO_VERSION) libparquet.so.$(ARROW_SO_VERSION)
wheel_links = $(wheel_libraries:%=.libs/%)
wheel_licenses = $(wildcard $(ARROW_WHEEL)/../pyarrow-*.dist-info/licenses/*.txt)

arrow_plugin_la_LDFLAGS += -Wl,-rpath,'$$ORIGIN'
EXTRA_arrow_plugin_la_DEPENDENCIES += $(wheel_links)

wheeldir = $(pkglibdir)
wheel_DATA = $(wheel_libraries:%=$(ARROW_WHEEL)/%) $(wheel_licenses)

$(wheel_links):
	$(AM_V_GEN)$(MKDIR_P) .libs && ln -sf '$(ARROW_WHEEL)/$(@F)' $@
endif
