"""One command, carried out by the library: Python's values become its options and files."""

import ctypes
import json
import logging
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from . import _library
from ._errors import Diagnostic, Error, ModelWarning, UsageError
from ._library import library, listed, text
from ._tensors import safetensors, stacked


class ModelProto(Protocol):
    """What is needed of an onnx.ModelProto, so that the package onnx is not."""

    def SerializeToString(self) -> bytes: ...


FilePath = str | os.PathLike[str]
Source = FilePath | ModelProto | bytes

REPEATABLE = {text(option.name) for option in listed(library.ampc_option) if b"(repeatable)" in option.help}


def encode(value: object) -> bytes:
    """As it would be written on the command line."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return b",".join(map(encode, value))
    if isinstance(value, bool | np.bool_):
        value = int(value)
    encoded = os.fsencode(value if isinstance(value, bytes | os.PathLike) else str(value))
    if b"\0" in encoded:
        raise UsageError(f"{value!r} has a null character")
    return encoded


def holds_tensors(value: object) -> bool:
    """As against the names of their files."""
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else [value]
    return not all(isinstance(item, str | os.PathLike) for item in items)


class Session:
    def __init__(self, handle: int) -> None:
        self.handle = handle

    def diagnostics(self) -> list[Diagnostic]:
        return [Diagnostic(_library.SEVERITIES[each.severity], each.line, each.column, each.node and text(each.node),
                           text(each.message), text(each.text))
                for each in listed(library.ampc_diagnostic, self.handle)]

    def check(self, status: int) -> None:
        if status == _library.OUT_OF_MEMORY:
            raise MemoryError("ampc ran out of memory")
        if status != _library.OK:
            diagnostics = self.diagnostics()
            kind = UsageError if status == _library.BAD_USAGE else Error
            raise kind("".join(each.text for each in diagnostics).rstrip(), diagnostics)

    def provide(self, name: str, contents: bytes) -> str:
        self.check(library.ampc_provide_file(self.handle, encode(name), contents, len(contents)))
        return name

    def load(self, model: Source) -> None:
        if hasattr(model, "SerializeToString"):
            model = self.provide("model.onnx", model.SerializeToString())
        elif isinstance(model, bytes):
            model = self.provide("model.tflite" if model[4:8] == b"TFL3" else "model.onnx", model)
        elif not isinstance(model, str | os.PathLike):
            raise TypeError(f"a model is a path, an onnx.ModelProto or bytes, not {type(model).__name__}")
        self.check(library.ampc_load_file(self.handle, encode(model)))

    def set_option(self, name: str, value: Any) -> None:
        if isinstance(value, np.bool_):
            value = bool(value)
        if value is None or value is False:
            return
        if name == "weights" and isinstance(value, list | tuple):  # of files and dictionaries, not of samples
            value = [self.provide(f"<weights {i}>", safetensors(each)) if holds_tensors(each) else each
                     for i, each in enumerate(value)]
        elif name in ("input", "weights") and (holds_tensors(value) or (name == "input" and not value)):
            is_series = isinstance(value, Iterable) and not isinstance(value, Mapping) and not hasattr(value, "shape")
            value = self.provide(f"<{name}>", safetensors(stacked(value) if name == "input" and is_series else value))
        elif name == "policy" and isinstance(value, Mapping):
            value = self.provide("<policy>.json", json.dumps(value).encode())
        if isinstance(value, Mapping):
            value = [encode(key) + b"=" + encode(item) for key, item in value.items()]
        for each in value if name in REPEATABLE and isinstance(value, list | tuple) else [value]:
            self.check(library.ampc_set_option(self.handle, encode(name), None if each is True else encode(each)))

    def result(self, which: int) -> bytes:
        size = ctypes.c_size_t()
        address = library.ampc_result(self.handle, which, size)
        return bytes(_library.view(address, size.value)) if address else b""


@contextmanager
def perform(command: str, model: Source, options: Mapping[str, Any]) -> Iterator[Session]:
    handle = library.ampc_create()
    if not handle:
        raise MemoryError("ampc ran out of memory")
    try:
        session = Session(handle)
        session.load(model)
        session.set_option("output-file", os.devnull)
        for name, value in options.items():
            session.set_option(name.replace("_", "-"), value)
        session.check(library.ampc_execute(handle, encode(command)))
        for each in session.diagnostics():
            if each.severity == "warning":
                warnings.warn(each.text.rstrip(), ModelWarning, stacklevel=4)
            else:
                logging.getLogger("ampc").info("%s", each.text.rstrip())
        yield session
    finally:
        library.ampc_destroy(handle)
