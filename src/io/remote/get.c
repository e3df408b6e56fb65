#include "io/remote/get.h"

#include <stdlib.h>
#include <string.h>

#include "io/remote/engine.h"

static rf_status begin(fetch *f)
{
    ((object_get *)f)->body.size = 0;
    return RF_OK;
}

static rf_status on_head(fetch *f, const answer *a)
{
    object_get *get = (object_get *)f;

    if (a->size == RF_UNKNOWN)
        return RF_OK;
    get->too_large = a->size > get->limit;
    if (get->too_large)
        return RF_END;
    return rfi_bytes_reserve(&get->body, a->size + 1) ? RF_OK : rfi_error_no_memory(&f->error);
}

static rf_status on_body(fetch *f, const unsigned char *data, size_t size)
{
    object_get *get = (object_get *)f;

    get->too_large = get->body.size + size > get->limit;
    if (get->too_large)
        return RF_END;
    return rfi_bytes_append(&get->body, data, size) ? RF_OK : rfi_error_no_memory(&f->error);
}

object_get *rfi_get_start(store_client *c, const service *s, const char *url, uint64_t limit)
{
    static const fetch_kind kind = {.begin = begin, .head = on_head, .body = on_body};
    const size_t size = strlen(url) + 1;
    object_get *get = calloc(1, sizeof *get + size);

    if (!get)
        return NULL;
    memcpy(get->url, url, size);
    get->limit = limit;
    get->fetch = (fetch){.kind = &kind, .client = c, .service = s, .url = get->url};
    rfi_engine_post(&get->fetch);
    return get;
}

rf_status rfi_get_wait(object_get *get, rf_error *error)
{
    fetch *f = &get->fetch;

    if (!get->waited)
        rfi_engine_wait(f);
    get->waited = true;
    if (f->status == RF_OK)
        return RF_OK;
    if (f->code == 404 || f->code == 410)
        return rf_error_set(error, RF_ERR_SAMPLE, "%s", f->error.message);
    return rfi_error_copy(error, &f->error);
}

void rfi_get_free(object_get *get)
{
    rfi_get_wait(get, NULL);
    rfi_bytes_free(&get->body);
    free(get);
}
