"""What ampc's diagnostics become in Python."""

from collections.abc import Sequence
from typing import NamedTuple


class Diagnostic(NamedTuple):
    severity: str  # "error", "warning" or "note"
    line: int  # in the model's text, from 1; else 0
    column: int
    node: str | None  # of an ONNX or TensorFlow Lite model
    message: str
    text: str  # as the command prints it


class Error(Exception):
    """A bad model, file, target, budget or input. Its text is ampc's message."""

    def __init__(self, message: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = list(diagnostics)


class UsageError(Error, ValueError):
    """An unknown option, a bad value, or options that contradict each other."""


class ModelWarning(UserWarning):
    """One of ampc's warnings."""
