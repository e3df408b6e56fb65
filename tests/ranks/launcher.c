/* The rank and the world size, as each launcher leaves them in the environment. */
#include "support/fixture.h"

/* Makes `text`, which is NAME=VALUE|NAME=VALUE and so on, the whole environment. */
static void launch_with(const char *text)
{
    char *rest = memcpy(test_memory(strlen(text) + 1), text, strlen(text) + 1);

    clearenv();
    for (char *word; (word = strsep(&rest, "|")) && *word;)
        putenv(word);
}

#define SRUN "SLURM_PROCID=5|SLURM_NTASKS=8|SLURM_STEP_NUM_TASKS=8|"

static const struct {
    const char *environment;
    int rank, world_size;
} launches[] = {
    {"", 0, 1},
    {"RANK=2|WORLD_SIZE=3|LOCAL_RANK=0", 2, 3},
    {"OMPI_COMM_WORLD_RANK=1|OMPI_COMM_WORLD_SIZE=4", 1, 4},
    {"PMI_RANK=6|PMI_SIZE=7", 6, 7},
    {SRUN, 5, 8},
    {"SLURM_PROCID=0|SLURM_NTASKS=8", 0, 1}, /* the batch script itself */
    {SRUN "RANK=21|WORLD_SIZE=32", 21, 32},
    {SRUN "OMPI_COMM_WORLD_RANK=1|OMPI_COMM_WORLD_SIZE=2", 1, 2},
    {SRUN "RANK=3", 5, 8}, /* both numbers are one launcher's */
    {SRUN "WORLD_SIZE=8", 5, 8},
    {"WORLD_SIZE=4|LOCAL_RANK=3|NODE_RANK=0", 3, 4}, /* Lightning's own launcher */
    {"LOCAL_RANK=0|NODE_RANK=0", 0, 1},              /* what it leaves behind */
    {"LOCAL_RANK=-1", 0, 1},
    {SRUN "PMIX_RANK=5|PALS_RANKID=5", 5, 8},
    {"PALS_RANKID=6|PMI_RANK=6|PMI_SIZE=7", 6, 7},
    {"PALS_RANKID=1|RANK=5|WORLD_SIZE=8", 5, 8},
    {"RANK=|WORLD_SIZE=", 0, 1},
    {"RANK= 010 |WORLD_SIZE=12\r", 10, 12},
};

START_TEST(each_launcher_is_understood)
{
    int rank = -1, world_size = -1;

    launch_with(launches[_i].environment);
    ck_assert_int_eq(rf_launcher_ranks(&rank, &world_size, NULL), RF_OK);
    ck_assert_int_eq(rank, launches[_i].rank);
    ck_assert_int_eq(world_size, launches[_i].world_size);

    rf_loader *loader = open_numbers((numbers){.length = 100}, (rf_options){.world_size = RF_AUTO});
    ck_assert_int_eq(rf_loader_rank(loader), rank);
    ck_assert_int_eq(rf_loader_world_size(loader), world_size);
    ck_assert_uint_eq(take_turns(loader, 2).turns[1].rows->value, rank + world_size);
    rf_loader_close(loader);
}
END_TEST

static const struct {
    const char *environment, *complaint;
} faults[] = {
    {"RANK=3|WORLD_SIZE=3", "RANK is \"3\", and must be 0 to 2"},
    {"RANK=-1|WORLD_SIZE=3", "RANK is \"-1\""},
    {"RANK=1x|WORLD_SIZE=3", "RANK is \"1x\""},
    {"RANK=0|WORLD_SIZE=0", "WORLD_SIZE is \"0\""},
    {"RANK=0|WORLD_SIZE=4294967297", "WORLD_SIZE is \"4294967297\""},
    {"RANK=1", "has RANK, but not both"},
    {"WORLD_SIZE=4", "has WORLD_SIZE, but not both"},
    {SRUN "WORLD_SIZE=32", "WORLD_SIZE is \"32\", but SLURM_STEP_NUM_TASKS is 8"},
    {"PMI_PORT=node:1|PMI_ID=2", "has PMI_ID, but not both"},
    {"WORLD_SIZE=4|LOCAL_RANK=1|NODE_RANK=1", "has WORLD_SIZE, but not both"},
    {"WORLD_SIZE=4|LOCAL_RANK=1", "has WORLD_SIZE, but not both"},
    {"PMIX_RANK=0", "has PMIX_RANK, but not both"},
    {"PALS_RANKID=0|PALS_LOCAL_SIZE=4", "has PALS_RANKID, but not both"},
    {"LOCAL_RANK=1", "has LOCAL_RANK, but not both"},
    {"SLURM_PROCID=3|SLURM_NTASKS=8", "has SLURM_PROCID, but not both"},
    {SRUN "PMIX_RANK=21", "PMIX_RANK is \"21\", but SLURM_PROCID is 5"},
};

START_TEST(a_job_that_cannot_be_made_out_is_refused)
{
    launch_with(faults[_i].environment);
    assert_contains(
        refusal(numbers_source(&(numbers){.length = 9}), (rf_options){.world_size = RF_AUTO}, RF_ERR_ARGUMENT)->message,
        faults[_i].complaint);
}
END_TEST

START_TEST(the_environment_is_read_only_when_asked_for)
{
    const numbers data = {.length = 4};

    launch_with("RANK=1|WORLD_SIZE=2");
    assert_trace(run_numbers(data, (rf_options){0}), "0|1|2|3|.");
    assert_trace(run_numbers(data, (rf_options){.rank = 2, .world_size = 4}), "2|.");
    assert_trace(run_numbers(data, (rf_options){.rank = RF_AUTO, .world_size = RF_AUTO}), "1|3|.");
    assert_contains(
        refusal(numbers_source(&data), (rf_options){.rank = 1, .world_size = RF_AUTO}, RF_ERR_ARGUMENT)->message,
        "give both or neither");
}
END_TEST

START_TEST(ranks_on_one_machine_start_with_their_share_of_its_cpus)
{
    launch_with("RANK=1|WORLD_SIZE=8192|LOCAL_WORLD_SIZE=8192");

    rf_loader *loader = open_numbers((numbers){.length = 4}, (rf_options){.world_size = RF_AUTO, .workers = RF_AUTO});
    ck_assert_int_eq(stats_of(loader).workers, 1);
    rf_loader_close(loader);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("launcher");
    TCase *tests = add_case(suite, "launcher");

    tcase_add_loop_test(tests, each_launcher_is_understood, 0, COUNT_OF(launches));
    tcase_add_loop_test(tests, a_job_that_cannot_be_made_out_is_refused, 0, COUNT_OF(faults));
    tcase_add_test(tests, the_environment_is_read_only_when_asked_for);
    tcase_add_test(tests, ranks_on_one_machine_start_with_their_share_of_its_cpus);
    return suite;
}
