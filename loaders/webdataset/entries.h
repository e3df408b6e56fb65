/* The entries of a WebDataset's index: where each sample begins, and which of its bytes no field reads. */
#ifndef RF_LOADERS_WEBDATASET_ENTRIES_H
#define RF_LOADERS_WEBDATASET_ENTRIES_H

#include "../driver/driver.h"
#include "groups.h"

typedef struct sample_layout sample_layout;

enum { MOST_GAPS = 3 };

/* Within a large member that is not wanted. It counts blocks from the sample's offset. */
typedef struct {
    uint32_t begin, blocks;
} tar_gap;

/* Unless the user has chosen the members, an index holds only the offsets. */
typedef struct {
    uint64_t offset;
    tar_gap gaps[MOST_GAPS]; /* the largest, in order, and then zeros */
} sample_entry;

size_t rfi_entry_size(const sample_layout *l);

/* A hash of all in the layout that changes the entries. */
uint64_t rfi_entry_options(const sample_layout *l);

/* Makes the entries of one archive. All zero is at its start. */
typedef struct {
    sample_entry entry;
    uint64_t last_gap_end;
} entry_maker;

/* Call the first once `g` has begun a sample, and the second for each of its members that is not wanted. */
void rfi_entry_begin(entry_maker *m, const group_reader *g);
void rfi_entry_leave_out(entry_maker *m, const group_reader *g);

/* The entries that were made while the fields were inferred, which spare the index a second pass. All zero is none. */
typedef struct {
    bytes entries;
    bytes ends; /* for each of the first files, a size_t: where its entries end */
    bool is_full;
} kept_entries;

/* These keep nothing unless all the files before `file_index` have been ended, or once there is no room. */
void rfi_kept_entries_add(kept_entries *kept, size_t file_index, const sample_entry *entry, size_t size);
void rfi_kept_entries_end_file(kept_entries *kept, size_t file_index);

/* Appends a file's entries, or returns RF_END if they have not been kept. */
rf_status rfi_kept_entries_write(const kept_entries *kept, size_t file_index, size_t size, index_writer *w,
                                 rf_error *error);
void rfi_kept_entries_free(kept_entries *kept);

static inline uint64_t sample_offset(const offset_index *index, uint64_t number)
{
    return *(const uint64_t *)((const unsigned char *)index->entries + number * index->entry_size);
}

/* Where the next sample of the file begins, or RF_UNLIMITED. */
static inline uint64_t sample_end(const offset_index *index, size_t file_index, uint64_t number)
{
    return number + 1 < index->starts[file_index + 1] ? sample_offset(index, number + 1) : RF_UNLIMITED;
}

/* As `add_ranges` and `add_slice_ranges` in record_ops. */
void rfi_tar_add_ranges(driver_worker *worker, const uint64_t *indices, size_t count, range_list *ranges);
void rfi_tar_add_slice_ranges(const driver_reader *reader, range_list *ranges);

#endif
