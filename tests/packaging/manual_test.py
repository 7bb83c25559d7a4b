"""Runs the commands of the manual that manual.py leaves to it, and compiles the manual's C.

A page's commands run in order, in a copy of the project with ampc installed. One that is shown with `error:` in its
output must fail. A file that a command reads and that does not exist, such as net.onnx or samples.npz, is made from the
digit classifier, whose input is `image`.
"""

import platform
import re
import shlex
import shutil
import sys

import manual
import numpy as np
import onnx.parser
from command import AMPC, ROOT, STRICT
from digits import read_tensors, write_onnx
from driver.models import DIGITS, DIGITS_FOLDER, SAMPLES
from installed import InstalledTest

# What would change the machine, need the network or take minutes.
NOT_FOR_THIS_TEST = re.compile(
    r"\b(sudo|apt|apt-get|pip3?|venv|micromamba|curl|wget|scripts/(test|lint|package|wheel|fuzz))\b"
    r"|\b(benchmarks|examples|scripts)/\S+\.py\b"
)

# ampc COMMAND MODEL, its options, and then words that describe it.
SYNOPSIS = re.compile(r"ampc( [a-z]+)? MODEL( (--?[a-z-]+ [^ -]\S*|\[[^]]*\]))*")
PLACEHOLDERS = {"MODEL": "net.onnx", "--input FILE": "--input samples.npz", "-o FILE": "-o outputs.npz", " E": " 0.01"}
WRITING_OPTIONS = {"-o", "--output", "--report", "--header", "--depfile", ">"}
WITH_CACHE = """<ir_version: 8, opset_import: ["" : 17]>
cached (float[seq, 4] x, float[past, 4] old) => (float[4] y, float[total, 4] new) {
    new = Concat<axis = 0>(old, x)
    y = ReduceMax<axes = [0], keepdims = 0>(new)
}"""


# Calls each function that the manual defines, on the first two digits.
CALLER = r"""
#include <stdio.h>
#include "net.h"
int infer(const float *, float *), classify(const float *, float *), classify_many(int, const float *, float *, void *);
int write_object(const void *, size_t, FILE *);
int main(void) {
    static _Alignas(NET_WORKSPACE_ALIGN) unsigned char workspace[NET_WORKSPACE_BYTES], onnx[1 << 20];
    static float images[2][NET_IMAGE_ELEMENTS], scores[4][NET_OUTPUT0_ELEMENTS];
    size_t size = fread(onnx, 1, sizeof onnx, fopen("net.onnx", "rb"));
    if (!fread(images, sizeof images, 1, fopen("images", "rb")) || infer(images[0], scores[0]) ||
        classify(images[1], scores[1]) || classify_many(2, images[0], scores[2], workspace))
        return 1;
    fwrite(scores, sizeof scores, 1, fopen("scores", "wb"));
#include "variants.inc"
    puts(names[chosen]);
    return write_object(onnx, size, fopen("from_memory.o", "wb"));
}
"""

# For each block of declarations in c-interface.md, a model and the options whose header has those very lines.
DECLARED_BY = [
    ("(float[17] x, float[17] h) => (float[17] y, float[17] next_h) { next_h = Add(x, h)  y = Neg(next_h) }",
     "--state=next_h=h"),
    ("(float[1, seq, 64] x) => (float[1, seq, 64] y) { y = Neg(x) }", "--bound=seq=512"),
    ("(int64[seq] ids, int64[past] old) => (float[n] logits, int64[n] new) {"
     " new = Concat<axis = 0>(old, ids)  logits = Cast<to = 1>(new) }",
     "--bound=seq=128 --bound=past=2048 --state=new=old"),
]


def write_with_cache(path):
    model = onnx.parser.parse_model(WITH_CACHE)
    concat, reduce = model.graph.node
    model.graph.input[1].name = concat.input[0] = "past.0"
    model.graph.output[1].name = concat.output[0] = reduce.input[0] = "present.0"
    onnx.save(model, path)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def fill_in(command):
    synopsis = SYNOPSIS.match(command)
    if synopsis:
        command = re.sub(r"[][]|\[options\]", "", synopsis[0])
        for placeholder, value in PLACEHOLDERS.items():
            command = command.replace(placeholder, value)
    return command


class Manual(InstalledTest):
    def copy_project(self):
        for name in "examples", "python", "runtime_stub", "scripts":
            shutil.copytree(ROOT / name, self.folder / name)
        shutil.rmtree(self.folder / "examples/make/build", ignore_errors=True)
        for name in "build", "install-packages":  # both have run
            self.write(f"scripts/{name}", "#!/bin/sh\n")
        (self.folder / "build").mkdir()
        for name in "ampc", "ampc-flags", "libampc.so":
            (self.folder / "build" / name).symlink_to(AMPC.parent / name)

    def make_file(self, path, words, option):
        weighted = "--weights" in words
        tensors = read_tensors("digits") if option == "--weights" else {"image": read_tensors("samples")["image"][:32]}
        match path.suffix:
            case ".onnx" if "past=2048" in words:
                write_with_cache(path)
            case ".onnx":
                write_onnx(path, unbound=read_tensors("digits") if weighted else ())
            case ".ir" if weighted:
                shutil.copy(DIGITS[0], path)
            case ".ir":
                self.ampc(*DIGITS, "--emit=ir", "-o", path)
            case ".safetensors":
                shutil.copy(DIGITS_FOLDER / "digits.safetensors" if option == "--weights" else SAMPLES, path)
            case ".npz":
                np.savez(path, **tensors)
            case ".npy":
                np.save(path, tensors["image"])
            case ".py":
                shutil.copy(ROOT / "tests/fuzz/seeds/relax/weights.txt", path)
            case ".json":
                path.write_text('{"version": 1}')

    def make_missing_files(self, command, written):
        words = shlex.split(re.sub(r"(--[a-z-]+)=", r"\1 ", command), comments=True)
        for option, word in zip(words, words[1:], strict=False):
            name = word.rpartition("=")[2]
            if option in WRITING_OPTIONS:
                written.add(name)
            elif re.fullmatch(r"[\w.-]+", name) and name not in written and not (self.folder / name).exists():
                self.make_file(self.folder / name, words, option)

    def run_block(self, page, found):
        script, written = [], set()
        for command, shown in found:
            if manual.runner_of(page, command):
                continue
            self.assertNotRegex(
                command.partition(" #")[0], NOT_FOR_THIS_TEST, "no test runs this; give it to one in manual.py"
            )
            command = fill_in(command)
            self.make_missing_files(command, written)
            script.append(f"if {command}\nthen exit 1; fi" if "error:" in shown else command)
        if script:
            self.execute(
                "bash",
                "-exo",
                "pipefail",
                "-c",
                "\n".join([f'python3() {{ {sys.executable} -B "$@"; }}', *script]),
                input="",
            )
        return len(script)

    def compile_c(self, source):
        """Takes a whole file that includes only what ampc provides."""
        headers = set(re.findall(r'^#include "(.*)"', source, re.M))
        if not source.startswith("#include") or "..." in source or not headers <= {"net.h", "ampc_pool.h"}:
            return 0
        (self.folder / "c").mkdir(exist_ok=True)
        self.ampc(*DIGITS, "--threads=2", "-o", "c/net.o")
        folders = [f"-I{self.prefix}/include", f"-I{self.prefix}/share/ampc/runtime_stub"]
        self.execute("cc", *STRICT, *folders, "-fsyntax-only", "-xc", "-", input=source, cwd=self.folder / "c")
        return 1

    def check_page(self, text, page="docs/new.md"):
        """Returns how many commands and C files it checked."""
        self.setUp()
        self.copy_project()
        return sum(
            self.compile_c(block) if kind == "c" else self.run_block(page, manual.commands(kind, block))
            for kind, block in manual.blocks(text)
        )

    def test_every_page(self):
        counts = {}
        for path in manual.PAGES:
            page = str(path.relative_to(ROOT))
            with self.subTest(page):
                counts[page] = self.check_page(path.read_text(), page)
        for page in "README.md", "docs/commands.md", "docs/build-systems.md":
            self.assertGreater(counts.get(page, 1), 0, page)

    def test_the_functions_of_the_manual_link_and_give_the_right_results(self):
        images = read_tensors("samples")["image"][:2]
        images.tofile(self.folder / "images")
        np.save(self.folder / "images.npy", images)
        write_onnx(self.folder / "net.onnx")
        cpus = f"--cpu={'armv8-a' if platform.machine() == 'aarch64' else 'x86-64'},native"
        model = [*DIGITS, "--precision=fp32", "--threads=2", cpus]
        self.ampc(*model, "-o", "net.o")
        self.ampc("run", *model, "--input=images.npy", "-o", "scores.npy")
        self.ampc("net.onnx", "--cpu=cortex-m4", "--name=net", "-o", "from_file.o")

        self.write("variants.inc", *manual.snippets("docs/cpu-lists.md", "c"))
        pages = "README.md", "docs/c-interface.md", "docs/library.md"
        blocks = [CALLER, *(block for page in pages for block in manual.snippets(page, "c"))]
        sources = [self.write(f"{i}.c", block) for i, block in enumerate(blocks) if "#include" in block]
        pool, library = self.prefix / "share/ampc/runtime_stub", next(self.prefix.glob("**/libampc.so"))
        self.execute("cc", *STRICT, f"-I{self.prefix}/include", f"-I{pool}", *sources, pool / "ampc_pool.c", "net.o",
                     library, f"-Wl,-rpath,{library.parent}")
        self.assertIn('NET_VARIANTS {"' + self.execute("./a.out").stdout.strip(), self.read("net.h"))
        wanted = np.load(self.folder / "scores.npy").ravel()
        np.testing.assert_array_equal(np.fromfile(self.folder / "scores", np.float32), np.tile(wanted, 2))
        self.assertEqual(*((self.folder / f"from_{source}.o").read_bytes() for source in ("memory", "file")))

    def test_the_declarations_of_the_manual_are_those_of_a_header(self):
        blocks = [block for block in manual.snippets("docs/c-interface.md", "c") if "#include" not in block]
        for block, (text, options) in zip(blocks, DECLARED_BY, strict=True):
            model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> net {text}')
            onnx.save(model, self.folder / "net.onnx")
            self.ampc("net.onnx", "--precision=fp32", *options.split(), "-o", "net.o")
            for line in block.splitlines():
                self.assertIn(line, self.read("net.h"))

    def test_the_tests_that_run_the_other_commands_exist(self):
        for test in manual.CLAIMS:
            folder, name = test.split("/")
            self.assertIn(f"'{name}'", (ROOT / "tests" / folder / "meson.build").read_text())
            manual.commands_of(test)
        for command, runner in manual.RUN_ELSEWHERE.items():
            self.assertIn(re.match(r"(sudo )?([a-z/ ]*?(install|$))", command)[2], (ROOT / runner).read_text())

    def test_every_link_leads_somewhere(self):
        broken = []
        for page in [*manual.PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]:
            for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
                target = page.parent / path if path else page
                if not target.exists() or (anchor and anchor not in anchors(target)):
                    broken.append(f"{page.name}: {path}#{anchor}")
        self.assertEqual(broken, [])

    def test_the_files_that_contributors_are_sent_to_exist(self):
        paths = re.findall(r"`([a-z_]+/[\w./-]*)`", (ROOT / "CONTRIBUTING.md").read_text())
        self.assertGreater(len(paths), 20)
        self.assertEqual([path for path in paths if not (ROOT / path).exists()], [])

    def test_a_wrong_command_is_caught_in_every_form(self):
        for form in "Run\n\n    {}\n", "```sh\ntrue\n{}\n```\n", "```\n$ {}\ndone\n```\n", "Run `{}`.":
            self.assertGreater(self.check_page(form.format("ampc a.ir -o a.o")), 0)
            with self.assertRaisesRegex(AssertionError, "unknown option"):
                self.check_page(form.format("ampc a.ir -o a.o --fast"))
        for wrong in (
            "$ ampc a.ir -o a.o\na.ir: error: no",
            "absent-program --flag",
            "$ scripts/fit_math.py",
            "pip install a",
        ):
            with self.assertRaises(AssertionError):
                self.check_page(f"```\n{wrong}\n```\n")
        with self.assertRaisesRegex(AssertionError, "marked 'zsh'"):
            self.check_page("```zsh\ntrue\n```\n")
