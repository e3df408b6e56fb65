/* The AWS tools' files of profiles: ~/.aws/credentials and ~/.aws/config. */
#ifndef RF_IO_REMOTE_PROFILE_H
#define RF_IO_REMOTE_PROFILE_H

#include <ringfeed.h>

/* The text of a small file, for free().  */
rf_status rfi_small_file(const char *path, char **text, rf_error *error);

/* `text` may be NULL. A run of blanks in a section's name counts as one. */
bool rfi_profile_has(const char *text, const char *section);

/* The key's value, for free(), or NULL if it has none. What is indented under another key is not seen. */
char *rfi_profile_value(const char *text, const char *section, const char *key);

#endif
