#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

_Static_assert(sizeof(rf_error) == 1088, "rf_error cannot change size: new members come out of `reserved`");

/* Ends a message that did not fit with an ellipsis, between two characters. */
static void mark_cut(char *message, size_t size)
{
    size_t end = size - sizeof "...";

    while (end > 0 && ((unsigned char)message[end] & 0xC0) == 0x80)
        end--;
    memcpy(message + end, "...", sizeof "...");
}

rf_status rfi_error_vset(rf_error *error, rf_status status, const char *format, va_list arguments)
{
    if (!error)
        return status;

    /* Built aside, since an argument may be the old message. */
    rf_error made = {.status = status, .worker = -1, .sample = RF_UNKNOWN};
    if (vsnprintf(made.message, sizeof made.message, format, arguments) >= (int)sizeof made.message)
        mark_cut(made.message, sizeof made.message);
    *error = made;
    return status;
}

rf_status rf_error_set(rf_error *error, rf_status status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    rfi_error_vset(error, status, format, arguments);
    va_end(arguments);
    return status;
}

rf_status rfi_error_errno(rf_error *error, rf_status status, const char *format, ...)
{
    const int number = errno;
    const char *hint = "";
    rf_error what;
    char text[128];
    va_list arguments;

    if (number == ENOMEM) {
        status = RF_ERR_MEMORY;
        hint = "; free some memory, or raise `ulimit -v`";
    } else if (number == EMFILE) {
        status = RF_ERR_RESOURCE;
        hint = "; raise `ulimit -n`";
    } else if (number == EAGAIN && status == RF_ERR_RESOURCE) {
        hint = "; use fewer workers, or raise `ulimit -u` or the cgroup's pids.max";
    }
    va_start(arguments, format);
    rfi_error_vset(&what, status, format, arguments);
    va_end(arguments);
    rf_error_set(error, status, "%s: %s%s", what.message, strerror_r(number, text, sizeof text), hint);
    if (error)
        error->os_error = number;
    return status;
}

rf_status rfi_error_missing(rf_error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    rfi_error_vset(error, RF_ERR_FILE, format, arguments);
    va_end(arguments);
    if (error)
        error->os_error = ENOENT;
    return RF_ERR_FILE;
}

/* Returns whether it fits. */
static bool join_message(rf_error *error, const char *head, const char *joint, const char *tail)
{
    const bool fits = strlen(head) + strlen(joint) + strlen(tail) < sizeof error->message;
    rf_error joined;

    rf_error_set(&joined, RF_OK, "%s%s%s", head, joint, tail);
    memcpy(error->message, joined.message, sizeof error->message);
    return fits;
}

/* The message no longer ends with the words that the payload measured. */
static void forget_ending(rf_error *error)
{
    if (error->reason != RF_REASON_CALLBACK)
        error->payload = 0;
}

void rfi_error_prefix(rf_error *error, const char *format, ...)
{
    rf_error place;
    va_list arguments;

    if (!error)
        return;
    va_start(arguments, format);
    rfi_error_vset(&place, error->status, format, arguments);
    va_end(arguments);
    if (!join_message(error, place.message, ": ", error->message))
        forget_ending(error);
}

void rfi_error_suffix(rf_error *error, const char *format, ...)
{
    rf_error more;
    va_list arguments;

    if (!error)
        return;
    va_start(arguments, format);
    rfi_error_vset(&more, error->status, format, arguments);
    va_end(arguments);
    join_message(error, error->message, "", more.message);
    forget_ending(error);
}

void rfi_error_add_reason(rf_error *error, rf_reason reason, const char *words)
{
    if (!error)
        return;
    error->reason = reason;
    error->payload = join_message(error, error->message, "", words) ? strlen(words) : 0;
}

rf_status rfi_error_other_ranks(rf_error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    rfi_error_vset(error, RF_ERR_STATE, format, arguments);
    va_end(arguments);
    rfi_error_suffix(error, ", or join the states of all ranks with ");
    rfi_error_add_reason(error, RF_REASON_OTHER_RANKS, "rf_state_merge()");
    return RF_ERR_STATE;
}

rf_status rfi_error_no_memory(rf_error *error)
{
    return rf_error_set(error, RF_ERR_MEMORY, "out of memory");
}

rf_status rfi_error_copy(rf_error *error, const rf_error *from)
{
    if (error && error != from)
        *error = *from;
    return from->status;
}

rf_status rfi_error_from_callback(rf_error *error, rf_status returned, const char *callback)
{
    const rf_status status = returned < 0 ? returned : RF_ERR_SOURCE;

    if (!error)
        return status;
    if (error->status < 0)
        return error->status = returned < 0 ? returned : error->status;
    if (returned < 0)
        return rf_error_set(error, status, "`%s` failed with status %d and gave no reason", callback, returned);
    return rf_error_set(error, status, "`%s` returned status %d, which means nothing there", callback, returned);
}
