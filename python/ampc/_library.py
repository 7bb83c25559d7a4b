"""libampc's header, ampc.h, in the terms of ctypes."""

import ctypes
import os
import sys
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

OK, ERROR, BAD_USAGE, OUT_OF_MEMORY = range(4)
OUTPUT, HEADER, REPORT_JSON, REPORT_HTML, SUMMARY = range(5)
SEVERITIES = "note", "warning", "error"


class Diagnostic(ctypes.Structure):
    _fields_ = [("severity", c_int), ("line", c_int), ("column", c_int), ("node", c_char_p), ("message", c_char_p),
                ("text", c_char_p)]


class Usage(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("arguments", c_char_p), ("help", c_char_p)]


class Tensor(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("dtype", c_char_p), ("rank", c_int), ("shape", POINTER(c_int64)),
                ("data", c_void_p)]


# The type of each function's result, and then those of its arguments.
FUNCTIONS: dict[str, list[Any]] = {
    "ampc_version": [c_char_p],
    "ampc_create": [c_void_p],
    "ampc_destroy": [None, c_void_p],
    "ampc_load_file": [c_int, c_void_p, c_char_p],
    "ampc_provide_file": [c_int, c_void_p, c_char_p, c_char_p, c_size_t],
    "ampc_set_option": [c_int, c_void_p, c_char_p, c_char_p],
    "ampc_execute": [c_int, c_void_p, c_char_p],
    "ampc_result": [c_void_p, c_void_p, c_int, POINTER(c_size_t)],
    "ampc_diagnostic": [POINTER(Diagnostic), c_void_p, c_int],
    "ampc_option": [POINTER(Usage), c_int],
    "ampc_instantiate": [c_int, c_void_p, POINTER(c_void_p)],
    "ampc_model_destroy": [None, c_void_p],
    "ampc_model_call": [c_char_p, c_void_p, POINTER(Tensor), c_int],
    "ampc_model_reset": [None, c_void_p],
    "ampc_model_input": [POINTER(Tensor), c_void_p, c_int],
    "ampc_model_output": [POINTER(Tensor), c_void_p, c_int],
}


def find() -> str:
    """The wheel puts the library under the prefix that this package lies under, or that an editable one was put in."""
    if named := os.environ.get("AMPC_LIBRARY"):
        return named
    for prefix in *Path(__file__).absolute().parents, Path(sys.prefix):
        if (path := prefix / "libexec/libampc.so").is_file():
            return str(path)
    raise ImportError("ampc cannot find libampc.so: install the wheel, or give the file's path in AMPC_LIBRARY")


def load() -> ctypes.CDLL:
    loaded = ctypes.CDLL(find())
    for name, (result, *arguments) in FUNCTIONS.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def listed(function: Any, *handle: object) -> list[Any]:
    """The structures that one of the library's functions gives by index."""
    items: list[Any] = []
    while item := function(*handle, len(items)):
        items.append(item.contents)
    return items


def text(encoded: bytes) -> str:
    return encoded.decode(errors="replace")


def view(address: int, size: int) -> memoryview:
    """Unlike ctypes.string_at, this takes more than 2 GB."""
    return memoryview((ctypes.c_char * size).from_address(address))


library = load()
