#!/usr/bin/env python3
"""Checks ampc's reader of TVMScript against TVM itself, and fails if they differ.

    benchmarks/tvmscript.py operators [--record]     # every operator, as TVM prints it and as TVM computes it
    benchmarks/tvmscript.py models [NAME...]         # pretrained networks, through TVM's PyTorch and ONNX importers
    benchmarks/tvmscript.py precision [NAME...]      # what ToMixedPrecision prints, and its choices beside ampc's

`--record` renews the files in tests/frontend/relax/, with which the tests check the same without TVM. Errors are
relative L2 errors, on a photograph or a sentence. TVM's wheel must have the apache-tvm-ffi that it was built with,
as in requirements.txt: with a later one it crashes when it prints metadata.
"""

import argparse
import collections
import json
import re
import runpy
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from boards import execute
from tvm import relax

ROOT = Path(__file__).resolve().parent.parent
Tensors = dict[str, np.ndarray]
FLOAT32_BOUND, FLOAT16_BOUND = 1e-4, 1e-2
PICTURE_MODELS = {"resnet18": "resnet18.a1_in1k", "resnet50": "resnet50.a1_in1k", "vit": "google/vit-base-patch16-224"}
NAMES = [*PICTURE_MODELS, "minilm"]


@dataclass
class Runner:
    ampc: Path
    folder: Path

    def run(self, text: str, inputs: Tensors, *words: str) -> list[np.ndarray]:
        (self.folder / "model.py").write_text(text)
        np.savez(self.folder / "in.npz", **inputs)
        execute(
            [self.ampc, "run", "model.py", "--input=in.npz", "-o", "out.npz", "--precision=fp32", *words], self.folder
        )
        with np.load(self.folder / "out.npz") as outputs:
            return [outputs[f"output{index}"] for index in range(len(outputs))]


def run_in_tvm(module: Any, inputs: Tensors) -> list[np.ndarray]:
    with tvm.target.Target("llvm"):
        module = relax.backend.DispatchSortScan()(module)
    machine = relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())
    results = machine["main"](*map(tvm.runtime.tensor, inputs.values()))
    return [result.numpy() for result in ([results] if hasattr(results, "numpy") else results)]


def relative_error(got: np.ndarray, wanted: np.ndarray) -> float:
    return float(np.linalg.norm(got - wanted) / np.linalg.norm(wanted)) if got.shape == wanted.shape else np.inf


def check_operators(runner: Runner, record: bool) -> bool:
    cases = runpy.run_path(str(ROOT / "tests/frontend/relax_cases.py"))
    module = tvm.script.from_source(cases["module"]())
    text, wanted = module.script(show_meta=True), run_in_tvm(module, cases["INPUTS"])
    wrong = 0
    for case, ours, theirs in zip(cases["CASES"], runner.run(text, cases["INPUTS"]), wanted, strict=True):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype) or not np.allclose(ours, theirs, 1e-4, 1e-5):
            print(f"{case}: ampc gives {ours!r}, and TVM {theirs!r}")
            wrong += 1
    print(f"{len(wanted) - wrong} of {len(wanted)} calls agree with TVM {tvm.__version__}")
    if record:
        (ROOT / "tests/frontend/relax/operators.txt").write_text(text + "\n")
        np.savez_compressed(ROOT / "tests/frontend/relax/results.npz", **dict(zip(cases["CASES"], wanted, strict=True)))
    return not wrong


@dataclass
class Model:
    """A PyTorch network, an input for it, and its result."""

    network: Any
    inputs: Tensors
    wanted: np.ndarray
    open_axis: int  # of every input; it is made symbolic


def load(name: str) -> Model:
    import pretrained
    import realistic
    import timm
    import torch
    import transformers

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")

        def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> Any:
            return self.network(ids, mask).last_hidden_state

    if name == "minilm":
        tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
        tokens = tokenizer(realistic.SENTENCES[:1], padding="max_length", max_length=16, return_tensors="np")
        network, inputs = Encoder(), {"ids": tokens["input_ids"], "mask": tokens["attention_mask"]}
    else:
        source = PICTURE_MODELS[name]
        network = pretrained.Logits(source) if "/" in source else timm.create_model(source, pretrained=True)
        pictures = np.stack(realistic.photographs(224)[:2]).transpose(0, 3, 1, 2)
        inputs = {"pixels" if "/" in source else "x": np.ascontiguousarray(2 * pictures - 1)}
    with torch.no_grad():
        wanted = network.eval()(*map(torch.from_numpy, inputs.values())).numpy()
    return Model(network, inputs, wanted, open_axis=int(name == "minilm"))


def from_pytorch(model: Model, symbolic: bool = False) -> Any:
    import torch
    from tvm.relax.frontend.torch import from_exported_program

    size = torch.export.Dim("size", max=64)
    shapes = [{model.open_axis: size} for _ in model.inputs] if symbolic else None
    program = torch.export.export(
        model.network, tuple(map(torch.from_numpy, model.inputs.values())), dynamic_shapes=shapes
    )
    return from_exported_program(program, keep_params_as_input=symbolic)


def from_onnx(model: Model, folder: Path) -> Any:
    import onnx
    import torch
    from tvm.relax.frontend.onnx import from_onnx

    torch.onnx.export(
        model.network,
        tuple(map(torch.from_numpy, model.inputs.values())),
        folder / "model.onnx",
        input_names=list(model.inputs),
        verbose=False,
    )
    return from_onnx(onnx.load(folder / "model.onnx"))


@dataclass
class Form:
    title: str
    module: Any
    words: list[str] = field(default_factory=list)
    runs_in_tvm: bool = False


def forms(model: Model, folder: Path) -> Iterator[Form]:
    yield Form("PyTorch", from_pytorch(model), runs_in_tvm=True)
    yield Form("ONNX", from_onnx(model, folder))
    module = from_pytorch(model, symbolic=True)
    symbols = re.findall(
        r"R\.Tensor\(\((?:\d+, )?\"?(s\d+)", module["main"].script().split("def main")[1].split("\n")[0]
    )
    shapes = [f"--shape={name}={','.join(map(str, value.shape))}" for name, value in model.inputs.items()]
    yield Form("PyTorch, symbolic, weights in `params`, --shape", module, shapes)
    np.savez(folder / "weights.npz", **{name: value.numpy() for name, value in model.network.state_dict().items()})
    bounds = [f"--bound={symbol}=24" for symbol in dict.fromkeys(symbols)]
    yield Form(
        "PyTorch, symbolic, --weights, --bound",
        relax.frontend.detach_params(module)[0],
        ["--weights=weights.npz", *bounds],
    )


def check_model(runner: Runner, name: str) -> bool:
    model, passes = load(name), True
    for form in forms(model, runner.folder):
        ours = runner.run(form.module.script(show_meta=True), model.inputs, *form.words)[0]
        errors = {"PyTorch": relative_error(ours, model.wanted)}
        if form.runs_in_tvm:
            errors["TVM"] = relative_error(ours, run_in_tvm(form.module, model.inputs)[0])
        print(
            f"{name} from {form.title}:",
            ", ".join(f"{error:.1e} against {who}" for who, error in errors.items()),
            flush=True,
        )
        passes &= max(errors.values()) < FLOAT32_BOUND
    return passes


def narrowed_by_tvm(text: str) -> collections.Counter[str]:
    """For each operator, the calls that have a float16 operand."""
    narrow, counts = set(), collections.Counter[str]()
    for name, annotation, operator, arguments in re.findall(r"^ +(\w+): (.*?) = (?:R\.([\w.]+)\()?(.*)", text, re.M):
        counts[operator] += any(word in narrow for word in re.findall(r"\w+", arguments))
        if "float16" in annotation:
            narrow.add(name)
    return counts


def check_precision(runner: Runner, name: str) -> bool:
    model = load(name)
    module = from_pytorch(model)
    mixed = relax.transform.ToMixedPrecision()(module)
    text, mixed_text = module.script(show_meta=True), mixed.script(show_meta=True)
    read, theirs = runner.run(mixed_text, model.inputs)[0], run_in_tvm(mixed, model.inputs)[0]
    rewritten = runner.run(text, model.inputs, "--precision=fp16")[0]
    errors = [relative_error(result, model.wanted) for result in (theirs, read, rewritten)]
    print(
        "{}: errors against float32: ToMixedPrecision in TVM {:.1e} and in ampc {:.1e}; ampc's rewrite {:.1e}".format(
            name, *errors
        )
    )

    execute([runner.ampc, "model.py", "--precision=fp16", "-o", "model.o", "--report=report.json"], runner.folder)
    narrow_lines = collections.defaultdict[int, bool](bool)
    for op in json.loads((runner.folder / "report.json").read_text())["ops"]:
        if not op["folded"]:
            narrow_lines[op["line"]] |= op["dtype"] == "float16"
    lines, calls, ours = text.split("\n"), collections.Counter[str](), collections.Counter[str]()
    for line, is_narrow in narrow_lines.items():
        for operator in re.findall(r'^ +\w+: .*"float32".* = R\.([\w.]+)\(', lines[line - 1]):
            calls[operator] += 1
            ours[operator] += is_narrow
    by_tvm = narrowed_by_tvm(mixed_text)
    print(f"{'operator':24}calls at run time   16-bit in TVM   in ampc")
    for operator, count in calls.most_common():
        print(f"{operator:24}{count:17}{by_tvm[operator]:16}{ours[operator]:10}")
    products = [operator for operator in calls if "conv" in operator or operator == "matmul"]
    return max(errors[1:]) < FLOAT16_BOUND and all(ours[operator] == by_tvm[operator] for operator in products)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=["operators", "models", "precision"])
    parser.add_argument("names", nargs="*", default=["resnet18", "minilm"], metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--ampc", type=Path, default=ROOT / "build/ampc")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(options.ampc.resolve(), Path(scratch))
        check = check_model if options.check == "models" else check_precision
        passes = (
            [check_operators(runner, options.record)]
            if options.check == "operators"
            else [check(runner, name) for name in options.names]
        )
    sys.exit(not all(passes))


if __name__ == "__main__":
    main()
