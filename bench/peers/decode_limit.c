/*
 * The most images a second that libjpeg-turbo as it stands can give a loader: it decodes only each random resized
 * crop, at the smallest scale that still covers the output, from memory, and does nothing else.
 *
 *     cc -O2 -o decode_limit decode_limit.c -ljpeg -lm
 *     decode_limit PROCESSES SECONDS FILE...
 *
 * It prints one JSON object.
 */
#define _DEFAULT_SOURCE

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <jpeglib.h>

enum { OUTPUT_SIDE = 224, ROWS_AT_ONCE = 16 };

typedef struct {
    unsigned char *data;
    size_t size;
} image;

typedef struct {
    JDIMENSION left, top, width, height;
} box;

typedef struct {
    size_t images;
    double seconds, cpu_seconds;
} result;

static double seconds_on(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static image load(const char *path)
{
    FILE *file = fopen(path, "rbe");
    struct stat status;

    if (!file || fstat(fileno(file), &status) != 0)
        err(1, "%s", path);

    const image p = {malloc((size_t)status.st_size), (size_t)status.st_size};
    if (!p.data || fread(p.data, 1, p.size, file) != p.size)
        err(1, "%s", path);
    fclose(file);
    return p;
}

/* As torchvision's RandomResizedCrop draws it. */
static box draw_box(JDIMENSION width, JDIMENSION height)
{
    for (int attempt = 0; attempt < 10; attempt++) {
        const double area = (0.08 + 0.92 * drand48()) * width * height, ratio = pow(4.0 / 3, 2 * drand48() - 1);
        const JDIMENSION w = (JDIMENSION)lround(sqrt(area * ratio)), h = (JDIMENSION)lround(sqrt(area / ratio));

        if (w >= 1 && w <= width && h >= 1 && h <= height)
            return (box){(JDIMENSION)(drand48() * (width - w + 1)), (JDIMENSION)(drand48() * (height - h + 1)), w, h};
    }
    return (box){0, 0, width, height};
}

static void decode_crop(struct jpeg_decompress_struct *jpeg, const image *p)
{
    unsigned reduction = 1;

    jpeg_mem_src(jpeg, p->data, p->size);
    jpeg_read_header(jpeg, TRUE);

    box b = draw_box(jpeg->image_width, jpeg->image_height);
    while (reduction < DCTSIZE && b.width >= 2 * reduction * OUTPUT_SIDE && b.height >= 2 * reduction * OUTPUT_SIDE)
        reduction *= 2;
    b = (box){b.left / reduction, b.top / reduction, b.width / reduction, b.height / reduction};
    jpeg->scale_denom = reduction;
    jpeg->out_color_space = JCS_EXT_RGBX;
    jpeg_start_decompress(jpeg);
    jpeg_crop_scanline(jpeg, &b.left, &b.width);
    jpeg_skip_scanlines(jpeg, b.top);

    JSAMPARRAY rows = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, b.width * 4, ROWS_AT_ONCE);
    while (b.height)
        b.height -= jpeg_read_scanlines(jpeg, rows, b.height < ROWS_AT_ONCE ? b.height : ROWS_AT_ONCE);
    jpeg_abort_decompress(jpeg);
}

static result run(const image *images, size_t count, double seconds)
{
    const double start = seconds_on(CLOCK_MONOTONIC), cpu_start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    result r = {0};

    jpeg.err = jpeg_std_error(&errors);
    jpeg_create_decompress(&jpeg);
    do
        decode_crop(&jpeg, &images[r.images++ % count]);
    while ((r.seconds = seconds_on(CLOCK_MONOTONIC) - start) < seconds);
    r.cpu_seconds = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu_start;
    jpeg_destroy_decompress(&jpeg);
    return r;
}

int main(int argc, char **argv)
{
    const long processes = argc > 3 ? strtol(argv[1], NULL, 10) : 0;
    const double seconds = argc > 3 ? strtod(argv[2], NULL) : 0;

    if (processes < 1 || processes > 1024 || !(seconds > 0))
        errx(2, "usage: decode_limit PROCESSES SECONDS FILE...");

    const size_t count = (size_t)argc - 3;
    image *images = calloc(count, sizeof *images);
    result *results =
        mmap(NULL, (size_t)processes * sizeof *results, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (!images || results == MAP_FAILED)
        err(1, "cannot allocate");
    for (size_t i = 0; i < count; i++)
        images[i] = load(argv[i + 3]);
    for (long i = 0; i < processes; i++) {
        const pid_t child = fork();
        if (child < 0)
            err(1, "cannot fork");
        if (child == 0) {
            srand48(i);
            results[i] = run(images, count, seconds);
            _exit(0);
        }
    }
    for (int status; wait(&status) > 0;)
        if (status != 0)
            errx(1, "an image could not be decoded");

    double rate = 0, done = 0, cpu_seconds = 0;
    for (const result *r = results; r < results + processes; r++) {
        rate += (double)r->images / r->seconds;
        done += (double)r->images;
        cpu_seconds += r->cpu_seconds;
    }
    printf("{\"processes\":%ld,\"images\":%.0f,\"images_per_second\":%.1f,\"cpu_seconds\":%.3f}\n", processes, done,
           rate, cpu_seconds);
    for (size_t i = 0; i < count; i++)
        free(images[i].data);
    free(images);
    return 0;
}
