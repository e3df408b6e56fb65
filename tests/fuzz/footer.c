/* The walk through a Parquet footer, as that of a file with an int64, a uint64 and a text column. */
#include "../../loaders/arrow/parquet_footer.h"
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ArrowSchema leaves[] = {{.format = "l"}, {.format = "L"}, {.format = "u"}};
    struct ArrowSchema *children[] = {&leaves[0], &leaves[1], &leaves[2]};
    const struct ArrowSchema schema = {.format = "+s", .n_children = 3, .children = children};
    bytes names = {0}, marks = {0};
    chunk_map map = {0};

    rfi_parquet_footer_walk(data, size, (parquet_findings){&map, &names, &schema, &marks});
    chunk_map_free(&map);
    rfi_bytes_free(&names);
    rfi_bytes_free(&marks);
    return 0;
}
