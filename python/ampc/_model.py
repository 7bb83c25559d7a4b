"""A compiled model, and calls of it on NumPy arrays."""

import ctypes
import functools
import json
import math
import os
import threading
import weakref
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _library
from ._errors import Error
from ._library import Tensor, library, listed, text
from ._session import Session
from ._tensors import dense


@functools.cache
def name_of(dtype: np.dtype[Any]) -> bytes:
    """NumPy takes longer to work out a name than a small model takes to run."""
    return dtype.name.encode()


def describe(array: NDArray[Any]) -> Tensor:
    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    return Tensor(None, name_of(array.dtype), array.ndim, shape, array.ctypes.data)


class Output:
    """A view of one of the library's buffers. NumPy has no bfloat16, which is the upper half of a float32."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.is_bfloat16 = tensor, tensor.dtype == b"bfloat16"
        dtype = np.dtype("uint16" if self.is_bfloat16 else text(tensor.dtype))
        room = math.prod(tensor.shape[: tensor.rank]) * dtype.itemsize
        self.elements = np.frombuffer(_library.view(tensor.data, room), dtype)

    def copy(self) -> NDArray[Any]:
        shape = self.tensor.shape[: self.tensor.rank]
        used = self.elements[: math.prod(shape)]
        return ((used.astype(np.uint32) << 16).view(np.float32) if self.is_bfloat16 else used.copy()).reshape(shape)


def destroy(handle: ctypes.c_void_p, creator: int) -> None:
    """A forked process lacks the model's threads, and would wait for them forever."""
    if os.getpid() == creator:
        library.ampc_model_destroy(handle)


class Instance:
    """Owns an AmpcModel, which serves one thread at a time."""

    def __init__(self, session: Session) -> None:
        self.handle, self.lock = ctypes.c_void_p(), threading.Lock()
        session.check(library.ampc_instantiate(session.handle, self.handle))
        # Not at exit, when a daemon thread may still be in a call.
        weakref.finalize(self, destroy, self.handle, os.getpid()).atexit = False
        self.names = [text(each.name) for each in listed(library.ampc_model_input, self.handle)]
        self.outputs = [Output(each) for each in listed(library.ampc_model_output, self.handle)]

    def call(self, arrays: list[NDArray[Any]]) -> list[NDArray[Any]]:
        tensors = (Tensor * len(arrays))(*map(describe, arrays))
        with self.lock:
            if message := library.ampc_model_call(self.handle, tensors, len(arrays)):
                raise Error(text(message))
            return [output.copy() for output in self.outputs]

    def reset(self) -> None:
        with self.lock:
            library.ampc_model_reset(self.handle)

    def __reduce__(self) -> NoReturn:
        raise TypeError("an ampc.Model cannot be pickled or deep-copied; compile it wherever one is needed")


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

    def __call__(self, /, *inputs: ArrayLike | Mapping[str, ArrayLike], **named: ArrayLike) -> list[NDArray[Any]]:
        """Takes the inputs in order, by name or as one dictionary. Returns all the outputs in order, as new arrays."""
        instance = self._loaded()
        if len(inputs) == 1 and isinstance(by_name := inputs[0], Mapping):
            inputs, named = (), {**by_name, **named}
        if named:
            remaining = instance.names[len(inputs) :]
            if named.keys() != set(remaining):
                raise Error(f"the inputs to give by name are {remaining}, not {list(named)}")
            inputs += tuple(named[name] for name in remaining)
        return instance.call([dense(each) for each in inputs])

    def reset(self) -> None:
        """Starts a new stream: gives the state its first values, and empties any cache."""
        self._loaded().reset()

    def __repr__(self) -> str:
        return f"<ampc.Model {self.summary}>"
