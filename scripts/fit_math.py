#!/usr/bin/env python3
"""Derive the coefficients of the math functions in codegen/emit/, and print them as C with their errors.

Each is a near-minimax fit for relative error: least squares, reweighted towards the points that are worst.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]


def points(low: float, high: float) -> Vector:
    """Denser towards the ends, and never exactly at an end or the middle."""
    angles = (np.arange(2000) + 0.5) * math.pi / 2000
    return np.asarray((low + high) / 2 + (high - low) / 2 * np.cos(angles))


def fit(name: str, x: Vector, y: Vector, fixed: list[float], degree: int, divisor_degree: int = 0) -> None:
    """Fits y as P(x) / Q(x), where P's lowest coefficients are `fixed` and Q's lowest is 1."""
    powers = np.vander(x, max(degree, divisor_degree) + 1, increasing=True)
    columns = np.hstack([powers[:, len(fixed) : degree + 1], -y[:, None] * powers[:, 1 : divisor_degree + 1]])
    rest = y - powers[:, : len(fixed)] @ np.array(fixed)
    emphasis, divisor = np.ones_like(x), np.ones_like(x)
    for _ in range(300):
        weight = np.sqrt(emphasis) / np.abs(y * divisor)
        matrix = columns * weight[:, None]
        scale = np.linalg.norm(matrix, axis=0)
        solution = np.linalg.lstsq(matrix / scale, rest * weight, rcond=None)[0] / scale
        above, below = np.split(solution, [degree + 1 - len(fixed)])
        above, below = np.concatenate([fixed, above]), np.concatenate([[1], below])
        divisor = powers[:, : len(below)] @ below
        error = np.abs(powers[:, : len(above)] @ above / divisor / y - 1)
        emphasis = emphasis * np.sqrt(error) / np.sum(emphasis * np.sqrt(error))
    print(f"/* {name}: {error.max():.1e} */")
    for coefficients in [above, below] if divisor_degree else [above]:
        print("{" + ", ".join(f"{np.float32(c):.9g}" for c in coefficients) + "}")


def fit_odd(name: str, function: Callable[[float], float], end: float, degrees: tuple[int, int]) -> None:
    """Fits an odd function as x * P(x * x) / Q(x * x), with the right slope at zero."""
    x = points(0, end)
    fit(name, x * x, np.vectorize(function)(x) / x, [function(1e-30) / 1e-30], *degrees)


def fit_normal_tail(end: float, pieces: int, degree: int) -> None:
    """Fits the upper tail of the normal distribution for absolute error, in pieces that are centred on even steps.

    The first piece is exact at zero, and the last is zero. A row has one power's coefficients, for all the pieces.
    """
    step, table = end / (pieces - 1), np.zeros((degree + 1, pieces))
    table[0, 0] = 0.5
    worst = 0.0
    for piece in range(pieces - 1):
        x = points(max(piece - 0.5, 0) * step, (piece + 0.5) * step)
        y, powers = np.vectorize(math.erfc)(x / math.sqrt(2)) / 2, np.vander(x, degree + 1, increasing=True)
        lowest = int(piece == 0)
        for last in range(degree, lowest - 1, -1):  # the lower powers make up for the rounding of each higher one
            table[last, piece] = np.float32(
                np.linalg.lstsq(powers[:, lowest : last + 1], y - powers @ table[:, piece], rcond=None)[0][-1])
        worst = max(worst, np.abs(powers @ table[:, piece] - y).max())
    print(f"/* the normal distribution's tail: {worst:.1e} */")
    for row in table:
        print("{" + ", ".join(f"{c:.9g}" for c in row) + "},")


def main() -> None:
    x = points(-math.log(2) / 2, math.log(2) / 2)
    fit("exp", x, np.exp(x), [1], 5)
    fit("(exp(x) - 1) / x", x, np.expm1(x) / x, [1], 5)
    x = points(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    fit("log(1 + x) / x", x, np.log1p(x) / x, [1], 8)
    x = points(0, math.pi / 4)
    fit("cos, in x * x", x * x, np.cos(x), [1], 4)
    fit_odd("sin", math.sin, math.pi / 4, (3, 0))
    fit_odd("atan", math.atan, 1, (8, 0))
    fit_odd("tanh", math.tanh, 8.5, (4, 4))
    fit_odd("erf", math.erf, 3.9, (5, 5))
    x = points(0, 1)
    fit("2 ** x, roughly", x, 2**x, [1], 3)
    fit_normal_tail(5.5, 16, 4)


if __name__ == "__main__":
    main()
