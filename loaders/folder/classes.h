/* The classes that the folders of files stand for. */
#ifndef RF_LOADERS_FOLDER_CLASSES_H
#define RF_LOADERS_FOLDER_CLASSES_H

#include "find.h"

/* All zero is empty. */
typedef struct {
    char **names; /* by label, and then NULL */
    size_t count;
    uint32_t *labels; /* by file */
    bool nested;      /* some folder that the user named holds class folders */
} class_table;

typedef struct {
    const file_list *samples;
    const folder_kind *kind;
    const open_request *request;
    const cJSON *chosen; /* the user's list of names, or NULL to have them sorted */
    bool optional;       /* where some file has no class, or some class no file, the table is left empty */
} class_request;

rf_status rfi_classes_assign(class_table *t, const class_request *asked, rf_error *error);
void rfi_classes_free(class_table *t);

/* Whether the file lies in a folder that the user named. */
bool rfi_file_is_in_named_folder(const file *f, const open_request *r);

#endif
