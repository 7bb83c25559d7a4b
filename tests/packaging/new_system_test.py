"""Each way to install, away from the checkout, and then the README's example. It needs root and the network."""

import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from command import ROOT
from digits import read_tensors, write_onnx
from installed import DigitsTest

README = (ROOT / "README.md").read_text()
COMMANDS = re.search(r"^    ampc net.onnx.*?\n\n", README, re.MULTILINE | re.DOTALL)[0].replace("\\\n", "")
C_SOURCE, PYTHON_SOURCE = (re.search(f"```{kind}\n(.*?)```", README, re.DOTALL)[1] for kind in ("c", "python"))
UNOPTIMIZED = "-Doptimization=0"

MAIN = r"""#include <stdio.h>
int main(void) {
    float image[NET_IMAGE_ELEMENTS], scores[NET_OUTPUT0_ELEMENTS];
    if (fread(image, sizeof image, 1, fopen("image.bin", "rb")) != 1 || infer(image, scores)) return 1;
    for (int i = 0; i < NET_OUTPUT0_ELEMENTS; i++) printf("%g ", scores[i]);
}
"""

# Each has an LLVM or a code generator of its own. The system's LLVM offers its symbols to everything loaded after it.
NEIGHBOURS = [
    "import numba; assert numba.njit(lambda x: x + 1)(2) == 3",
    "import onnxruntime; onnxruntime.InferenceSession('net.onnx')",
    "import ctypes; ctypes.CDLL('libLLVM.so.19.1', ctypes.RTLD_GLOBAL).LLVMInitializeX86TargetInfo()",
]


class NewSystem(DigitsTest):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="ampc-debian-")
        cls.addClassCleanup(folder.cleanup)
        cls.debian = Path(folder.name)
        subprocess.run([ROOT / "scripts/install-packages", "debootstrap", "python3-venv"], check=True)
        subprocess.run(["debootstrap", "--variant=minbase", "--include=python3-venv", "bookworm", cls.debian],
                       check=True, stdout=subprocess.DEVNULL)
        shutil.copy("/etc/hosts", cls.debian / "etc")

    def setUp(self):
        super().setUp()
        self.clone()
        self.home = self.folder / "system/home"
        self.home.mkdir(parents=True)
        images = read_tensors("samples")["image"][:32]
        write_onnx(self.home / "net.onnx")
        np.savez(self.home / "samples.npz", image=images)
        images[0].tofile(self.home / "image.bin")
        self.ampc("run", "net.onnx", "--precision=fp32", "--input=samples.npz", "-o", "wanted.npy", cwd=self.home)

    def remove_source(self):
        for name in "origin", "my clone":
            shutil.rmtree(self.folder / name)

    def move_to_new_system(self, package):
        self.execute("cp", "-a", f"{self.debian}/.", "system")
        shutil.copy(package, self.home)
        self.remove_source()

    def in_new_system(self, script):
        """The loader reads /proc to find a library beside a program."""
        return self.execute("unshare", "--mount", "--pid", "--fork", "--mount-proc", "--root=system", "--wd=/home",
                            "sh", "-ec", script, env={"PATH": "/home/venv/bin:/usr/sbin:/usr/bin"}).stdout

    def on_this_system(self, script):
        environment = {**os.environ, "PATH": f"{self.home}/venv/bin:{os.environ['PATH']}", "PYTHONPATH": ""}
        return self.execute("sh", "-ec", script, cwd=self.home, env=environment, timeout=3000).stdout

    def assert_scores(self, printed):
        np.testing.assert_allclose(np.float32(printed.split()), np.load(self.home / "wanted.npy")[0], atol=0.01)

    def check_commands(self, shell):
        """The program is linked here, since a new system has no C compiler."""
        for_this_machine, for_cortex_m = COMMANDS.strip().splitlines()
        shell(for_this_machine)
        self.execute("cc", "-xc", "-", "-xnone", "net.o", "-o", "app", input=C_SOURCE + MAIN, cwd=self.home)
        self.assert_scores(shell("./app"))
        shell(for_cortex_m)
        self.assertIn("cortex-m4", (self.home / "net.h").read_text())

    def check_module(self, shell, before=(), after=()):
        (self.home / "example.py").write_text("\n".join([*before, PYTHON_SOURCE, *after, "print(*scores[0])"]))
        self.assert_scores(shell("python example.py"))

    def check_contents(self, wheel):
        with zipfile.ZipFile(wheel) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
        self.assertEqual([Path(name).name for name, size in sizes.items() if size > 10 << 20], ["libampc.so"])
        self.assertIn("ampc/py.typed", sizes)
        notices = " ".join(name for name in sizes if "/notices/" in name)
        for name in "llvm", "libstdc++", "libzip", "libcjson", "libprotobuf-c", "Apache-2.0":
            self.assertIn(name, notices)
        self.on_this_system("/usr/bin/python3 -m venv ../../tools && ../../tools/bin/pip install auditwheel")
        verdict = " ".join(self.execute("tools/bin/auditwheel", "show", wheel).stdout.split())
        self.assertIn(f'consistent with the following platform tag: "{wheel.stem.rpartition("-")[2]}"', verdict)

    def test_the_wheel_on_a_system_without_llvm(self):
        wheel = Path(self.execute("my clone/scripts/wheel", UNOPTIMIZED, timeout=3000).stdout.strip())
        self.check_contents(wheel)
        self.execute("tools/bin/pip", "download", "--dest", self.home, "numpy")
        self.move_to_new_system(wheel)
        self.assertEqual(self.in_new_system("find /usr -iname '*llvm*' -o -name cc -o -name ld -o -name 'libzip*'"), "")
        self.in_new_system("python3 -m venv venv && venv/bin/pip install --no-index --find-links . ampc-*.whl")
        self.check_commands(self.in_new_system)
        self.check_module(self.in_new_system)

    def test_the_debian_package(self):
        self.move_to_new_system(self.execute("my clone/scripts/package", UNOPTIMIZED, timeout=3000).stdout.strip())
        self.in_new_system("apt-get update && apt install --yes ./ampc_*.deb")
        self.check_commands(self.in_new_system)

    def test_a_git_url(self):
        self.on_this_system(f"""/usr/bin/python3 -m venv venv
            AMPC_MESON_OPTIONS={UNOPTIMIZED} venv/bin/pip install git+{(self.folder / "origin").as_uri()}
            venv/bin/pip install numba onnxruntime""")
        self.remove_source()
        self.check_commands(self.on_this_system)
        self.check_module(self.on_this_system, before=NEIGHBOURS)
        self.check_module(self.on_this_system, after=NEIGHBOURS)
        self.assert_reads_digits(self.on_this_system(
            "cmake -S venv/share/doc/ampc/examples/cmake -B build && cmake --build build && build/classify"))
        exported = self.execute("nm", "-Dj", "--defined-only", self.home / "venv/libexec/libampc.so").stdout.split()
        self.assertEqual([name for name in exported if not name.startswith("ampc_")], [])
