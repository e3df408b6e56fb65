#include "batch/notes.h"

#include <string.h>

typedef struct {
    uint64_t sample;
    int16_t status, worker;
    uint16_t length, reason;
    uint64_t row, payload;
} note_head;

bool rfi_notes_add(bytes *notes, const rf_error *note, size_t row)
{
    const note_head head = {.sample = note->sample,
                            .row = row,
                            .status = (int16_t)note->status,
                            .worker = (int16_t)note->worker,
                            .length = (uint16_t)strnlen(note->message, sizeof note->message - 1),
                            .reason = (uint16_t)note->reason,
                            .payload = note->payload};

    return rfi_bytes_reserve(notes, notes->size + sizeof head + head.length) &&
           rfi_bytes_append(notes, &head, sizeof head) && rfi_bytes_append(notes, note->message, head.length);
}

size_t rfi_note_row(const unsigned char *data)
{
    note_head head;

    memcpy(&head, data, sizeof head);
    return head.row;
}

size_t rfi_notes_read(const unsigned char *data, rf_error *note)
{
    note_head head;

    memcpy(&head, data, sizeof head);
    if (note) {
        *note = (rf_error){.status = (rf_status)head.status,
                           .worker = head.worker,
                           .sample = head.sample,
                           .reason = (rf_reason)head.reason,
                           .payload = head.payload};
        memcpy(note->message, data + sizeof head, head.length);
    }
    return sizeof head + head.length;
}
