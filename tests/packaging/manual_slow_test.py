"""The commands of the manual that need root, PyTorch, a download or minutes: see manual.py.

They run in build/manual, which keeps its Python environment and its downloads for the next time. A benchmark is run at
a reduced size where it has one, and MLPerf Tiny's files are stand-ins. It must print its figures.
`python3 -m unittest manual_slow_test.Benchmarks.test_host` runs the commands of one.
"""

import os
import re
import shutil
import sys

import manual
import numpy as np
from command import AMPC, ROOT, CommandTest
from digits import write_onnx
from frontend.tflite_writer import Model
from onnx import TensorProto, helper, numpy_helper, save

CLAIMED = manual.commands_of("packaging/manual_slow_test")
FOLDER = AMPC.parent / "manual"
AN_HOUR = 3600
MAY_MISS_TARGETS = {"default_cost", "firmware", "int8_error"}  # which are times, or hold only for the real models
REDUCTIONS = {
    r"^benchmarks/tvmscript.py (models|precision)$": r"\g<0> minilm",
    r"^(benchmarks/host.py models)(?= --study (threads|batch)| --rounds)": r"\1 mobilenet_v2",
    r"^(benchmarks/host.py models)( resnet18 [\w ]+)?(?= --)": r"\1 ic",
    r"^benchmarks/host.py.*": r"\g<0> --rounds 1",
    r"^benchmarks/published.py models$": r"\g<0> micro_wake_word",
}


def in_docs(pattern):
    return [
        command
        for page, each in CLAIMED.items()
        for command in each
        if page.startswith("docs/") and re.search(pattern, command)
    ]


def write_stand_ins(stem):
    """One dense layer as ONNX and as int8 TensorFlow Lite, with samples."""
    generator, step = np.random.default_rng(0), 1 / 128
    weights = generator.integers(-127, 128, (8, 16), np.int8)
    np.savez(stem.with_suffix(".npz"), x=generator.uniform(-1, 1, (32, 16)).astype(np.float32))
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, size]) for name, size in [("x", 16), ("y", 8)])
    layer = helper.make_node("Gemm", ["x", "w"], ["y"], transB=1)
    graph = helper.make_graph([layer], "dense", [x], [y], [numpy_helper.from_array(np.float32(step * weights), "w")])
    save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), stem.with_suffix(".onnx"))

    model = Model()
    main = model.main
    x = main.input(np.zeros((1, 16), np.int8), "x", scales=[step], zero_points=[0])
    y = main.tensor(np.zeros((1, 8), np.int8), "y", scales=[8 * step], zero_points=[0])
    main.operator("FULLY_CONNECTED", [x, main.constant(weights, scales=[step], zero_points=[0]), None], [y])
    main.outputs.append(y)
    stem.with_suffix(".tflite").write_bytes(model.encode())


class Environment(CommandTest):
    @classmethod
    def setUpClass(cls):
        FOLDER.mkdir(exist_ok=True)
        for name in "benchmarks", "examples", "tests", "runtime_stub":
            shutil.copytree(ROOT / name, FOLDER / name, dirs_exist_ok=True)
        if not (FOLDER / "build").exists():
            (FOLDER / "build").symlink_to(AMPC.parent)

    def setUp(self):
        super().setUp()
        self.execute("meson", "install", "--no-rebuild", "--quiet", "-C", AMPC.parent, "--destdir", self.folder)
        self.path = f"{FOLDER}/python/bin:{next(self.folder.glob('**/bin/ampc')).parent}:{os.environ['PATH']}"
        if not (FOLDER / "python").exists():
            self.execute(sys.executable, "-m", "venv", FOLDER / "python")

    def shell(self, script, folder="."):
        environment = {**os.environ, "PATH": self.path, "PYTHONPATH": ""}
        return self.execute(
            "bash", "-exo", "pipefail", "-c", script, cwd=FOLDER / folder, env=environment, timeout=AN_HOUR, input=""
        )


class Examples(Environment):
    """Each README's commands run in its folder, and must print the `text` block that it shows."""

    def check(self, page):
        printed = self.shell("\n".join(CLAIMED[page]), os.path.dirname(page)).stdout
        for language, block in manual.blocks((ROOT / page).read_text()):
            self.assertIn(block.strip() if language == "text" else "", printed)


class Benchmarks(Environment):
    def setUp(self):
        super().setUp()
        self.shell("\n".join(in_docs("pip install -r")))
        (FOLDER / "models").mkdir(exist_ok=True)
        for name in "ic", "ic_int8", "vww", "ad", "kws":
            write_stand_ins(FOLDER / name)
            write_stand_ins(FOLDER / "models" / name)
        for name in "resnet50", "vgg19":
            write_onnx(FOLDER / f"models/{name}.onnx")

    def check(self, script):
        if script == "language_model":
            self.shell("\n".join(in_docs("pip install .*llama-cpp")))
        for command in in_docs(rf"^benchmarks/{script}\.py"):
            with self.subTest(command):
                for pattern, replacement in REDUCTIONS.items():
                    command = re.sub(pattern, replacement, command)
                done = self.shell(f"{command} || [ $? = 1 ]" if script in MAY_MISS_TARGETS else command)
                self.assertNotRegex(done.stdout + done.stderr, "Traceback|exited with")
                self.assertRegex(done.stdout, r"\d\.\d")

    def test_the_python_that_exports_a_model(self):
        """keras_test runs the blocks for Keras."""
        start = "import torch\nmodel, example_input = torch.nn.Linear(4, 2), torch.ones(1, 4)\n"
        write_onnx(FOLDER / "net.onnx")
        for page, word, model in ("importing", "torch", "model.onnx"), ("tvmscript", "tvm", "net.py"):
            [block] = [
                block
                for language, block in manual.blocks((ROOT / f"docs/{page}.md").read_text())
                if language == "python" and word in block
            ]
            (FOLDER / "export.py").write_text(start + block)
            self.shell(f"rm -f {model} && python export.py && ampc {model} -o net.o")


class Root(CommandTest):
    def test_meson_installs_for_the_whole_system(self):
        """The test has a /usr/local and an /etc of its own. The rest of /usr is read-only, and ldconfig is kept to its
        cache, because it would delete the links to libraries that it cannot see from here."""
        (self.folder / "build").symlink_to(AMPC.parent)
        script = f"""mkdir etc
            cp -a /etc/ld.so.* /etc/alternatives etc
            mount --bind /usr /usr
            mount -o remount,bind,ro /usr
            mount --bind etc /etc
            mount -t tmpfs none /usr/local
            mount -t tmpfs none /var/cache
            ldconfig() {{ command ldconfig -X "$@"; }}
            sudo() {{ "$@"; }}
            {";".join(in_docs("^sudo"))}
            /usr/local/bin/ampc --version && ldconfig -p"""
        printed = self.execute("unshare", "--mount", "bash", "-ec", script).stdout
        self.assertRegex(printed, r"libampc\.so.* => /usr/local/")


for each_page in [page for page in CLAIMED if page.startswith("examples/")]:
    setattr(Examples, f"test_{each_page.split('/')[1]}", lambda self, page=each_page: self.check(page))
for each_script in set(re.findall(r"^benchmarks/(\w+)\.py", "\n".join(in_docs("")), re.M)):
    setattr(Benchmarks, f"test_{each_script}", lambda self, script=each_script: self.check(script))
