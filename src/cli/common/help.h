/* Flags in words. completion/ringfeed.bash reads the help, so it depends on the layout. */
#ifndef RF_CLI_COMMON_HELP_H
#define RF_CLI_COMMON_HELP_H

#include "cli/common/flags.h"

#define SIZE_UNITS "KMGT" /* each 1024 times the last */

typedef struct {
    char text[512];
} phrase;

/* What a flag with a number or choices takes, such as "fail or skip". */
phrase help_expected(const flag *f);

/* If `word` asks for the help or the version, prints that and exits. */
void help_answer(const syntax *command, const char *word);

bool help_is_asked(const char *word);
void help_print_version(void);

#endif
