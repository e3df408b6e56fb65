/* The order and the labels are those of torchvision's ImageFolder. */
#include "folder.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "io/folder.h"
#include "stages/image/stage.h"

/* A piece of a file's name. */
typedef struct {
    const char *text;
    size_t size;
} piece;

static int compare_pieces(piece a, piece b)
{
    const int order = memcmp(a.text, b.text, min_u64(a.size, b.size));

    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static piece first_component(const char *path)
{
    return (piece){path, strcspn(path, "/")};
}

static piece folder_of(const char *path)
{
    return (piece){path, (size_t)(basename(path) - path) - (basename(path) > path)};
}

/* Where the rest begins in the names of a folder's files. */
static size_t folder_prefix_size(const char *folder)
{
    const size_t size = strlen(folder);

    return size + (folder[size - 1] != '/');
}

/* By class, then by folder, then by name; which is not the order of the whole paths, since '-' sorts before '/'. */
static int compare_files(const void *first, const void *second, void *prefix_size)
{
    const char *a = ((const file *)first)->name + *(size_t *)prefix_size;
    const char *b = ((const file *)second)->name + *(size_t *)prefix_size;
    int order = compare_pieces(first_component(a), first_component(b));

    if (!order)
        order = compare_pieces(folder_of(a), folder_of(b));
    return order ? order : strcmp(a, b);
}

/* Keeps the images from `first` on, or with `keep` false nothing. */
static void sift(file_list *list, size_t first, bool keep)
{
    size_t kept = first;

    for (file *f = list->files + first; f < list->files + list->count; f++) {
        if (keep && rfi_name_has_ending(f->name, rfi_image_endings)) {
            list->files[kept++] = *f;
        } else {
            list->size -= f->size;
            rfi_file_free(f);
        }
    }
    list->count = kept;
}

/*
 * A preview beside a table does not make a folder of images, nor does a list of labels beside images unmake one.
 * Each image may even have a .json of its own.
 */
static bool are_mostly_images(const file *files, size_t count)
{
    static const char *const json[] = {".json", NULL};
    int64_t lead = 0;

    for (const file *f = files; f < files + count; f++)
        lead += rfi_name_has_ending(f->name, rfi_image_endings) ? 2 : rfi_name_has_ending(f->name, json) ? -1 : -2;
    return lead > 0;
}

static rf_status add_folder(file_list *list, const char *folder, bool named, rf_error *error)
{
    static const char *const listed[] = {IMAGE_ENDINGS, ".npy", ".npz", ".parquet", ".arrow", ".tar",
                                         ".tgz",        ".gz",  ".zst", ".zstd",    ".json",  ".jsonl",
                                         ".ndjson",     ".csv", ".tsv", ".bin",     "-ubyte", NULL};
    const size_t first = list->count;
    const rf_status status = rfi_files_add_ending(list, folder, named ? rfi_image_endings : listed, error);
    const shown_name shown = rfi_name_shown(folder);
    size_t prefix_size = folder_prefix_size(shown.text);

    if (status != RF_OK)
        return status;
    if (list->count > first)
        sift(list, first, are_mostly_images(list->files + first, list->count - first));
    if (list->count == first)
        return named ? rf_error_set(error, RF_ERR_FILE, "%s: the folder holds no pictures", shown.text) : RF_END;
    qsort_r(list->files + first, list->count - first, sizeof *list->files, compare_files, &prefix_size);
    return RF_OK;
}

/* A pattern such as "*.jpg" is taken at its word, since it may match millions, and one bad file must not stop them. */
rf_status rfi_images_find(file_list *list, const char *path, bool named, rf_error *error)
{
    const rf_status status = add_folder(list, path, named, error);

    if (status == RF_END && (named || (strpbrk(path, "*?[{") && rfi_name_has_ending(path, rfi_image_endings))))
        return rfi_files_add(list, path, error);
    return status;
}

/* The rest of the file's name if it lies in the folder, or NULL. */
static const char *below(const file *f, const char *folder)
{
    const size_t size = folder_prefix_size(folder);

    if (strncmp(f->name, folder, size - 1) == 0 && f->name[size - 1] == '/')
        return f->name + size;
    return f->expected && strcmp(folder, ".") == 0 ? f->name : NULL; /* a manifest's names have no "./" */
}

typedef struct {
    piece name;
    enum { FROM_PARENT, FROM_FLAT_FOLDER, FROM_CLASS_FOLDER } origin;
} file_class;

/* The first folder below one that the user named, or else the one that the file is in. */
static file_class class_of(const file *f, const bytes *roots)
{
    const char *rest = NULL;

    for (size_t at = 0; !rest && at < roots->size; at += strlen((const char *)roots->data + at) + 1)
        rest = below(f, (const char *)roots->data + at);
    if (rest && strchr(rest, '/'))
        return (file_class){first_component(rest), FROM_CLASS_FOLDER};

    const piece folder = folder_of(f->name);
    const char *slash = memrchr(folder.text, '/', folder.size), *name = slash ? slash + 1 : folder.text;
    return (file_class){{name, (size_t)(folder.text + folder.size - name)}, rest ? FROM_FLAT_FOLDER : FROM_PARENT};
}

/* The paths that may be folders, each with its NUL. A list of a million images has none to try for each. */
static rf_status list_roots(bytes *roots, const open_request *r, rf_error *error)
{
    for (size_t i = 0; i < r->path_count; i++) {
        if (rfi_name_has_ending(r->paths[i], rfi_image_endings) && r->path_count > 1)
            continue;

        const shown_name shown = rfi_name_shown(r->paths[i]);
        if (!rfi_bytes_append(roots, shown.text, strlen(shown.text) + 1))
            return rfi_error_no_memory(error);
    }
    return RF_OK;
}

/* Files that follow one another and have one class. */
typedef struct {
    char *name;
    size_t first, end;
} run;

/* A class has the same name, and so the same label, whether its folder is on disk or spelt with escapes in a URL. */
static run *add_run(bytes *runs, piece name, const file_list *list, size_t first)
{
    const run added = {strndup(name.text, name.size), first, first};

    if (!added.name || !rfi_bytes_append(runs, &added, sizeof added)) {
        free(added.name);
        return NULL;
    }
    if (rfi_name_is_web(list->files[first].name))
        rfi_url_unescape(added.name);
    return (run *)(runs->data + runs->size) - 1; /* NOLINT(clang-analyzer-unix.Malloc): `runs` holds the name */
}

static rf_status list_runs(bytes *runs, class_table *t, const file_list *list, const bytes *roots, rf_error *error)
{
    const file *loose = NULL;
    run *last = NULL;
    piece previous = {0};

    for (size_t i = 0; i < list->count; i++) {
        const file_class c = class_of(&list->files[i], roots);

        t->nested |= c.origin == FROM_CLASS_FOLDER;
        loose = !loose && c.origin == FROM_FLAT_FOLDER ? &list->files[i] : loose;
        if ((!last || compare_pieces(previous, c.name) != 0) && !(last = add_run(runs, c.name, list, i)))
            return rfi_error_no_memory(error);
        previous = c.name;
        last->end = i + 1;
    }
    if (t->nested && loose)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s lies beside class folders, and so has no class; move it, choose files with a glob, or "
                            "read them all with no labels by fields=[\"image\"]",
                            loose->name);
    return RF_OK;
}

static int compare_runs(const void *a, const void *b)
{
    return strcmp(((const run *)a)->name, ((const run *)b)->name);
}

static size_t label_of(const class_table *t, const char *name)
{
    size_t label = 0;

    while (label < t->count && strcmp(t->names[label], name) != 0)
        label++;
    return label;
}

static rf_status add_class(class_table *t, const char *name, rf_error *error)
{
    if (!(t->names[t->count] = strdup(name)))
        return rfi_error_no_memory(error);
    t->count++;
    return RF_OK;
}

static rf_status label_runs(class_table *t, run *runs, size_t count, const file_list *list, const cJSON *chosen,
                            rf_error *error)
{
    rf_status status = RF_OK;

    t->names = calloc((chosen ? (size_t)cJSON_GetArraySize(chosen) : count) + 1, sizeof *t->names);
    t->labels = calloc(list->count + 1, sizeof *t->labels);
    t->count = 0;
    if (!t->names || !t->labels)
        return rfi_error_no_memory(error);
    for (const cJSON *name = chosen ? chosen->child : NULL; status == RF_OK && name; name = name->next)
        status = add_class(t, name->valuestring, error);
    if (count > 1)
        qsort(runs, count, sizeof *runs, compare_runs);
    for (const run *r = runs; status == RF_OK && r < runs + count; r++) {
        if (!chosen && (r == runs || compare_runs(r - 1, r) != 0))
            status = add_class(t, r->name, error);

        const size_t label = chosen ? label_of(t, r->name) : t->count - 1;
        if (label == t->count)
            return rf_error_set(error, RF_ERR_ARGUMENT, "%s is of the class \"%s\", which the option `classes` lacks",
                                list->files[r->first].name, r->name);
        for (size_t i = r->first; i < r->end; i++)
            t->labels[i] = (uint32_t)label;
    }
    return status;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* To pass over a class with no images would shift the labels after it. Only a disk has empty folders. */
static rf_status check_no_class_is_empty(const class_table *t, const char *root, rf_error *error)
{
    DIR *listing = opendir(root);
    rf_status status = RF_OK;
    struct stat found;

    for (const struct dirent *entry; status == RF_OK && listing && (entry = readdir(listing));) {
        const char *name = entry->d_name;

        if (!rfi_folder_hides(name, rfi_image_endings) && fstatat(dirfd(listing), name, &found, 0) == 0 &&
            S_ISDIR(found.st_mode) && !bsearch(&name, t->names, t->count, sizeof *t->names, compare_names))
            status = rf_error_set(error, RF_ERR_FORMAT,
                                  "%s: the class folder %s holds no pictures; remove it, or list the classes with the "
                                  "option `classes`",
                                  root, name);
    }
    if (listing)
        closedir(listing);
    return status;
}

rf_status rfi_classes_assign(class_table *t, const file_list *list, const open_request *r, const cJSON *chosen,
                             rf_error *error)
{
    bytes roots = {0}, runs = {0};
    rf_status status = list_roots(&roots, r, error);

    if (status == RF_OK)
        status = list_runs(&runs, t, list, &roots, error);
    if (status == RF_OK)
        status = label_runs(t, (run *)runs.data, runs.size / sizeof(run), list, chosen, error);
    for (size_t i = 0; status == RF_OK && t->nested && !chosen && !list->files[0].expected && i < r->path_count; i++)
        status = check_no_class_is_empty(t, r->paths[i], error);
    for (size_t i = 0; i < runs.size / sizeof(run); i++)
        free(((run *)runs.data)[i].name);
    rfi_bytes_free(&roots);
    rfi_bytes_free(&runs);
    return status;
}

void rfi_classes_free(class_table *t)
{
    for (size_t i = 0; i < t->count; i++)
        free(t->names[i]);
    free(t->names);
    free(t->labels);
    *t = (class_table){0};
}
