#include "io/remote/memo.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/hash.h"

enum { WAYS = 8, SLOTS = 8192 };

/* The checksum shows a value that is half written, or that belongs to another key. */
typedef struct {
    uint64_t checksum, size;
    unsigned char value[LARGEST_MEMO];
} slot;

/* The keys lie apart from the values, so a slot takes memory only once it is used. */
typedef struct {
    _Atomic uint64_t keys[SLOTS]; /* 0 is none */
    _Atomic uint64_t claims[SLOTS];
    slot slots[SLOTS];
} memo_table;

static memo_table *_Atomic table;

static void map_table(void)
{
    void *memory =
        mmap(NULL, sizeof(memo_table), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (memory == MAP_FAILED)
        return;
    madvise(memory, sizeof(memo_table), MADV_DONTDUMP);
    table = memory;
}

void rfi_memo_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, map_table);
}

static size_t first_way(uint64_t key)
{
    return key % (SLOTS / WAYS) * WAYS;
}

/* Among the places that `key` may take, the first that holds `wanted`; or SLOTS. */
static size_t find(uint64_t key, uint64_t wanted)
{
    for (size_t i = first_way(key); table && i < first_way(key) + WAYS; i++)
        if (table->keys[i] == wanted)
            return i;
    return SLOTS;
}

size_t rfi_memo_get(uint64_t key, void *value, size_t capacity)
{
    const size_t index = find(key, key);

    if (index == SLOTS)
        return 0;

    const volatile slot *s = &table->slots[index];
    const size_t size = s->size;
    if (size > capacity || size > LARGEST_MEMO)
        return 0;
    memcpy(value, table->slots[index].value, size);
    return XXH3_64bits_withSeed(value, size, key) == s->checksum ? size : 0;
}

void rfi_memo_put(uint64_t key, const void *value, size_t size)
{
    size_t index = find(key, key);

    if (!table || size > LARGEST_MEMO)
        return;
    if (index == SLOTS)
        index = find(key, 0);
    if (index == SLOTS)
        index = first_way(key) + hash_mix(clock_now()) % WAYS;

    slot *s = &table->slots[index];
    memcpy(s->value, value, size);
    s->size = size;
    s->checksum = XXH3_64bits_withSeed(value, size, key);
    table->keys[index] = key;
}

void rfi_memo_forget(uint64_t key)
{
    const size_t index = find(key, key);

    if (index < SLOTS)
        table->keys[index] = 0;
}

/* Keys that share a place take turns, which costs them only time. */
uint64_t rfi_memo_claim(uint64_t key, uint64_t patience)
{
    const uint64_t now = clock_now();

    if (!table)
        return now;

    uint64_t held = table->claims[key % SLOTS];
    if (held > now || !atomic_compare_exchange_strong(&table->claims[key % SLOTS], &held, now + patience))
        return 0;
    return now + patience;
}

void rfi_memo_release(uint64_t key, uint64_t claim)
{
    if (table)
        atomic_compare_exchange_strong(&table->claims[key % SLOTS], &claim, 0);
}
