"""Room for nulls in fields whose first samples have none."""

from ringfeed._errors import ArgumentError
from ringfeed._fields import is_whole_array
from ringfeed._sources.node import S, checked


def mask_nulls(source: S, *names: str) -> S:
    """The same samples, with room in every batch for nulls in these fields of whole numbers.

    NumPy gets a masked array. torch gets a tensor of the field's own dtype, and `name_null`, which marks the nulls.
    """
    source = checked(source)
    whole = [field.name for field in source.fields if is_whole_array(field)]
    if not names or not all(name in whole for name in names):
        raise ArgumentError(
            f"name one or more of the fields that come as arrays of whole numbers, {whole}, not {names}"
        )
    made = source._make(source._handle, (mask_nulls, source, *names), [source])
    made._nulls |= dict.fromkeys(names, True)
    return made
