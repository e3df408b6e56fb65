/* Ways to fill an rf_error, beside the public rf_error_set(). All accept a NULL error. */
#ifndef RF_BASE_ERROR_H
#define RF_BASE_ERROR_H

#include <stdarg.h>

#include <ringfeed.h>

/* Returns from the calling function with the status of `call`, unless that is RF_OK. RF_END and RF_AGAIN return too. */
#define RETURN_ON_ERROR(call)               \
    do {                                    \
        const rf_status returned_ = (call); \
        if (returned_ != RF_OK)             \
            return returned_;               \
    } while (0)

rf_status rfi_error_vset(rf_error *error, rf_status status, const char *format, va_list arguments) RF_PRINTF(3, 0);

/* "<message>: <errno's text>". Running out of memory, descriptors or processes overrides `status`, and adds a hint. */
rf_status rfi_error_errno(rf_error *error, rf_status status, const char *format, ...) RF_PRINTF(3, 4);

/* Puts "<place>: " before the message. */
void rfi_error_prefix(rf_error *error, const char *format, ...) RF_PRINTF(2, 3);

/* Puts text after the message, and keeps all else that the error says. */
void rfi_error_suffix(rf_error *error, const char *format, ...) RF_PRINTF(2, 3);

/* Ends the message with `words` that hold only for C, and sets the reason by which a binding replaces them. */
void rfi_error_add_reason(rf_error *error, rf_reason reason, const char *words);

/* An RF_ERR_STATE for one rank's state where all are needed. The message goes on with ", or join the states ...". */
rf_status rfi_error_other_ranks(rf_error *error, const char *format, ...) RF_PRINTF(2, 3);

/* An RF_ERR_FILE that stands for ENOENT, in words of our own. */
rf_status rfi_error_missing(rf_error *error, const char *format, ...) RF_PRINTF(2, 3);

rf_status rfi_error_no_memory(rf_error *error);

/* Copies `from`, and returns its status. */
rf_status rfi_error_copy(rf_error *error, const rf_error *from);

/*
 * Makes sense of what a callback returned other than success. `error` must have had the status RF_OK before the call:
 * a callback that gave no reason then gets a message that names it.
 */
rf_status rfi_error_from_callback(rf_error *error, rf_status returned, const char *callback);

#endif
