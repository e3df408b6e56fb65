/* Puts each sample's states in place, and has Python seed a generator where that cannot be done. */
#include "seeding.h"

/* What seeds.locate() found. While a generator's `words` are NULL, Python seeds it. */
static struct {
    uint32_t *words[GENERATORS];
    void *numpy_normal; /* an int for whether a normal number is held back */
    void **numpy_state; /* points to the words, until numpy.random.set_bit_generator() */
    uint64_t *torch_seed;
    PyObject *random; /* the instance behind the module's functions */
    PyObject *seeders[GENERATORS];
    bool has_torch;
    PyObject *owner;
    PyObject *torch_name, *gauss_name;
} globals;

static int address_convert(PyObject *number, void *address)
{
    *(void **)address = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

static bool locate_generators(PyObject *locate)
{
    PyObject *found = PyObject_CallNoArgs(locate);

    if (!globals.torch_name) {
        globals.torch_name = PyUnicode_InternFromString("torch");
        globals.gauss_name = PyUnicode_InternFromString("gauss_next");
    }
    if (!found || !globals.torch_name || !globals.gauss_name ||
        !PyArg_ParseTuple(found, "O(OOO)(O&O&O&O&O&O&)", &globals.random, &globals.seeders[PYTHON],
                          &globals.seeders[NUMPY], &globals.seeders[TORCH], address_convert, &globals.words[PYTHON],
                          address_convert, &globals.words[NUMPY], address_convert, &globals.numpy_normal,
                          address_convert, &globals.numpy_state, address_convert, &globals.words[TORCH],
                          address_convert, &globals.torch_seed)) {
        Py_XDECREF(found);
        return false;
    }
    globals.has_torch = globals.seeders[TORCH] != Py_None;
    Py_XDECREF(globals.owner);
    globals.owner = found;
    return true;
}

bool seeding_missed_torch(void)
{
    PyObject *torch = globals.has_torch ? NULL : PyDict_GetItem(PyImport_GetModuleDict(), globals.torch_name);

    return torch && PyObject_HasAttrString(torch, "default_generator");
}

/* gcc would turn memcpy() into `rep movs`, which is slow between addresses that are aligned differently. */
static void copy_state(uint32_t *words, const void *state)
{
    memmove(words, state, WORDS * sizeof *words);
}

/* Each of the next three seeds a generator in place, if it can. ringfeed._compat.twisters has their layouts. */
static bool place_python(const void *state, uint64_t seed)
{
    uint32_t *words = globals.words[PYTHON];

    if (!words || seed >> 32 == 0) /* a shorter key */
        return false;
    copy_state(words, state);
    words[-1] = WORDS;
    return PyObject_SetAttr(globals.random, globals.gauss_name, Py_None) == 0;
}

static bool place_numpy(const void *state)
{
    uint32_t *words = globals.words[NUMPY];

    if (!words || *globals.numpy_state != words)
        return false;
    copy_state(words, state);
    words[WORDS] = WORDS;
    memset(globals.numpy_normal, 0, 2 * sizeof(double));
    return true;
}

static bool place_torch(const void *state, uint64_t seed)
{
    uint32_t *words = globals.words[TORCH];

    if (!words || words[-1] != 0) /* it has been drawn from, and may hold normal numbers back */
        return false;
    copy_state(words, state);
    *globals.torch_seed = seed;
    return true;
}

static bool call_seeder(int generator, uint64_t seed)
{
    PyObject *function = globals.seeders[generator];
    PyObject *result = PyErr_Occurred() ? NULL : PyObject_CallFunction(function, "K", (unsigned long long)seed);

    Py_XDECREF(result);
    return result != NULL;
}

bool seed_generators(seeder *s, PyObject *locate, const rf_sample *in, const rf_sample *keyed, uint64_t *seed)
{
    sample_states states;

    if ((!globals.owner || seeding_missed_torch()) && !locate_generators(locate))
        return false;
    if (!seeder_states(s, in, keyed, globals.has_torch, &states))
        return PyErr_NoMemory();
    *seed = states.seed;

    const bool placed[] = {place_python(states.words[PYTHON], *seed), place_numpy(states.words[NUMPY]),
                           !globals.has_torch || place_torch(states.words[TORCH], *seed)};
    for (int generator = 0; generator < GENERATORS; generator++)
        if (!placed[generator] && !call_seeder(generator, *seed))
            return false;
    return true;
}
