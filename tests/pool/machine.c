/* The CPUs and memory that a loader takes to be its own, on made-up machines. */
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/number.h"
#include "support/suite.h"

#define GIB (1024 * MIB)

static int own_cpus = 64, parents_cpus = 64;

/* It takes the place of libc's, so that the answers do not depend on how many CPUs there are here. */
int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *set)
{
    CPU_ZERO_S(size, set);
    for (int cpu = 0; cpu < (pid ? parents_cpus : own_cpus); cpu++)
        CPU_SET_S(2 * cpu + 1, size, set);
    return 0;
}

static const char *const rank_variables[] = {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                                             "SLURM_STEP_TASKS_PER_NODE"};
static const char *root;

static void set_up(void)
{
    root = scratch_path("root");
    for (size_t i = 0; i < COUNT_OF(rank_variables); i++)
        unsetenv(rank_variables[i]);
    unsetenv("SLURM_NODEID");
}

static void put(const char *name, const char *text)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "root/%s", name);
    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(scratch_path(path), 0755);
    }
    scratch_file(path, text, strlen(text));
}

START_TEST(affinity_alone_counts_where_there_is_no_cgroup)
{
    for (own_cpus = 1; own_cpus <= 2048; own_cpus *= 2)
        ck_assert_uint_eq(rfi_machine_cpus(root), own_cpus);
}
END_TEST

START_TEST(version_2_quota_is_rounded_up_and_bounded_by_affinity)
{
    static const struct {
        const char *text;
        unsigned cpus;
    } quotas[] = {{"max 100000\n", 64},
                  {"400000 100000\n", 4},
                  {"250000 100000\n", 3},
                  {"1000 100000\n", 1},
                  {"9900000 100000\n", 64},
                  {"100000 10000\n", 10},
                  {"", 64},
                  {"400000 0\n", 64}};

    put("proc/self/cgroup", "0::/job\n");
    for (size_t i = 0; i < COUNT_OF(quotas); i++) {
        put("sys/fs/cgroup/job/cpu.max", quotas[i].text);
        ck_assert_uint_eq(rfi_machine_cpus(root), quotas[i].cpus);
    }
}
END_TEST

START_TEST(tightest_ancestor_counts_and_no_sibling)
{
    put("proc/self/cgroup", "0::/slice/job:1/step\n");
    put("sys/fs/cgroup/slice/cpu.max", "1200000 100000\n");
    put("sys/fs/cgroup/slice/job:1/cpu.max", "600000 100000\n");
    put("sys/fs/cgroup/slice/job:1/step/cpu.max", "800000 100000\n");
    put("sys/fs/cgroup/slice/other/cpu.max", "100000 100000\n");
    ck_assert_uint_eq(rfi_machine_cpus(root), 6);
}
END_TEST

START_TEST(container_has_its_own_cgroup_at_the_top)
{
    put("proc/self/cgroup", _i ? "0::/\n" : "0::/docker/0123abcd\n");
    put("sys/fs/cgroup/cpu.max", "300000 100000\n");
    put("sys/fs/cgroup/memory.max", "1073741824\n");
    ck_assert_uint_eq(rfi_machine_cpus(root), 3);
    ck_assert_uint_eq(rfi_machine_memory(root), GIB);
}
END_TEST

START_TEST(version_1_quota_is_found_among_the_other_controllers)
{
    put("proc/self/cgroup", "7:cpuset:/pinned\n5:memory:/big\n4:cpuacct,cpu:/job/step\n1:name=systemd:/x\n0::/x\n");
    put("sys/fs/cgroup/cpu/pinned/cpu.cfs_quota_us", "50000\n");
    put("sys/fs/cgroup/cpu/pinned/cpu.cfs_period_us", "50000\n");
    put("sys/fs/cgroup/cpu/job/step/cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/cpu/job/step/cpu.cfs_period_us", "100000\n");
    ck_assert_uint_eq(rfi_machine_cpus(root), 64);
    put("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "250000\n");
    put("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "50000\n");
    ck_assert_uint_eq(rfi_machine_cpus(root), 5);
}
END_TEST

START_TEST(damaged_cgroup_list_is_no_limit)
{
    put("proc/self/cgroup", "nonsense\n\n:\n3:cpu\n0::\n");
    ck_assert_uint_eq(rfi_machine_cpus(root), 64);
}
END_TEST

START_TEST(ranks_on_one_machine_share_its_cpus_and_memory)
{
    put("proc/meminfo", "MemAvailable:   8388608 kB\n");
    setenv(rank_variables[_i], _i == 3 ? "8(x3),7" : "8", true);
    ck_assert_uint_eq(rfi_machine_cpus(root), 8);
    ck_assert_uint_eq(rfi_machine_memory(root), GIB);

    put("proc/self/cgroup", "0::/\n");
    put("sys/fs/cgroup/cpu.max", "1600000 100000\n");
    ck_assert_uint_eq(rfi_machine_cpus(root), 2);
    put("sys/fs/cgroup/cpu.max", "100000 100000\n");
    ck_assert_uint_eq(rfi_machine_cpus(root), 1);
}
END_TEST

START_TEST(cpus_that_a_launcher_has_divided_are_not_divided_again)
{
    setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "8", true);
    own_cpus = 8;
    ck_assert_uint_eq(rfi_machine_cpus(root), 8);
    own_cpus = 32; /* bound to a socket, with three others */
    ck_assert_uint_eq(rfi_machine_cpus(root), 8);
    own_cpus = 2;
    ck_assert_uint_eq(rfi_machine_cpus(root), 2);
}
END_TEST

START_TEST(innermost_launcher_that_gives_a_count_is_believed)
{
    static const char *const not_counts[] = {"", "0", "-4", "many"};

    setenv("SLURM_STEP_TASKS_PER_NODE", "2", true);
    setenv("LOCAL_WORLD_SIZE", "4", true);
    ck_assert_uint_eq(rfi_machine_cpus(root), 16);
    for (size_t i = 0; i < COUNT_OF(not_counts); i++) {
        setenv("LOCAL_WORLD_SIZE", not_counts[i], true);
        ck_assert_uint_eq(rfi_machine_cpus(root), 32);
    }
}
END_TEST

START_TEST(slurm_gives_each_machine_its_own_count)
{
    const unsigned cpus[] = {16, 16, 16, 64, 32, 32, 32}; /* the last machine is past the end of the list */

    own_cpus = 64;
    setenv("SLURM_STEP_TASKS_PER_NODE", "4(x3),1,2(x2)", true);
    for (size_t node = 0; node < COUNT_OF(cpus); node++) {
        setenv("SLURM_NODEID", (char[]){(char)('0' + node), 0}, true);
        ck_assert_uint_eq(rfi_machine_cpus(root), cpus[node]);
    }
}
END_TEST

START_TEST(memory_is_the_least_of_what_is_available_and_each_limit)
{
    const char *limit = _i ? "sys/fs/cgroup/job/memory.max" : "sys/fs/cgroup/memory/job/memory.limit_in_bytes";

    put("proc/meminfo", "MemTotal:       16777216 kB\nMemFree:         1048576 kB\nMemAvailable:    8388608 kB\n");
    put("proc/self/cgroup", _i ? "0::/job/step\n" : "5:memory:/job/step\n");
    put(limit, _i ? "max\n" : "9223372036854771712\n");
    ck_assert_uint_eq(rfi_machine_memory(root), 8 * GIB);
    put(limit, "2147483648\n");
    ck_assert_uint_eq(rfi_machine_memory(root), 2 * GIB);
}
END_TEST

START_TEST(private_memory_counts_what_a_process_has_written)
{
    const uint64_t before = rfi_process_private_memory(getpid());
    volatile char *block = malloc(32 * MIB);

    for (size_t i = 0; i < 32 * MIB; i += KIB)
        block[i] = 1;

    const uint64_t grown = rfi_process_private_memory(getpid()) - before;
    ck_assert(grown >= 32 * MIB && grown < 48 * MIB);
    free((void *)block);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("machine");
    TCase *tests = add_case(suite, "machine");

    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, affinity_alone_counts_where_there_is_no_cgroup);
    tcase_add_test(tests, version_2_quota_is_rounded_up_and_bounded_by_affinity);
    tcase_add_test(tests, tightest_ancestor_counts_and_no_sibling);
    tcase_add_loop_test(tests, container_has_its_own_cgroup_at_the_top, 0, 2);
    tcase_add_test(tests, version_1_quota_is_found_among_the_other_controllers);
    tcase_add_test(tests, damaged_cgroup_list_is_no_limit);
    tcase_add_loop_test(tests, ranks_on_one_machine_share_its_cpus_and_memory, 0, COUNT_OF(rank_variables));
    tcase_add_test(tests, cpus_that_a_launcher_has_divided_are_not_divided_again);
    tcase_add_test(tests, innermost_launcher_that_gives_a_count_is_believed);
    tcase_add_test(tests, slurm_gives_each_machine_its_own_count);
    tcase_add_loop_test(tests, memory_is_the_least_of_what_is_available_and_each_limit, 0, 2);
    tcase_add_test(tests, private_memory_counts_what_a_process_has_written);
    return suite;
}
