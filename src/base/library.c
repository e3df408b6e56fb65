#include "base/library.h"

#include <dlfcn.h>

#include "base/error.h"

rf_status rfi_library_load(library *l, rf_error *error)
{
    void *handle = NULL;
    rf_error first = {.status = RF_ERR_UNSUPPORTED};

    if (l->loaded)
        return RF_OK;

    /* The first file is the one that the build was made for, so its reason is the one to give. */
    for (const char *const *file = l->files; *file && !handle; file++)
        if (!(handle = dlopen(*file, RTLD_NOW | RTLD_LOCAL)) && file == l->files)
            rf_error_set(&first, RF_ERR_UNSUPPORTED, "%s; install %s", dlerror(), l->package);
    if (!handle)
        return rfi_error_copy(error, &first);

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
