/* Large libraries that few jobs use. Loading them at first use keeps them out of every other job's start and forks. */
#ifndef RF_BASE_LIBRARY_H
#define RF_BASE_LIBRARY_H

#include <ringfeed.h>

typedef struct {
    const char *const *files; /* tried in order, up to a NULL */
    const char *package;      /* what to install, for the message */
    const char *const *names; /* of functions, up to a NULL */
    void *functions;          /* a struct of their pointers, in that order */
    _Atomic bool loaded;
} library;

/* With a list `#define CALLS(X) X(f) X(g)`, these make the members of `functions` and the entries of `names`. */
#define LIBRARY_POINTER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses): it declares */
#define LIBRARY_NAME(name) #name,

/* Fills `functions`, unless that is done. Any thread may call it. The library stays loaded. */
rf_status rfi_library_load(library *l, rf_error *error);

#endif
