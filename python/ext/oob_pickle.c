/*
 * A Python object in a batch, as a pickle with out-of-band buffers (protocol 5). Each large array is a piece of an
 * attachment, and the last attachment lists the pieces and holds the pickle that refers to them.
 *
 * Collation writes straight into attachments, and the user's code may keep what it collated after the buffer has gone
 * to the consumer. So Python sees an attachment only through a second mapping of its pages, an alias. If something
 * still refers to it when the batch is done, a private copy takes the alias's place, at the same address.
 */
#include "ext.h"

#include <sys/mman.h>
#include <unistd.h>

/* Aliases outlive their batch, so that a buffer which comes round again costs no page faults. */
enum { ALIASES = 256, MOST_LENT = 64 };

typedef struct {
    char *original, *mapping; /* of the first page */
    size_t size;
    bool lent;
} alias;

typedef struct {
    span *span;
    alias *alias;
    uint64_t attachment;
} loan;

typedef struct {
    uint64_t attachment, offset, size;
} piece;

static alias aliases[ALIASES];
static size_t next_victim;
static PyObject *loads;

/* A worker fills one batch at a time. */
static struct {
    rf_sample *rows;
    uint64_t attachments;
    loan loans[MOST_LENT];
    size_t loan_count;
    piece *pieces;
    uint64_t piece_count, piece_room;
} outgoing;

void oob_pickle_begin(rf_sample *rows)
{
    outgoing.rows = rows;
    outgoing.attachments = outgoing.piece_count = 0;
}

static void *attach(size_t size)
{
    void *data = rf_sample_attach(outgoing.rows, size);

    outgoing.attachments++;
    return data ? data : PyErr_NoMemory();
}

static alias *alias_of(char *page, size_t size)
{
    for (alias *a = aliases; a < aliases + ALIASES; a++)
        if (a->original == page && a->size >= size && !a->lent)
            return a;
    while (aliases[next_victim % ALIASES].lent)
        next_victim++;

    /* With an old size of 0, mremap() maps the same shared pages again. */
    char *mapping = mremap(page, 0, size, MREMAP_MAYMOVE);
    alias *a = &aliases[next_victim++ % ALIASES];
    if (mapping == MAP_FAILED)
        return NULL;
    if (a->mapping)
        munmap(a->mapping, a->size);
    *a = (alias){.original = page, .mapping = mapping, .size = size};
#ifdef MADV_POPULATE_WRITE
    madvise(mapping, size, MADV_POPULATE_WRITE); /* one call for what would be a fault a page */
#endif
    return a;
}

/* None where an ordinary allocation will do as well. */
static PyObject *lend(PyObject *module, PyObject *number)
{
    const size_t size = PyLong_AsSize_t(number), page = (size_t)getpagesize();

    (void)module;
    if (PyErr_Occurred())
        return NULL;
    if (size < LEAST_SHARED || !outgoing.rows || outgoing.loan_count == MOST_LENT)
        Py_RETURN_NONE;

    char *data = attach(size);
    if (!data)
        return NULL;

    const size_t skew = (uintptr_t)data % page;
    alias *a = alias_of(data - skew, (skew + size + page - 1) / page * page);
    if (!a)
        Py_RETURN_NONE;

    span *lent = span_new(a->mapping + skew, size, NULL);
    if (!lent)
        return NULL;
    a->lent = true;
    outgoing.loans[outgoing.loan_count++] = (loan){lent, a, outgoing.attachments - 1};
    return Py_NewRef(&lent->ob_base);
}

static bool find_or_copy(const Py_buffer *view, piece *found)
{
    const size_t size = (size_t)view->len;

    for (const loan *l = outgoing.loans; l < outgoing.loans + outgoing.loan_count; l++) {
        const size_t offset = (uintptr_t)view->buf - (uintptr_t)l->span->data;
        if (offset < l->span->size && size <= l->span->size - offset) {
            *found = (piece){l->attachment, offset, size};
            return true;
        }
    }

    void *copy = attach(size);
    if (copy)
        memcpy(copy, view->buf, size);
    *found = (piece){outgoing.attachments - 1, 0, size};
    return copy != NULL;
}

static bool add_piece(const Py_buffer *view)
{
    if (outgoing.piece_count == outgoing.piece_room) {
        const size_t room = 2 * outgoing.piece_room + 8;
        piece *pieces = PyMem_Realloc(outgoing.pieces, room * sizeof *pieces);
        if (!pieces)
            return PyErr_NoMemory();
        outgoing.pieces = pieces;
        outgoing.piece_room = room;
    }
    if (!find_or_copy(view, &outgoing.pieces[outgoing.piece_count]))
        return false;
    outgoing.piece_count++;
    return true;
}

/* A pickler's `buffer_callback`: true leaves the buffer in the pickle. */
static PyObject *attach_buffer(PyObject *module, PyObject *buffer)
{
    Py_buffer view;

    (void)module;
    if (PyObject_GetBuffer(buffer, &view, PyBUF_ANY_CONTIGUOUS) < 0)
        return NULL;

    const bool stays = view.len < LEAST_SHARED || !outgoing.rows, good = stays || add_piece(&view);
    PyBuffer_Release(&view);
    return good ? PyBool_FromLong(stays) : NULL;
}

static void make_private(const loan *l)
{
    alias *a = l->alias;
    void *copy = mmap(NULL, a->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    /* To go on would let this worker and the consumer change each other's data. A dead worker's batch is redone. */
    if (copy == MAP_FAILED || mremap(memcpy(copy, a->mapping, a->size), a->size, a->size, MREMAP_MAYMOVE | MREMAP_FIXED,
                                     a->mapping) == MAP_FAILED)
        Py_FatalError("out of memory for a batch that collate_fn has kept");
    l->span->mapping = a->mapping;
    l->span->mapping_size = a->size;
    *a = (alias){0};
}

static bool write_list(PyObject *pickle)
{
    const size_t listed = outgoing.piece_count * sizeof(piece);
    Py_ssize_t size;
    char *text;

    if (PyBytes_AsStringAndSize(pickle, &text, &size) < 0)
        return false;

    uint64_t *last = attach(sizeof *last + listed + (size_t)size);
    if (!last)
        return false;
    *last++ = outgoing.piece_count;
    if (listed)
        memcpy(last, outgoing.pieces, listed);
    memcpy((char *)last + listed, text, (size_t)size);
    return true;
}

bool oob_pickle_end(PyObject *pickle)
{
    const bool written = pickle && write_list(pickle);

    outgoing.rows = NULL;
    while (outgoing.loan_count) {
        const loan *l = &outgoing.loans[--outgoing.loan_count];
        l->alias->lent = false;
        if (Py_REFCNT(&l->span->ob_base) > 1)
            make_private(l);
        Py_DECREF(&l->span->ob_base);
    }
    return written;
}

bool oob_pickle_attach(rf_sample *rows, PyObject *pickle)
{
    Py_ssize_t size;
    char *text;

    if (PyBytes_AsStringAndSize(pickle, &text, &size) < 0)
        return false;

    uint64_t *last = rf_sample_attach(rows, sizeof *last + (size_t)size);
    if (!last)
        return false;
    *last++ = 0;
    memcpy(last, text, (size_t)size);
    return true;
}

static PyObject *buffers_of(const rf_batch *batch, const piece *pieces, Py_ssize_t count, PyObject *owner)
{
    PyObject *buffers = PyTuple_New(count);

    for (Py_ssize_t i = 0; buffers && i < count; i++) {
        char *data = (char *)rf_batch_attachment(batch, pieces[i].attachment, NULL) + pieces[i].offset;
        PyObject *buffer = owner ? (PyObject *)span_new(data, pieces[i].size, owner)
                                 : PyByteArray_FromStringAndSize(data, (Py_ssize_t)pieces[i].size);
        if (!buffer || PyTuple_SetItem(buffers, i, buffer) < 0)
            Py_CLEAR(buffers);
    }
    return buffers;
}

PyObject *oob_pickle_load(const rf_batch *batch, PyObject *owner)
{
    size_t attachments = 0, size;

    while (rf_batch_attachment(batch, attachments, NULL))
        attachments++;
    if (!attachments)
        Py_RETURN_NONE;

    uint64_t *last = rf_batch_attachment(batch, attachments - 1, &size);
    piece *pieces = (piece *)(last + 1);
    char *text = (char *)(pieces + *last);
    PyObject *arguments = Py_BuildValue("(N)", PyMemoryView_FromMemory(text, (char *)last + size - text, PyBUF_READ));
    PyObject *keywords = arguments && *last
                             ? Py_BuildValue("{sN}", "buffers", buffers_of(batch, pieces, (Py_ssize_t)*last, owner))
                             : NULL;
    PyObject *object = arguments && (keywords || !*last) ? PyObject_Call(loads, arguments, keywords) : NULL;

    Py_XDECREF(arguments);
    Py_XDECREF(keywords);
    return object;
}

int oob_pickle_add_to_module(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"lend", lend, METH_O, NULL}, {"attach_buffer", attach_buffer, METH_O, NULL}, {0}};
    PyObject *pickle = PyImport_ImportModule("pickle");

    loads = pickle ? PyObject_GetAttrString(pickle, "loads") : NULL;
    Py_XDECREF(pickle);
    return loads ? PyModule_AddFunctions(module, functions) : -1;
}
