/* What the readers of the two formats have in common. */
#ifndef RF_PLUGIN_FOOTER_HH
#define RF_PLUGIN_FOOTER_HH

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/result.h>
#include <arrow/type.h>

#include "base/table_reader.h"
#include "pool.hh"

namespace ringfeed
{

using arrow::Result;
using arrow::Status;
using Buffer = std::shared_ptr<arrow::Buffer>;
using Batch = std::shared_ptr<arrow::RecordBatch>;

inline Result<uint64_t> count_rows(const std::vector<uint64_t> &lengths)
{
    uint64_t total = 0;

    for (const uint64_t length : lengths) {
        if (length > INT64_MAX - total)
            return Status::Invalid("its groups have impossible numbers of rows");
        total += length;
    }
    return total;
}

/* An error whose message says all, so that nothing is put before it. */
template <typename... Words> Status refusal(Words &&...words)
{
    return Status::Cancelled(std::forward<Words>(words)...);
}

/* A table_slice that has been checked against the footer. */
struct Slice {
    std::vector<int> columns;
    std::shared_ptr<arrow::Schema> schema; /* of those columns */
    int first_group, end_group;
    int64_t batch_bytes;
    bool is_compressed;
};

class Batches
{
  public:
    virtual ~Batches() = default;

    /* A null pointer at the end. */
    virtual Result<Batch> next() = 0;
};

struct Footer : std::enable_shared_from_this<Footer> {
    virtual ~Footer() = default;
    virtual Result<std::unique_ptr<Batches>> read(const table_file &file, const Slice &slice) const = 0;

    std::shared_ptr<arrow::Schema> schema;
    std::vector<uint64_t> groups;
    uint64_t memory = 0;
};

} // namespace ringfeed

#endif
