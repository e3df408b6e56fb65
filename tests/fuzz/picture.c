/* JPEG, PNG and EXIF, through every kind of crop. The input's size picks the options. */
#include "harness.h"

#define LIMITED "{\"format\":\"pictures\",\"max_pixels\":200000,\"exif\":true,"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const options[] = {
        LIMITED "\"layout\":\"chw\"}",
        LIMITED "\"crop\":\"random_resized\",\"size\":[3,35],\"flip\":true,\"mean\":0.5}",
        LIMITED "\"crop\":\"random_resized\",\"size\":2,\"scale\":[0.001,1],\"ratio\":[0.1,10]}",
        LIMITED "\"crop\":\"center\",\"resize\":9,\"size\":7,\"channels\":1}",
        LIMITED "\"crop\":\"random\",\"size\":[5,17],\"flip\":true}",
        LIMITED "\"resize\":3,\"dtype\":\"float32\",\"layout\":\"hwc\"}",
    };

    fuzz_read(fuzz_file("input", data, size), options[size % (sizeof options / sizeof *options)]);
    return 0;
}
