#include "base/launcher.h"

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

/*
 * Lightning's launcher numbers the processes of each machine, and does not say how many a machine has. So only those of
 * the first machine know their rank.
 */
static const launcher first_machine = {"LOCAL_RANK", "WORLD_SIZE", NULL};

/* These launchers give a rank, but no world size that ringfeed knows of. */
static const char *const lone_ranks[] = {"PMIX_RANK", "PALS_RANKID", "MV2_COMM_WORLD_RANK", "FLUX_TASK_RANK",
                                         "JSM_NAMESPACE_RANK"};

/* These are often set for a single process too, so only a number above 0 shows that there are others. */
static const char *const counters[] = {"LOCAL_RANK", "NODE_RANK", "SLURM_PROCID"};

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

static long number_or(const char *name, long otherwise)
{
    const char *text = variable(name);

    return text ? strtol(text, NULL, 10) : otherwise;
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

/* A variable that shows this process to be one of several, or NULL. */
static const char *sign_of_a_job(void)
{
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (variable(signs[i]))
            return signs[i];
    for (size_t i = 0; i < COUNT_OF(lone_ranks); i++)
        if (variable(lone_ranks[i]))
            return lone_ranks[i];
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        if (number_or(counters[i], 0) > 0)
            return counters[i];
    return NULL;
}

static const launcher *find_launcher(void)
{
    for (const launcher *l = launchers; l < launchers + COUNT_OF(launchers); l++)
        if (variable(l->rank) && variable(l->world_size))
            return l;
    if (number_or("NODE_RANK", -1) == 0 && variable(first_machine.rank) && variable(first_machine.world_size))
        return &first_machine;
    return NULL;
}

/* Another launcher that runs within a Slurm step starts processes which all have the step's rank. */
static rf_status check_slurm_is_innermost(int rank, rf_error *error)
{
    for (size_t i = 0; i < COUNT_OF(lone_ranks); i++)
        if (number_or(lone_ranks[i], rank) != rank)
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "the environment variable %s is \"%.40s\", but SLURM_PROCID is %d; set RANK and "
                                "WORLD_SIZE, or give `rank` and `world_size`",
                                lone_ranks[i], variable(lone_ranks[i]), rank);
    return RF_OK;
}

rf_status rf_launcher_ranks(int *rank, int *world_size, rf_error *error)
{
    const launcher *found = find_launcher();
    const char *sign = sign_of_a_job();

    *rank = 0;
    *world_size = 1;
    if (!found && sign)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the environment has %s, but not both a rank and a world size; set RANK and WORLD_SIZE, "
                            "or give `rank` and `world_size`",
                            sign);
    if (!found)
        return RF_OK;
    if (read_ranks(found, rank, world_size, error) != RF_OK)
        return RF_ERR_ARGUMENT;
    return strcmp(found->rank, "SLURM_PROCID") == 0 ? check_slurm_is_innermost(*rank, error) : RF_OK;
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
    const long machine = number_or("SLURM_NODEID", 0);

    for (const launcher *l = launchers; l < launchers + COUNT_OF(launchers); l++) {
        const char *list = variable(l->local_size);
        const long count = list ? count_for_machine(list, machine) : 0;
        if (count > 0)
            return (uint64_t)count;
    }
    return 1;
}
