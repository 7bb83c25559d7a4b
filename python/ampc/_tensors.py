"""Arrays as the library takes them: one at a time for a call, and as a file in memory for samples and weights."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error

UNNAMED = "arr_0"  # as numpy.savez calls it, and the library knows


def dense(value: Any) -> NDArray[Any]:
    if hasattr(value, "detach"):  # PyTorch gives NumPy no tensor that has a gradient, is on a GPU or is bfloat16
        value = value.detach().cpu()
        value = value.float() if str(value.dtype).endswith("bfloat16") else value
    array = np.asarray(value, order="C")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def named(tensors: Any) -> Mapping[str, Any]:
    return tensors if isinstance(tensors, Mapping) else {UNNAMED: tensors}


def stacked(samples: Iterable[Any]) -> Mapping[str, Any]:
    """Each input's samples, along a new first axis."""
    columns: dict[str, list[NDArray[Any]]] = {}
    for number, sample in enumerate(map(named, samples)):
        if number and sample.keys() != columns.keys():
            raise Error(f"sample {number} has the inputs {list(sample)}, but the first has {list(columns)}")
        for name, value in sample.items():
            column = columns.setdefault(name, [])
            column.append(dense(value).copy())  # a generator may yield one buffer again and again
            if column[-1].shape != column[0].shape:
                subject = f"sample {number}" if name == UNNAMED else f"'{name}' of sample {number}"
                raise Error(f"{subject} has shape {column[-1].shape}, but the first has {column[0].shape}")
    if not columns:
        raise Error("input holds no samples")
    return {name: np.stack(column) for name, column in columns.items()}


def dtype_code(dtype: np.dtype[Any]) -> str | None:
    if dtype.kind in "iu" or dtype.type in (np.float16, np.float32, np.float64):
        return f"{dtype.kind.upper()}{8 * dtype.itemsize}"
    return {"bool": "BOOL", "bfloat16": "BF16"}.get(dtype.name)


def safetensors(tensors: Any) -> bytes:
    """What is no array of numbers is listed without data, so that it is an error only if the model asks for it."""
    header, parts, size = {}, [], 0
    for name, value in named(tensors).items():
        array = dense(value)
        code = dtype_code(array.dtype)
        parts.append(array.reshape(-1).view(np.uint8).data if code else b"")
        header[name] = {"dtype": code or "?", "shape": array.shape, "data_offsets": [size, size + len(parts[-1])]}
        size += len(parts[-1])
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return b"".join([len(text).to_bytes(8, "little"), text, *parts])
