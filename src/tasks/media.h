/* Decoding the images and audio that a sample holds as bytes, only to see whether that can be done. */
#ifndef RF_TASKS_MEDIA_H
#define RF_TASKS_MEDIA_H

#include <ringfeed.h>

typedef struct media_checker media_checker;

/* For one worker. It borrows the fields. NULL when memory runs out. */
media_checker *rfi_media_checker_open(const rf_source_info *info);
void rfi_media_checker_close(media_checker *c);

/* The message has the field, and the sample's key or path if it has one. */
rf_status rfi_media_check(media_checker *c, const rf_sample *sample, rf_error *error);

#endif
