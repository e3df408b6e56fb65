#include "pool/launcher.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include <ringfeed.h>

#include "base/number.h"

typedef struct {
    const char *rank, *world_size, *local_size;
} launcher;

/*
 * The innermost first, since `srun torchrun` leaves the variables of both. Slurm sets SLURM_NTASKS in a batch script
 * too, where one process runs and would read a fraction of the data. Only srun sets the step's variables.
 */
static const launcher launchers[] = {
    {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"},
};

/* Any of these shows that there is a job. Taking its process for the only one would give every rank all the data. */
static const char *const signs[] = {
    "RANK",     "WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMI_RANK",
    "PMI_SIZE", "PMI_ID",     "SLURM_STEP_NUM_TASKS"};

/* A script that passes on a variable which it does not have leaves it empty. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static rf_status read_number(const char *name, long least, long most, int *number, rf_error *error)
{
    const char *text = variable(name);
    char *end;
    const long value = strtol(text, &end, 10);

    if (end == text || end[strspn(end, " \t\r\n")] || value < least || value > most)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the environment variable %s is \"%.40s\", and must be %ld to %ld; mend it, or give `rank` "
                            "and `world_size`",
                            name, text, least, most);
    *number = (int)value;
    return RF_OK;
}

/* A script may set WORLD_SIZE for processes that it has yet to number, and the outer launcher knows nothing of them. */
static rf_status read_ranks(const launcher *l, int *rank, int *world_size, rf_error *error)
{
    const char *own = variable(launchers->world_size);

    if (read_number(l->world_size, 1, INT_MAX, world_size, error) != RF_OK)
        return RF_ERR_ARGUMENT;
    if (own && strtol(own, NULL, 10) != *world_size)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the environment variable WORLD_SIZE is \"%.40s\", but %s is %d; set RANK too, or give "
                            "`rank` and `world_size`",
                            own, l->world_size, *world_size);
    return read_number(l->rank, 0, *world_size - 1, rank, error);
}

rf_status rf_launcher_ranks(int *rank, int *world_size, rf_error *error)
{
    *rank = 0;
    *world_size = 1;
    for (const launcher *l = launchers; l < launchers + COUNT_OF(launchers); l++)
        if (variable(l->rank) && variable(l->world_size))
            return read_ranks(l, rank, world_size, error);
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (variable(signs[i]))
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "the environment has %s, but not both a rank and a world size; set RANK and "
                                "WORLD_SIZE, or give `rank` and `world_size`",
                                signs[i]);
    return RF_OK;
}

/* Slurm's count is a list such as "2(x3),1", for each machine in turn. The others are lists of one. */
static long count_for_machine(const char *list, long machine)
{
    for (;;) {
        char *end;
        const long count = strtol(list, &end, 10),
                   machines = strncmp(end, "(x", 2) == 0 ? strtol(end + 2, &end, 10) : 1;

        list = strchr(end, ',');
        if (!list || machines < 1 || machine < machines)
            return count;
        list++;
        machine -= machines;
    }
}

uint64_t rfi_launcher_local_ranks(void)
{
    const char *machine = variable("SLURM_NODEID");

    for (const launcher *l = launchers; l < launchers + COUNT_OF(launchers); l++) {
        const char *list = variable(l->local_size);
        const long count = list ? count_for_machine(list, machine ? strtol(machine, NULL, 10) : 0) : 0;
        if (count > 0)
            return (uint64_t)count;
    }
    return 1;
}
