"""Compiles a neural network to an object file, and calls it on NumPy arrays.

Each function takes a model, which is a path, an onnx.ModelProto, or the bytes of an ONNX or TensorFlow Lite file. Its
keywords are the options that `ampc --help` lists, with `_` for `-`. The manual's page is python.md.
"""

import json
from typing import Any

from . import _library
from ._errors import Diagnostic, Error, ModelWarning, UsageError
from ._model import Model
from ._session import FilePath, Session, Source, perform

__all__ = ["Diagnostic", "Error", "Model", "ModelWarning", "UsageError", "bench", "compare", "compile", "tune"]
__version__: str = _library.text(_library.library.ampc_version())


def _data(session: Session) -> dict[str, Any]:
    data: dict[str, Any] = json.loads(_library.text(session.result(_library.OUTPUT)))
    return data


def compile(model: Source, output_file: FilePath | None = None, **options: Any) -> Model:
    """Compiles the model. With `output_file`, it also writes the object there, and the C header beside it."""
    with perform("compile", model, {"output_file": output_file, **options}) as session:
        return Model(session)


def compare(model: Source, **options: Any) -> dict[str, Any]:
    """Measures the error against float32 on the samples of `input`, and returns what `ampc compare --json` prints."""
    with perform("compare", model, {**options, "json": True}) as session:
        return _data(session)


def tune(model: Source, **options: Any) -> dict[str, Any]:
    """Finds the cheapest precisions that meet `max_error` on the samples of `input`. The result is a `policy`."""
    with perform("tune", model, options) as session:
        return _data(session)


def bench(model: Source, **options: Any) -> dict[str, Any]:
    """Times one call, and each kernel in it, and returns what `ampc bench --json` prints."""
    with perform("bench", model, {**options, "json": True}) as session:
        return _data(session)
