#include "stages/image/names.h"

#include <ctype.h>
#include <string.h>

#include "stages/image/stage.h"

enum { MOST_WORDS = 12 };

static const char *const words_of[][MOST_WORDS + 1] = {
    [NAMES_MASKS] = {"mask", "seg", "segmentation", "annotation", "trimap", "depth", "label", "disparity"},
    [NAMES_BOXES] = {"box", "boxes", "bbox", "bboxes"},
    [NAMES_POINTS] = {"keypoint", "kpt", "landmark", "joint", "polygon", "xmin", "xmax", "ymin", "ymax"},
    [NAMES_LABELS] = {"label", "class", "classes", "category", "categories", "name", "phrase"},
    [NAMES_BOX_MEASURES] = {"area", "iscrowd"},
};

/* With or without an s. */
static bool is_word(const char *text, size_t size, const char *const *words)
{
    for (; *words; words++) {
        const size_t length = strlen(*words);
        const bool plural = size == length + 1 && tolower((unsigned char)text[length]) == 's';

        if ((size == length || plural) && strncasecmp(text, *words, length) == 0)
            return true;
    }
    return false;
}

bool rfi_name_suggests(const char *name, name_kind kind)
{
    while (*name) {
        size_t size = 0;

        while (isalpha((unsigned char)name[size]))
            size++;
        if (is_word(name, size, words_of[kind]))
            return true;
        name += size ? size : 1;
    }
    return false;
}

/* Such as masks/ and Pascal VOC's SegmentationClass/, but not with_mask/. */
bool rfi_is_folder_of_masks(const char *path)
{
    size_t end = strlen(path);

    while (end > 0 && path[end - 1] == '/')
        end--;

    const char *slash = memrchr(path, '/', end);
    const char *name = slash ? slash + 1 : path;
    return is_word(name, (size_t)(path + end - name), words_of[NAMES_MASKS]) ||
           strncasecmp(name, "segmentation", 12) == 0;
}

/* As are "image", "img" and Hugging Face's "image.bytes", and a tar member's "jpg", "left.png" and "jpg;png". */
bool rfi_is_named_as_image(const char *name)
{
    const char *last = name + strlen(name);

    while (last > name && !strchr(".;", last[-1]))
        last--;
    for (const char *const *ending = rfi_image_endings; *ending; ending++)
        if (strcasecmp(last, *ending + 1) == 0)
            return true;
    return strncasecmp(name, "image", 5) == 0 || strncasecmp(name, "img", 3) == 0;
}
