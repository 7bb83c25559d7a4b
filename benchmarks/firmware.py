#!/usr/bin/env python3
"""Build models as firmware, run each under QEMU, and print its instructions and memory.

    benchmarks/firmware.py ic.tflite kws.onnx --board m4 --board m55 --precision fp16 --max-ram ic=56668

A NAME.params beside a Relay model is taken as its weights. Inputs are random.
Instructions are counted to within a tick of the board's clock, at most 63; they are not cycles.
"""

import argparse
import json
import random
import shlex
import struct
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boards import BOARDS, Board, CommandError, Words, execute

HERE = Path(__file__).resolve().parent
ENCODERS = {
    "float32": lambda value: struct.pack("<f", value),
    "float16": lambda value: struct.pack("<e", value),
    "bfloat16": lambda value: struct.pack("<f", value)[2:],
}
COLUMNS = ["instructions", "per MAC", "workspace", "RAM", "code", "weights", "stack", "used"]


@dataclass
class Measurement:
    report: dict[str, Any]
    instructions: int
    stack_used: int
    outputs: bytes


def random_tensor(port: dict[str, Any], source: random.Random) -> bytes:
    """Floats lie between -1 and 1; anything else is zero."""
    encode = ENCODERS.get(port["dtype"])
    if not encode:
        return bytes(port["bytes"])
    return b"".join(encode(source.uniform(-1, 1)) for _ in range(port["bytes"] // len(encode(0))))


def write_call(report: dict[str, Any], folder: Path) -> None:
    """Writes the two files that firmware_main.c needs."""
    source, buffers, offsets = random.Random(0), bytearray(), []
    for port in report["inputs"] + report["outputs"]:
        offsets.append(len(buffers))
        buffers += random_tensor(port, source) if len(offsets) <= len(report["inputs"]) else bytes(port["bytes"])
        buffers += bytes(-len(buffers) % 8)
    arguments = "".join(f"(void *)(buffers + {offset}), " for offset in offsets)
    (folder / "buffers.bin").write_bytes(buffers)
    (folder / "call.h").write_text(
        '#include "net.h"\n'
        f"enum {{ OUTPUTS_START = {offsets[len(report['inputs'])]}, OUTPUTS_END = {len(buffers)} }};\n"
        f"#define call_model(buffers, workspace) net_run({arguments}workspace)\n"
    )


def measure(compile_command: Words, board: Board, folder: Path) -> Measurement:
    execute([*compile_command, *board.ampc_flags, "-o", "net.o", "--report", "net.json"], folder)
    report = json.loads((folder / "net.json").read_text(encoding="utf-8"))
    write_call(report, folder)
    board.link([HERE / "firmware_main.c", "net.o"], folder)
    ticks, stack_used, *outputs = map(int, board.run(folder).split())
    return Measurement(report, board.instructions(ticks), stack_used, bytes(outputs))


def print_row(model: str, board: str, options: str, cells: list[str]) -> None:
    print(f"{model:<10}{board:<10}{options:<34}" + "".join(f"{cell:>13}" for cell in cells), flush=True)


def figures(result: Measurement) -> list[str]:
    sizes = [result.report[f"{name}_bytes"] for name in ["workspace", "ram", "code", "weight", "stack"]]
    per_mac = f"{result.instructions / result.report['macs']:.2f}" if result.report["macs"] else "-"
    return [f"{result.instructions:,}", per_mac, *(f"{size:,}" for size in [*sizes, result.stack_used])]


def weights_beside(model: Path) -> Words:
    weights = model.with_suffix(".params")
    return ["--weights", weights] if weights.exists() and model.suffix.lower() not in (".onnx", ".tflite") else []


def variants(model: Path, options: argparse.Namespace) -> Iterator[list[str]]:
    """Yields each precision, followed by the same under the model's RAM budget if it has one."""
    budget = dict(options.max_ram).get(model.stem)
    for precision in options.precision or ["fp16"]:
        yield [precision]
        if budget:
            yield [precision, *(["--narrow-io"] if precision != "fp32" else []), "--max-ram", budget]


def name_and_size(text: str) -> tuple[str, str]:
    name, size = text.split("=")
    return name, size


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--ampc", type=Path, default=HERE.parent / "build/ampc")
    parser.add_argument("--board", action="append", choices=BOARDS, help="repeatable; m4 and m55 by default")
    parser.add_argument("--precision", action="append", choices=["fp16", "bf16", "fp32"], help="repeatable; fp16")
    parser.add_argument("--max-ram", action="append", default=[], type=name_and_size, metavar="NAME=SIZE",
                        help="repeatable; adds a row with --narrow-io and this budget for the model of that name")
    parser.add_argument("--flags", type=shlex.split, default=[], help="more for ampc, as --flags=--reproducible")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the last object, report and image there")
    return parser.parse_args()


def print_table(options: argparse.Namespace, folder: Path) -> bool:
    succeeded = True
    print_row("model", "board", "options", COLUMNS)
    for board in options.board or ["m4", "m55"]:
        for model in map(Path.absolute, options.models):
            for variant in variants(model, options):
                flags = [*weights_beside(model), "--precision", *variant, *options.flags]
                try:
                    cells = figures(measure([options.ampc.absolute(), model, *flags], BOARDS[board], folder))
                except CommandError as error:
                    cells, succeeded = [str(error)], False
                print_row(model.stem, board, " ".join(variant), cells)
    return succeeded


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        return 0 if print_table(options, folder) else 1


if __name__ == "__main__":
    sys.exit(main())
