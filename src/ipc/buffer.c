#include "ipc/buffer.h"

#include <string.h>

typedef struct {
    word offset;
    word reserved;  /* the range that is this block's */
    word committed; /* the part of it that has memory; 0 makes the other two meaningless */
} extent;

/* A buffer's root is its first directory, which names the latest one once it has been outgrown. */
typedef struct {
    word successor;
    word loose, loose_size; /* in the root: memory that no block has, while one is being moved */
    uint64_t count;
    extent blocks[];
} directory;

static size_t directory_size(size_t blocks)
{
    return sizeof(directory) + blocks * sizeof(extent);
}

uint64_t rfi_buffer_create(segment *s, size_t blocks, rf_error *error)
{
    const uint64_t root = rfi_segment_allocate(s, align_up(directory_size(blocks), CACHE_LINE), error);

    if (root)
        ((directory *)segment_at(s, root))->count = blocks;
    return root;
}

static inline directory *directory_of(const buffer *b)
{
    directory *root = segment_at(b->segment, b->root);
    const uint64_t successor = word_get(&root->successor);

    return successor ? segment_at(b->segment, successor) : root;
}

static bool grow_directory(buffer *b, size_t blocks, rf_error *error)
{
    const directory *old = directory_of(b);
    const uint64_t offset = rfi_buffer_create(b->segment, max_u64(blocks, 2 * old->count), error);

    if (!offset)
        return false;
    memcpy(((directory *)segment_at(b->segment, offset))->blocks, old->blocks, old->count * sizeof(extent));
    word_set(&((directory *)segment_at(b->segment, b->root))->successor, offset);
    return true;
}

static void set_loose(directory *root, uint64_t offset, uint64_t size)
{
    word_set(&root->loose_size, 0);
    word_set(&root->loose, offset);
    word_set(&root->loose_size, size);
}

static void free_loose(segment *s, directory *root)
{
    rfi_segment_punch(s, word_get(&root->loose), word_get(&root->loose_size));
    word_set(&root->loose_size, 0);
}

static bool grow_block(buffer *b, extent *e, size_t size, size_t keep, rf_error *error)
{
    segment *s = b->segment;
    directory *root = segment_at(s, b->root);
    const uint64_t old = word_get(&e->offset), committed = word_get(&e->committed);
    const uint64_t reserved = committed ? word_get(&e->reserved) : 0;
    uint64_t wanted = align_up(max_u64(max_u64(size, 1), committed + committed / 2), CACHE_LINE);

    if (committed && size <= reserved) {
        wanted = min_u64(wanted, reserved);
        if (rfi_segment_commit(s, old, wanted, error) != RF_OK)
            return false;
        word_set(&e->committed, wanted);
        return true;
    }

    /* A large copy is where the kernel kills for want of memory. The next try frees what that one left. */
    free_loose(s, root);

    const uint64_t offset = rfi_segment_allocate(s, wanted, error);
    if (!offset)
        return false;
    set_loose(root, offset, wanted);
    if (keep)
        memcpy(segment_at(s, offset), segment_at(s, old), keep);

    /* In this order, a death between any two leaves the block its old extent, none or the new one. */
    word_set(&e->committed, 0);
    set_loose(root, old, committed);
    word_set(&e->offset, offset);
    word_set(&e->reserved, wanted);
    word_set(&e->committed, wanted);
    free_loose(s, root);
    return true;
}

static inline span span_of(const buffer *b, const extent *e)
{
    return (span){segment_at(b->segment, word_get(&e->offset)), word_get(&e->committed)};
}

__attribute__((noinline)) static span grow(buffer *b, size_t block, size_t size, size_t keep, rf_error *error)
{
    if (block >= directory_of(b)->count && !grow_directory(b, block + 1, error))
        return (span){0};

    extent *e = &directory_of(b)->blocks[block];
    return grow_block(b, e, size, keep, error) ? span_of(b, e) : (span){0};
}

static span reserve(store *self, size_t block, size_t size, size_t keep, rf_error *error)
{
    buffer *b = (buffer *)self;
    const directory *d = directory_of(b);

    if (block < d->count && max_u64(size, 1) <= word_get(&d->blocks[block].committed))
        return span_of(b, &d->blocks[block]);
    return grow(b, block, size, keep, error);
}

static void trim(store *self, size_t block, size_t size)
{
    buffer *b = (buffer *)self;
    extent *e = &directory_of(b)->blocks[block];
    const uint64_t committed = word_get(&e->committed);

    if (size >= committed)
        return;
    word_set(&e->committed, size);
    rfi_segment_punch(b->segment, word_get(&e->offset) + size, committed - size);
}

void rfi_buffer_open(buffer *b, segment *s, uint64_t root)
{
    *b = (buffer){.store = {reserve, trim}, .segment = s, .root = root};
}

void rfi_buffer_punch(buffer *b)
{
    for (size_t block = 0; block < directory_of(b)->count; block++)
        trim(&b->store, block, 0);
}

rf_status rfi_buffer_write(buffer *b, size_t block, const void *data, size_t size, rf_error *error)
{
    unsigned char *to = reserve(&b->store, block, size, 0, error).data;

    if (to && size)
        memcpy(to, data, size);
    return to ? RF_OK : RF_ERR_MEMORY;
}
