/*
 * Data-parallel training with MPI: fits y = slope * x + offset, with an all-reduce at every step.
 *
 *     mpicc -O2 allreduce.c -o allreduce $(pkg-config --cflags --libs ringfeed)
 *     mpirun -n 3 ./allreduce DATA [OPTIONS]
 *
 * DATA has the fields x and y, as float64: JSON Lines such as {"x": 0.5, "y": 2.5}, say. If it is read as a stream it
 * must know its lengths, as a snapshot does. OPTIONS is a JSON object for the source.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mpi.h>
#include <ringfeed.h>

enum { EPOCHS = 20, BATCH_SIZE = 8 };
enum { SLOPE, OFFSET, SAMPLES, SUMS }; /* what the ranks add up: the gradient, and the rows that went into it */

/* The launcher ends the other ranks when one exits with a failure. */
_Noreturn static void fail(const char *message)
{
    fprintf(stderr, "allreduce: %s\n", message);
    exit(EXIT_FAILURE);
}

static const double *column(const rf_batch *batch, const char *name)
{
    size_t count;
    const rf_field *fields = rf_batch_fields(batch, &count);

    for (size_t i = 0; i < count; i++)
        if (strcmp(fields[i].name, name) == 0 && fields[i].dtype == RF_FLOAT64 && fields[i].ndim == 0)
            return rf_batch_data(batch, i);
    fail("the data needs the fields x and y, each one float64");
}

/* Padding adds nothing, but a rank that has only padding still takes part in the sum. Returns the real rows of all. */
static double learn(double model[2], const rf_batch *batch)
{
    const double *x = column(batch, "x"), *y = column(batch, "y");
    double sums[SUMS] = {[SAMPLES] = (double)rf_batch_real_size(batch)};

    for (size_t i = 0; i < rf_batch_real_size(batch); i++) {
        const double miss = model[SLOPE] * x[i] + model[OFFSET] - y[i];
        sums[SLOPE] += miss * x[i];
        sums[OFFSET] += miss;
    }
    MPI_Allreduce(MPI_IN_PLACE, sums, SUMS, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int i = SLOPE; sums[SAMPLES] > 0 && i <= OFFSET; i++)
        model[i] -= 0.5 * sums[i] / sums[SAMPLES];
    return sums[SAMPLES];
}

static void run_epoch(rf_loader *loader, double model[2])
{
    const uint64_t epoch = rf_loader_epoch(loader);
    uint64_t steps = 0;
    double samples = 0;
    rf_status status;
    rf_error error;

    for (rf_batch *batch; (status = rf_loader_next(loader, &batch, &error)) == RF_OK; steps++) {
        samples += learn(model, batch);
        rf_batch_release(batch);
    }
    if (status != RF_END)
        fail(error.message);
    if (rf_loader_rank(loader) == 0)
        printf("epoch %" PRIu64 ": %d ranks, %" PRIu64 " steps, %.0f samples, y = %.3f x + %.3f\n", epoch,
               rf_loader_world_size(loader), steps, samples, model[SLOPE], model[OFFSET]);
}

int main(int argc, char **argv)
{
    const rf_options options = {.size = sizeof options,
                                .batch_size = BATCH_SIZE,
                                .epochs = EPOCHS,
                                .world_size = RF_AUTO,
                                .shuffle = true,
                                .workers = 2};
    double model[2] = {0};
    rf_error error;

    if (argc < 2 || argc > 3)
        fail("usage: mpirun -n RANKS allreduce DATA [OPTIONS]");

    /* Before MPI starts, so that the workers are forked from a process that has none of its threads or connections. */
    rf_source *source = rf_source_open(argv[1], argv[2], &error);
    rf_loader *loader = source ? rf_loader_open(source, &options, &error) : NULL;
    if (!loader)
        fail(error.message);

    MPI_Init(&argc, &argv);
    while (rf_loader_epoch(loader) < EPOCHS)
        run_epoch(loader, model);
    rf_loader_close(loader);
    rf_source_close(source);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
