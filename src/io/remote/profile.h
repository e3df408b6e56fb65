/* The AWS tools' files of profiles: ~/.aws/credentials and ~/.aws/config. */
#ifndef RF_IO_REMOTE_PROFILE_H
#define RF_IO_REMOTE_PROFILE_H

#include <ringfeed.h>

/* The text of a small file, for free().  */
rf_status rfi_small_file(const char *path, char **text, rf_error *error);

/*
 * `text` may be NULL. `section` is a name, or a kind and a name, as in "profile work". A run of blanks counts as one,
 * quotes do not count, and "profile default" may be written "default".
 */
bool rfi_profile_has(const char *text, const char *section);

/*
 * The key's value, for free(), or NULL if it is not set. Lines that are indented under the key are part of it, without
 * their indents. To look among those, pass that value as `text`, with no `section`.
 */
char *rfi_profile_text(const char *text, const char *section, const char *key);

/* The same for a value of one word, which a comment may follow. An empty one is not set. */
char *rfi_profile_value(const char *text, const char *section, const char *key);

#endif
