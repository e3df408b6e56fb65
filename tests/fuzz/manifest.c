/* Manifests. What parses is written again with a true fingerprint, for one real file, so that formats meet its counts.
 */
#include <string.h>

#include "../../loaders/snapshot/manifest.h"
#include "harness.h"

static void open_for_real_file(manifest *m)
{
    static const char lines[] = "{\"id\":1}\n{\"id\":2}\nbad\n{\"id\":3}\n";
    static file_digest digest;
    file real;
    size_t size;

    if (!digest.size) {
        if (rfi_file_find(&real, fuzz_file("a", lines, sizeof lines - 1), NULL) ||
            rfi_file_digest(&real, &digest, NULL))
            abort();
        rfi_file_free(&real);
    }
    manifest_file(m, 0)->digest = digest;
    free(m->base);
    m->base = strdup(".");

    char *text = rfi_manifest_print(m, &size);
    fuzz_read(fuzz_file("manifest", text, size), NULL);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    manifest m = {0};
    rf_error error = {0};
    file f;

    if (rfi_file_find(&f, fuzz_file("input", data, size), NULL) != RF_OK)
        abort();
    if (rfi_manifest_read(&m, &(content){.file = &f}, &error) == RF_OK ||
        (m.format && strstr(error.message, "its own fingerprint")))
        open_for_real_file(&m);
    rfi_manifest_free(&m);
    rfi_file_free(&f);
    return 0;
}
