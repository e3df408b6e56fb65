/* The content layer: seekable zstd, UTF-8, and the cached index. */
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zstd.h>

#include "base/hash.h"
#include "base/utf8.h"
#include "io/index.h"
#include "jsonl/seekable.h"
#include "support/watch.h"

static content content_at(const char *path)
{
    file *f = keep(malloc(sizeof *f));
    content c = {.file = f, .limits.zstd_window_log = 27};
    unsigned char magic[CODEC_MAGIC_SIZE] = {0};
    size_t got;

    ck_assert_int_eq(rfi_file_find(f, path, NULL), RF_OK);
    ck_assert_int_eq(rfi_content_peek(&c, magic, sizeof magic, &got, NULL), RF_OK);
    c.codec = rfi_codec_zstd.recognise(magic)   ? &rfi_codec_zstd
              : rfi_codec_gzip.recognise(magic) ? &rfi_codec_gzip
                                                : NULL;
    ck_assert_int_eq(rfi_content_complete(&c, NULL), RF_OK);
    keep(f->name);
    keep(f->path);
    if (c.frames)
        keep(c.frames);
    return c;
}

static blob letters(size_t size)
{
    char *text = keep(malloc(size));

    for (size_t i = 0; i < size; i++)
        text[i] = (char)('a' + hash_mix(i) % 16);
    return (blob){text, size};
}

static blob packed_in_way(blob plain, int way)
{
    const blob ways[] = {plain, gzipped(plain), zstd_compressed(plain)};

    return way < 3 ? ways[way] : seekable_zstd(plain, (size_t[]){700, 9000, 9000}[way - 3], way != 4);
}

/* The last way is how a manifest makes a content: without looking at the file. */
START_TEST(any_content_gives_the_right_bytes_after_any_moves)
{
    const blob plain = letters(100000);
    content c = content_at(write_blob("a", packed_in_way(plain, _i)));
    char *found = keep(malloc(20000));
    size_t got;

    ck_assert_uint_eq(content_size(&c), _i == 1 || _i == 2 ? RF_UNKNOWN : plain.size);
    if (_i == 5)
        c = (content){.file = c.file, .codec = c.codec, .limits = c.limits};

    input in = input_of(&c);
    for (uint64_t i = 0; i < 100; i++) {
        const uint64_t at = hash_pair(1, i) % 1001 * 100, wanted = hash_pair(2, i) % (i % 3 ? 300 : 20000);
        const size_t size = min_u64(wanted, plain.size - at);
        if (i % 2) {
            require(rfi_input_read_at(&in, at, found, size, NULL) == RF_OK);
        } else {
            require(rfi_input_skip_to(&in, at, NULL) == RF_OK);
            require(rfi_input_read(&in, found, wanted, &got, NULL) == (size < wanted ? RF_END : RF_OK) && got == size);
        }
        require(memcmp(found, (const char *)plain.data + at, size) == 0);
    }
    ck_assert_int_eq(in.content.frames != NULL, _i >= 3);
    ck_assert_int_eq(rfi_input_skip_to(&in, plain.size + 1, NULL), RF_END);
    ck_assert_int_eq(rfi_input_read_at(&in, plain.size - 1, found, 2, NULL), RF_ERR_FORMAT);
    rfi_input_close(&in);
}
END_TEST

/* Each frame needs more memory than the last, and has matches from far back. */
START_TEST(frames_with_large_windows_are_read_in_large_pieces)
{
    const blob unit = letters(300000);
    blob packed = BLOB("");
    size_t total = 0, largest = 0;

    for (size_t i = 0; i < 4; i++) {
        const size_t units = (size_t[]){1, 8, 20, 2}[i];
        ZSTD_CCtx *encoder = ZSTD_createCCtx();
        void *frame_bytes = keep(malloc(units * unit.size));

        ZSTD_CCtx_setParameter(encoder, ZSTD_c_windowLog, 20 + (int)i);
        const size_t size =
            ZSTD_compress2(encoder, frame_bytes, units * unit.size, repeated(unit, units).data, units * unit.size);
        ZSTD_freeCCtx(encoder);
        ck_assert(!ZSTD_isError(size));
        packed = joined(packed, (blob){frame_bytes, size});
        total += units * unit.size;
    }

    const content c = content_at(write_blob("a", packed));
    const char *expected = repeated(unit, total / unit.size).data;
    char *found = keep(malloc(total + 4 * MIB));
    input in = input_of(&c);
    rf_status status;

    for (size_t got;
         (status = rfi_input_read(&in, found + in.position, rfi_input_best_size(&in), &got, NULL)) == RF_OK;)
        largest = max_u64(largest, got);
    ck_assert(status == RF_END && in.position == total && memcmp(found, expected, total) == 0);
    ck_assert_uint_eq(largest, 2 * MIB);
    rfi_input_close(&in);
}
END_TEST

START_TEST(what_is_decoded_ahead_comes_before_the_error_that_follows_it)
{
    const blob plain = letters(3 * MIB), packed = zstd_compressed(plain);
    const content c = content_at(write_blob("a", joined(packed, (blob){packed.data, 20})));
    input in = input_of(&c);
    char found[10007];
    rf_status status = RF_OK;
    rf_error error;
    size_t got, total = 0;

    for (; status == RF_OK; total += got) {
        status = rfi_input_read(&in, found, sizeof found, &got, &error);
        require(total + got <= plain.size && memcmp(found, (const char *)plain.data + total, got) == 0);
    }
    ck_assert(status == RF_ERR_FORMAT && total == plain.size && in.ahead.size > sizeof found);
    assert_contains(error.message, "stops unfinished");
    ck_assert_int_eq(rfi_input_read_at(&in, 200000, found, sizeof found, NULL), RF_OK);
    ck_assert_mem_eq(found, (const char *)plain.data + 200000, sizeof found);
    rfi_input_close(&in);
}
END_TEST

/* The library does not say what it has decoded in a call that fails, and here a few bytes make a whole piece. */
START_TEST(a_damaged_block_takes_little_of_what_is_before_it)
{
    const blob unit = letters(1000), plain = repeated(unit, 3900);
    ZSTD_CCtx *encoder = ZSTD_createCCtx();
    ZSTD_outBuffer out = {.dst = keep(malloc(MIB)), .size = MIB};

    ck_assert_uint_eq(ZSTD_compressStream2(encoder, &out, &(ZSTD_inBuffer){plain.data, plain.size, 0}, ZSTD_e_flush),
                      0);
    ZSTD_freeCCtx(encoder);

    const content c = content_at(write_blob("a", joined((blob){out.dst, out.pos}, BLOB("\xFF\xFF\xFF"))));
    char *found = keep(malloc(plain.size + 2 * MIB));
    input in = input_of(&c);
    rf_status status = RF_OK;

    for (size_t got; status == RF_OK;)
        status = rfi_input_read(&in, found + in.position, _i ? 10007 : rfi_input_best_size(&in), &got, NULL);
    ck_assert(status == RF_ERR_FORMAT && memcmp(found, plain.data, in.position) == 0);
    ck_assert_uint_ge(in.position, plain.size - 64 * KIB);
    rfi_input_close(&in);
}
END_TEST

START_TEST(no_damaged_byte_of_a_seekable_file_gives_wrong_data)
{
    const blob plain = letters(400), whole = seekable_zstd(plain, 100, true);
    unsigned char *damaged = keep(malloc(whole.size));
    char found[400];
    size_t refused = 0;

    for (size_t at = 4; at < whole.size; at++) {
        memcpy(damaged, whole.data, whole.size);
        damaged[at] ^= 1 << at % 8;

        const content c = content_at(write_blob("a", (blob){damaged, whole.size}));
        input in = input_of(&c);
        const rf_status status = rfi_input_read_at(&in, 0, found, sizeof found, NULL);
        require_msg(status < 0 || memcmp(found, plain.data, sizeof found) == 0, "damage at byte %zu is silent", at);
        refused += status < 0;
        rfi_input_close(&in);
    }
    ck_assert_uint_gt(refused, whole.size / 2);
}
END_TEST

START_TEST(a_damaged_frame_gives_none_of_its_records_and_spoils_no_other)
{
    const blob whole = seekable_zstd(text_blob(counting_lines(100, 300)), 1100, true);

    ((unsigned char *)whole.data)[whole.size - 9 - 12 - 1] ^= 1; /* the checksum of the second of three frames */

    const char *path = write_blob("a", whole), *text = read_path(path, NULL);
    assert_contains(text, text_of("%serror", counting_lines(100, 100)));
    assert_contains(text, "does not have the checksum that the seek table gives");

    const content c = content_at(path);
    input in = input_of(&c);
    char found[11];
    ck_assert_int_eq(rfi_input_read_at(&in, 1650, found, sizeof found, NULL), RF_ERR_FORMAT);
    ck_assert_int_eq(rfi_input_read_at(&in, 2750, found, sizeof found, NULL), RF_OK);
    ck_assert_mem_eq(found, "{\"id\":350}\n", sizeof found);
    rfi_input_close(&in);
}
END_TEST

START_TEST(seekable_files_joined_with_cat_give_all_rows)
{
    const blob first = seekable_zstd(text_blob(counting_lines(0, 50)), 64, _i);
    const char *path = write_blob("a", joined(first, seekable_zstd(text_blob(counting_lines(50, 50)), 64, _i)));

    assert_same_text(read_path(path, NULL), counting_lines(0, 100));
    assert_contains(refusal(path, "{\"mode\":\"map\"}", RF_ERR_UNSUPPORTED), "ringfeed pack");
}
END_TEST

/* Against the definition: the sequences that are valid are those that encoding gives. */
START_TEST(utf8_is_just_the_encodings_of_characters)
{
    uint32_t encoded = 0, accepted = 0;
    unsigned char text[UTF8_MAX_SIZE];

    for (uint32_t code = 0; code <= 0x110000; code++) {
        const size_t size = utf8_encode(code, text);
        require(size == 0 || utf8_character_size(text, size) == size);
        require(size < 2 || utf8_character_size(text, size - 1) == 0);
        encoded += size && (size < 4 || text[3] == 0x80);
    }
    for (uint32_t i = 0; i < 1 << 24; i++) {
        const size_t size = utf8_character_size((unsigned char[]){i & 0xFF, i >> 8 & 0xFF, i >> 16, 0x80}, 4);
        accepted += size && (size >= 3 || i >> 8 * size == 0);
    }
    ck_assert_uint_eq(accepted, encoded);
    ck_assert(utf8_is_valid("eight ascii \xC3\xA9", 14) && !utf8_is_valid("eight ascii \xC3\xA9", 13));
}
END_TEST

/* ---- The index ------------------------------------------------------------------------------------------------- */

enum { ENTRIES = 100001 }; /* of each file: more than a block, and not a multiple of 8 bytes */

static _Atomic int *builds;

static rf_status count_up(void *context, const content *c, index_writer *w, rf_error *error)
{
    rf_status status = RF_OK;

    ++*builds;
    for (uint32_t i = 0; status == RF_OK && i < ENTRIES; i++)
        status = rfi_index_append(w, &(uint32_t){i + (uint32_t)c->file->size}, error);
    return context ? rf_error_set(error, RF_ERR_FORMAT, "%s", (const char *)context) : status;
}

static const index_recipe counting = {.kind = "test", .fingerprint = "", .entry_size = 4, .build = count_up};

static void set_up_index(void)
{
    builds = shared_memory(sizeof *builds);
    setenv("RINGFEED_CACHE", scratch_path("cache/below"), 1);
    ck_assert_int_eq(truncate(write_text("a", ""), MIB), 0);
}

/* Opens the index of the file "a" and checks it. Returns whether it had to be built. */
static bool is_built(index_recipe recipe, bool mapped)
{
    const content c = content_at(scratch_path("a"));
    const int before = *builds;
    offset_index index;

    require(rfi_index_open(&index, &c, 1, &recipe, NULL) == RF_OK);
    require(index.count == ENTRIES && index.starts[0] == 0 && index.starts[1] == ENTRIES);
    require((index.mapped.data != NULL) == mapped);
    for (uint32_t i = 0; i < ENTRIES; i++)
        require(((const uint32_t *)index.entries)[i] == i + c.file->size);
    rfi_index_close(&index);
    return *builds > before;
}

/* The one index in the cache, or NULL if there is none. No other file is left but the running total. */
static const char *cached_file(void)
{
    glob_t found = {0};

    glob(scratch_path("cache/below/index/{*,.[!.u]*}"), GLOB_BRACE, NULL, &found);
    ck_assert_uint_le(found.gl_pathc, 1);

    const char *path = found.gl_pathc ? text_of("%s", found.gl_pathv[0]) : NULL;
    globfree(&found);
    return path;
}

START_TEST(an_index_is_built_once_and_again_after_any_change)
{
    index_recipe recipe = counting;

    set_up_index();
    ck_assert(is_built(recipe, true) && !is_built(recipe, true));
    ck_assert_int_eq(truncate(scratch_path("a"), MIB + 1), 0);
    ck_assert(is_built(recipe, true) && !is_built(recipe, true));
    ck_assert_int_eq(utimensat(AT_FDCWD, scratch_path("a"), (struct timespec[]){{1, 0}, {1, 0}}, 0), 0);
    ck_assert(is_built(recipe, true));
    recipe.fingerprint = "other";
    ck_assert(is_built(recipe, true));
    recipe.version++;
    ck_assert(is_built(recipe, true) && !is_built(recipe, true));

    /* Two jobs with different options do not take turns to rebuild. */
    recipe.options++;
    ck_assert(is_built(recipe, true));
    recipe.options--;
    ck_assert(!is_built(recipe, true));
}
END_TEST

START_TEST(a_damaged_index_is_rebuilt)
{
    struct stat status;

    set_up_index();
    is_built(counting, true);
    ck_assert_int_eq(stat(cached_file(), &status), 0);

    const off_t places[] = {0,
                            300000,
                            status.st_size - 48,
                            status.st_size - 40,
                            status.st_size - 32,
                            status.st_size - 24,
                            status.st_size - 16,
                            status.st_size - 9,
                            status.st_size - 8};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const int fd = open(cached_file(), O_RDWR);
        unsigned char byte;
        require(pread(fd, &byte, 1, places[i]) == 1 && pwrite(fd, &(unsigned char){byte ^ 0x40}, 1, places[i]) == 1);
        close(fd);
        ck_assert(is_built(counting, true));
        ck_assert_int_eq(truncate(cached_file(), places[i]), 0);
        ck_assert(is_built(counting, true));
    }
}
END_TEST

START_TEST(ranks_that_build_at_once_all_get_it_whole_and_leave_one_file)
{
    int status;

    set_up_index();
    for (int rank = 0; rank < 6; rank++) {
        if (fork() == 0) {
            is_built(counting, true);
            _exit(0);
        }
    }
    for (int rank = 0; rank < 6; rank++)
        ck_assert(wait(&status) > 0 && status == 0);
    ck_assert(cached_file() && !is_built(counting, true));
}
END_TEST

START_TEST(with_nowhere_to_write_an_index_is_held_in_memory)
{
    struct rlimit limit;

    set_up_index();
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = (rlim_t[]){limit.rlim_cur, 100000, 300000}[_i]; /* full in the first block, or in the last */
    setrlimit(RLIMIT_FSIZE, &limit);
    if (_i == 0)
        write_text("cache", "a file, so no folder can be made here");
    ck_assert(is_built(counting, false) && is_built(counting, false));
    ck_assert_ptr_null(cached_file());
}
END_TEST

START_TEST(a_failed_build_and_small_data_leave_no_file)
{
    index_recipe failing = counting;
    offset_index index;
    rf_error error;

    set_up_index();
    failing.context = (char *)"no good";

    const content c = content_at(scratch_path("a"));
    ck_assert_int_eq(rfi_index_open(&index, &c, 1, &failing, &error), RF_ERR_FORMAT);
    ck_assert_str_eq(error.message, "no good");
    write_text("a", "small");
    ck_assert(is_built(counting, false));
    ck_assert_ptr_null(cached_file());
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("content");
    TCase *tests = add_case(suite, "content");

    tcase_add_loop_test(tests, any_content_gives_the_right_bytes_after_any_moves, 0, 6);
    tcase_add_test(tests, frames_with_large_windows_are_read_in_large_pieces);
    tcase_add_test(tests, what_is_decoded_ahead_comes_before_the_error_that_follows_it);
    tcase_add_loop_test(tests, a_damaged_block_takes_little_of_what_is_before_it, 0, 2);
    tcase_add_test(tests, no_damaged_byte_of_a_seekable_file_gives_wrong_data);
    tcase_add_test(tests, a_damaged_frame_gives_none_of_its_records_and_spoils_no_other);
    tcase_add_loop_test(tests, seekable_files_joined_with_cat_give_all_rows, 0, 2);
    tcase_add_test(tests, utf8_is_just_the_encodings_of_characters);
    tcase_add_test(tests, an_index_is_built_once_and_again_after_any_change);
    tcase_add_test(tests, a_damaged_index_is_rebuilt);
    tcase_add_test(tests, ranks_that_build_at_once_all_get_it_whole_and_leave_one_file);
    tcase_add_loop_test(tests, with_nowhere_to_write_an_index_is_held_in_memory, 0, 3);
    tcase_add_test(tests, a_failed_build_and_small_data_leave_no_file);
    return suite;
}
