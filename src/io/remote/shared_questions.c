#include "io/remote/shared_questions.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "io/remote/hub.h"
#include "io/remote/shared_answers.h"
#include "io/url.h"

/* Its number changes with the layout of what is saved, since another release may be opening the same name. */
enum { LISTING_QUESTION = 1, PROBE_QUESTION = 2 };

static rf_status get_answer(store_client *c, const char *url, const question *q, rf_error *error)
{
    if (c->opening && !c->answers)
        c->answers = rfi_answers_join(c->cache.folder, url);
    return rfi_answers_get(c->answers, q, error);
}

/* It leaves out the user and the password. */
static uint64_t hash_address(uint64_t key, const service *s, const char *url)
{
    const char *commit = rfi_name_is_hub(url) ? rfi_hub_commit(s, url) : NULL;

    key = hash_with_text(key, s->endpoint ? s->endpoint : "");
    key = hash_with_text(key, commit ? commit : "");
    key = hash_pair(key, XXH3_64bits(url, strcspn(url, ":")));
    return hash_with_text(key, rfi_url_split(url).host);
}

/* ---- Listings -------------------------------------------------------------------------------------------------- */

typedef struct {
    pager *pager;
    prefix_listing *prefixes;
    size_t count;
} listing_question;

/* The key comes after it. All of them come after the status. */
typedef struct {
    uint64_t size, tag;
    uint64_t prefix;
    uint32_t key_size, is_folder;
} saved_object;

static rf_status ask_listing(void *context, rf_error *error)
{
    const listing_question *q = context;

    return rfi_pager_list(q->pager, q->prefixes, q->count, error);
}

static bool save_listing(void *context, rf_status status, bytes *saved)
{
    const listing_question *q = context;
    bool has_memory = rfi_bytes_append(saved, &status, sizeof status);

    for (size_t prefix = 0; prefix < q->count; prefix++) {
        const listing *found = &q->prefixes[prefix].found;

        for (size_t i = 0; has_memory && i < listing_count(found); i++) {
            const listed_object *o = listing_at(found, i);
            const saved_object head = {o->size, o->tag, prefix, (uint32_t)strlen(o->key), o->is_folder};

            has_memory = rfi_bytes_append(saved, &head, sizeof head) && rfi_bytes_append(saved, o->key, head.key_size);
        }
    }
    return has_memory;
}

static rf_status load_listing(void *context, const bytes *saved, rf_error *error)
{
    const listing_question *q = context;
    rf_status status;

    memcpy(&status, saved->data, sizeof status);
    for (size_t prefix = 0; prefix < q->count; prefix++)
        rfi_listing_free(&q->prefixes[prefix].found);
    for (size_t at = sizeof status; at < saved->size;) {
        saved_object head;

        memcpy(&head, saved->data + at, sizeof head);
        at += sizeof head;

        listed_object o = {.key = strndup((const char *)saved->data + at, head.key_size),
                           .size = head.size,
                           .tag = head.tag,
                           .is_folder = head.is_folder};
        if (!o.key || !rfi_listing_take(&q->prefixes[head.prefix].found, &o)) {
            free(o.key);
            return rfi_error_no_memory(error);
        }
        at += head.key_size;
    }
    return status;
}

rf_status rfi_shared_list(pager *p, prefix_listing *prefixes, size_t count, rf_error *error)
{
    listing_question context = {p, prefixes, count};
    question q = {hash_pair(LISTING_QUESTION, p->most_pages), &context, ask_listing, save_listing, load_listing};

    if (count == 0)
        return RF_OK;
    for (size_t i = 0; i < count; i++)
        q.key = hash_address(hash_pair(q.key, prefixes[i].one_level), p->service, prefixes[i].url);
    return get_answer(p->client, prefixes->url, &q, error);
}

/* ---- Sizes ----------------------------------------------------------------------------------------------------- */

typedef struct {
    probe *probes;
    size_t count;
} probe_question;

typedef struct {
    uint64_t size, tag;
    uint16_t code, is_missing, partial, weak;
} saved_probe;

/* A name in a bucket may still be a folder's. */
static bool is_missing(const probe *p)
{
    return p->fetch.status != RF_OK && p->fetch.code == 404 && p->object->service->scheme != SCHEME_WEB;
}

/* The first failure ends the opening, so the probes after it are not waited for. */
static rf_status ask_sizes(void *context, rf_error *error)
{
    const probe_question *q = context;
    bool has_failed = false;

    (void)error;
    for (probe *p = q->probes; p < q->probes + q->count; p++)
        if (p->fetch.kind)
            rfi_engine_post(&p->fetch);
    for (probe *p = q->probes; p < q->probes + q->count; p++) {
        if (p->fetch.kind && has_failed)
            rfi_engine_cancel(&p->fetch);
        else if (p->fetch.kind)
            has_failed = rfi_engine_wait(&p->fetch) != RF_OK && !is_missing(p);
    }
    return RF_OK;
}

static bool save_sizes(void *context, rf_status status, bytes *saved)
{
    const probe_question *q = context;

    (void)status;
    for (const probe *p = q->probes; p < q->probes + q->count; p++) {
        const answer *a = &p->found;
        const saved_probe one = {a->size, a->tag, (uint16_t)p->fetch.code, is_missing(p), a->partial, a->weak};

        if ((p->fetch.status != RF_OK && !one.is_missing) || !rfi_bytes_append(saved, &one, sizeof one))
            return false;
    }
    return true;
}

static rf_status load_sizes(void *context, const bytes *saved, rf_error *error)
{
    const probe_question *q = context;
    const saved_probe *one = (const saved_probe *)saved->data;

    (void)error;
    for (probe *p = q->probes; p < q->probes + q->count; p++, one++) {
        p->found = (answer){.size = one->size, .tag = one->tag, .partial = one->partial, .weak = one->weak};
        p->fetch.code = one->code;
        p->fetch.status = one->is_missing ? RF_ERR_FILE : RF_OK;
    }
    return RF_OK;
}

rf_status rfi_shared_probe(probe *probes, size_t count, rf_error *error)
{
    probe_question context = {probes, count};
    question q = {PROBE_QUESTION, &context, ask_sizes, save_sizes, load_sizes};
    bool has_any = false;

    for (const probe *p = probes; p < probes + count; p++) {
        q.key = hash_address(q.key, p->object->service, p->object->url);
        has_any |= p->fetch.kind != NULL;
    }
    return has_any ? get_answer(probes->object->client, probes->object->url, &q, error) : RF_OK;
}
