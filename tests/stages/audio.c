/* decode_audio from C, and so under the sanitizers. tests/python/test_audio.py compares it with soundfile and soxr. */
#include <math.h>
#include <stdlib.h>

#include "applying.h"
#include "base/hash.h"
#include "base/library.h"
#include "stages/audio/container.h"
#include "wav_header.h"

static rf_status get_file(void *context, uint64_t index, rf_sample *sample)
{
    const byte_span *files = context;

    return rf_sample_write(sample, 0, files[index].data, files[index].size);
}

static rf_source *source_of(byte_span *files, size_t count)
{
    static const rf_field field = {.name = "audio", .dtype = RF_BYTES};
    const rf_map_spec spec = {
        .size = sizeof spec, .fields = &field, .field_count = 1, .context = files, .length = count, .get = get_file};

    return rf_source_from_map(&spec, NULL);
}

START_TEST(a_library_that_the_build_lacks_is_named_when_the_stage_is_added)
{
    rf_source *source = source_of(NULL, 0);
    rf_error error;
    rf_source *made = rf_source_apply(source, "decode_audio", "{\"sample_rate\":16000}", &error);

    ck_assert((made != NULL) == (RF_WITH_SNDFILE && RF_WITH_SOXR));
    if (!made) {
        ck_assert_int_eq(error.status, RF_ERR_UNSUPPORTED);
        assert_contains(error.message, RF_WITH_SNDFILE ? "install libsoxr-dev" : "install libsndfile1-dev");
    }
    rf_source_close(made);
    rf_source_close(source);
}
END_TEST

#if RF_WITH_SNDFILE && RF_WITH_SOXR

#include <sndfile.h>

enum { RATE = 24000, FRAMES = 12000, DAMAGED_FILES = 100 };

static const int formats[] = {SF_FORMAT_WAV | SF_FORMAT_PCM_16,   SF_FORMAT_FLAC | SF_FORMAT_PCM_16,
                              SF_FORMAT_WAV | SF_FORMAT_MS_ADPCM, SF_FORMAT_OGG | SF_FORMAT_VORBIS,
                              SF_FORMAT_OGG | SF_FORMAT_OPUS,     SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III};

static double tone(size_t channel, double seconds)
{
    return 0.5 * sin(2 * M_PI * (channel ? 700 : 310) * seconds);
}

/* Half a second, with another tone on each of two channels. */
static byte_span encode_tones(int format)
{
#define CALLS(X) X(sf_open) X(sf_writef_double) X(sf_close)
    static struct {
        CALLS(LIBRARY_POINTER)
    } calls;
    library libsndfile = {.files = (const char *const[]){"libsndfile.so.1", NULL},
                          .package = "libsndfile1",
                          .names = (const char *const[]){CALLS(LIBRARY_NAME) NULL},
                          .functions = &calls};
    static double values[FRAMES][2];
    static unsigned char file[8 * FRAMES];
    SF_INFO info = {.samplerate = RATE, .channels = 2, .format = format};
    const char *path = scratch_path("tones");

    for (size_t frame = 0; frame < FRAMES; frame++)
        for (size_t channel = 0; channel < 2; channel++)
            values[frame][channel] = tone(channel, (double)frame / RATE);
    ck_assert_int_eq(rfi_library_load(&libsndfile, NULL), RF_OK);

    SNDFILE *encoder = calls.sf_open(path, SFM_WRITE, &info);
    ck_assert_int_eq(calls.sf_writef_double(encoder, *values, FRAMES), FRAMES);
    calls.sf_close(encoder);

    FILE *written = fopen(path, "rbe");
    ck_assert_ptr_nonnull(written);

    const size_t size = fread(file, 1, sizeof file, written);
    fclose(written);
    return (byte_span){file, size};
}

/* Bad samples are left out of it. */
static rf_batch *decode_all(byte_span *files, size_t count, const char *stage_options, int workers)
{
    const rf_options options = {
        .size = sizeof options, .batch_size = count, .workers = workers, .on_error = RF_ON_ERROR_SKIP};
    rf_source *source = applied(source_of(files, count), "decode_audio", stage_options);
    rf_loader *loader = rf_loader_open(source, &options, NULL);
    rf_batch *batch = NULL;
    rf_error error;

    ck_assert_msg(rf_loader_next(loader, &batch, &error) == RF_OK, "%s", error.message);
    rf_loader_close(loader);
    rf_source_close(source);
    return batch;
}

START_TEST(each_channel_is_its_tone_at_the_new_rate)
{
    byte_span file = encode_tones(formats[_i]);
    rf_batch *batch = decode_all(&file, 1, "{'sample_rate':16000,'mono':false}", _i % 2);

    ck_assert_uint_eq(rf_batch_size(batch), 1);

    const int64_t *shape = rf_batch_row_shapes(batch, 0);
    const float *values = rf_batch_data(batch, 0);
    const bool fills_blocks = (formats[_i] & SF_FORMAT_SUBMASK) == SF_FORMAT_MS_ADPCM;
    double worst = 0;

    ck_assert_int_eq(shape[0], 2);
    ck_assert(shape[1] == 8000 || (fills_blocks && shape[1] > 8000));

    /* The tones start and stop abruptly, which rings. */
    for (size_t channel = 0; channel < 2; channel++, values += shape[1])
        for (int frame = 1000; frame < 7000; frame++)
            worst = fmax(worst, fabs(values[frame] - tone(channel, frame / 16000.0)));
    ck_assert_double_lt(worst, _i < 2 ? 1e-4 : 0.06);
    rf_batch_release(batch);
}
END_TEST

START_TEST(a_clip_is_the_mean_of_its_channels_and_comes_with_its_rate)
{
    static const int16_t values[] = {16384, 0, -32768, -32768, 8192, -8192};
    static const float expected[] = {0.25F, -1, 0};
    unsigned char data[WAV_HEADER_SIZE + sizeof values];
    byte_span file = {data, sizeof data};

    write_wav_header(data, 11025, 2, sizeof values);
    memcpy(data + WAV_HEADER_SIZE, values, sizeof values);

    rf_batch *batch = decode_all(&file, 1, NULL, 0);
    ck_assert_uint_eq(rf_batch_bytes(batch, 0), sizeof expected);
    ck_assert_mem_eq(rf_batch_data(batch, 0), expected, sizeof expected);
    ck_assert_int_eq(*(int32_t *)rf_batch_data(batch, 1), 11025);
    rf_batch_release(batch);
}
END_TEST

/* A third each are cut, changed in their header, and changed anywhere. */
static byte_span damaged_copy(byte_span file, uint64_t number)
{
    const uint64_t random = hash_mix(number + 1);
    const size_t size = number % 3 == 0 ? random % file.size : file.size;
    unsigned char *copy = keep(malloc(size + 1));

    memcpy(copy, file.data, size);
    if (size == file.size)
        copy[random % (number % 3 == 1 ? 64 : size)] ^= (unsigned char)(random >> 32 | 1);
    return (byte_span){copy, size};
}

START_TEST(a_damaged_file_is_a_bad_sample_or_a_whole_finite_crop)
{
    const byte_span file = encode_tones(formats[_i]);
    byte_span files[DAMAGED_FILES] = {file};

    for (size_t i = 1; i < DAMAGED_FILES; i++)
        files[i] = damaged_copy(file, i);

    rf_batch *batch = decode_all(files, DAMAGED_FILES, "{'sample_rate':8000,'crop_seconds':0.05}", 0);
    const float *values = rf_batch_data(batch, 0);
    bool all_finite = true;

    ck_assert_uint_gt(rf_batch_size(batch), 0);
    for (size_t row = 0; row < rf_batch_size(batch); row++) {
        ck_assert(rf_batch_ids(batch)[row] % 3 != 0 || row == 0);
        ck_assert_int_eq(rf_batch_row_shapes(batch, 0)[row], 400);
    }
    for (size_t i = 0; i < rf_batch_bytes(batch, 0) / sizeof *values; i++)
        all_finite &= isfinite(values[i]) != 0;
    ck_assert(all_finite);
    rf_batch_release(batch);
}
END_TEST

#endif

Suite *test_suite(void)
{
    Suite *suite = suite_create("audio");
    TCase *tests = add_case(suite, "audio");

    tcase_add_test(tests, a_library_that_the_build_lacks_is_named_when_the_stage_is_added);
#if RF_WITH_SNDFILE && RF_WITH_SOXR
    tcase_add_loop_test(tests, each_channel_is_its_tone_at_the_new_rate, 0, COUNT_OF(formats));
    tcase_add_test(tests, a_clip_is_the_mean_of_its_channels_and_comes_with_its_rate);
    tcase_add_loop_test(tests, a_damaged_file_is_a_bad_sample_or_a_whole_finite_crop, 0, COUNT_OF(formats));
#endif
    return suite;
}
