"""The Python values that become data by way of a simpler one."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from typing import Any

from ._posterior import Posterior


def simplify(value: Any) -> object:
    """The same data in built-in types, as far as the outermost level, or else `value` itself."""
    if isinstance(value, type):
        return value
    if isinstance(value, float):
        return float(value)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Posterior):
        return value._value
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence):
        return list(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return _simplify_foreign(value)


def _simplify_foreign(value: Any) -> object:
    """The same for the types of pydantic, pandas and NumPy, none of which need be installed."""
    kind = type(value)
    if hasattr(kind, "model_dump"):
        return value.model_dump()
    if hasattr(kind, "itertuples"):
        if not value.columns.is_unique:
            raise ValueError("two columns have the same name")
        return value.to_dict("records")
    if hasattr(kind, "tolist"):
        dtype = getattr(value, "dtype", None)
        if _has_times(dtype):
            # NumPy would give some of them as bare counts.
            raise ValueError(f"its dtype {dtype} has times, for which a script takes text or seconds")
        simpler = value.tolist()
        # It gives a long float as itself.
        return value if type(simpler) is kind else simpler
    return value


def _has_times(dtype: Any) -> bool:
    fields = getattr(dtype, "fields", None) or {}
    return getattr(dtype, "kind", None) in ("m", "M") or any(_has_times(it[0].base) for it in fields.values())
