"""A Hugging Face Dataset as a source, over its own Arrow data."""

import os
from collections.abc import Mapping
from typing import Any

from ringfeed._compat.huggingface import Storage, is_dataset, is_decoded, is_stream, storage_of
from ringfeed._errors import ArgumentError
from ringfeed._sources import node
from ringfeed._sources.arrow import from_table
from ringfeed._sources.source import Source
from ringfeed._sources.stages.decoding import Decoding, with_decodings
from ringfeed._sources.stages.read_files import read_files
from ringfeed._sources.stages.select import select
from ringfeed._sources.stages.subset import subset

_AS_STORED = (None, "python", "arrow", "pandas", "polars")
_WIDENED = ("numpy", "torch")  # these make every whole number an int64, and every float a float32


def _holds_files(dataset: Any, name: str) -> bool:
    """An Image, Audio or Video column stores each file's bytes, its path or both."""
    stored = dataset.data.schema.field(name).type
    return sorted(stored.field(i).name for i in range(stored.num_fields)) == ["bytes", "path"]


def _columns_of(dataset: Any) -> list[str]:
    """Those that indexing it would give."""
    form = dataset.format
    if form["type"] not in _AS_STORED + _WIDENED or form["format_kwargs"]:
        what = "a transform" if form["type"] == "custom" else f"the format {form['type']!r} with these arguments"
        raise ArgumentError(
            f"the Dataset has {what}, which its Arrow data does not show; pass dataset.with_format(None), and do the "
            "work with ringfeed.transform(), or with ringfeed.augment() for torchvision's transforms"
        )
    columns = [name for name in dataset.column_names if form["output_all_columns"] or name in form["columns"]]
    if decoded := [name for name in columns if is_decoded(dataset.features[name]) and not _holds_files(dataset, name)]:
        raise ArgumentError(
            f"the Dataset decodes `{decoded[0]}` as it is read, which its Arrow data does not show; take the stored "
            "value with cast_column() and decode=False, or leave it out with remove_columns()"
        )
    return columns


def _types_of(dataset: Any, columns: list[str]) -> dict[str, str]:
    """The option `types` that gives the numbers which the format does."""
    if dataset.format["type"] not in _WIDENED:
        return {}
    formatted = dataset.data.table.select([name for name in columns if name in dataset.format["columns"]]).slice(0, 0)
    fields = from_table(formatted, '{"mode": "map"}').fields if formatted.num_columns else ()
    wanted = {field.name: "float32" if "float" in field.dtype else "int64" for field in fields}
    numbers = [field for field in fields if "float" in field.dtype or "int" in field.dtype]
    return {
        field.name: wanted[field.name] + "".join("[]" if size < 0 else f"[{size}]" for size in field.shape)
        for field in numbers
        if field.dtype not in (wanted[field.name], "uint64")
    }


def _with_absolute_paths(table: Any, name: str, folder: str) -> Any:
    """As in `datasets`, a relative path starts from the working folder."""
    import pyarrow as pa
    import pyarrow.compute as pc

    column = table[name]
    stored, paths = pc.struct_field(column, "bytes"), pc.struct_field(column, "path")
    if pc.all(pc.starts_with(paths, "/")).as_py():
        return table
    joined = pc.binary_join_element_wise(pa.scalar(folder, paths.type), paths, pa.scalar("/", paths.type))
    is_absolute = pc.or_(pc.starts_with(paths, "/"), pc.match_substring(paths, "://"))
    made = pc.make_struct(stored, pc.if_else(is_absolute, paths, joined), field_names=["bytes", "path"])
    return table.set_column(table.column_names.index(name), name, made)


def _unread_paths(table: Any, name: str) -> Any:
    """Those of the rows that hold no bytes."""
    import pyarrow.compute as pc

    return pc.struct_field(table[name], "path").filter(pc.struct_field(table[name], "bytes").is_null()).drop_null()


def _check_readable(source: Source, name: str, paths: Any) -> None:
    import pyarrow.compute as pc

    if urls := paths.filter(pc.match_substring(paths, "://")):
        raise ArgumentError(
            f"the Dataset's `{name}` holds URLs, such as {urls[0].as_py().rpartition('://')[0]}://..., which only "
            "`datasets` can open; save_to_disk() stores their files in the Dataset, so pass what load_from_disk() gives"
        )
    dtypes = {field.name: field.dtype for field in source.fields}
    if dtypes[f"{name}.bytes"] != "bytes" or f"{name}.path" not in dtypes:
        raise ArgumentError(
            f"the Dataset's `{name}` holds paths, and the options would apply before their files are read; "
            f'choose it as "{name}" in `fields`, and decode it with augment()'
        )


def _under_own_names(source: Source, files: list[str]) -> Source:
    """Each column of files becomes one field, of their bytes."""
    renamed = {f"{name}.bytes": name for name in files}
    dropped = {f"{name}.path" for name in files}
    kept = {renamed.get(field.name, field.name): field.name for field in source.fields if field.name not in dropped}
    return select(source, **kept)


def _from_storage(storage: Storage, columns: list[str], unread: list[str], folder: str, options: str) -> Source:
    """`unread` are the columns that name files, and `folder` is where their paths start."""
    table = storage.data.table.select(columns)
    for name in unread:
        table = _with_absolute_paths(table, name, folder)
    source = from_table(table, options, storage.fingerprint)
    if storage.indices is not None:
        source = subset(source, storage.indices.column(0).to_numpy())
    source._recipe, source._inputs, source._taken = (_from_storage, storage, columns, unread, folder, options), (), ()
    return source


def _decoding_of(feature: Any) -> Decoding:
    kind = next((each.__name__ for each in type(feature).__mro__ if each.__name__ in ("Image", "Audio")), None)
    return Decoding(kind, **{name: getattr(feature, name) for name in Decoding._fields[1:] if hasattr(feature, name)})


def _decoded_by_options(source: Source, files: Mapping[str, Decoding]) -> list[str]:
    """The columns of images that an option such as `size` has made pixels of."""
    pixels = {field.name.removesuffix(".bytes") for field in source.fields if len(field.shape) == 3}
    decoded = [name for name in files if name in pixels]
    if converted := [name for name in decoded if files[name].mode not in (None, "RGB")]:
        raise ArgumentError(
            f'the Dataset\'s `{converted[0]}` has mode="{files[converted[0]].mode}", but these options give RGB; '
            "leave them out, and decode it with augment()"
        )
    return decoded


def _with_files(storage: Storage, columns: list[str], files: dict[str, Decoding], options: dict[str, Any]) -> Source:
    """`files` are the columns whose files the Dataset would decode."""
    unread = {name: paths for name in files if (paths := _unread_paths(storage.data.table, name))}
    source = _from_storage(storage, columns, list(unread), os.getcwd() if unread else "", node.options_text(options))
    if _decoded_by_options(source, files) and options.get("exif") is None:
        return _with_files(storage, columns, files, options | {"exif": True})
    chosen = [name for name in files if any(field.name == f"{name}.bytes" for field in source.fields)]
    for name in chosen:
        if name in unread:
            _check_readable(source, name, unread[name])
            source = read_files(source, name, root="/")
    if not chosen:
        return source
    source = _under_own_names(source, chosen)
    encoded = [field.name for field in source.fields if field.name in files and field.dtype == "bytes"]
    return with_decodings(source, {name: files[name] for name in encoded})


def _adapted(given: Any, options: Mapping[str, Any]) -> Source | None:
    if is_stream(given):
        raise TypeError("an IterableDataset has no Arrow data to read; open its files with ringfeed.open() instead")
    if not is_dataset(given):
        return None
    storage, columns = storage_of(given), _columns_of(given)
    if storage.indices is not None and options.get("mode") == "iterable":
        raise ArgumentError('a Dataset that is shuffled or filtered is read by index; leave out mode="iterable"')
    types = _types_of(given, columns) | dict(options.get("types") or {})
    settled = {"mode": options.get("mode") or "map", "types": types or None}
    files = {name: _decoding_of(given.features[name]) for name in columns if is_decoded(given.features[name])}
    return _with_files(storage, columns, files, {**options, **settled})


node.adapters.append(_adapted)
