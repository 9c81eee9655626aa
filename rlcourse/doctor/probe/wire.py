"""Records as JSON, for the way between the doctor and the script's Python.

A record is a dataclass or a NamedTuple that stands at the top of one of our modules. It may hold
other records, plain values, bytes, NumPy's numbers and arrays, and the usual containers.
"""

from __future__ import annotations

import base64
import dataclasses
import json
import pkgutil
from collections import Counter
from typing import Any

_COLLECTIONS = {kind.__name__: kind for kind in (tuple, set, frozenset)}


def dumps(value: Any) -> bytes:
    return json.dumps(_plain(value)).encode()


def loads(text: bytes) -> Any:
    return json.loads(text, object_hook=_rebuilt)


def _plain(value: Any) -> Any:
    """What JSON lacks becomes {its type: its content}."""
    kind = type(value)
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, dict):
        pairs = [[_plain(key), _plain(item)] for key, item in value.items()]
        return {"Counter" if isinstance(value, Counter) else "dict": pairs}
    if kind in _COLLECTIONS.values():
        return {kind.__name__: _plain(list(value))}
    if kind.__module__ == "numpy":
        array = kind.__name__ == "ndarray"
        return (
            {"array": [value.ravel().tolist(), value.dtype.str, value.shape]}
            if array
            else value.item()
        )
    fields = [_plain(getattr(value, name)) for name in _fields(kind)]
    return {f"{kind.__module__}:{kind.__qualname__}": fields}


def _rebuilt(tagged: dict[str, Any]) -> Any:
    ((tag, content),) = tagged.items()
    if tag == "bytes":
        return base64.b64decode(content)
    if tag in ("dict", "Counter"):
        return Counter(dict(content)) if tag == "Counter" else dict(content)
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](content)
    if tag == "array":
        import numpy as np

        return np.array(content[0], content[1]).reshape(content[2])
    if not tag.startswith(("rlcourse.doctor.", "rlcourse.bugs.")):
        raise TypeError(f"{tag} is not a record of the doctor's.")
    kind = pkgutil.resolve_name(tag)
    names = _fields(kind)
    if issubclass(kind, tuple):
        return kind._make(content)
    record = object.__new__(kind)  # with its fields as they were, whatever __init__ would do
    vars(record).update(zip(names, content))
    return record


def _fields(kind: Any) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return list(kind._fields)
    raise TypeError(f"{kind!r} is neither a dataclass nor a NamedTuple, so it cannot be sent.")
