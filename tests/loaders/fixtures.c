#include "loaders/fixtures.h"

#include <stdarg.h>
#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "cli/print.h"

void *keep(void *memory)
{
    static bytes kept;

    if (!memory || !rfi_bytes_append(&kept, &memory, sizeof memory))
        abort();
    return memory;
}

const char *text_of(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    const int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return keep(size < 0 ? NULL : text);
}

blob text_blob(const char *text)
{
    return (blob){text, strlen(text)};
}

blob joined(blob first, blob second)
{
    char *data = keep(calloc(first.size + second.size + 1, 1));

    memcpy(mempcpy(data, first.data, first.size), second.data, second.size);
    return (blob){data, first.size + second.size};
}

blob repeated(blob part, size_t times)
{
    char *data = keep(calloc(part.size * times + 1, 1));

    for (size_t i = 0; i < times; i++)
        memcpy(data + i * part.size, part.data, part.size);
    return (blob){data, part.size * times};
}

blob gzipped(blob plain)
{
    z_stream z = {.next_in = plain.data, .avail_in = (uInt)plain.size};

    ck_assert_int_eq(deflateInit2(&z, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY), Z_OK);
    z.avail_out = (uInt)deflateBound(&z, plain.size);

    void *data = z.next_out = keep(malloc(z.avail_out));
    ck_assert_int_eq(deflate(&z, Z_FINISH), Z_STREAM_END);
    deflateEnd(&z);
    return (blob){data, z.total_out};
}

blob zstd_compressed(blob plain)
{
    const size_t bound = ZSTD_compressBound(plain.size);
    void *data = keep(malloc(bound));
    const size_t size = ZSTD_compress(data, bound, plain.data, plain.size, 1);

    ck_assert(!ZSTD_isError(size));
    return (blob){data, size};
}

blob npy_blob(int version, const char *header, blob data)
{
    const size_t start = version == 1 ? 10 : 12, size = align_up(start + strlen(header) + 1, 16) - start;
    const unsigned char preamble[12] = {0x93, 'N', 'U', 'M', 'P', 'Y', version, 0, size & 0xFF, size >> 8};

    return joined(joined((blob){preamble, start}, text_blob(text_of("%-*s\n", (int)size - 1, header))), data);
}

blob counting_npy(int first, int rows, int width)
{
    const size_t count = (size_t)rows * (size_t)width;
    int32_t *numbers = keep(calloc(count + 1, sizeof *numbers));

    for (size_t i = 0; i < count; i++)
        numbers[i] = first + (int32_t)i;
    return npy_blob(1, text_of("{'descr': '=i4', 'fortran_order': False, 'shape': (%d, %d), }", rows, width),
                    (blob){numbers, count * sizeof *numbers});
}

const char *counting_lines(int first, int count)
{
    char *text = keep(calloc((size_t)count + 1, 20)), *at = text;

    for (int i = 0; i < count; i++)
        at += sprintf(at, "{\"id\":%d}\n", first + i);
    return text;
}

const char *write_blob(const char *name, blob content)
{
    return scratch_file(name, content.data, content.size);
}

const char *write_text(const char *name, const char *text)
{
    return write_blob(name, text_blob(text));
}

blob read_blob(const char *name)
{
    FILE *in = fopen(scratch_path(name), "re");

    ck_assert_msg(in && fseek(in, 0, SEEK_END) == 0, "cannot read %s", name);

    const size_t size = (size_t)ftell(in);
    void *data = keep(calloc(size + 1, 1));
    rewind(in);
    ck_assert_uint_eq(fread(data, 1, size, in), size);
    fclose(in);
    return (blob){data, size};
}

void add_report(void *context, const rf_error *fault)
{
    *(const char **)context = text_of("%s%s\n", *(const char **)context, fault->message);
}

opening last_opening;

rf_source *open_or_fail(const char *path, const char *options)
{
    rf_error error;
    rf_source *source = rf_source_open(path, options, &error);

    ck_assert_msg(source, "%s", error.message);
    last_opening = (opening){text_of("%s", path), options ? text_of("%s", options) : NULL, source};
    return source;
}

const char *read_loader(rf_loader *loader)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    rf_status status;
    rf_error error, skipped;

    do {
        rf_batch *batch;

        /* In a stream, a bad record is listed with the batch that has the row after it. */
        status = rf_loader_next(loader, &batch, &error);
        while (rf_loader_skipped(loader, &skipped))
            fprintf(out, "skipped: %s\n", skipped.message);
        for (size_t row = 0; batch && row < rf_batch_real_size(batch); row++)
            print_sample(out, batch, row);
        rf_batch_release(batch);
    } while (status == RF_OK);
    if (status != RF_END)
        fprintf(out, "error %d: %s\n", status, error.message);
    fclose(out);
    return keep(text);
}

const char *read_source(rf_source *source, rf_options options)
{
    rf_error error;

    options.size = sizeof options;

    rf_loader *loader = rf_loader_open(source, &options, &error);
    ck_assert_msg(loader, "%s", error.message);

    const char *text = read_loader(loader);
    rf_loader_close(loader);
    return text;
}

const char *read_path(const char *path, const char *options)
{
    rf_source *source = open_or_fail(path, options);
    const char *text = read_source(source, (rf_options){.shards = rf_source_describe(source)->iterable,
                                                        .on_error = RF_ON_ERROR_SKIP,
                                                        .max_skipped = RF_UNLIMITED});

    rf_source_close(source);
    return text;
}

const char *refusal(const char *path, const char *options, rf_status status)
{
    rf_error error;

    ck_assert_msg(!rf_source_open(path, options, &error), "%s was opened", path);
    ck_assert_msg(error.status == status, "status %d and not %d: %s", error.status, status, error.message);
    ck_assert_ptr_null(rf_source_open(path, options, NULL));
    return text_of("%s", error.message);
}

size_t count_of(const char *text, const char *part)
{
    const char *end = text + strlen(text);
    size_t count = 0;

    for (; *text && (text = strchr(text, *part)); text++)
        count += (size_t)(end - text) >= strlen(part) && memcmp(text, part, strlen(part)) == 0;
    return count;
}

void assert_same_text_at(const char *found, const char *expected, int line)
{
    size_t same = 0;

    while (found[same] && found[same] == expected[same])
        same++;

    const size_t shown = same > 60 ? same - 60 : 0;
    ck_assert_msg(found[same] == expected[same], "line %d: at byte %zu, found \"%.400s\" but expected \"%.400s\"", line,
                  same, found + shown, expected + shown);
}
