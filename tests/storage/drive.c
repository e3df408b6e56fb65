/*
 * Usage: drive DATA OPTIONS WORKERS
 * A caller for tests/python/test_storage*.py, which steps it between requests. It answers each line of its input:
 *
 *   open    the fingerprint                 epoch   the samples and a hash of the first field, to the epoch's end
 *   start   opens one more loader           batch   the same for one batch
 *   back    closes the latest loader        save    the state
 *   fork    opens one with two workers      exit    ends with nothing closed, and answers with a last census
 *   close   closes all                      census  its threads and sockets
 */
#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <ringfeed.h>

static rf_source *source;
static rf_loader *loaders[8];
static size_t depth;

static int count_in(const char *folder, mode_t kind)
{
    DIR *listing = opendir(folder);
    struct stat status;
    int count = 0;

    if (!listing)
        abort();
    for (const struct dirent *entry; (entry = readdir(listing));)
        count += entry->d_name[0] != '.' && fstatat(dirfd(listing), entry->d_name, &status, 0) == 0 &&
                 (status.st_mode & S_IFMT) == kind;
    closedir(listing);
    return count;
}

static void census(void)
{
    printf("%d %d", count_in("/proc/self/task", S_IFDIR), count_in("/proc/self/fd", S_IFSOCK));
}

static void take(uint64_t batches, rf_error *error)
{
    uint64_t samples = 0, hash = 0;
    rf_batch *batch;

    while (batches-- > 0 && rf_loader_next(loaders[depth - 1], &batch, error) == RF_OK) {
        samples += rf_batch_size(batch);
        hash = XXH3_64bits_withSeed(rf_batch_data(batch, 0), rf_batch_bytes(batch, 0), hash);
        rf_batch_release(batch);
    }
    printf("%" PRIu64 " %016" PRIx64, samples, hash);
}

static void save(rf_error *error)
{
    char *state = rf_loader_save(loaders[depth - 1], error);

    for (const char *at = state; at && *at; at++)
        putchar(*at == '\n' ? ' ' : *at);
    free(state);
}

static void close_all(void)
{
    while (depth > 0)
        rf_loader_close(loaders[--depth]);
    rf_source_close(source);
    source = NULL;
}

static void obey(const char *command, char **argv, rf_error *error)
{
    const bool forks = strcmp(command, "fork") == 0;
    const rf_options options = {
        .size = sizeof options, .batch_size = 64, .workers = forks ? 2 : (int)strtol(argv[3], NULL, 10)};

    if (strcmp(command, "open") == 0 && (source = rf_source_open(argv[1], argv[2], error)))
        printf("%s", rf_source_describe(source)->fingerprint);
    if (strcmp(command, "start") == 0 || forks)
        loaders[depth++] = rf_loader_open(source, &options, error);
    if (strcmp(command, "back") == 0)
        rf_loader_close(loaders[--depth]);
    if (strcmp(command, "close") == 0)
        close_all();
    if (strcmp(command, "epoch") == 0 || strcmp(command, "batch") == 0)
        take(*command == 'b' ? 1 : RF_UNLIMITED, error);
    if (strcmp(command, "save") == 0)
        save(error);
    if (strcmp(command, "census") == 0)
        census();
    if (strcmp(command, "exit") == 0)
        exit(0);
}

/* It runs after the handlers of the library and of OpenSSL, as the destructor of a C++ global does. */
static void at_exit(void)
{
    if (source)
        census();
    close_all();
}

int main(int argc, char **argv)
{
    atexit(at_exit);
    for (char command[16]; argc == 4 && scanf("%15s", command) == 1;) {
        rf_error error = {0};

        obey(command, argv, &error);
        if (error.status < 0)
            printf(" error: %s (errno %d)", error.message, error.os_error);
        putchar('\n');
        fflush(stdout);
    }
    close_all();
    return argc == 4 ? 0 : 2;
}
