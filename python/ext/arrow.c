#include "ext.h"

int arrow_add_to_module(PyObject *module)
{
    (void)module;
    return 0;
}
