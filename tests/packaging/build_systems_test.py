"""The examples for CMake, Meson and Make, in a folder with a space: what they build, and when they build it again."""

import shutil

import numpy as np
from digits import write_onnx
from installed import InstalledTest


class BuildSystems(InstalledTest):
    def setUp(self):
        super().setUp()
        self.examples = self.folder / "my examples"
        shutil.copytree(self.prefix / "share/doc/ampc/examples", self.examples)

    def edit(self, name, old, new):
        text = (self.examples / name).read_text()
        self.assertIn(old, text)
        (self.examples / name).write_text(text.replace(old, new))

    def nudge_last_float(self, name):
        contents = (self.examples / name).read_bytes()
        nudged = np.frombuffer(contents[-4:], "<f4") + np.float32(0.25)
        (self.examples / name).write_bytes(contents[:-4] + nudged.tobytes())

    def check_rebuilds(self, recipe, model, build, folder):
        """`recipe` is the example's build file, and `model` how that spells a path with a space."""

        def dates():
            products = ("digits.o", "digits.h", "classify", "*.c.o", "*.a")
            return {path: path.stat().st_mtime_ns for pattern in products for path in folder.rglob(pattern)}

        def assert_settles(earlier_program):
            printed = self.execute(*build).stdout
            program, built = (folder / "classify").read_bytes(), dates()
            self.assertFalse(program == earlier_program, f"the program is as it was:\n{printed}")
            self.assert_reads_digits(self.execute(folder / "classify").stdout)
            self.execute(*build)
            self.assertEqual(dates(), built)
            return program

        program = assert_settles(None)
        self.edit("digits/policy.json", '"nodes": {"%0": "never"}', '"ops": {"nn.dense": "never"}')
        program = assert_settles(program)

        # Only the depfile knows of the external data.
        write_onnx(self.examples / "digits/my digits.onnx", "my data.bin", unbound=["dense.bias", "norm.weight"])
        self.edit(recipe, "../digits/digits.ir", model.format("../digits/my digits.onnx"))
        program = assert_settles(None)
        for name in "digits/my data.bin", "digits/digits.safetensors":
            self.nudge_last_float(name)
            program = assert_settles(program)

        # A file that is no longer read may be gone.
        (self.examples / "digits/my data.bin").unlink()
        write_onnx(self.examples / "digits/my digits.onnx", unbound=["dense.bias"])
        assert_settles(program)

    def check_cmake(self, generator):
        folder = self.folder / "my build"
        self.execute("cmake", "-G", generator, "-S", self.examples / "cmake", "-B", folder)
        self.check_rebuilds("cmake/CMakeLists.txt", '"{}"', ["cmake", "--build", folder], folder)

    def test_cmake_with_ninja(self):
        self.check_cmake("Ninja")

    def test_cmake_with_make(self):
        self.check_cmake("Unix Makefiles")

    def test_meson(self):
        folder = self.folder / "my build"
        self.execute("meson", "setup", folder, self.examples / "meson")
        self.check_rebuilds("meson/meson.build", "{}", ["ninja", "-C", folder], folder)

    def test_make(self):
        self.check_rebuilds("make/Makefile", "{}", ["make", "-C", self.examples / "make"], self.examples / "make/build")

    def test_cmake_builds_firmware(self):
        self.execute("cmake", "-S", self.examples / "cmake", "-B", "my build", "--toolchain", "cortex-m4.cmake")
        self.execute("cmake", "--build", "my build")
        self.assertIn('"cortex-m4 (thumbv7em-none-eabihf)"', self.read("my build/ampc/digits/digits.h"))
        self.assert_reads_digits(self.run_firmware("my build/classify"))

    def test_meson_builds_firmware(self):
        source = self.examples / "meson"
        self.execute("meson", "setup", "my build", source, "--cross-file", source / "cortex-m4.ini")
        self.execute("ninja", "-C", "my build")
        self.assertIn('"cortex-m4 (thumbv7em-none-eabihf)"', self.read("my build/digits.h"))
        self.assert_reads_digits(self.run_firmware("my build/classify"))

    def test_make_cross_compiles_or_stops(self):
        make = ["make", "-C", self.examples / "make"]
        self.assertIn("is -mcpu missing", self.execute(*make, "CC=arm-none-eabi-gcc", status=2).stderr)
        self.assertEqual(list((self.examples / "make/build").iterdir()), [])
        self.execute(*make, "CC=aarch64-linux-gnu-gcc", "CFLAGS=-mcpu=cortex-a72", "LDFLAGS=-static")
        self.assertIn('"cortex-a72 (aarch64', (self.examples / "make/build/digits.h").read_text())
        self.assert_reads_digits(self.execute("qemu-aarch64", self.examples / "make/build/classify").stdout)
