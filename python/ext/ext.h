/* ringfeed._core: what its files share. It uses Python's stable ABI, and reaches NumPy only by calling it. */
#ifndef RF_PYTHON_EXT_H
#define RF_PYTHON_EXT_H

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include <stdlib.h>
#include <string.h>

#include <ringfeed.h>

/* Python's tables hold every kind of function under one type. */
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* ---- module.c ---- */

/* Raises the exception for `error`, and returns NULL. */
PyObject *raise_error(const rf_error *error);
PyObject *error_object(const rf_error *error);

/* Adds a type that only the extension can make, and returns it. */
PyTypeObject *add_type(PyObject *module, const char *name, size_t size, PyType_Slot *slots);

/* The last step of such a type's deallocation. */
void free_object(PyObject *self);

/* Takes the exception that is set. */
PyObject *take_exception(void);

/*
 * An exception cannot pass through the library, so a callback defers it, and whoever called the library on that thread
 * raises it afterwards. defer_exception() also describes it in `error`, for when the caller is another process.
 */
rf_status defer_exception(rf_error *error);
bool has_deferred(void); /* needs no GIL */
bool raise_deferred(void);

/* interrupt.c: what a signal handler has raised within the library. It counts as deferred, and comes first. */
bool has_interruption(void);
PyObject *take_interruption(void);

/* Fills `error` from what Mailbox.post() returned, so that Mailbox.find() gives the exception back. */
bool posted_failure_parse(PyObject *pair, rf_status status, const char *who, rf_error *error);

/*
 * Fails `sample` with the exception that is set, which the training loop then gets. An Exception makes it a bad sample.
 * `post` is ringfeed._worker.current.post, and `who` is such as "the transform".
 */
rf_status post_exception(rf_sample *sample, PyObject *post, const char *who);

/* ---- array.c ---- */

/* Memory that `owner` keeps alive, as a writable buffer. */
typedef struct {
    PyObject ob_base;
    void *data;
    size_t size;
    PyObject *owner; /* may be NULL */
    void *mapping;   /* its own, if not NULL */
    size_t mapping_size;
} span;

/* Anything smaller is copied, so that keeping it holds no batch, page or mapping. */
enum { LEAST_SHARED = 16 << 10 };

int array_add_to_module(PyObject *module);
span *span_new(void *data, size_t size, PyObject *owner);

/* A NumPy array of the memory: a copy if it is small or has no owner. bfloat16 comes as uint16. */
PyObject *array_new(rf_dtype dtype, int ndim, const int64_t *shape, const void *data, PyObject *owner);

/* A NumPy scalar. */
PyObject *scalar_new(rf_dtype dtype, const void *data);

/* Whether it is exactly a NumPy array, or a NumPy scalar, of that type. */
bool is_array_of(PyObject *object, rf_dtype dtype);
bool is_scalar_of(PyObject *object, rf_dtype dtype);

/* A str or a bytes. */
PyObject *string_new(rf_dtype dtype, const void *data, size_t size);

PyObject *shape_new(int ndim, const int64_t *shape);

/* ---- fields.c ---- */

/* A tuple of ringfeed.Field. */
PyObject *fields_wrap(const rf_field *fields, size_t count);

typedef struct {
    rf_field *at;
    size_t count;
    PyObject *owner; /* of the names */
} field_list;

/* An "O&" converter from a sequence of ringfeed.Field to a zeroed list, for fields_free() if the parse succeeds. */
int fields_convert(PyObject *sequence, void *into);
void fields_free(field_list *list);

/* ---- source.c ---- */

int source_add_to_module(PyObject *module);

/* Takes over `source`, or raises `error` if that is NULL. */
PyObject *source_wrap(rf_source *source, const rf_error *error);

/* An "O&" converter to a borrowed rf_source *. */
int source_convert(PyObject *object, void *source);

/* A spec's `destroy`, for a context that is a Python object. */
void release_object(void *object);

/* ---- records.c ---- */

enum { OPTIONS_MOST_WORDS = 64 };

int records_add_to_module(PyObject *module);

/* The options, and `command` if "exec" is among them, point into `given`. */
bool options_parse(PyObject *given, rf_options *options, const char *command[OPTIONS_MOST_WORDS + 1]);

bool task_parse(PyObject *given, rf_task *task);

/* (totals, a dict for each worker, a dict for each stage, limit, diagnosis) */
PyObject *stats_of(rf_loader *loader);

/* {source: (samples, tokens, passes)} */
PyObject *progress_of(rf_loader *loader);

/* None for RF_UNKNOWN. */
PyObject *count_wrap(uint64_t count);

/* Frees `state`, or raises `error` if that is NULL. */
PyObject *state_wrap(char *state, const rf_error *error);

/* A list of bytes or None, as pointers into it. Free the array with free(). */
const char **strings_parse(PyObject *list, size_t *count);

/* ---- arrow.c ---- */

struct ArrowSchema;
struct ArrowArrayStream;

bool arrow_export_schema(PyObject *schema, struct ArrowSchema *out);

/* Makes a stream of a pair of a schema and its batches. Releasing the stream calls `done`, unless that is NULL. */
bool arrow_stream_iterator(PyObject *pair, void (*done)(void *), void *context, struct ArrowArrayStream *stream);

/* A FormatError becomes the library's own, which then names the place. Any other exception is raised as it is. */
rf_status arrow_take_failure(rf_error *error);

/* ---- The other parts ---- */

/* Begins a batch's indices where they are no plain numbers: their count, a pickle's size and the pickle follow. */
#define PICKLED_INDICES UINT64_MAX

int views_add_to_module(PyObject *module);

int batch_add_to_module(PyObject *module);
PyObject *batch_wrap(rf_batch *batch);

/* For a batch that is only lent. Its arrays are copies, and the object must not be used once the loan is over. */
PyObject *batch_borrow(const rf_batch *batch);

/* The batch of an object that batch_wrap() made. */
const rf_batch *batch_unwrap(PyObject *object);

/* An object that looks up the batch's origins, or the exception that says why they are not known. */
PyObject *origins_of(rf_loader *loader, const rf_batch *batch);

int origins_add_to_module(PyObject *module);
int arrow_add_to_module(PyObject *module);
int combine_add_to_module(PyObject *module);
int replay_add_to_module(PyObject *module);
int dataset_add_to_module(PyObject *module);
int digest_add_to_module(PyObject *module);
int loader_add_to_module(PyObject *module);
int table_reader_add_to_module(PyObject *module);
int task_add_to_module(PyObject *module);
int tokens_add_to_module(PyObject *module);
int interrupt_add_to_module(PyObject *module);
int function_stage_add_to_module(PyObject *module);

/* ---- oob_pickle.c: a Python object in a batch, as a pickle with out-of-band buffers ---- */

int oob_pickle_add_to_module(PyObject *module);
void oob_pickle_begin(rf_sample *rows);

/* `pickle` is bytes, or NULL to give up. False with an exception set, or with the sample failed. */
bool oob_pickle_end(PyObject *pickle);

/* In place of those two, for a pickle that has no out-of-band buffers. */
bool oob_pickle_attach(rf_sample *rows, PyObject *pickle);

/* The object, or None if the batch has no attachments. Its large arrays are copied if `owner` is NULL. */
PyObject *oob_pickle_load(const rf_batch *batch, PyObject *owner);

/* ---- hooks.c ---- */

int hooks_add_to_module(PyObject *module);

/* Hooks that keep the interpreter sound across the forks, and have `worker_main` run each worker. */
rf_hooks hooks_for(PyObject *worker_main);

#endif
