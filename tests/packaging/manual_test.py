"""Runs the commands of the README and of each page in docs/, and compiles their C.

Commands are the lines of a fenced sh block, the `$ ` lines of any block, a block that starts with one of PROGRAMS, and
an `ampc ... -o ...` in running text. A page's commands run in order, in a copy of the project with ampc installed. One
that is shown with `error:` in its output must fail. A file that a command reads and that does not exist, such as
net.onnx or samples.npz, is made from the digit classifier, whose input is `image`.
"""

import re
import shlex
import shutil

import numpy as np
from command import AMPC, ROOT, STRICT
from digits import read_tensors, write_onnx
from driver.models import DIGITS, DIGITS_FOLDER, SAMPLES
from installed import InstalledTest

PROGRAMS = re.compile(r"(\w+=\S+ )*(ampc|ampc-flags|cc|cmake|make|meson|ninja|python3?|sudo|\S+-gcc|qemu-\S+)( |$)")
PROJECT_PROGRAMS = re.compile(r"(\./)?(build|scripts|benchmarks|examples)/[\w./-]+( +[^ ]|$)")

# These are only checked to name files and options that exist.
NOT_RUN = [
    r"\b(sudo|pip3?|venv)\b",  # changes the machine or needs the network; package_test installs into a folder
    r"\bscripts/(test|lint|package|wheel|fuzz)\b|\.ci/run",  # CI, package_test or fuzz/seeds_test does that work
    r"\b(benchmarks|examples|scripts)/\S+\.py\b",  # needs PyTorch, or minutes
    r"\bAMPC_LIBRARY=",  # python/module_test uses the module in this way
    r"--bound past=",  # needs a model with a cache, as in driver/lengths_test
    r"\$layer\b",  # codegen/architecture_test runs these, and compares their output too
]

# ampc COMMAND MODEL, its options, and then words that describe it.
SYNOPSIS = re.compile(r"ampc( [a-z]+)? MODEL( (--?[a-z-]+ [^ -]\S*|\[[^]]*\]))*")
PLACEHOLDERS = {"MODEL": "net.onnx", "--input FILE": "--input samples.npz", "-o FILE": "-o outputs.npz", " E": " 0.01"}
WRITING_OPTIONS = {"-o", "--output", "--report", "--header", "--depfile", ">"}
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```|(?<=\n\n)((?: {4}[^\n]*\n)+)|`(ampc [^`\n]* -o [^`\n]*)`", re.M | re.S)


def blocks(page):
    """The language and text of each."""
    for language, fenced, indented, inline in BLOCK.findall(page):
        yield language, fenced or indented or inline


def commands(language, block):
    """Each command of a block, with the output shown for it."""
    lines = [line.strip() for line in re.sub(r"\\\n\s*", "", block).splitlines() if line.strip()]
    if any(line.startswith("$ ") for line in lines):
        shown = re.split(r"^\$ ", "\n".join(lines), flags=re.M)[1:]
        return [text.partition("\n")[::2] for text in shown]
    first = next((line for line in lines if not line.startswith("#")), "")
    if language in ("sh", "bash", "shell") or (
        not language and (PROGRAMS.match(first) or PROJECT_PROGRAMS.match(first))
    ):
        return [(line, "") for line in lines]
    return []


def fill_in(command):
    synopsis = SYNOPSIS.match(command)
    if synopsis:
        command = re.sub(r"[][]|\[options\]", "", synopsis[0])
        for placeholder, value in PLACEHOLDERS.items():
            command = command.replace(placeholder, value)
    return command


class Manual(InstalledTest):
    def copy_project(self):
        for name in "examples", "runtime_stub", "scripts":
            shutil.copytree(ROOT / name, self.folder / name)
        shutil.rmtree(self.folder / "examples/make/build", ignore_errors=True)
        for name in "build", "install-packages":  # both have run
            self.write(f"scripts/{name}", "#!/bin/sh\n")
        (self.folder / "build").mkdir()
        for name in "ampc", "ampc-flags":
            (self.folder / "build" / name).symlink_to(AMPC.parent / name)

    def make_file(self, path, words, option):
        weighted = "--weights" in words
        tensors = read_tensors("digits") if option == "--weights" else {"image": read_tensors("samples")["image"][:32]}
        match path.suffix:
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

    def check_names(self, command):
        for path, rest in re.findall(r"((?:scripts|benchmarks|examples|\.ci)/[\w./-]+)([^|&;#]*)", command):
            self.assertTrue((ROOT / path).exists(), command)
            for option in re.findall(r" (--[a-z0-9-]+)", rest) if path.endswith(".py") else []:
                self.assertIn(f'"{option}"', "".join(each.read_text() for each in (ROOT / path).parent.glob("*.py")))

    def run_block(self, found):
        script, written = [], set()
        for command, shown in found:
            if any(re.search(pattern, command) for pattern in NOT_RUN):
                self.check_names(command)
                continue
            command = fill_in(command)
            self.make_missing_files(command, written)
            script.append(f"if {command}\nthen exit 1; fi" if "error:" in shown else command)
        if script:
            self.execute("bash", "-exo", "pipefail", "-c", "\n".join(script), input="")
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

    def check_page(self, text):
        """Returns how many commands and C files it checked."""
        self.setUp()
        self.copy_project()
        found = blocks(text)
        return sum(
            self.compile_c(block) if kind == "c" else self.run_block(commands(kind, block)) for kind, block in found
        )

    def test_every_page(self):
        counts = {}
        for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
            with self.subTest(page.name):
                counts[page.name] = self.check_page(page.read_text())
        for name in "README.md", "commands.md", "build-systems.md":
            self.assertGreater(counts.get(name, 1), 0, name)

    def test_the_files_that_contributors_are_sent_to_exist(self):
        paths = re.findall(r"`([a-z_]+/[\w./-]*)`", (ROOT / "CONTRIBUTING.md").read_text())
        self.assertGreater(len(paths), 20)
        self.assertEqual([path for path in paths if not (ROOT / path).exists()], [])

    def test_a_wrong_command_is_caught_in_every_form(self):
        for form in "Run\n\n    {}\n", "```sh\ntrue\n{}\n```\n", "```\n$ {}\ndone\n```\n", "Run `{}`.":
            self.assertGreater(self.check_page(form.format("ampc a.ir -o a.o")), 0)
            with self.assertRaisesRegex(AssertionError, "unknown option"):
                self.check_page(form.format("ampc a.ir -o a.o --fast"))
        for wrong in "$ ampc a.ir -o a.o\na.ir: error: no", "$ scripts/fit_math.py --absent", "$ benchmarks/absent.py":
            with self.assertRaises(AssertionError):
                self.check_page(f"```\n{wrong}\n```\n")
