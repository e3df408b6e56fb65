/* Each rank's file system lists the folder in another order, as those of different machines do. */
#include <dirent.h>
#include <dlfcn.h>
#include <sys/stat.h>

#include "loaders/fixtures.h"

enum { FILES = 10, RANKS = 4, MOST_ENTRIES = FILES + 2 };

static size_t turns, listings;

/* Takes the place of libc's. It gives the entries from number `turns` on, and then those before. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc has reserved names
struct dirent *readdir(DIR *folder)
{
    static struct dirent entries[MOST_ENTRIES];
    static size_t count, given;
    struct dirent *(*real)(DIR *);

    *(void **)&real = dlsym(RTLD_NEXT, "readdir");
    if (!turns)
        return real(folder);
    for (const struct dirent *entry; (entry = real(folder));)
        memcpy(&entries[count++], entry, min_u64(entry->d_reclen, sizeof *entry));
    if (given < count)
        return &entries[(turns + given++) % count];
    count = given = 0;
    listings++;
    return NULL;
}

START_TEST(ranks_that_list_a_folder_differently_still_divide_it)
{
    const char *all = "";

    mkdir(scratch_path("data"), 0700);
    for (int file = 0; file < FILES; file++)
        write_blob(text_of("data/%d.jsonl.gz", file), gzipped(text_blob(counting_lines(3 * file, 3))));
    for (int rank = 0; rank < RANKS; rank++) {
        const char *folder = scratch_path("data");

        turns = 1 + 3 * (size_t)rank;

        rf_source *source = open_or_fail(folder, NULL);
        turns = 0;
        all = text_of("%s%s", all,
                      read_source(source, (rf_options){.rank = rank, .world_size = RANKS, .uneven_ranks = true}));
        rf_source_close(source);
    }
    ck_assert_uint_ge(listings, RANKS);
    for (int id = 0; id < 3 * FILES; id++)
        ck_assert_uint_eq(count_of(all, counting_lines(id, 1)), 1);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("listing");

    tcase_add_test(add_case(suite, "listing"), ranks_that_list_a_folder_differently_still_divide_it);
    return suite;
}
