"""A compiled model, and calls of it on NumPy arrays."""

import ctypes
import json
import math
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _library
from ._errors import Error
from ._library import Tensor, library, listed, text
from ._session import Session


def dense(value: ArrayLike) -> NDArray[Any]:
    array = np.asarray(value, order="C")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def describe(array: NDArray[Any]) -> Tensor:
    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    return Tensor(None, array.dtype.name.encode(), array.ndim, shape, array.ctypes.data)


def copy_out(tensor: Tensor) -> NDArray[Any]:
    """NumPy has no bfloat16, which is the upper half of a float32."""
    is_bfloat16 = tensor.dtype == b"bfloat16"
    shape, dtype = tensor.shape[: tensor.rank], np.dtype("uint16" if is_bfloat16 else text(tensor.dtype))
    array = np.frombuffer(_library.view(tensor.data, math.prod(shape) * dtype.itemsize), dtype)
    return ((array.astype(np.uint32) << 16).view(np.float32) if is_bfloat16 else array.copy()).reshape(shape)


class Instance:
    """Owns an AmpcModel, which serves one thread at a time."""

    def __init__(self, session: Session) -> None:
        self.handle, self.lock = ctypes.c_void_p(), threading.Lock()
        session.check(library.ampc_instantiate(session.handle, self.handle))
        # Not at exit, when a daemon thread may still be in a call.
        weakref.finalize(self, library.ampc_model_destroy, self.handle).atexit = False
        self.names = [text(each.name) for each in listed(library.ampc_model_input, self.handle)]
        self.outputs = listed(library.ampc_model_output, self.handle)

    def call(self, arrays: list[NDArray[Any]]) -> list[NDArray[Any]]:
        tensors = (Tensor * len(arrays))(*map(describe, arrays))
        with self.lock:
            if message := library.ampc_model_call(self.handle, tensors, len(arrays)):
                raise Error(text(message))
            return [copy_out(tensor) for tensor in self.outputs]

    def reset(self) -> None:
        with self.lock:
            library.ampc_model_reset(self.handle)


class Model:
    """What `compile` returns. Call it on its inputs, if it was compiled for a CPU that this machine can run."""

    code: bytes  # the object, or what `emit` asked for
    header: str
    report: dict[str, Any]  # as --report writes it
    summary: str  # one line, with the target, precision, error, RAM and flash

    def __init__(self, session: Session) -> None:
        self.code = session.result(_library.OUTPUT)
        self.header = text(session.result(_library.HEADER))
        self.report = json.loads(text(session.result(_library.REPORT_JSON)) or "{}")
        self.summary = text(session.result(_library.SUMMARY)).rstrip()
        self._instance: Instance | Error
        try:
            self._instance = Instance(session)
        except Error as refusal:  # which matters only to one who calls the model
            self._instance = Error(str(refusal), refusal.diagnostics)

    def _loaded(self) -> Instance:
        if isinstance(self._instance, Error):
            raise Error(str(self._instance), self._instance.diagnostics)
        return self._instance

    def __call__(self, /, *inputs: ArrayLike, **named: ArrayLike) -> list[NDArray[Any]]:
        """Takes the inputs in order or by name, and returns all the outputs in order, as new arrays."""
        instance = self._loaded()
        remaining = instance.names[len(inputs) :]
        if named and named.keys() != set(remaining):
            raise Error(f"the inputs to give by name are {remaining}, not {list(named)}")
        return instance.call([dense(each) for each in (*inputs, *(named[name] for name in remaining if named))])

    def reset(self) -> None:
        """Starts a new stream: gives the state its first values, and empties any cache."""
        self._loaded().reset()

    def __repr__(self) -> str:
        return f"<ampc.Model {self.summary}>"
