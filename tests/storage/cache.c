/* The object cache by itself. Nothing here makes a request. */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "io/cache_folder.h"
#include "io/remote/cache_index.h"
#include "loaders/fixtures.h"

#define SMALL (16 * MIB)

enum { WORDS = PAGE_BYTES / sizeof(uint64_t), LONGEST = 40 };

enum { NFS = 0x6969, EXT4 = 0xEF53 };

static long mount_type = EXT4;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int fstatfs(int fd, struct statfs *about)
{
    const int result = (int)syscall(SYS_fstatfs, fd, about);

    about->f_type = mount_type;
    return result;
}

static cache opened(uint64_t capacity)
{
    cache c = {0};

    ck_assert_int_eq(rfi_cache_open(&c, scratch_path("c"), capacity, NULL), RF_OK);
    return c;
}

static page_run run_of(uint64_t object, uint64_t begin, uint64_t end)
{
    return (page_run){{hash_pair(1, object), hash_pair(2, object)}, begin, end};
}

/* Each page's bytes follow from its object and its number. */
static void fill(page_run run, uint64_t *words)
{
    for (uint64_t i = 0; i < (run.end - run.begin) * WORDS; i++)
        words[i] = run.key[0] + run.begin * WORDS + i;
}

static bool put(const cache *c, page_run run)
{
    static uint64_t words[LONGEST * WORDS];

    fill(run, words);
    return rfi_cache_write(c, run, words, NULL) == RF_OK;
}

/* How many pages come back. It is RF_UNKNOWN if one is wrong. */
static uint64_t get(const cache *c, page_run run)
{
    static uint64_t expected[LONGEST * WORDS], found[LONGEST * WORDS];
    bool damaged = false;
    const uint64_t count = rfi_cache_read(c, run, found, &damaged);

    fill(run, expected);
    return memcmp(found, expected, count * PAGE_BYTES) == 0 ? count : RF_UNKNOWN;
}

static uint64_t room_taken(void)
{
    struct stat pages, index;

    ck_assert_int_eq(stat(scratch_path("c/objects-2/pages"), &pages), 0);
    ck_assert_int_eq(stat(scratch_path("c/objects-2/index"), &index), 0);
    return (uint64_t)(pages.st_size + index.st_size);
}

static page_run claimed(const cache *c, page_run run)
{
    ck_assert_int_eq(rfi_cache_claim(c, &run, NULL), RF_OK);
    return run;
}

static page_run queued(const cache *c, page_run run)
{
    rfi_cache_queue(c, &run);
    return run;
}

static const char *shown(page_run run)
{
    return run_is_empty(run) ? "none" : text_of("%d-%d", (int)run.begin, (int)run.end);
}

/* The pages are scattered as a shuffle's are, and fill two tiers of the index. */
START_TEST(the_newest_pages_all_stay_and_the_cap_holds)
{
    cache c = opened(SMALL + MIB);
    const uint64_t kept = c.slots, count = 2 * kept + 100;
    uint64_t wrong = 0;

    ck_assert_uint_ge(kept * PAGE_BYTES, SMALL);
    for (uint64_t i = 0; i < count; i++)
        wrong += !put(&c, run_of(i % 3, i * 1024, i * 1024 + 1));
    for (uint64_t i = 0; i < count; i++)
        wrong += get(&c, run_of(i % 3, i * 1024, i * 1024 + 1)) != (i >= count - kept);
    ck_assert_uint_eq(wrong, 0);
    ck_assert_uint_le(room_taken(), SMALL + MIB);
    rfi_cache_close(&c);
}
END_TEST

START_TEST(a_lower_cap_shrinks_what_others_have_filled)
{
    cache large = opened(2 * SMALL), small = opened(SMALL);
    const page_run last = run_of(149, 0, LONGEST);

    for (uint64_t i = 0; i < 150; i++)
        ck_assert(put(&large, run_of(i, 0, LONGEST)));
    ck_assert_uint_eq(get(&large, last), LONGEST);
    ck_assert_uint_eq(get(&small, last), 0);
    ck_assert(put(&small, run_of(200, 0, 1)));
    ck_assert_int_le(lseek(large.pages_fd, 0, SEEK_END), SMALL);
    ck_assert_uint_eq(get(&large, last), 0);
    ck_assert_uint_eq(get(&large, run_of(50, 0, LONGEST)), LONGEST);
    rfi_cache_close(&large);
    rfi_cache_close(&small);
}
END_TEST

START_TEST(a_hint_leaves_out_what_is_coming_but_a_reader_takes_what_is_only_queued)
{
    cache c = opened(SMALL);

    ck_assert(put(&c, run_of(0, 0, 2)));
    ck_assert_str_eq(shown(claimed(&c, run_of(0, 5, 7))), "5-7");
    ck_assert_str_eq(shown(queued(&c, run_of(0, 0, 10))), "2-5");
    ck_assert_str_eq(shown(queued(&c, run_of(0, 0, 10))), "7-10");
    ck_assert_str_eq(shown(queued(&c, run_of(0, 0, 10))), "none");
    ck_assert_int_eq(rfi_cache_presence(&c, run_of(0, 0, 2)), PAGES_STORED);
    ck_assert_int_eq(rfi_cache_presence(&c, run_of(0, 0, 10)), PAGES_COMING);
    ck_assert_int_eq(rfi_cache_presence(&c, run_of(0, 0, 11)), PAGES_MISSING);
    ck_assert_str_eq(shown(claimed(&c, run_of(0, 3, 10))), "3-5");
    rfi_cache_unqueue(&c, run_of(0, 0, 10));
    ck_assert_str_eq(shown(queued(&c, run_of(0, 0, 10))), "2-3");
    rfi_cache_unclaim(&c, run_of(0, 0, 10));
    ck_assert_str_eq(shown(claimed(&c, run_of(0, 0, 10))), "2-10");
    rfi_cache_close(&c);
}
END_TEST

/* It stops once it has the claim, and writes the pages if it is let go on. */
static pid_t start_holder(const cache *c, page_run run)
{
    const pid_t holder = fork();
    int status;

    if (holder == 0) {
        rfi_cache_claim(c, &run, NULL);
        raise(SIGSTOP);
        _exit(!put(c, run));
    }
    ck_assert_int_eq(waitpid(holder, &status, WUNTRACED), holder);
    ck_assert(WIFSTOPPED(status));
    return holder;
}

START_TEST(a_claim_ends_with_its_pages_its_holder_or_its_signs_of_life)
{
    const page_run run = run_of(0, 0, 1);
    cache c = opened(SMALL);
    const pid_t holder = start_holder(&c, run);

    ck_assert_str_eq(shown(claimed(&c, run)), "none");
    if (_i == 0)
        kill(holder, SIGCONT);
    else if (_i == 1)
        kill(holder, SIGKILL);
    else
        rfi_slot_find(&c, page_id(&run, 0), (slot){0}).record->state -= 1000; /* its time is in the low bits */
    ck_assert_int_ge(rfi_cache_wait(&c, run, NULL), RF_OK);
    ck_assert_uint_eq(get(&c, run), _i == 0);
    ck_assert_str_eq(shown(claimed(&c, run)), _i == 0 ? "none" : "0-1");
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    rfi_cache_close(&c);
}
END_TEST

START_TEST(what_a_dead_process_has_queued_is_hinted_again)
{
    cache c = opened(SMALL);
    const pid_t child = fork();

    if (child == 0)
        _exit(run_is_empty(queued(&c, run_of(0, 0, 5))));

    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    ck_assert_int_eq(rfi_cache_presence(&c, run_of(0, 0, 5)), PAGES_MISSING);
    ck_assert_str_eq(shown(queued(&c, run_of(0, 0, 5))), "0-5");
    rfi_cache_close(&c);
}
END_TEST

/* False if it is ever given a wrong page. */
static bool churn(const cache *c, uint64_t seed, uint64_t rounds)
{
    for (uint64_t i = 0; i < rounds; i++) {
        const uint64_t random = hash_pair(seed, i), begin = random % 3000;
        page_run run = run_of(random >> 62, begin, begin + 1 + (random >> 32) % LONGEST);

        if (get(c, run) == RF_UNKNOWN || rfi_cache_claim(c, &run, NULL) != RF_OK || !put(c, run))
            return false;
    }
    return true;
}

START_TEST(processes_that_race_and_are_killed_never_spoil_a_read)
{
    cache c = opened(SMALL);

    for (uint64_t round = 0; round < 4; round++) {
        const pid_t rival = fork();
        int status;

        if (rival == 0)
            _exit(!churn(&c, 100 + round, UINT64_MAX));
        ck_assert(churn(&c, round, 200));
        kill(rival, SIGKILL);
        ck_assert_int_eq(waitpid(rival, &status, 0), rival);
        ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    }
    ck_assert_uint_le(room_taken(), SMALL);
    rfi_cache_close(&c);
}
END_TEST

/* The cases are noise in all of it, noise after its head, and a file that is cut short. */
START_TEST(a_damaged_index_costs_only_what_was_cached)
{
    static uint64_t noise[8 * WORDS];
    cache c = opened(SMALL);

    ck_assert(churn(&c, 1, 50));
    rfi_cache_close(&c);
    for (size_t i = 0; i < COUNT_OF(noise); i++)
        noise[i] = i % 2 ? hash_mix(i) : hash_mix(i) & 0x1FF000001FF;

    const int fd = open(scratch_path("c/objects-2/index"), O_WRONLY);
    if (_i == 2)
        ck_assert_int_eq(ftruncate(fd, 5000), 0);
    else
        ck_assert_int_gt(pwrite(fd, noise, sizeof noise, _i * (off_t)sizeof(cache_index)), 0);
    close(fd);
    c = opened(SMALL);
    ck_assert(churn(&c, 1, 50));
    ck_assert(put(&c, run_of(9, 0, LONGEST)));
    ck_assert_uint_eq(get(&c, run_of(9, 0, LONGEST)), LONGEST);
    rfi_cache_close(&c);
}
END_TEST

START_TEST(a_removed_cache_gives_back_its_room_and_is_shared_again)
{
    cache c = opened(SMALL);
    const int old = dup(c.pages_fd);

    ck_assert(put(&c, run_of(0, 0, LONGEST)));
    ck_assert_int_eq(unlink(scratch_path("c/objects-2/pages")) | unlink(scratch_path("c/objects-2/index")), 0);
    ck_assert_int_eq(rmdir(scratch_path("c/objects-2")), 0);
    ck_assert(put(&c, claimed(&c, run_of(1, 0, 3))));
    ck_assert_int_eq(lseek(old, 0, SEEK_END), 0);

    cache other = opened(2 * SMALL);
    ck_assert_uint_eq(get(&other, run_of(1, 0, 3)), 3);
    close(old);
    rfi_cache_close(&other);
    rfi_cache_close(&c);
}
END_TEST

START_TEST(many_sources_take_no_more_descriptors_than_one)
{
    cache first = opened(SMALL), second = opened(SMALL);

    ck_assert(first.pages_fd == second.pages_fd && first.index_fd == second.index_fd);
    rfi_cache_close(&first);
    ck_assert(put(&second, run_of(0, 0, 1)));

    const int fd = second.pages_fd;
    rfi_cache_close(&second);
    ck_assert_int_eq(fcntl(fd, F_GETFD), -1);
}
END_TEST

START_TEST(the_old_layout_is_cleared_away_but_not_what_strangers_keep_there)
{
    ck_assert_int_eq(mkdir(scratch_path("c"), 0700) | mkdir(scratch_path("c/objects-1"), 0700), 0);

    const char *block = write_text("c/objects-1/0123456789abcdef0123456789abcdef-8", "old");
    const char *stranger = write_text("c/objects-1/notes", "mine");
    write_text("c/objects-1/usage", "");

    cache c = opened(SMALL);
    rfi_cache_close(&c);
    ck_assert_int_ne(access(block, F_OK), 0);
    ck_assert_int_eq(unlink(stranger), 0);
    c = opened(SMALL);
    rfi_cache_close(&c);
    ck_assert_int_ne(access(scratch_path("c/objects-1"), F_OK), 0);
}
END_TEST

static const char *file_of_machine(const char *kind, int machine, time_t days_old)
{
    const char *path = write_text(text_of("c/objects-2/%s-%016x", kind, machine), "theirs");
    const struct timespec then = {.tv_sec = time(NULL) - days_old * 24 * 3600};

    ck_assert_int_eq(utimensat(AT_FDCWD, path, (struct timespec[]){then, then}, 0), 0);
    return path;
}

static off_t size_of(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_size : -1;
}

START_TEST(machines_that_share_the_folder_keep_apart_and_clear_what_others_have_left)
{
    mount_type = NFS;

    cache c = opened(0);
    const uint64_t slots_alone = c.slots;
    ck_assert(put(&c, run_of(0, 0, 3)));
    rfi_cache_close(&c);
    ck_assert_int_eq(size_of(scratch_path("c/objects-2/index")), -1);
    ck_assert_int_eq(size_of(scratch_path(text_of("c/objects-2/pages-%016" PRIx64, rfi_machine_id()))), 3 * PAGE_BYTES);

    const char *active = file_of_machine("pages", 1, 0);
    const char *idle = file_of_machine("pages", 2, 2), *idle_index = file_of_machine("index", 2, 2);
    const char *gone = file_of_machine("index", 3, 61), *stranger = file_of_machine("notes", 3, 61);
    c = opened(0);
    ck_assert_uint_eq(get(&c, run_of(0, 0, 3)), 3);
    ck_assert_uint_lt(c.slots, slots_alone / 4 * 3);
    rfi_cache_close(&c);
    mount_type = EXT4;
    ck_assert_int_eq(size_of(active), 6);
    ck_assert_int_eq(size_of(idle), 0);
    ck_assert_int_eq(size_of(idle_index), 6);
    ck_assert_int_eq(size_of(gone), -1);
    ck_assert_int_eq(size_of(stranger), 6);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cache");
    TCase *tests = add_case(suite, "cache");

    tcase_add_test(tests, the_newest_pages_all_stay_and_the_cap_holds);
    tcase_add_test(tests, a_lower_cap_shrinks_what_others_have_filled);
    tcase_add_test(tests, a_hint_leaves_out_what_is_coming_but_a_reader_takes_what_is_only_queued);
    tcase_add_loop_test(tests, a_claim_ends_with_its_pages_its_holder_or_its_signs_of_life, 0, 3);
    tcase_add_test(tests, what_a_dead_process_has_queued_is_hinted_again);
    tcase_add_test(tests, processes_that_race_and_are_killed_never_spoil_a_read);
    tcase_add_loop_test(tests, a_damaged_index_costs_only_what_was_cached, 0, 3);
    tcase_add_test(tests, a_removed_cache_gives_back_its_room_and_is_shared_again);
    tcase_add_test(tests, many_sources_take_no_more_descriptors_than_one);
    tcase_add_test(tests, the_old_layout_is_cleared_away_but_not_what_strangers_keep_there);
    tcase_add_test(tests, machines_that_share_the_folder_keep_apart_and_clear_what_others_have_left);
    return suite;
}
