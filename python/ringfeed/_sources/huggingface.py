"""A Hugging Face Dataset as a source, over its own Arrow data."""

from collections.abc import Mapping
from typing import Any

from ringfeed._compat.huggingface import Storage, is_dataset, is_decoded, is_stream, storage_of
from ringfeed._errors import ArgumentError
from ringfeed._sources import node
from ringfeed._sources.arrow import from_table
from ringfeed._sources.source import Source
from ringfeed._sources.stages.subset import subset

_AS_STORED = (None, "python", "arrow", "pandas", "polars")
_WIDENED = ("numpy", "torch")  # these make every whole number an int64, and every float a float32


def _columns_of(dataset: Any) -> list[str]:
    """Those that indexing it would give."""
    form = dataset.format
    if form["type"] not in _AS_STORED + _WIDENED or form["format_kwargs"]:
        what = "a transform" if form["type"] == "custom" else f"the format {form['type']!r} with these arguments"
        raise ArgumentError(
            f"the Dataset has {what}, which its Arrow data does not show; pass dataset.with_format(None), and do the "
            "work with ringfeed.transform()"
        )
    columns = [name for name in dataset.column_names if form["output_all_columns"] or name in form["columns"]]
    if decoded := [name for name in columns if is_decoded(dataset.features[name])]:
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


def _from_storage(storage: Storage, columns: list[str], options: str) -> Source:
    source = from_table(storage.data.table.select(columns), options, storage.fingerprint)
    if storage.indices is not None:
        source = subset(source, storage.indices.column(0).to_numpy())
    source._recipe, source._inputs, source._taken = (_from_storage, storage, columns, options), (), ()
    return source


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
    return _from_storage(storage, columns, node.options_text({**options, **settled}))


node.adapters.append(_adapted)
