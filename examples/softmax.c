/*
 * A whole training loop: softmax regression on Fashion-MNIST, or on MNIST.
 *
 *     cc -O2 softmax.c -o softmax $(pkg-config --cflags --libs ringfeed) -lm
 *     ./softmax [FOLDER]
 *
 * FOLDER holds the four gzipped IDX files. The default is where Debian's package dataset-fashion-mnist puts them.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <ringfeed.h>

enum { PIXELS = 28 * 28, CLASSES = 10, EPOCHS = 4 };
enum { IMAGE, LABEL }; /* the fields, in the order that they are zipped */

/* The weights, and then the bias. */
static float model[PIXELS + 1][CLASSES];

static void predict(const uint8_t *image, float probabilities[CLASSES])
{
    float scores[CLASSES], top = -INFINITY, sum = 0;

    for (int c = 0; c < CLASSES; c++)
        scores[c] = model[PIXELS][c];
    for (int p = 0; p < PIXELS; p++)
        for (int c = 0; c < CLASSES; c++)
            scores[c] += model[p][c] * ((float)image[p] / 255);
    for (int c = 0; c < CLASSES; c++)
        top = fmaxf(top, scores[c]);
    for (int c = 0; c < CLASSES; c++)
        sum += probabilities[c] = expf(scores[c] - top);
    for (int c = 0; c < CLASSES; c++)
        probabilities[c] /= sum;
}

/* One step of gradient descent on the cross-entropy. */
static void learn(const uint8_t *image, int label, const float probabilities[CLASSES], float rate)
{
    float step[CLASSES];

    for (int c = 0; c < CLASSES; c++) {
        step[c] = rate * ((float)(c == label) - probabilities[c]);
        model[PIXELS][c] += step[c];
    }
    for (int p = 0; p < PIXELS; p++)
        for (int c = 0; c < CLASSES; c++)
            model[p][c] += step[c] * ((float)image[p] / 255);
}

/* Returns how many of the batch the model gets right, and learns from them unless `rate` is 0. */
static size_t run_batch(const rf_batch *batch, float rate)
{
    const uint8_t *images = rf_batch_data(batch, IMAGE), *labels = rf_batch_data(batch, LABEL);
    size_t right = 0;

    for (size_t row = 0; row < rf_batch_size(batch); row++) {
        float probabilities[CLASSES];
        int best = 0;

        predict(images + row * PIXELS, probabilities);
        for (int c = 1; c < CLASSES; c++)
            best = probabilities[c] > probabilities[best] ? c : best;
        right += best == labels[row];
        if (rate > 0)
            learn(images + row * PIXELS, labels[row], probabilities, rate);
    }
    return right;
}

static bool run_epoch(rf_loader *loader, float rate, double *accuracy, rf_error *error)
{
    size_t right = 0, seen = 0;
    rf_batch *batch;
    rf_status status;

    while ((status = rf_loader_next(loader, &batch, error)) == RF_OK) {
        right += run_batch(batch, rate);
        seen += rf_batch_size(batch);
        rf_batch_release(batch);
    }
    *accuracy = seen ? 100.0 * (double)right / (double)seen : 0;
    return status == RF_END;
}

/* Opens a file whose samples must each be `size` bytes, since the model takes that on trust. */
static rf_source *open_bytes(const char *folder, const char *split, const char *name, int64_t size, rf_error *error)
{
    char path[4096];

    snprintf(path, sizeof path, "%s/%s-%s-ubyte.gz", folder, split, name);
    rf_source *source = rf_source_open(path, NULL, error);
    if (!source)
        return NULL;

    const rf_field *field = rf_source_describe(source)->fields;
    int64_t found = 1;
    for (int i = 0; i < field->ndim; i++)
        found *= field->shape[i];
    if (field->dtype == RF_UINT8 && found == size)
        return source;
    rf_error_set(error, RF_ERR_FORMAT, "%s: expected samples of %d unsigned bytes", path, (int)size);
    rf_source_close(source);
    return NULL;
}

static rf_loader *open_split(const char *folder, const char *split, bool shuffle, rf_error *error)
{
    const rf_options options = {.size = sizeof options, .batch_size = 128, .workers = 2, .shuffle = shuffle, .seed = 1};
    const char *const names[] = {[IMAGE] = "image", [LABEL] = "label"};
    rf_source *images = open_bytes(folder, split, "images-idx3", PIXELS, error);
    rf_source *labels = images ? open_bytes(folder, split, "labels-idx1", 1, error) : NULL;
    rf_source *both = labels ? rf_source_zip((rf_source *[]){images, labels}, names, 2, error) : NULL;
    rf_loader *loader = both ? rf_loader_open(both, &options, error) : NULL;

    /* The loader keeps alive what it needs. */
    rf_source_close(both);
    rf_source_close(labels);
    rf_source_close(images);
    return loader;
}

int main(int argc, char **argv)
{
    const char *folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
    rf_error error;
    double accuracy;

    rf_loader *train = open_split(folder, "train", true, &error);
    rf_loader *test = train ? open_split(folder, "t10k", false, &error) : NULL;
    bool ok = test != NULL;

    for (int epoch = 1; ok && epoch <= EPOCHS; epoch++)
        if ((ok = run_epoch(train, 0.01F / (float)(epoch * epoch), &accuracy, &error)))
            printf("epoch %d: training accuracy %.1f%%\n", epoch, accuracy);
    if (ok && (ok = run_epoch(test, 0, &accuracy, &error)))
        printf("test accuracy %.1f%%\n", accuracy);
    if (!ok)
        fprintf(stderr, "softmax: %s\n", error.message);
    rf_loader_close(test);
    rf_loader_close(train);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
