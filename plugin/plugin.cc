/*
 * Apache Arrow's readers of Parquet and Arrow IPC, behind base/table_reader.h. Arrow's headers are slow to compile, so
 * this is the only translation unit. It is where C++ ends: every exception and status becomes an error of C's here.
 */
#include <cerrno>
#include <cstdio>
#include <new>

#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>

#include "ipc.hh"
#include "parquet.hh"

namespace ringfeed
{
namespace
{

using Message = char[sizeof(rf_error::message)];
using SharedFooter = std::shared_ptr<const Footer>;

/* On one line, since Thrift's messages have several. */
rf_status explain(Message message, rf_status status, const char *introduction, const char *cause)
{
    size_t size = 0;

    std::snprintf(message, sizeof(Message), "%s%s", introduction, cause);
    for (const char *at = message; *at; at++) {
        const bool is_space = static_cast<unsigned char>(*at) <= ' ';

        if (!is_space || static_cast<unsigned char>(at[1]) > ' ')
            message[size++] = is_space ? ' ' : *at;
    }
    message[size] = '\0';
    return status;
}

rf_status explain(Message message, const Status &status)
{
    if (status.IsOutOfMemory())
        return explain(message, RF_ERR_MEMORY, "out of memory: ", status.message().c_str());
    return explain(message, RF_ERR_FORMAT,
                   status.IsCancelled() ? "" : "Arrow cannot read it: ", status.message().c_str());
}

/* Runs a function that returns a Status. */
template <typename Work> rf_status guard(Message message, const Work &work) noexcept
try {
    const Status status = work();
    return status.ok() ? RF_OK : explain(message, status);
} catch (const parquet::ParquetStatusException &thrown) {
    return explain(message, thrown.status());
} catch (const std::bad_alloc &) {
    return explain(message, RF_ERR_MEMORY, "out of memory", "");
} catch (const std::exception &thrown) {
    return explain(message, RF_ERR_FORMAT, "Arrow cannot read it: ", thrown.what());
} catch (...) {
    return explain(message, RF_ERR_FORMAT, "Arrow cannot read it", "");
}

/* The plug-in is not linked to the library, which may be part of a program, so rf_error_set() is out of reach. */
template <typename Work> rf_status report(rf_error *error, const Work &work) noexcept
{
    rf_error failure = {};

    failure.worker = -1;
    failure.sample = RF_UNKNOWN;
    failure.status = guard(failure.message, work);
    if (failure.status != RF_OK && error)
        *error = failure;
    return failure.status;
}

/* The private data of an ArrowArrayStream. */
struct Stream {
    std::shared_ptr<arrow::Schema> schema;
    std::unique_ptr<Batches> batches;
    int64_t skip = 0;
    rf_status status = RF_OK;
    Message message = "";

    static Stream &of(ArrowArrayStream *stream)
    {
        return *static_cast<Stream *>(stream->private_data);
    }

    /* Returns an errno. A decoder that has failed is not asked again. */
    template <typename Work> int attempt(const Work &work) noexcept
    {
        if (status == RF_OK)
            status = guard(message, work);
        if (status == RF_OK)
            return 0;
        return status == RF_ERR_MEMORY ? ENOMEM : EIO;
    }

    Status export_next(ArrowArray *array)
    {
        for (;;) {
            ARROW_ASSIGN_OR_RAISE(const Batch batch, batches->next());
            if (!batch) {
                array->release = nullptr;
                return Status::OK();
            }

            /* This checks the sizes of the buffers, which the library cannot see. */
            ARROW_RETURN_NOT_OK(batch->Validate());
            if (skip < batch->num_rows())
                return arrow::ExportRecordBatch(skip ? *batch->Slice(std::exchange(skip, 0)) : *batch, array);
            skip -= batch->num_rows();
        }
    }
};

int get_schema(ArrowArrayStream *exported, ArrowSchema *schema)
{
    Stream &stream = Stream::of(exported);
    return stream.attempt([&] { return arrow::ExportSchema(*stream.schema, schema); });
}

int get_next(ArrowArrayStream *exported, ArrowArray *array)
{
    Stream &stream = Stream::of(exported);
    return stream.attempt([&] { return stream.export_next(array); });
}

const char *get_last_error(ArrowArrayStream *exported)
{
    return Stream::of(exported).message;
}

void release_stream(ArrowArrayStream *exported)
{
    delete &Stream::of(exported);
    exported->release = nullptr;
}

template <typename Format> Status open_as(const table_file &file, void **opened)
{
    const auto footer = std::make_shared<Format>();

    ARROW_RETURN_NOT_OK(footer->open(file));
    ARROW_RETURN_NOT_OK(count_rows(footer->groups));
    *opened = new SharedFooter(footer);
    return Status::OK();
}

rf_status open_footer(const table_file *file, void **footer, rf_error *error)
{
    const auto open = file->is_ipc ? open_as<IpcFooter> : open_as<ParquetFooter>;
    return report(error, [&] { return open(*file, footer); });
}

void close_footer(void *footer)
{
    delete static_cast<SharedFooter *>(footer);
}

rf_status describe(void *opened, table_description *description, rf_error *error)
{
    const Footer &footer = **static_cast<SharedFooter *>(opened);

    description->groups = footer.groups.data();
    description->group_count = footer.groups.size();
    description->memory = footer.memory;
    return report(error, [&] { return arrow::ExportSchema(*footer.schema, &description->schema); });
}

Result<Slice> check_slice(const Footer &footer, const table_file &file, const table_slice &asked)
{
    constexpr uint64_t largest_batch = 1 << 30; /* Arrow's offsets have 31 bits */
    const arrow::FieldVector &fields = footer.schema->fields();
    arrow::FieldVector chosen;
    Slice slice = {};

    if (asked.first_group > asked.end_group || (!file.is_ipc && asked.end_group > footer.groups.size()))
        return refusal("it has fewer groups of rows than when the source was opened");
    for (size_t i = 0; i < asked.column_count; i++) {
        if (asked.columns[i] >= fields.size())
            return refusal("it has fewer columns than when the source was opened");
        slice.columns.push_back(static_cast<int>(asked.columns[i]));
        chosen.push_back(fields[asked.columns[i]]);
    }
    slice.schema = arrow::schema(std::move(chosen), footer.schema->metadata());
    slice.first_group = static_cast<int>(asked.first_group);
    slice.end_group = static_cast<int>(asked.end_group);
    slice.batch_bytes = static_cast<int64_t>(std::min(asked.batch_bytes, largest_batch));
    slice.is_compressed = asked.is_compressed;
    return slice;
}

Status start_stream(const Footer &footer, const table_file &file, const table_slice &asked, ArrowArrayStream *exported)
{
    auto stream = std::make_unique<Stream>();

    ARROW_ASSIGN_OR_RAISE(const Slice slice, check_slice(footer, file, asked));
    ARROW_ASSIGN_OR_RAISE(stream->batches, footer.read(file, slice));
    stream->schema = slice.schema;
    stream->skip = static_cast<int64_t>(asked.skip);
    *exported = {get_schema, get_next, get_last_error, release_stream, stream.release()};
    return Status::OK();
}

rf_status read(void *footer, const table_file *file, const table_slice *slice, ArrowArrayStream *stream,
               rf_error *error)
{
    return report(error, [&] { return start_stream(**static_cast<SharedFooter *>(footer), *file, *slice, stream); });
}

uint64_t allocated()
{
    return pool->bytes_allocated();
}

} // namespace
} // namespace ringfeed

extern "C" __attribute__((visibility("default"))) const table_reader TABLE_READER_SYMBOL = {
    .open_footer = ringfeed::open_footer,
    .close_footer = ringfeed::close_footer,
    .describe = ringfeed::describe,
    .read = ringfeed::read,
    .allocated = ringfeed::allocated,
};
