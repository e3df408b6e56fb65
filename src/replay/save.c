/* The saved file, which ringfeed-replay(5) describes. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/atomic_file.h"
#include "base/error.h"
#include "replay/backoff.h"
#include "replay/priority.h"

#define MAGIC "RFREPLAY"
enum { NEWEST_VERSION = 2, BLOCK = 1 << 18 };

typedef struct {
    char magic[8];
    uint32_t version, description_size;
    uint64_t rows, calls;
    float greatest;
    uint32_t zero;
    uint64_t checksum; /* of the above and the description */
} file_head;

/* Each is followed by its row. */
typedef struct {
    uint64_t id;
    uint64_t previous; /* the id of the step before, or NO_STEP */
    float mass;
    uint32_t kind; /* a row_kind, with observations */
} record;

#define NO_STEP UINT64_MAX

_Static_assert(sizeof(file_head) == 48 && sizeof(record) == 24, "these are part of the file format");

static uint64_t head_checksum(const file_head *head, const void *about)
{
    return XXH3_64bits_withSeed(about, head->description_size, XXH3_64bits(head, offsetof(file_head, checksum)));
}

static size_t record_size(const description *about)
{
    return sizeof(record) + about->row_bytes;
}

/* Records pass through memory a block at a time, and are hashed on the way. */
typedef struct {
    unsigned char *data;
    uint64_t records; /* in a full block */
    XXH3_state_t *hash;
} conveyor;

static rf_status conveyor_open(conveyor *c, const description *about, rf_error *error)
{
    c->records = max_u64(BLOCK / record_size(about), 1);
    c->data = malloc(c->records * record_size(about));
    c->hash = XXH3_createState();
    return c->data && c->hash && XXH3_64bits_reset(c->hash) == XXH_OK ? RF_OK : rfi_error_no_memory(error);
}

static void conveyor_close(conveyor *c)
{
    free(c->data);
    XXH3_freeState(c->hash);
}

/* ---- Saving ---------------------------------------------------------------------------------------------------- */

static bool copy_record(const rf_replay *r, uint64_t position, unsigned char *to)
{
    const uint64_t entry = word_get(&r->ring[position]), cell = index_of(r, entry);
    const uint64_t link = r->links ? word_get(&r->links[cell]) : 0;
    const record found = {.id = id_at(r, lap_of(r, entry), position),
                          .previous = link ? id_at(r, lap_of(r, link), index_of(r, link)) : NO_STEP,
                          .mass = r->ratings ? entry_mass(r, entry) : 0,
                          .kind = r->kinds ? kind_of(r, entry) : 0};

    memcpy(to, &found, sizeof found);
    memcpy(to + sizeof found, cell_data(r, cell), r->about.row_bytes);
    return entry_stands(r, position, entry);
}

/* From the oldest on, to keep ahead of the pushers. Where they get there first, their row is saved instead. */
static rf_status write_records(rf_replay *r, atomic_file *out, conveyor *c, uint64_t oldest, uint64_t rows,
                               rf_error *error)
{
    const size_t size = record_size(&r->about);
    rf_status status = RF_OK;

    for (uint64_t done = 0, count; status == RF_OK && done < rows; done += count) {
        count = min_u64(c->records, rows - done);
        for (uint64_t i = 0; i < count; i++) {
            backoff_request p = {0};

            while (!copy_record(r, (oldest + done + i) % r->capacity, c->data + i * size))
                rfi_backoff_miss(r, &p);
            backoff_withdraw(r, &p);
        }
        XXH3_64bits_update(c->hash, c->data, count * size);
        status = rfi_atomic_file_write(out, c->data, count * size, error);
    }
    return status;
}

static rf_status write_file(rf_replay *r, atomic_file *out, conveyor *c, rf_error *error)
{
    const bytes *about = &r->about.encoded;
    const uint64_t pushed = rf_replay_pushed(r);
    file_head head = {.version = rfi_description_version(&r->about),
                      .description_size = (uint32_t)about->size,
                      .rows = min_u64(pushed, r->capacity),
                      .calls = word_get(&r->head->calls),
                      .greatest = mass_of(word_get(&r->head->greatest))};
    rf_status status;

    memcpy(head.magic, MAGIC, sizeof head.magic);
    head.checksum = head_checksum(&head, about->data);
    if ((status = rfi_atomic_file_write(out, &head, sizeof head, error)) != RF_OK ||
        (status = rfi_atomic_file_write(out, about->data, about->size, error)) != RF_OK ||
        (status = write_records(r, out, c, pushed - head.rows, head.rows, error)) != RF_OK)
        return status;

    const uint64_t checksum = XXH3_64bits_digest(c->hash);
    return rfi_atomic_file_write(out, &checksum, sizeof checksum, error);
}

static bool check_path(const char *path, rf_error *error)
{
    if (!path || !*path)
        rf_error_set(error, RF_ERR_ARGUMENT, "the path of the replay buffer's file is %s", path ? "empty" : "NULL");
    return path && *path;
}

rf_status rf_replay_save(rf_replay *replay, const char *path, rf_error *error)
{
    conveyor c = {0};
    rf_status status;
    atomic_file out;

    if (!check_path(path, error))
        return RF_ERR_ARGUMENT;
    if ((status = rfi_atomic_file_open(&out, path, error)) == RF_OK &&
        (status = conveyor_open(&c, &replay->about, error)) == RF_OK &&
        (status = write_file(replay, &out, &c, error)) == RF_OK)
        status = rfi_atomic_file_publish(&out, error);
    conveyor_close(&c);
    rfi_atomic_file_close(&out);
    return status;
}

/* ---- Loading --------------------------------------------------------------------------------------------------- */

typedef struct {
    uint64_t id, cell;
} age;

typedef struct {
    FILE *in;
    uint64_t size;
    file_head head;
    rf_replay *replay;
    conveyor conveyor;
    age *ages;
} loading;

static rf_status damaged(const char *what, rf_error *error)
{
    return rf_error_set(error, RF_ERR_FORMAT, "%s; the file is damaged, so use another copy", what);
}

static rf_status read_exactly(loading *l, void *data, size_t size, rf_error *error)
{
    if (fread(data, 1, size, l->in) == size)
        return RF_OK;
    if (ferror(l->in))
        return rfi_error_errno(error, RF_ERR_FILE, "cannot read");
    return rf_error_set(error, RF_ERR_FORMAT, "the file ends early; was the copy cut short?");
}

static rf_status read_head(loading *l, rf_error *error)
{
    const rf_status status = read_exactly(l, &l->head, sizeof l->head, error);

    if (status != RF_ERR_FILE && memcmp(l->head.magic, MAGIC, sizeof l->head.magic) != 0)
        return rf_error_set(error, RF_ERR_FORMAT, "this is no saved replay buffer: %s",
                            l->size ? "it does not begin with " MAGIC : "it is empty");
    if (status == RF_OK && (!l->head.version || l->head.version > NEWEST_VERSION))
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "the file has version %" PRIu32 ", and ringfeed " RF_VERSION
                            " reads versions 1 to %d; upgrade the library",
                            l->head.version, NEWEST_VERSION);
    if (status == RF_OK && l->head.description_size > MOST_DESCRIPTION_BYTES)
        return damaged("the list of fields is too long", error);
    return status;
}

static rf_status read_description(loading *l, description *about, rf_error *error)
{
    unsigned char *data = malloc(l->head.description_size + 1);
    rf_status status = data ? read_exactly(l, data, l->head.description_size, error) : rfi_error_no_memory(error);

    if (status == RF_OK && head_checksum(&l->head, data) != l->head.checksum)
        status = damaged("the header's checksum is wrong", error);
    if (status == RF_OK)
        status = rfi_description_decode(about, data, l->head.description_size, error);
    if (status == RF_ERR_ARGUMENT)
        status = damaged(error->message, error);
    free(data);
    return status;
}

static bool is_mass(float mass)
{
    return bits_of(mass) <= bits_of((float)MOST_PRIORITY);
}

static rf_status check_head(const loading *l, const description *about, rf_error *error)
{
    const uint64_t frame = sizeof l->head + l->head.description_size + sizeof(uint64_t);

    if (l->head.rows > about->spec.capacity || l->head.rows > MAX_BYTES / record_size(about) ||
        !is_mass(l->head.greatest) || l->head.version < rfi_description_version(about))
        return damaged("the header is impossible", error);

    const uint64_t expected = frame + l->head.rows * record_size(about);
    if (l->size == expected)
        return RF_OK;
    return rf_error_set(error, RF_ERR_FORMAT,
                        "the header promises %" PRIu64 " rows (%" PRIu64 " bytes in all) but there are %" PRIu64
                        " bytes; %s",
                        l->head.rows, expected, l->size,
                        l->size < expected ? "was the copy cut short?" : "has something been appended?");
}

static rf_status make_buffer(loading *l, rf_error *error)
{
    description about = {0};
    rf_error reason;

    if (read_head(l, &reason) == RF_OK && read_description(l, &about, &reason) == RF_OK &&
        check_head(l, &about, &reason) == RF_OK)
        l->replay = rfi_replay_make(&about, &reason);
    rfi_description_free(&about);
    return l->replay ? RF_OK : rfi_error_copy(error, &reason);
}

/* Links and ratings are left as the file has them, until the rows have their places. */
static bool store_record(loading *l, uint64_t cell, const unsigned char *from)
{
    rf_replay *r = l->replay;
    record found;

    memcpy(&found, from, sizeof found);
    memcpy(cell_data(r, cell), from + sizeof found, r->about.row_bytes);
    l->ages[cell] = (age){found.id, cell};
    if (r->links)
        word_set(&r->links[cell], found.previous);
    if (r->ratings)
        word_set(&r->ratings[cell], bits_of(found.mass));
    if (r->kinds)
        atomic_init(&r->kinds[cell], (uint8_t)found.kind);

    /* Half of all laps must be left to come. */
    return found.id / r->capacity >> (63 - r->cell_bits) == 0 && is_mass(found.mass) &&
           (found.previous == NO_STEP || found.previous < found.id) && found.kind <= ROW_FINAL;
}

static rf_status read_records(loading *l, rf_error *error)
{
    const size_t size = record_size(&l->replay->about);
    conveyor *c = &l->conveyor;
    rf_status status;
    uint64_t checksum;
    bool possible = true;

    for (uint64_t done = 0, count; done < l->head.rows; done += count) {
        count = min_u64(c->records, l->head.rows - done);
        if ((status = read_exactly(l, c->data, count * size, error)) != RF_OK)
            return status;
        XXH3_64bits_update(c->hash, c->data, count * size);
        for (uint64_t i = 0; i < count; i++)
            possible &= store_record(l, done + i, c->data + i * size);
    }
    if ((status = read_exactly(l, &checksum, sizeof checksum, error)) != RF_OK)
        return status;
    if (checksum != XXH3_64bits_digest(c->hash))
        return damaged("the rows' checksum is wrong", error);
    return possible ? RF_OK : damaged("a row has an impossible id, priority or kind", error);
}

static int compare_ages(const void *a, const void *b)
{
    const uint64_t x = ((const age *)a)->id, y = ((const age *)b)->id;

    return (x > y) - (x < y);
}

static void place_row(const loading *l, uint64_t first_id, uint64_t rank)
{
    rf_replay *r = l->replay;
    const uint64_t place = place_of_id(r, first_id + rank), cell = l->ages[rank].cell;

    word_set(&r->ring[index_of(r, place)], with_lap(r, lap_of(r, place), cell));
    if (r->ratings) {
        const float mass = mass_of(word_get(&r->ratings[cell]));
        word_set(&r->ratings[cell], with_tag(lap_of(r, place), mass));
        word_raise(&r->head->greatest, bits_of(mass));
    }
    if (r->links) {
        const age *before = bsearch(&(age){.id = word_get(&r->links[cell])}, l->ages, rank, sizeof(age), compare_ages);
        const uint64_t link = before ? place_of_id(r, first_id + (uint64_t)(before - l->ages)) : 0;

        word_set(&r->links[cell], link);
        if (r->successors && link)
            link_forward(r, link, place);
    }
}

/* Rows that were saved among pushes are out of order and have gaps between their ids, which this closes. */
static rf_status place_rows(loading *l, rf_error *error)
{
    rf_replay *r = l->replay;
    const uint64_t rows = l->head.rows;

    qsort(l->ages, rows, sizeof *l->ages, compare_ages);
    for (uint64_t rank = 1; rank < rows; rank++)
        if (l->ages[rank].id == l->ages[rank - 1].id)
            return damaged("two rows have one id", error);

    const uint64_t pushed = rows < r->capacity ? rows : l->ages[rows - 1].id + 1;
    word_raise(&r->head->greatest, bits_of(l->head.greatest));
    for (uint64_t rank = 0; rank < rows; rank++)
        place_row(l, pushed - rows, rank);
    if (r->ratings && rows)
        rfi_priority_sum(r, 0, rows);
    word_set(&r->head->calls, l->head.calls);
    word_set(&r->head->pushed, pushed);
    return RF_OK;
}

static rf_status load(loading *l, const char *path, rf_error *error)
{
    struct stat found;
    rf_status status;

    if (stat(path, &found) == 0 && !S_ISREG(found.st_mode))
        return rf_error_set(error, RF_ERR_FILE, "this is not an ordinary file, as a saved replay buffer is");
    if (!(l->in = fopen(path, "rbe")) || fstat(fileno(l->in), &found) != 0)
        return rfi_error_errno(error, RF_ERR_FILE, "cannot open");
    l->size = (uint64_t)found.st_size;
    if ((status = make_buffer(l, error)) != RF_OK ||
        (status = conveyor_open(&l->conveyor, &l->replay->about, error)) != RF_OK)
        return status;
    if (!(l->ages = calloc(l->head.rows + 1, sizeof *l->ages)))
        return rfi_error_no_memory(error);
    status = read_records(l, error);
    return status == RF_OK ? place_rows(l, error) : status;
}

rf_replay *rf_replay_load(const char *path, rf_error *error)
{
    loading l = {0};

    if (!check_path(path, error))
        return NULL;
    if (load(&l, path, error) != RF_OK) {
        rfi_error_prefix(error, "%s", path);
        rf_replay_close(l.replay);
        l.replay = NULL;
    }
    if (l.in)
        fclose(l.in);
    conveyor_close(&l.conveyor);
    free(l.ages);
    return l.replay;
}
