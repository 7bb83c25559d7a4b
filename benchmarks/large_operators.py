#!/usr/bin/env python3
"""Times the operators that are not layers, at the sizes that real models use, beside ONNX Runtime on one thread.
Fails if a result differs from ONNX Runtime's.

    benchmarks/large_operators.py
    benchmarks/large_operators.py --match 'TopK*' --precision auto

The two take turns in one process. Each time is the least of several turns.
"""

import argparse
import fnmatch
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from linked import Linked, relative_error
from onnx import helper, numpy_helper
from timing import least_seconds

HERE = Path(__file__).resolve().parent
TURNS, MOST_ERROR = 5, {"fp32": 1e-4, "auto": 2e-2}
RANDOM = np.random.default_rng(0)


class Case(NamedTuple):
    title: str  # starts with the operator
    inputs: list[np.ndarray]
    constants: list[Any]
    attributes: dict[str, Any]
    outputs: int = 1


def noise(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def boxes(count: int, objects: int, extent: int) -> np.ndarray:
    """Corners of boxes that cluster around some objects, as a detector's do."""
    owners = RANDOM.integers(objects, size=count)
    centres = RANDOM.uniform(0, extent, (objects, 2))[owners] + noise(count, 2) * extent / 200
    halves = RANDOM.uniform(0.02, 0.15, (objects, 2))[owners] * extent * np.exp(noise(count, 2) / 10)
    return np.concatenate([centres - halves, centres + halves], 1).astype(np.float32)


def cases() -> Iterator[Case]:
    for k in 50, 1000, 50000:
        yield Case(f"TopK: {k} of 50,000", [noise(1, 50000)], [[k]], {}, 2)
    limits = [[300], np.array([0.45], np.float32), np.array([0.25], np.float32)]
    for title, classes, offset in ("1 class", 1, 3), ("80 classes", 80, 4.5):
        scores = 1 / (1 + np.exp(offset - noise(1, classes, 8400)))
        yield Case(f"NonMaxSuppression: 8,400 boxes, {title}", [boxes(8400, 20, 640)[None], scores], limits, {})
    yield Case(
        "NonMaxSuppression: 8,400 boxes, no threshold",
        [boxes(8400, 200, 640)[None], noise(1, 1, 8400)],
        [[8400], limits[1]],
        {},
    )
    yield Case("NonZero: 8,400 by 80", [noise(8400, 80) > 2], [], {})
    for length, step in (400, 160), (512, 128), (2048, 512):
        window = np.hanning(length).astype(np.float32)
        yield Case(f"STFT: 30 s at 16 kHz, frames of {length}", [noise(1, 480000, 1)], [step, window], {})
    yield Case("DFT: 65,536 complex points", [noise(1, 65536, 2)], [], {})
    for queries, keys in (512, 512), (1, 2048):
        inputs = [noise(1, 32, queries, 64), noise(1, 8, keys, 64), noise(1, 8, keys, 64)]
        yield Case(f"Attention: 32 heads in 8 groups, {queries} by {keys}", inputs, [], {"is_causal": int(queries > 1)})
    yield Case("GridSample: 64 by 128 by 128", [noise(1, 64, 128, 128), np.tanh(noise(1, 128, 128, 2))], [], {})
    inputs = [noise(1, 256, 50, 50), boxes(300, 20, 50), np.zeros(300, np.int64)]
    yield Case(
        "RoiAlign: 300 regions of 256 channels",
        inputs,
        [],
        {"output_height": 7, "output_width": 7, "sampling_ratio": 2},
    )
    yield Case(
        "Einsum: bhid,bhjd->bhij", [noise(1, 12, 256, 64), noise(1, 12, 256, 64)], [], {"equation": "bhid,bhjd->bhij"}
    )


def model_of(case: Case) -> bytes:
    inputs = [
        helper.make_tensor_value_info(f"x{i}", helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for i, array in enumerate(case.inputs)
    ]
    constants = [numpy_helper.from_array(np.array(value), f"c{i}") for i, value in enumerate(case.constants)]
    outputs = [f"y{i}" for i in range(case.outputs)]
    names = [value.name for value in inputs] + [value.name for value in constants]
    node = helper.make_node(case.title.split(":")[0], names, outputs, **case.attributes)
    graph = helper.make_graph(
        [node], "case", inputs, list(map(helper.make_empty_tensor_value_info, outputs)), constants
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 16 if node.op_type == "RoiAlign" else 23)], ir_version=10
    ).SerializeToString()


def measure(ampc: Path, case: Case, precision: str) -> bool:
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        Path(file.name).write_bytes(model_of(case))
        ours = Linked([ampc, file.name, "--precision", precision])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    theirs = onnxruntime.InferenceSession(model_of(case), options)
    named = {f"x{i}": array for i, array in enumerate(case.inputs)}
    got, wanted = ours(*case.inputs), theirs.run(None, named)
    error = max(relative_error(a[tuple(map(slice, b.shape))], b) for a, b in zip(got, wanted, strict=False))
    counts_agree = len(got) == len(wanted) or got[-1] in wanted[0].shape
    our_time, their_time = least_seconds(TURNS, lambda: ours(*case.inputs), lambda: theirs.run(None, named))
    print(
        f"| {case.title} | {1e3 * our_time:.2f} | {1e3 * their_time:.2f} | {ours.report['code_bytes']:,} | "
        f"{ours.report['weight_bytes']:,} | {ours.build_seconds:.2f} | {error:.0e} |",
        flush=True,
    )
    return counts_agree and error <= MOST_ERROR[precision]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ampc", type=Path, default=HERE.parent / "build/ampc")
    parser.add_argument("--match", default="*")
    parser.add_argument("--precision", choices=MOST_ERROR, default="fp32")
    arguments = parser.parse_args()
    print("| Operator | ampc, ms | ONNX Runtime, ms | Code, bytes | Tables, bytes | Compile, s | Error |")
    chosen = [case for case in cases() if fnmatch.fnmatch(case.title, arguments.match)]
    results = [measure(arguments.ampc.resolve(), case, arguments.precision) for case in chosen]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
