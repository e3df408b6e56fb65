/* A user's program, which install.sh builds against the installed library. Prints the sum of the squares below 1000. */
#include <inttypes.h>
#include <stdio.h>

#include <ringfeed.h>

static rf_status get_square(void *context, uint64_t index, rf_sample *sample)
{
    (void)context;
    *(uint64_t *)rf_sample_data(sample, 0) = index * index;
    return RF_OK;
}

int main(void)
{
    const rf_field field = {.name = "square", .dtype = RF_UINT64};
    const rf_map_spec spec = {
        .size = sizeof spec, .fields = &field, .field_count = 1, .length = 1000, .get = get_square};
    const rf_options options = {.size = sizeof options, .batch_size = 30, .workers = 3, .shuffle = true};
    rf_error error;
    rf_batch *batch;
    uint64_t sum = 0;

    /* Naming a file source makes a static link pull in the formats, and every library that they need. */
    if (rf_source_open("no such file.npy", NULL, &error))
        return 1;

    rf_source *source = rf_source_from_map(&spec, &error);
    rf_loader *loader = source ? rf_loader_open(source, &options, &error) : NULL;
    rf_status status = loader ? RF_OK : error.status;
    while (status == RF_OK && (status = rf_loader_next(loader, &batch, &error)) == RF_OK) {
        for (size_t row = 0; row < rf_batch_size(batch); row++)
            sum += ((const uint64_t *)rf_batch_data(batch, 0))[row];
        rf_batch_release(batch);
    }
    rf_loader_close(loader);
    rf_source_close(source);

    if (status == RF_END)
        printf("%" PRIu64 "\n", sum);
    else
        fprintf(stderr, "%s\n", error.message);
    return status != RF_END;
}
