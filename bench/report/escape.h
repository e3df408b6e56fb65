/* Users' text, such as a file's name, made safe to embed. */
#ifndef LOADERBENCH_ESCAPE_H
#define LOADERBENCH_ESCAPE_H

#include <stdio.h>

/* A copy, to be freed, in which U+FFFD stands for each control character and each byte that is not UTF-8. */
char *printable(const char *text);

/* One field, quoted where it must be. Text that a spreadsheet would run as a formula gets a leading apostrophe. */
void write_csv_text(FILE *file, const char *text);

/* The content of an element. */
void write_xml_text(FILE *file, const char *text);

#endif
