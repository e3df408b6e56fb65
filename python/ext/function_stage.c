/*
 * A Python function as a transform, a filter or a flat_map. The common forms of a sample and types of a value are
 * converted here. All else is left to the methods of a `Work`, in ringfeed._sources.stages.function.
 */
#include "seeding.h"
#include "values.h"

/* How the values of a sample are held together. A tuple is also how they go to a Work that arranges them itself. */
typedef enum { FORM_DICT, FORM_TUPLE, FORM_SINGLE, FORM_OTHER } form;

typedef struct {
    field_list fields;
    PyObject *names; /* a tuple */
    form form;
} side;

typedef struct {
    PyObject *arguments; /* which keep the other objects alive */
    PyObject *work;      /* a weak reference */
    PyObject *post, *mismatch, *locate;
    const char *who;
    const char *encoded; /* for each field that comes out, whether all of its values need the Work */
    side in, out;
    seeder seeder;
    bool was_called; /* since a worker opened it */
} function_stage;

static PyObject *call_name, *direct_name, *values_name, *stored_name, *column_name, *with_nulls_name, *keeps_name;

/* Calls a method of the Work. Of the arguments, which it takes over, only the first `count` may be other than NULL. */
static PyObject *ask(const function_stage *stage, PyObject *method, int count, PyObject *a, PyObject *b, PyObject *c)
{
    const bool made = (a != NULL) + (b != NULL) + (c != NULL) == count;
    PyObject *work = made ? PyObject_CallNoArgs(stage->work) : NULL;
    PyObject *result = work ? PyObject_CallMethodObjArgs(work, method, a, b, c, NULL) : NULL;

    Py_XDECREF(work);
    Py_XDECREF(a);
    Py_XDECREF(b);
    Py_XDECREF(c);
    return result;
}

/* ---- Calling ---- */

/* A sample, or if `count` is not 0, the rows of a batch. */
typedef struct {
    rf_sample *rows;
    size_t count;
} run;

static PyObject *part_new(const function_stage *stage, run in, size_t index)
{
    const rf_field *field = &stage->in.fields.at[index];
    PyObject *nulls;

    if (in.count == 0)
        return value_new(in.rows, index, field);

    PyObject *column = column_new(in.rows, in.count, index, field, &nulls);
    return nulls ? ask(stage, with_nulls_name, 3, PyLong_FromSize_t(index), column, nulls) : column;
}

static PyObject *argument_new(const function_stage *stage, run in)
{
    const Py_ssize_t count = (Py_ssize_t)stage->in.fields.count;

    if (stage->in.form == FORM_SINGLE)
        return part_new(stage, in, 0);

    PyObject *whole = stage->in.form == FORM_DICT ? PyDict_New() : PyTuple_New(count);
    for (Py_ssize_t i = 0; whole && i < count; i++) {
        PyObject *part = part_new(stage, in, (size_t)i);
        int status = -1;
        if (part && stage->in.form == FORM_DICT)
            status = PyDict_SetItem(whole, PyTuple_GetItem(stage->in.names, i), part);
        else if (part)
            status = PyTuple_SetItem(whole, i, Py_NewRef(part));
        Py_XDECREF(part);
        if (status < 0)
            Py_CLEAR(whole);
    }
    return whole;
}

/* The user's function if it needs nothing from the Work, which a first call finds out; or else None. */
static PyObject *direct_function(const function_stage *stage)
{
    if (!stage->was_called)
        Py_RETURN_NONE;

    PyObject *work = PyObject_CallNoArgs(stage->work);
    PyObject *function = work ? PyObject_GetAttr(work, direct_name) : NULL;

    Py_XDECREF(work);
    return function;
}

static PyObject *call_once(function_stage *stage, run in, const rf_sample *keyed)
{
    uint64_t seed;

    if (!seed_generators(&stage->seeder, stage->locate, in.rows, keyed, &seed))
        return NULL;

    PyObject *argument = argument_new(stage, in);
    PyObject *direct = argument ? direct_function(stage) : NULL;
    if (direct == Py_None) {
        Py_DECREF(direct);
        stage->was_called = true;
        return ask(stage, call_name, 2, argument, PyLong_FromUnsignedLongLong(seed), NULL);
    }

    PyObject *result = direct ? PyObject_CallFunctionObjArgs(direct, argument, NULL) : NULL;
    Py_XDECREF(direct);
    Py_XDECREF(argument);
    return result;
}

/* What the function gives. The random stream of `keyed` seeds it. */
static PyObject *call(function_stage *stage, run in, const rf_sample *keyed)
{
    PyObject *result = call_once(stage, in, keyed);

    if (!result || !seeding_missed_torch())
        return result;
    Py_DECREF(result);
    return call_once(stage, in, keyed);
}

/* Fails the sample with the exception that is set. A result that does not fit is not the sample's fault. */
static rf_status fail(const function_stage *stage, rf_sample *sample)
{
    if (!PyErr_ExceptionMatches(stage->mismatch))
        return post_exception(sample, stage->post, stage->who);

    PyObject *exception = take_exception(), *shown = PyObject_Str(exception);
    const char *text = shown ? PyUnicode_AsUTF8AndSize(shown, NULL) : NULL;

    PyErr_Clear();
    rf_sample_fail(sample, RF_ERR_ARGUMENT, "%s", text ? text : "a result does not fit its fields");
    Py_XDECREF(shown);
    Py_DECREF(exception);
    return RF_ERR_ARGUMENT;
}

/* ---- Storing a result. These return false with an exception set. ---- */

static bool store_value(const function_stage *stage, rf_sample *out, size_t index, PyObject *value)
{
    rf_field field = stage->out.fields.at[index];

    if (!stage->encoded[index] && value_write(out, index, &field, value))
        return true;

    PyObject *stored = ask(stage, stored_name, 2, PyLong_FromSize_t(index), Py_NewRef(value), NULL);
    if (field.dtype == RF_TEXT)
        field.dtype = RF_BYTES;
    if (stored && !value_write(out, index, &field, stored))
        PyErr_Format(PyExc_SystemError, "no field can hold %R", stored);
    Py_XDECREF(stored);
    return !PyErr_Occurred();
}

static bool store_list(const function_stage *stage, run out, size_t index, PyObject *list)
{
    bool good = true;

    for (size_t row = 0; good && row < out.count; row++) {
        PyObject *value = PySequence_GetItem(list, (Py_ssize_t)row);
        rf_sample_select(out.rows, row);
        good = value && store_value(stage, out.rows, index, value);
        Py_XDECREF(value);
    }
    return good;
}

static bool store_part(const function_stage *stage, run out, size_t index, PyObject *part)
{
    const rf_field *field = &stage->out.fields.at[index];

    if (out.count == 0)
        return store_value(stage, out.rows, index, part);
    if (array_write_rows(out.rows, out.count, index, field, part))
        return true;

    PyObject *column =
        ask(stage, column_name, 3, PyLong_FromSize_t(index), Py_NewRef(part), PyLong_FromSize_t(out.count));
    if (!column)
        return false;

    const bool good =
        array_write_rows(out.rows, out.count, index, field, column) || store_list(stage, out, index, column);
    Py_DECREF(column);
    return good;
}

/* Whether the result holds a value for each field, in the form that is expected. */
static bool has_form(const side *out, PyObject *result)
{
    const Py_ssize_t count = (Py_ssize_t)out->fields.count;

    if (out->form == FORM_SINGLE) /* the other forms are mistakes there, or JSON */
        return !PyDict_Check(result) && !PyTuple_Check(result);
    if (out->form == FORM_TUPLE)
        return PyTuple_CheckExact(result) && PyTuple_Size(result) == count;
    if (out->form != FORM_DICT || !PyDict_CheckExact(result) || PyDict_Size(result) != count)
        return false;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!PyDict_GetItem(result, PyTuple_GetItem(out->names, i)))
            return false;
    return true;
}

static PyObject *part_of(const side *out, form held, PyObject *whole, size_t index)
{
    if (held == FORM_DICT)
        return PyObject_GetItem(whole, PyTuple_GetItem(out->names, (Py_ssize_t)index));
    return held == FORM_SINGLE ? Py_NewRef(whole) : PySequence_GetItem(whole, (Py_ssize_t)index);
}

/* Takes over `result`, which may be NULL. */
static bool store(const function_stage *stage, run out, PyObject *result)
{
    form held = stage->out.form;

    if (result && !has_form(&stage->out, result)) {
        result = ask(stage, values_name, 1, result, NULL, NULL);
        held = FORM_TUPLE;
    }

    bool good = result != NULL;
    for (size_t i = 0; good && i < stage->out.fields.count; i++) {
        PyObject *part = part_of(&stage->out, held, result, i);
        good = part && store_part(stage, out, i, part);
        Py_XDECREF(part);
    }
    Py_XDECREF(result);
    return good;
}

/* ---- The callbacks ---- */

static rf_status transform_run(function_stage *stage, run in, run out)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    const bool good = store(stage, out, call(stage, in, out.rows));
    const rf_status status = good ? RF_OK : fail(stage, out.rows);

    PyGILState_Release(gil);
    return status;
}

static rf_status transform(void *context, const rf_sample *in, rf_sample *out)
{
    return transform_run(context, (run){(rf_sample *)in, 0}, (run){out, 0});
}

static rf_status transform_batch(void *context, rf_sample *in, size_t count, rf_sample *out)
{
    return count ? transform_run(context, (run){in, count}, (run){out, count}) : RF_OK;
}

static rf_status filter(void *context, rf_sample *sample, bool *keep)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result = call(context, (run){sample, 0}, sample);

    if (result && !PyBool_Check(result) && !is_scalar_of(result, RF_BOOL))
        result = ask(context, keeps_name, 1, result, NULL, NULL);
    *keep = result && PyObject_IsTrue(result);

    const rf_status status = result ? RF_OK : fail(context, sample);
    Py_XDECREF(result);
    PyGILState_Release(gil);
    return status;
}

/* Each result is stored before the next is asked for, since a generator may yield one object again and again. */
static rf_status flat_map(void *context, const rf_sample *in, rf_sample *out)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *results = call(context, (run){(rf_sample *)in, 0}, out);
    rf_status status = RF_OK;

    while (results && status == RF_OK && store(context, (run){out, 0}, PyIter_Next(results)))
        status = rf_sample_emit(out);
    if (PyErr_Occurred())
        status = fail(context, out);
    Py_XDECREF(results);
    PyGILState_Release(gil);
    return status;
}

static rf_status worker_open(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    function_stage *stage = context;

    (void)worker;
    (void)error;
    stage->was_called = false;
    *state = stage;
    return RF_OK;
}

static void destroy(void *context)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    function_stage *stage = context;

    fields_free(&stage->in.fields);
    fields_free(&stage->out.fields);
    Py_XDECREF(stage->arguments);
    PyGILState_Release(gil);
    free(stage->seeder.block);
    free(stage);
}

/* ---- Making one ---- */

/* In the order of function.KINDS. */
typedef enum { KIND_TRANSFORM, KIND_BATCHED, KIND_FILTER, KIND_FLAT_MAP } kind;

static rf_source *stage_on(rf_source *source, function_stage *stage, kind which, const char *name, rf_error *error)
{
    const field_list *out = &stage->out.fields;

    if (which == KIND_FILTER) {
        const rf_filter_spec spec = {.size = sizeof spec,
                                     .context = stage,
                                     .filter = filter,
                                     .worker_open = worker_open,
                                     .destroy = destroy,
                                     .name = name};
        return rf_source_filter(source, &spec, error);
    }
    if (which == KIND_FLAT_MAP) {
        const rf_flat_map_spec spec = {.size = sizeof spec,
                                       .fields = out->at,
                                       .field_count = out->count,
                                       .context = stage,
                                       .flat_map = flat_map,
                                       .worker_open = worker_open,
                                       .destroy = destroy,
                                       .name = name};
        return rf_source_flat_map(source, &spec, error);
    }

    const rf_transform_spec spec = {.size = sizeof spec,
                                    .fields = out->at,
                                    .field_count = out->count,
                                    .context = stage,
                                    .transform = which == KIND_BATCHED ? NULL : transform,
                                    .transform_batch = which == KIND_BATCHED ? transform_batch : NULL,
                                    .worker_open = worker_open,
                                    .destroy = destroy,
                                    .name = name};
    return rf_source_transform(source, &spec, error);
}

static PyObject *function_stage_new(PyObject *module, PyObject *arguments)
{
    function_stage *stage = calloc(1, sizeof *stage);
    const char *name;
    rf_source *source;
    Py_ssize_t size;
    rf_error error;
    kind which;

    (void)module;
    if (!stage)
        return PyErr_NoMemory();
    if (!PyArg_ParseTuple(arguments, "O&iss(OOOO)(O&O!i)(O&O!i)y#", source_convert, &source, &which, &name, &stage->who,
                          &stage->work, &stage->post, &stage->mismatch, &stage->locate, fields_convert,
                          &stage->in.fields, &PyTuple_Type, &stage->in.names, &stage->in.form, fields_convert,
                          &stage->out.fields, &PyTuple_Type, &stage->out.names, &stage->out.form, &stage->encoded,
                          &size)) {
        free(stage);
        return NULL;
    }
    stage->arguments = Py_NewRef(arguments);

    rf_source *made = stage_on(source, stage, which, name, &error);
    if (!made)
        destroy(stage);
    return source_wrap(made, &error);
}

int function_stage_add_to_module(PyObject *module)
{
    static PyMethodDef functions[] = {{"function_stage", function_stage_new, METH_VARARGS, NULL}, {0}};

    call_name = PyUnicode_InternFromString("call");
    direct_name = PyUnicode_InternFromString("direct");
    values_name = PyUnicode_InternFromString("values");
    stored_name = PyUnicode_InternFromString("stored");
    column_name = PyUnicode_InternFromString("column");
    with_nulls_name = PyUnicode_InternFromString("with_nulls");
    keeps_name = PyUnicode_InternFromString("keeps");
    return PyErr_Occurred() ? -1 : PyModule_AddFunctions(module, functions);
}
