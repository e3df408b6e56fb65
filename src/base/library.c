#include "base/library.h"

#include <dlfcn.h>

rf_status rfi_library_load(library *l, rf_error *error)
{
    void *handle = NULL;

    if (l->loaded)
        return RF_OK;
    for (const char *const *file = l->files; *file && !handle; file++)
        handle = dlopen(*file, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s; install %s", dlerror(), l->package);

    /* There is no lock, which a fork could inherit held. Threads that race here store the same values. */
    for (size_t i = 0; l->names[i]; i++) {
        void *function = dlsym(handle, l->names[i]);
        if (!function)
            return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s; install a later %s", dlerror(), l->package);
        __atomic_store_n((void **)l->functions + i, function, __ATOMIC_RELAXED);
    }
    l->loaded = true;
    return RF_OK;
}
