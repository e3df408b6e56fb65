/* Keeps and searches a list of landmarks. */
#include "graph/landmarks.h"

#include <string.h>

static const landmark *marks_of(const bytes *list)
{
    return (const landmark *)list->data;
}

static size_t mark_count(const bytes *list)
{
    return list->size / sizeof(landmark);
}

static bool is_after(const landmark *mark, uint64_t pass, uint64_t offset)
{
    return mark->pass != pass ? mark->pass > pass : mark->offset > offset;
}

/* How many are at or before a place. */
static size_t count_up_to(const bytes *list, uint64_t pass, uint64_t offset)
{
    size_t low = 0, high = mark_count(list);

    while (low < high) {
        const size_t middle = (low + high) / 2;

        if (is_after(&marks_of(list)[middle], pass, offset))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool rfi_landmarks_add(bytes *list, landmark mark)
{
    size_t kept = count_up_to(list, mark.pass, mark.offset);

    if (kept && marks_of(list)[kept - 1].pass == mark.pass && marks_of(list)[kept - 1].offset == mark.offset)
        kept--;
    list->size = kept * sizeof mark;
    return rfi_bytes_append(list, &mark, sizeof mark);
}

void rfi_landmarks_forget(bytes *list, uint64_t pass, uint64_t offset)
{
    if (mark_count(list) < 2 || is_after(&marks_of(list)[1], pass, offset))
        return;

    const size_t size = (count_up_to(list, pass, offset) - 1) * sizeof(landmark);
    list->size -= size;
    memmove(list->data, list->data + size, list->size);
}

bool rfi_landmarks_find(const bytes *list, uint64_t pass, uint64_t offset, record_address *address)
{
    const size_t count = count_up_to(list, pass, offset);

    if (!count || marks_of(list)[count - 1].pass != pass)
        return false;

    const landmark *mark = &marks_of(list)[count - 1];
    *address = (record_address){offset - mark->offset, mark->part, mark->slice, mark->last_slice};
    return true;
}
