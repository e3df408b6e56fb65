/* From what the user names to a list of files, in an order that is the same on every machine. */
#ifndef RF_IO_NAMES_H
#define RF_IO_NAMES_H

#include "io/expected_digest.h"
#include "io/file.h"
#include "io/remote/settings.h"
#include "io/url.h"

typedef struct {
    void (*visit)(void *context, const char *name);
    void *context;
} name_visitor;

/* All zero is empty. */
typedef struct {
    file *files;
    size_t count, capacity;
    uint64_t size; /* of them all, but for pipes */
    bool has_pipe;

    store_settings settings; /* good only until the source has opened */
    struct store_client *client;
    expected_digests digests;
    char *working_folder;
    name_visitor on_other; /* if set, it is shown the files that rfi_files_add_ending() passes over for their endings */
    bytes passed_over;     /* the names, each with its NUL, of all that folders and globs held and that is not listed */

    /* If set, a folder's data is just the files and subfolders that this does not hide, and a glob's is all its
     * matches. */
    bool (*hides)(const char *name);

    /* If set, it tells by its first bytes a manifest that lies among the data. */
    bool (*is_manifest)(const unsigned char *head, size_t size);
} file_list;

/* Appends the file or pipe, the files of the folder, or those of the glob or the braces: at least one. */
rf_status rfi_files_add(file_list *list, const char *name, rf_error *error);

/* Judges the files, from `first` up to `end`, of a name that stands for several. */
typedef rf_status files_check(const file_list *list, size_t first, size_t end, const char *name, rf_error *error);

/* The same for each name, with the waits overlapped. A failed check is told before a folder's files of several kinds.
 */
rf_status rfi_files_add_many(file_list *list, const char *const *names, size_t count, files_check *check,
                             rf_error *error);

/* Appends the one file, pipe or object that has exactly this name. Returns RF_END if there is none. */
rf_status rfi_files_add_one(file_list *list, const char *name, rf_error *error);

/*
 * Appends, sorted, the files at any depth of `folder` that have one of the endings, in any case: perhaps none. Their
 * names are `folder`, a slash unless it ends in one, and the rest. Hidden files are left out. Returns RF_END if it is
 * no folder.
 */
rf_status rfi_files_add_ending(file_list *list, const char *folder, const char *const *endings, rf_error *error);

/* Appends rfi_name_join(folder, name), with no system call or request. Its first read holds it to the digest. */
rf_status rfi_files_add_known(file_list *list, const char *folder, const char *name, const file_digest *digest,
                              rf_error *error);

/* Ends the opening of a source: pipes stop keeping what is read, and no connection or thread is left. */
void rfi_files_opened(const file *files, size_t count);

void rfi_files_free(file_list *list);

/* The length of `name` without the ".gz" or ".zst" that it may end in. */
size_t rfi_name_length_uncompressed(const char *name);

#endif
