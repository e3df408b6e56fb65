/* Files that are each one image, and the classes that their folders stand for. */
#ifndef RF_LOADERS_IMAGE_FOLDER_H
#define RF_LOADERS_IMAGE_FOLDER_H

#include "../format.h"

/* All zero is empty. */
typedef struct {
    char **names; /* by label, and then NULL */
    size_t count;
    uint32_t *labels; /* by file */
    bool nested;      /* some folder that the user named holds class folders */
} class_table;

/* The format's `find`. */
rf_status rfi_images_find(file_list *list, const char *path, bool named, rf_error *error);

/* `chosen` is the user's list of names, or NULL to have them sorted. */
rf_status rfi_classes_assign(class_table *t, const file_list *list, const open_request *r, const cJSON *chosen,
                             rf_error *error);
void rfi_classes_free(class_table *t);

#endif
