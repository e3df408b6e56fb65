#include "ext.h"

int replay_add_to_module(PyObject *module)
{
    (void)module;
    return 0;
}
