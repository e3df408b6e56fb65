/* The place of a wrapper's inputs, into a cursor and out of one. */
#include "base/error.h"
#include "graph/member_input.h"

enum { CURSOR_VERSION = 1 };

rf_status rfi_member_tell(const member_input *input, member_words *words, const void **cursor, rf_error *error)
{
    size_t size = input->cursor.size;

    *cursor = input->cursor.data;
    if (input->stream)
        RETURN_ON_ERROR(rf_iterator_tell(input->stream, cursor, &size, error));
    *words = (member_words){input->pass, input->taken, input->dry_passes, input->ended, size};
    return RF_OK;
}

rf_status rfi_member_seek(member_input *input, const member_words *words, const void *cursor, rf_error *error)
{
    input->pass = words->pass;
    input->taken = words->taken;
    input->dry_passes = words->dry_passes;
    input->ended = words->ended;
    if (words->size && !rfi_bytes_assign(&input->cursor, cursor, words->size))
        return rfi_error_no_memory(error);
    return RF_OK;
}

rf_status rfi_members_tell(input_set *set, rf_error *error)
{
    const members_head head = {CURSOR_VERSION, set->step};

    set->cursor.size = 0;
    if (!words_put(&set->cursor, &head, sizeof head))
        return rfi_error_no_memory(error);
    for (const member_input *input = set->inputs; input < set->inputs + set->count; input++) {
        member_words words;
        const void *inner;

        RETURN_ON_ERROR(rfi_member_tell(input, &words, &inner, error));
        if (!words_put(&set->cursor, &words, sizeof words) || !rfi_bytes_append(&set->cursor, inner, words.size))
            return rfi_error_no_memory(error);
    }
    return RF_OK;
}

rf_status rfi_members_refuse_cursor(rf_error *error)
{
    return rf_error_set(error, RF_ERR_STATE, "the saved place is not one in this combination of sources");
}

rf_status rfi_members_seek(input_set *set, const void *cursor, size_t size, rf_error *error)
{
    word_reader r = {cursor, size};
    members_head head;

    if (!words_take(&r, &head, sizeof head) || head.version != CURSOR_VERSION)
        return rfi_members_refuse_cursor(error);
    set->step = head.step;
    for (member_input *input = set->inputs; input < set->inputs + set->count; input++) {
        member_words words;
        const void *inner = member_words_take(&r, &words);

        if (!inner)
            return rfi_members_refuse_cursor(error);
        RETURN_ON_ERROR(rfi_member_seek(input, &words, inner, error));
    }
    return r.size ? rfi_members_refuse_cursor(error) : RF_OK;
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    input_set *set = iterator;

    RETURN_ON_ERROR(rfi_members_tell(set, error));
    *cursor = set->cursor.data;
    *size = set->cursor.size;
    return RF_OK;
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    return rfi_members_seek(iterator, cursor, size, error);
}

rf_iterable_spec rfi_members_spec(rf_iterable_spec spec)
{
    spec.tell = tell;
    spec.seek = seek;
    spec.close = rfi_members_close;
    return spec;
}
