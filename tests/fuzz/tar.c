/* Tar headers, the grouping of members, and their decoding. */
#include <string.h>

#include "harness.h"

enum { BLOCK = 512, CHECKSUM = 148, MAGIC = 257 };

/* A changed header would hardly ever keep its checksum, so any block with the magic gets the right one. */
static void mend_checksums(unsigned char *data, size_t size)
{
    for (unsigned char *block = data; block + BLOCK <= data + size; block += BLOCK) {
        unsigned sum = 0;

        if (memcmp(block + MAGIC, "ustar", 5) != 0)
            continue;
        memset(block + CHECKSUM, ' ', 8);
        for (size_t i = 0; i < BLOCK; i++)
            sum += block[i];
        snprintf((char *)block + CHECKSUM, 7, "%06o", sum);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unsigned char *copy = malloc(size + 1);

    if (!copy)
        abort();
    mend_checksums(memcpy(copy, data, size), size);
    fuzz_file("input", copy, size);
    free(copy);
    fuzz_read("input", "{\"format\":\"webdataset\",\"max_record_bytes\":100000,\"index\":false,\"infer_bytes\":2000}");
    fuzz_read("input", size % 2 ? "{\"format\":\"webdataset\",\"max_record_bytes\":100000}"
                                : "{\"format\":\"webdataset\",\"max_record_bytes\":100000,\"mode\":\"map\"}");
    return 0;
}
