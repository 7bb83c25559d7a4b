"""The ways to run a model that the host benchmark times. Each prepares a call that returns the first output."""

import copy
import ctypes
import functools
import json
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import networks
import numpy as np
import onnxruntime
import torch
from ai_edge_litert.interpreter import Interpreter
from boards import Words, execute
from linked import aligned_bytes, pointer
from onnx import helper, load
from onnxruntime import quantization
from torch.jit._freeze import freeze  # torch.jit itself no longer exports these two
from torch.jit._trace import trace

STUB = Path(__file__).resolve().parent.parent / "runtime_stub"
CALIBRATION_SAMPLES = 8
VOCABULARY = 30000
Feed = dict[str, np.ndarray]
Call = Callable[[], np.ndarray]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds: list[Feed]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def draw(name: str, shape: list[int], dtype: np.dtype, seed: int) -> np.ndarray:
    """Normal floats, any bytes, tokens, or a mask that hides nothing. Every batch starts with the same sample."""
    random = np.random.default_rng(seed)
    if dtype.kind == "f":
        return random.standard_normal(shape, dtype=np.float32)
    if "mask" in name:
        return np.ones(shape, dtype)
    return random.integers(0, VOCABULARY, shape).astype(dtype)


@dataclass
class Model:
    name: str
    folder: Path
    ampc: Path
    scratch: Path
    macs: int = 0  # of one sample; known once ampc has compiled it

    @property
    def is_tflite(self) -> bool:
        return self.name.lower().endswith(".tflite")

    def file(self, batch: int) -> Path:
        if self.is_tflite:
            return self.folder / self.name
        path = self.folder / (f"{self.name}.onnx" if batch == 1 else f"{self.name}.batch{batch}.onnx")
        if not path.exists():
            networks.export(self.name, batch, path)
        return path

    @functools.cached_property
    def ports(self) -> list[tuple[str, list[int], np.dtype]]:
        """The name, shape and type of each input, at batch 1."""
        if self.is_tflite:
            details = Interpreter(str(self.file(1))).get_input_details()
            return [(port["name"], list(port["shape"]), np.dtype(port["dtype"])) for port in details]
        types = {port.name: port.type.tensor_type for port in load(self.file(1)).graph.input}
        return [(name, [size.dim_value or 1 for size in kind.shape.dim],
                 helper.tensor_dtype_to_np_dtype(kind.elem_type)) for name, kind in types.items()]

    def has_bytes(self) -> bool:
        """Of a TensorFlow Lite file: whether any of its tensors is quantized."""
        tensors = Interpreter(str(self.file(1))).get_tensor_details()
        return any(np.dtype(tensor["dtype"]).itemsize == 1 for tensor in tensors)

    def feed(self, batch: int, seed: int = 0) -> Feed:
        return {name: draw(name, [batch * shape[0], *shape[1:]], dtype, seed) for name, shape, dtype in self.ports}

    def calibration_feeds(self) -> list[Feed]:
        """They are not the sample that errors are measured on."""
        return [self.feed(1, seed=1 + number) for number in range(CALIBRATION_SAMPLES)]

    def quantized(self) -> Path:
        """By ONNX Runtime's static quantizer, in the types that are fastest on x86-64 with VNNI."""
        path = self.folder / f"{self.name}.int8.onnx"
        if not path.exists():
            prepared = self.scratch / "prepared.onnx"
            quantization.quant_pre_process(self.file(1), prepared, skip_symbolic_shape=True)
            calibration = Calibration(self.calibration_feeds())
            nodes = load(prepared).graph.node
            # DenseNet's batch norms follow no convolution. OpenVINO 2026 crashes if they, or the concatenations before
            # them, are quantized.
            has_norms = any(node.op_type == "BatchNormalization" for node in nodes)
            floats = [node.name for node in nodes if has_norms and node.op_type in ("BatchNormalization", "Concat")]
            quantization.quantize_static(prepared, path, calibration, per_channel=True, nodes_to_exclude=floats,
                                         activation_type=quantization.QuantType.QUInt8)
        return path

    def in_precision(self, precision: str, batch: int) -> Path:
        return self.quantized() if precision == "int8" else self.file(batch)


@dataclass(frozen=True)
class Ampc:
    """The object, linked into a shared library and called through ctypes."""

    precision: str
    flags: str = ""
    threads: int = 1
    batch: int = 1

    def link(self, model: Model, stem: str) -> ctypes.CDLL:
        flags = ["--precision", self.precision, "--threads", str(self.threads), *self.flags.split()]
        if self.precision == "int8":
            feeds = model.calibration_feeds()
            stacks: dict[str, Any] = {name: np.stack([feed[name] for feed in feeds]) for name in feeds[0]}
            np.savez(model.scratch / f"{stem}.npz", **stacks)
            flags += ["--input", f"{stem}.npz"]
        outputs = ["-o", f"{stem}.o", "--name", "net", "--report", f"{stem}.json"]
        execute([model.ampc, model.file(self.batch), *flags, *outputs], model.scratch)
        glue: Words = [STUB / "ampc_dnnl.c", "-ldnnl"] if "dnnl" in self.flags else []
        execute(["cc", "-O2", "-shared", "-fPIC", "-pthread", f"{stem}.o", STUB / "ampc_pool.c", *glue,
                 "-o", f"{stem}.so"], model.scratch)
        return ctypes.CDLL(str(model.scratch / f"{stem}.so"))

    def prepare(self, model: Model) -> Call:
        stem = f"{model.name}{abs(hash(self))}"
        library = self.link(model, stem)
        report = json.loads((model.scratch / f"{stem}.json").read_text(encoding="utf-8"))
        for built in model.scratch.glob(f"{stem}.*"):
            built.unlink()
        model.macs = report["macs"] // self.batch
        if "dnnl" in self.flags and library.net_init():
            raise RuntimeError("oneDNN refused the model")
        outputs = [np.zeros(port["shape"], port["dtype"]) for port in report["outputs"]]
        inputs = zip(model.feed(self.batch).values(), report["inputs"], strict=True)
        buffers = [*(array.astype(port["dtype"]) for array, port in inputs), *outputs,
                   aligned_bytes(report["workspace_bytes"])]
        arguments = [pointer(buffer) for buffer in buffers]
        function = library.net_run
        if self.threads > 1:
            library.ampc_pool_create.restype = ctypes.c_void_p
            pool = ctypes.c_void_p(library.ampc_pool_create(self.threads))
            arguments += [ctypes.cast(library.ampc_pool_for, ctypes.c_void_p), pool]
            function = library.net_run_parallel

        def call() -> np.ndarray:
            if status := function(*arguments):
                raise RuntimeError(f"net_run returned {status}")
            return outputs[0]

        return call


@dataclass(frozen=True)
class OnnxRuntime:
    """The CPU provider with every optimization, and bound buffers, which spare it allocation and copies."""

    precision: str = "fp32"
    threads: int = 1
    batch: int = 1

    def prepare(self, model: Model) -> Call:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 3
        path = model.in_precision(self.precision, self.batch)
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        feed = model.feed(self.batch)
        outputs = session.run(None, feed)
        binding = session.io_binding()
        for name, array in feed.items():
            binding.bind_cpu_input(name, array)
        for result, output in zip(session.get_outputs(), outputs, strict=True):
            binding.bind_ortvalue_output(result.name, onnxruntime.OrtValue.ortvalue_from_numpy(output))

        def call() -> np.ndarray:
            session.run_with_iobinding(binding)
            return outputs[0]

        return call


@dataclass(frozen=True)
class OpenVino:
    """Tuned for latency. What an int8 file leaves in floats stays float32, where OpenVINO might choose bfloat16."""

    precision: str
    threads: int = 1
    batch: int = 1

    def prepare(self, model: Model) -> Call:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so that it reports its use to nobody
        import openvino  # noqa: PLC0415

        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": self.threads, "ENABLE_CPU_PINNING": False,
                    "INFERENCE_PRECISION_HINT": "bf16" if self.precision == "bf16" else "f32"}
        compiled = openvino.Core().compile_model(model.in_precision(self.precision, self.batch), "CPU", settings)
        request = compiled.create_infer_request()
        for name, array in model.feed(self.batch).items():
            request.get_tensor(name).data[...] = array

        def call() -> np.ndarray:
            request.infer(share_outputs=True)
            return np.asarray(request.get_output_tensor(0).data)

        return call


@dataclass(frozen=True)
class PyTorch:
    """On oneDNN: channels last, traced and frozen. It has only the networks of networks.py."""

    precision: str
    threads: int = 1
    batch: int = 1

    def prepare(self, model: Model) -> Call | None:
        if not networks.is_known(model.name):
            return None
        dtype = torch.bfloat16 if self.precision == "bf16" else torch.float32
        tensors = map(torch.from_numpy, model.feed(self.batch).values())
        inputs = tuple(x.to(dtype, memory_format=torch.channels_last) if x.is_floating_point() else x for x in tensors)
        network = copy.deepcopy(networks.build(model.name)).to(dtype, memory_format=torch.channels_last)
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            frozen = freeze(trace(network, inputs, check_trace=False))

        def call() -> np.ndarray:
            torch.set_num_threads(self.threads)
            with torch.no_grad():
                return frozen(*inputs).float().numpy()

        return call


@dataclass(frozen=True)
class LiteRt:
    """The interpreter with its XNNPACK delegate. It runs a TensorFlow Lite file in the types that the file has."""

    precision: str = "fp32"
    threads: int = 1
    batch: int = 1

    def prepare(self, model: Model) -> Call:
        interpreter = Interpreter(str(model.file(self.batch)), num_threads=self.threads)
        interpreter.allocate_tensors()
        inputs = list(zip(interpreter.get_input_details(), model.feed(self.batch).values(), strict=True))
        output = interpreter.get_output_details()[0]["index"]

        def call() -> np.ndarray:
            for port, array in inputs:  # a run may use their memory for other things
                interpreter.set_tensor(port["index"], array)
            interpreter.invoke()
            return np.asarray(interpreter.get_tensor(output))

        return call


Contender = Ampc | OnnxRuntime | OpenVino | PyTorch | LiteRt
