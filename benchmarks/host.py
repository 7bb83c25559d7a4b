#!/usr/bin/env python3
"""Time ampc beside ONNX Runtime, OpenVINO, PyTorch and LiteRT on this machine, in turns, and print how they compare.

    benchmarks/host.py models                             the eleven networks of networks.py
    benchmarks/host.py models resnet50 --study threads
    benchmarks/host.py models ic kws --study float32      any NAME.onnx in the folder
    benchmarks/host.py models ic.tflite --study tflite    a TensorFlow Lite file in the folder

A network that the folder lacks is exported there. Needs the packages of requirements.txt.

The benchmark fails if an output of ampc's is further from ONNX Runtime's in float32, or from LiteRT's, than its
precision allows.
"""

import argparse
import ctypes
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # read when PyTorch and oneDNN load

import networks
import numpy as np
from boards import execute
from contenders import Ampc, Call, Contender, LiteRt, Model, OnnxRuntime, OpenVino, PyTorch
from timing import Stopwatch

HERE = Path(__file__).resolve().parent
DIRECT_HASWELL = "--cpu haswell --convolution direct"

CONTENDERS: dict[str, Contender] = {
    "fp32 avx2": Ampc("fp32", DIRECT_HASWELL),
    "bf16 avx2": Ampc("bf16", DIRECT_HASWELL),
    "fp16 avx2": Ampc("fp16", DIRECT_HASWELL),
    "fp32 dnnl": Ampc("fp32", "--offload dnnl"),
    "bf16 dnnl": Ampc("bf16", "--offload dnnl"),
    "LiteRT": LiteRt(),
}

# Each of these names stands for whichever of its contenders is the fastest on a network. ONNX Runtime has no bfloat16
# kernels for x86-64.
FASTEST: dict[str, list[str]] = {}
PEERS: dict[str, dict[str, type[OnnxRuntime | OpenVino | PyTorch]]] = {
    "fp32": {"ORT": OnnxRuntime, "OpenVINO": OpenVino, "PyTorch": PyTorch},
    "bf16": {"OpenVINO": OpenVino, "PyTorch": PyTorch},
    "int8": {"ORT": OnnxRuntime, "OpenVINO": OpenVino},
}
for suffix, (threads, batch) in {"": (1, 1), " x2": (2, 1), " b8": (1, 8)}.items():
    for precision, runtimes in PEERS.items():
        peers = {f"{title} {precision}{suffix}": kind(precision, threads, batch) for title, kind in runtimes.items()}
        CONTENDERS |= {precision + suffix: Ampc(precision, threads=threads, batch=batch), **peers}
        FASTEST[f"best {precision}{suffix}"] = list(peers)


def against_peers(suffix: str) -> list[tuple[str, str]]:
    """Where the CPU has no bfloat16 instructions the peers are faster in float32, so that is compared too."""
    return [(f"{own}{suffix}", f"best {peer}{suffix}") for own, peer in (("fp32", "fp32"), ("bf16", "bf16"),
                                                                         ("bf16", "fp32"))]


# Each pair is a contender and the one whose speed it is divided by.
STUDIES = {
    "peers": against_peers(""),
    "threads": against_peers(" x2"),
    "batch": against_peers(" b8"),
    "float32": [("fp32", "best fp32")],
    "int8": [("int8", "best int8")],
    "tflite": [("fp32", "LiteRT")],
    "scaling": [("fp32 x2", "fp32"), ("bf16 x2", "bf16"), ("fp32 b8", "fp32"), ("bf16 b8", "bf16")],
    "widening": [("bf16 avx2", "fp32 avx2"), ("fp16 avx2", "fp32 avx2")],
    "dnnl": [("fp32 dnnl", "fp32"), ("bf16 dnnl", "bf16")],
}
TURN_SECONDS = 0.1
LONG_SECONDS = 1  # beside a call this long, filling the caches takes no time
HOPELESS = 3  # times as slow

# The greatest relative L2 error, by precision. An untrained network can magnify rounding far beyond these, so for one
# of torchvision's the bound is at least this multiple of the error that PyTorch makes on it in bfloat16. ampc's int8
# may have no more error than the fastest peer's.
ERROR_BOUNDS = {"fp32": (1e-4, 2e-3), "fp16": (0.01, 0.5), "bf16": (0.05, 2.0)}
QUANTIZED_FILE_BOUND = 0.05  # XNNPACK rounds in its own way, and quantizes the floats that meet int8 weights


@dataclass
class Result:
    seconds: float  # for one sample
    error: float  # relative L2, against ONNX Runtime in float32, or LiteRT
    bound: float  # on that error
    flops: float


def least_time(call: Callable[[], object], repeats: int = 1, clock: Callable[[], float] = time.perf_counter) -> float:
    """One turn. Unless it is long it has two timings, so that one of them finds its own data in the caches."""
    watch = Stopwatch(clock)
    total = watch.time(call, repeats)
    if total < LONG_SECONDS:
        total += watch.time(call, repeats)
    while total < TURN_SECONDS:
        total += watch.time(call, repeats)
    return watch.least()


def measure_peaks(scratch: Path) -> dict[str, float]:
    """In operations a second, by precision."""
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    execute(["cc", *flags, HERE / "peak.c", "-o", "peak.so"], scratch)
    library = ctypes.CDLL(str(scratch / "peak.so"))
    library.peak_float32.restype = library.peak_bfloat16.restype = ctypes.c_double
    wide, narrow = (loop() / min(least_time(loop) for _ in range(5))
                    for loop in (library.peak_float32, library.peak_bfloat16))
    return {"fp32": wide, "fp16": wide, "bf16": max(wide, narrow)}


def first_sample(call: Call, like: np.ndarray) -> np.ndarray:
    """Of a contender's output, whatever its batch."""
    return call().astype(np.float64).ravel()[: like.size]


def measure_errors(model: Model, calls: dict[str, Call]) -> tuple[dict[str, float], float]:
    """Returns each contender's error, and PyTorch's in bfloat16, which is 0 for a model that it does not have."""
    expected = (LiteRt() if model.is_tflite else OnnxRuntime()).prepare(model)().astype(np.float64).ravel()

    def error_of(call: Call) -> float:
        return float(np.linalg.norm(first_sample(call, expected) - expected) / np.linalg.norm(expected))

    has_floats = any(CONTENDERS[name].precision != "int8" for name in calls)
    peer = calls.get("PyTorch bf16") or (PyTorch("bf16").prepare(model) if has_floats else None)
    return {name: error_of(call) for name, call in calls.items()}, error_of(peer) if peer else 0


def error_bound(model: Model, contender: Contender, peer_error: float) -> float:
    if not isinstance(contender, Ampc) or contender.precision == "int8":
        return math.inf
    if model.is_tflite and model.has_bytes():
        return QUANTIZED_FILE_BOUND
    least, multiple = ERROR_BOUNDS[contender.precision]
    return max(least, multiple * peer_error)


def is_outrun(name: str, least: dict[str, float]) -> bool:
    """Whether a peer is so far behind another that more turns would only take time."""
    rivals = [least[rival] for peers in FASTEST.values() if name in peers for rival in peers if rival in least]
    return least[name] < math.inf and least[name] > HOPELESS * min(rivals, default=math.inf)


def measure(model: Model, names: list[str], rounds: int) -> dict[str, Result]:
    calls = {name: call for name in names if (call := CONTENDERS[name].prepare(model))}
    errors, peer_error = measure_errors(model, calls)
    least = dict.fromkeys(calls, math.inf)
    samples = max(CONTENDERS[name].batch for name in names)  # in every timing, since a short one is more often lucky
    # Other work on the machine disturbs the processor's time less, but only the clock's shows what threads gain.
    clock = time.process_time if all(CONTENDERS[name].threads == 1 for name in names) else time.perf_counter
    for _ in range(rounds):
        for name, call in calls.items():
            if not is_outrun(name, least):
                least[name] = min(least[name], least_time(call, samples // CONTENDERS[name].batch, clock) / samples)
    results = {name: Result(least[name], errors[name], error_bound(model, CONTENDERS[name], peer_error),
                            2 * model.macs / least[name]) for name in calls}
    for title, peers in FASTEST.items():
        if timed := [results[name] for name in peers if name in results]:
            results[title] = min(timed, key=lambda result: result.seconds)
    if "int8" in results:
        results["int8"].bound = results["best int8"].error
    return results


def print_row(title: str, cells: list[str]) -> None:
    print(f"{title:<16}" + "".join(f"{cell:>24}" for cell in cells), flush=True)


def describe(name: str, result: Result | None, peaks: dict[str, float]) -> str:
    if not result:
        return "-"
    if CONTENDERS[name].precision not in peaks:
        return f"{result.seconds * 1e3:.4g} {result.error:6.3g}"
    share = result.flops / peaks[CONTENDERS[name].precision] / CONTENDERS[name].threads
    return f"{result.seconds * 1e3:.4g} {share:4.0%} {result.error:6.0e}"


def print_ratios(pairs: list[tuple[str, str]], results: dict[str, dict[str, Result]]) -> None:
    columns = [{model: row[peer].seconds / row[name].seconds for model, row in results.items() if peer in row}
               for name, peer in pairs]
    print_row("\nspeed".ljust(17), [f"{name} / {peer}" for name, peer in pairs])
    for model in results:
        print_row(model, [f"{column[model]:.2f}" if model in column else "-" for column in columns])
    print_row("geometric mean", [f"{statistics.geometric_mean(column.values()):.2f}" if column else "-"
                                 for column in columns])


def check_errors(results: dict[str, dict[str, Result]]) -> bool:
    """An error that is not a number fails too."""
    wrong = [f"FAILED: {name} on {model} has an error of {result.error:.2g}, and its bound is {result.bound:.2g}"
             for model, row in results.items() for name, result in row.items() if not result.error <= result.bound]
    for line in wrong:
        print(line, file=sys.stderr)
    return not wrong


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=networks.DEFAULT_NAMES)
    parser.add_argument("--ampc", type=Path, default=HERE.parent / "build/ampc")
    parser.add_argument("--study", action="append", choices=STUDIES, help="repeatable; peers by default")
    parser.add_argument("--rounds", type=int, default=8, help="turns for each contender; 8 by default")
    options = parser.parse_args()
    for name in options.models:
        is_tflite = name.lower().endswith(".tflite")
        if is_tflite != (options.study == ["tflite"]):
            parser.error("TensorFlow Lite files go with --study tflite, and with no other")
        if not (options.folder / (name if is_tflite else f"{name}.onnx")).exists() and not networks.is_known(name):
            parser.error(f"{options.folder} has no file for {name}, and torchvision has no such network")
        is_batched = bool({"batch", "scaling"} & set(options.study or []))
        if is_batched and not networks.is_known(name) and not (options.folder / f"{name}.batch8.onnx").exists():
            parser.error(f"a batch of {name} needs {name}.batch8.onnx in {options.folder}")
    return options


def main() -> int:
    options = parse_options()
    options.folder.mkdir(parents=True, exist_ok=True)
    pairs = list(dict.fromkeys(pair for study in options.study or ["peers"] for pair in STUDIES[study]))
    names = list(dict.fromkeys(name for pair in pairs for title in pair for name in FASTEST.get(title, [title])))
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        peaks = measure_peaks(Path(scratch))
        print(f"Peak of one core: {peaks['fp32'] / 1e9:.0f} GFLOP/s in float32, {peaks['bf16'] / 1e9:.0f} in bfloat16")
        print("Cells hold the least ms for a sample, the share of peak, and the error against ONNX Runtime.\n")
        print_row("", names)
        for name in options.models:
            model = Model(name, options.folder.absolute(), options.ampc.absolute(), Path(scratch))
            results[name] = measure(model, names, options.rounds)
            print_row(name, [describe(contender, results[name].get(contender), peaks) for contender in names])
    print_ratios(pairs, results)
    return 0 if check_errors(results) else 1


if __name__ == "__main__":
    sys.exit(main())
