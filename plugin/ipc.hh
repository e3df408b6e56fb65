/* Arrow IPC. A file's groups are its record batches. A stream can be entered only at its start. */
#ifndef RF_PLUGIN_IPC_HH
#define RF_PLUGIN_IPC_HH

#include <string_view>

#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>

#include "file.hh"

namespace ringfeed
{

using FileReader = arrow::ipc::RecordBatchFileReader;
using StreamReader = arrow::ipc::RecordBatchStreamReader;

inline bool is_ipc_stream(const table_file &file)
{
    return !file.mapping || !std::string_view(static_cast<const char *>(file.mapping), file.size).starts_with("ARROW1");
}

/* With no `columns`, it reads all. Its batches point into the mapping, if there is one. */
template <typename Reader>
Result<std::shared_ptr<Reader>> open_ipc(const table_file &file, const std::vector<int> &columns = {})
{
    arrow::ipc::IpcReadOptions options;

    options.memory_pool = pool;
    options.use_threads = false;
    options.included_fields = columns;
    options.ensure_alignment = arrow::ipc::Alignment::kDataTypeSpecificAlignment;
    if (!file.mapping)
        return Reader::Open(std::make_shared<File>(file), options);

    const auto whole = std::make_shared<arrow::Buffer>(static_cast<const uint8_t *>(file.mapping), file.size);
    return Reader::Open(std::make_shared<arrow::io::BufferReader>(whole), options);
}

struct IpcBatches final : Batches {
    Result<Batch> next() override
    {
        if (file && group >= std::min(slice.end_group, file->num_record_batches()))
            return nullptr;

        ARROW_ASSIGN_OR_RAISE(Batch batch, file ? file->ReadRecordBatch(group++) : stream->Next());
        if (batch && batch->num_columns() != std::ssize(slice.columns))
            return batch->SelectColumns(slice.columns);
        return batch;
    }

    Slice slice;
    int group = 0;
    std::shared_ptr<FileReader> file; /* one of the two */
    std::shared_ptr<StreamReader> stream;
};

struct IpcFooter final : Footer {
    Status open(const table_file &file)
    {
        if (is_ipc_stream(file)) {
            ARROW_ASSIGN_OR_RAISE(const auto reader, open_ipc<StreamReader>(file));
            schema = reader->schema();
        } else {
            ARROW_ASSIGN_OR_RAISE(const auto reader, open_ipc<FileReader>(file));
            schema = reader->schema();
        }
        memory = 256 * static_cast<uint64_t>(schema->num_fields());
        return Status::OK();
    }

    Result<std::unique_ptr<Batches>> read(const table_file &file, const Slice &slice) const override
    {
        auto batches = std::make_unique<IpcBatches>();

        /* Asked for some columns, Arrow copies them. Asked for all, it maps them, or decompresses them all. */
        const std::vector<int> columns = file.mapping && slice.is_compressed ? slice.columns : std::vector<int>();
        batches->slice = slice;
        batches->group = slice.first_group;
        if (is_ipc_stream(file))
            ARROW_RETURN_NOT_OK(open_ipc<StreamReader>(file, columns).Value(&batches->stream));
        else
            ARROW_RETURN_NOT_OK(open_ipc<FileReader>(file, columns).Value(&batches->file));
        return batches;
    }
};

} // namespace ringfeed

#endif
