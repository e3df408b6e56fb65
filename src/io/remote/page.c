#include "io/remote/page.h"

#include <stdlib.h>
#include <string.h>

#include "base/number.h"

#define LARGEST_PAGE (32 * MIB)

static rf_status begin_page(fetch *f)
{
    rfi_page_free((page *)f);
    return RF_OK;
}

static rf_status on_page_head(fetch *f, const answer *a)
{
    const char *link = rfi_fetch_header(f, "Link");
    page *p = (page *)f;

    (void)a;
    if (!link)
        return RF_OK;
    p->link = strdup(link);
    return p->link ? RF_OK : rfi_error_no_memory(&f->error);
}

static rf_status on_page_body(fetch *f, const unsigned char *data, size_t size)
{
    bytes *text = &((page *)f)->text;

    if (text->size + size > LARGEST_PAGE)
        return rf_error_set(&f->error, RF_ERR_FILE, "the answer is too long for a listing; is the endpoint right?");
    return rfi_bytes_append(text, data, size) ? RF_OK : rfi_error_no_memory(&f->error);
}

page rfi_page_of(store_client *c, const service *s, const char *url, const char *query)
{
    static const fetch_kind kind = {.begin = begin_page, .head = on_page_head, .body = on_page_body};

    return (page){.fetch = {.kind = &kind, .client = c, .service = s, .url = url, .query = query}};
}

rf_status rfi_page_wait(page *p, rf_error *error)
{
    if (rfi_engine_wait(&p->fetch) != RF_OK)
        return rfi_error_copy(error, &p->fetch.error);
    return rfi_bytes_append(&p->text, "", 1) ? RF_OK : rfi_error_no_memory(error);
}

void rfi_page_free(page *p)
{
    rfi_bytes_free(&p->text);
    free(p->link);
    p->link = NULL;
}
