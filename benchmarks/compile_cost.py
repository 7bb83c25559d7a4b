#!/usr/bin/env python3
"""Print the time and peak memory of compiling: long chains of operators, then the models that are named.

    benchmarks/compile_cost.py models/resnet50.onnx models/vgg19.onnx

A NAME.params or NAME.safetensors beside a Relay model is taken as its weights.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHAIN_LENGTHS = [2000, 20000]
LINKS = ["nn.relu({x})", "tanh({x})", "add({x}, {number}f)", "multiply({x}, {number}f)", "add({x}, %x)",
         "nn.dense({x}, %w)", "nn.softmax({x})", "transpose({x})"]


def chain(length: int) -> str:
    source, lines = random.Random(0), []
    for i in range(length):
        link = source.choice(LINKS).format(x=f"%{i - 1}" if i else "%x", number=source.randint(1, 4) / 2)
        lines.append(f"  %{i} = {link};\n")
    square = "Tensor[(16, 16), float32]"
    return f"def @main(%x: {square}, %w: {square}) {{\n{''.join(lines)}  %{length - 1}\n}}\n"


def measure(ampc: Path, model: Path, folder: Path) -> None:
    beside = [model.with_suffix(suffix) for suffix in (".params", ".safetensors") if model.suffix == ".ir"]
    weights = [path for path in beside if path.exists()][:1]
    start = time.perf_counter()
    child = subprocess.Popen([ampc, model, *(f"--weights={path}" for path in weights), "-o", folder / "net.o"])
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{model} did not compile")
    cells = [time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6,
             sum(path.stat().st_size for path in [model, *weights]) / 1e6]
    print(f"{model.name:<24}" + "".join(f"{cell:>12.2f}" for cell in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--ampc", type=Path, default=HERE.parent / "build/ampc")
    options = parser.parse_args()
    print(" " * 24 + "".join(f"{title:>12}" for title in ["seconds", "CPU seconds", "peak MB", "input MB"]))
    with tempfile.TemporaryDirectory() as scratch:
        chains = [Path(scratch) / f"chain{length}.ir" for length in CHAIN_LENGTHS]
        for path, length in zip(chains, CHAIN_LENGTHS, strict=True):
            path.write_text(chain(length), encoding="utf-8")
        for model in [*chains, *options.models]:
            measure(options.ampc, model, Path(scratch))


if __name__ == "__main__":
    main()
