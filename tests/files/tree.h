/* Folders of small files, named from the test's own folder. Text is written with ' in place of ". */
#ifndef RF_TESTS_FILES_TREE_H
#define RF_TESTS_FILES_TREE_H

#include <sys/stat.h>
#include <unistd.h>

#include "stages/applying.h"

static inline void enter_scratch_folder(void)
{
    ck_assert_int_eq(chdir(scratch_path("")), 0);
}

/* Makes the folders on the way. */
static inline void put_blob(const char *name, blob content)
{
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/'))
        mkdir(scratch_path(text_of("%.*s", (int)(slash - name), name)), 0700);
    write_blob(name, content);
}

static inline void put(const char *name, const char *text)
{
    put_blob(name, text_blob(json(text)));
}

/* The names are separated by spaces. Each file holds "abc", which prints in base64 as YWJj. */
static inline const char *put_tree(const char *folder, const char *names)
{
    for (char *rest = keep(strdup(names)), *name = strsep(&rest, " "); name; name = strsep(&rest, " "))
        put(text_of("%s/%s", folder, name), "abc");
    return folder;
}

/* The samples, with ' for ". */
static inline const char *samples_of(const char *path, const char *options)
{
    char *text = keep(strdup(read_path(path, json(options))));

    for (char *quote = strchr(text, '"'); quote; quote = strchr(quote, '"'))
        *quote = '\'';
    return text;
}

/* Empty if there is none. */
static inline const char *warning_of(const char *path, const char *options)
{
    rf_source *source = open_or_fail(path, json(options));
    const char *warning = rf_source_warning(source);
    const char *text = text_of("%s", warning ? warning : "");

    rf_source_close(source);
    return text;
}

#endif
