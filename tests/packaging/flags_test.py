"""ampc-flags: from a compiler's command to the machine that ampc then compiles for."""

import os
import re

from command import AMPC, ROOT, CommandTest

ARM, RISCV, CLANG = "arm-none-eabi-gcc", "riscv64-unknown-elf-gcc", "clang-19 --target="
MODEL = "def @main(%x: Tensor[(64), float32], %y: Tensor[(64), float32]) { %x * %y }"
DATA_IN_CODE = r"\t\.(word|short|byte)\t|\[pc"

# A command, the target that the header states, and how the object multiplies.
MACHINES = [
    (f"{CLANG}x86_64-linux-gnu", "x86-64 (x86_64-linux-gnu)", r"\tmulps"),
    (f"{CLANG}x86_64-linux-gnu -mavx2", "x86-64 (x86_64-linux-gnu)", "vmulps.*ymm"),
    (f"{CLANG}x86_64-linux-gnu -march=skylake-avx512", "skylake-avx512 (x86_64-linux-gnu)", "vmulps.*zmm"),
    (f"{CLANG}x86_64-linux-gnu -march=haswell -mno-avx", "haswell (x86_64-linux-gnu)", r"\tmulps"),
    (f"{CLANG}x86_64-linux-gnu -march=amdfam10 -mavx", "x86-64 (x86_64-linux-gnu)", "vmulps.*ymm"),
    (f"{CLANG}aarch64-none-elf -mcpu=cortex-a53", "cortex-a53 (aarch64-unknown-elf)", r"fmul\tv"),
    ("aarch64-linux-gnu-gcc", "generic (aarch64-linux-gnu)", r"fmul\tv"),
    ("aarch64-linux-gnu-gcc -mcpu=cortex-a72+nosimd", "cortex-a72 (aarch64-linux-gnu)", r"fmul\ts"),
    (f"{ARM} -mcpu=cortex-m0plus", "cortex-m0plus (thumbv6m-none-eabi)", "__aeabi_fmul"),
    (f"{ARM} -mcpu=cortex-m4", "cortex-m4 (thumbv7em-none-eabi)", "__aeabi_fmul"),
    (f"{ARM} -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=softfp", "cortex-m4 (thumbv7em-none-eabi)", r"vmul.f32\ts"),
    (f"{ARM} -mcpu=cortex-m0 -mcpu=cortex-m7 -mfloat-abi=hard", "cortex-m7 (thumbv7em-none-eabihf)", r"vmul.f32\ts"),
    (f"{ARM} @flags.txt", "cortex-m55 (thumbv8.1m.main-none-eabihf)", r"vmul.f32\tq"),
    (f"{ARM} -mcpu=cortex-m55+nomve.fp -mfloat-abi=hard", "cortex-m55 (thumbv8.1m.main-none-eabihf)", r"vmul.f32\ts"),
    (f"{ARM} -mcpu=cortex-m55+nofp -mfloat-abi=hard", "cortex-m55 (thumbv8.1m.main-none-eabi)", "__aeabi_fmul"),
    (f"{ARM} -march=armv8.1-m.main+mve -mfloat-abi=hard", "cortex-m55 (thumbv8.1m.main-none-eabi)", "__aeabi_fmul"),
    (f"{CLANG}arm-none-eabihf -mcpu=cortex-m55+nofp", "cortex-m55 (thumbv8.1m.main-none-eabi)", "__aeabi_fmul"),
    (f"{ARM} -march=armv8.1-m.main+mve.fp -mfloat-abi=hard", "cortex-m55 (thumbv8.1m.main-none-eabihf)", r"f32\tq"),
    (f"{ARM} -march=armv7e-m+fp -mfloat-abi=hard", "cortex-m4 (thumbv7em-none-eabihf)", r"vmul.f32\ts"),
    (f"{CLANG}arm-none-eabihf -mcpu=cortex-m85", "cortex-m85 (thumbv8.1m.main-none-eabihf)", r"vmul.f32\tq"),
    (RISCV, "generic-rv64 (riscv64-unknown-elf, lp64d)", "fmul.s"),
    (f"{RISCV} -march=rv32imac -mabi=ilp32", "generic-rv32 (riscv32-unknown-elf, ilp32)", "__mulsf3"),
    (f"{RISCV} -march=rv32imafc -mabi=ilp32", "generic-rv32 (riscv32-unknown-elf, ilp32)", "fmul.s"),
    (f"{RISCV} -march=rv32imafdc -mabi=ilp32f", "generic-rv32 (riscv32-unknown-elf, ilp32f)", "fmul.s"),
    (f"{CLANG}riscv64-linux-gnu -march=rv64gcv", "generic-rv64 (riscv64-linux-gnu, lp64d)", "vfmul"),
    (f"{RISCV} -march=rv32ec -mabi=ilp32e", "generic-rv32 (riscv32-unknown-elf, ilp32e)", "__mulsf3"),
    (f"{RISCV} -march=rv32imafc_zve32f_zvl128b -mabi=ilp32f", "generic-rv32 (riscv32-unknown-elf, ilp32f)", "vfmul"),
    ("arm-linux-gnueabihf-gcc", "generic (armv7a-linux-gnueabihf)", r"vmul.f32\ts"),
    ("arm-linux-gnueabihf-gcc -mcpu=cortex-a53 -mfpu=neon-vfpv4", "cortex-a53 (armv7a-linux-gnueabihf)", r"f32\tq"),
    (f"{CLANG}armv6-linux-gnueabihf", "arm1136jf-s (armv6-linux-gnueabihf)", r"vmul.f32\ts"),
    (f"{CLANG}armv7a-linux-androideabi21 -mfpu=neon", "generic (armv7a-linux-androideabi)", r"vmul.f32\tq"),
    (f"{ARM} -mcpu=cortex-r5 -mfloat-abi=hard", "cortex-r5 (armv7r-none-eabihf)", r"vmul.f32\ts"),
    (f"{ARM} -mcpu=arm926ej-s", "arm926ej-s (armv5te-none-eabi)", "__aeabi_fmul"),
    (f"{CLANG}aarch64-linux-android", "generic (aarch64-linux-android)", r"fmul\tv"),
    (f"{CLANG}x86_64-unknown-freebsd14", "x86-64 (x86_64-unknown-freebsd)", r"\tmulps"),
    (f"{CLANG}armv7-unknown-freebsd-gnueabihf", "cortex-a8 (armv7a-unknown-freebsd-eabihf)", "vmul.f32"),
    (f"{CLANG}wasm32", "generic (wasm32-unknown-unknown)", "f32.mul"),
    (f"{CLANG}wasm32-wasi -msimd128", "generic (wasm32-wasi)", "f32x4.mul"),
    (f"{CLANG}arm64-apple-macos12", "apple-m1 (aarch64-apple-macosx12.0.0)", "build_version macos, 12"),
    (f"{CLANG}x86_64-windows-gnu -march=haswell", "haswell (x86_64-w64-mingw32)", "vmulps.*ymm"),
    (f"{CLANG}aarch64-pc-windows-msvc", "generic (aarch64-pc-windows-msvc)", r"fmul\tv"),
    ("clang-cl-19 /nologo /arch:AVX2 /Fomain.obj -c -- main.c", "haswell (x86_64-pc-windows-msvc)", "vmulps.*ymm"),
]

REFUSED = [
    (ARM, "Armv4; is -mcpu missing?"),
    (f"{ARM} -mcpu=cortex-m4 -mbig-endian", "little-endian"),
    (f"{ARM} -mcpu=cortex-m99", "cannot ask"),
    (f"{CLANG}i686-linux-gnu", "none of"),
    (f"{CLANG}wasm64", "does not know"),
    (f"{ARM} -mcpu=cortex-m4 -fpic -msingle-pic-base -mpic-register=r10", "-mpic-register=r10"),
    (f"{ARM} -mcpu=cortex-m4 -mfdpic", "-mfdpic"),
    (f"{ARM} -mcpu=cortex-m4 -ffixed-r8", "-ffixed-r8"),
    (f"{CLANG}aarch64-linux-gnu -ffixed-x20", "-ffixed-x20"),
    (f"{RISCV} -ffixed-s11", "-ffixed-s11"),
    ("no-such-compiler", "cannot ask"),
]


class Flags(CommandTest):
    def flags(self, command, status=0):
        return self.execute(AMPC.parent / "ampc-flags", *command.split(), status=status)

    def test_machines(self):
        self.write("flags.txt", "-mcpu=cortex-m55 -mfloat-abi=hard")
        self.write("net.ir", MODEL)
        for command, target, instruction in MACHINES:
            with self.subTest(command):
                words = ["net.ir", *self.flags(command).stdout.split()]
                header = self.ampc(*words, "-o", "/dev/null", "--header", "-").stdout
                self.assertEqual(re.search(r'_TARGET "(.*)"', header)[1], target)
                self.assertRegex(self.ampc(*words, "--emit", "asm").stdout, instruction)

    def test_flags_that_restrict_the_code_are_kept(self):
        for compiler in ARM, f"{CLANG}arm-none-eabi":
            printed = self.flags(f"{compiler} -mcpu=cortex-m4 -ffixed-r9 -mlong-calls -mno-unaligned-access").stdout
            self.assertIn("+strict-align,+reserve-r9,+long-calls", printed)
            self.assertNotIn("strict-align", self.flags(f"{compiler} -mcpu=cortex-m4").stdout)

    def test_the_dot_product_of_x86_is_followed(self):
        self.assertIn("+noavx512vnni", self.flags(f"{CLANG}x86_64-linux -march=cascadelake -mno-avx512vnni").stdout)
        self.assertIn("+avxvnni", self.flags(f"{CLANG}x86_64-linux -mavxvnni").stdout)
        self.assertIn("+noamx-tile", self.flags("x86_64-linux-gnu-gcc -march=sapphirerapids -mno-amx-tile").stdout)
        self.assertNotIn("noamx", self.flags("x86_64-linux-gnu-gcc -march=sapphirerapids").stdout)

    def digits_for(self, command):
        """The object's sections and relocations, and its disassembly."""
        digits = [ROOT / "examples/digits/digits.ir", "--weights", ROOT / "examples/digits/digits.safetensors"]
        self.ampc(*digits, "--precision=fp32", "--threads=2", *self.flags(command).stdout.split(), "-o", "net.o")
        tables = self.execute("arm-none-eabi-readelf", "-SrW", "net.o").stdout
        return tables, self.execute("arm-none-eabi-objdump", "-d", "net.o").stdout

    def test_pure_code_holds_no_data(self):
        self.assertRegex(self.digits_for(f"{ARM} -mcpu=cortex-m0")[1], DATA_IN_CODE)
        for command in [
            f"{ARM} -mcpu=cortex-m0 -mpure-code",
            f"{ARM} -mcpu=cortex-m55 -mfloat-abi=hard -mpure-code",
            f"{CLANG}arm-none-eabihf -mcpu=cortex-m4 -mexecute-only",
        ]:
            with self.subTest(command):
                tables, code = self.digits_for(command)
                self.assertRegex(tables, r"\.text\.net .* AXy ")
                self.assertNotRegex(code, DATA_IN_CODE)

    def test_position_independent_code_has_no_absolute_address(self):
        tables, code = self.digits_for(f"{ARM} -mcpu=cortex-m4")
        self.assertTrue("_ABS" in tables and re.search(r"\br9\b", code))
        for command, is_relative, leaves_r9 in [
            (f"{ARM} -mcpu=cortex-m4 -fpic -msingle-pic-base", True, True),
            (f"{ARM} -mcpu=cortex-m0 -fpie", True, False),
            (f"{CLANG}arm-none-eabihf -mcpu=cortex-m55 -fropi", True, False),
            (f"{CLANG}arm-none-eabihf -mcpu=cortex-m4 -frwpi", False, True),
        ]:
            with self.subTest(command):
                tables, code = self.digits_for(command)
                self.assertEqual("_ABS" not in tables, is_relative)
                self.assertFalse(leaves_r9 and re.search(r"\br9\b", code))
        self.write("net.ir", MODEL)
        self.assert_refused(["net.ir", "--cpu=cortex-m4", "--features=+ropi,+long-calls", "-o", "net.o"], "long-calls")

    def test_this_machine_only_when_asked(self):
        self.assertNotIn("--cpu", self.flags("cc").stdout)
        self.assertIn("--cpu=native", self.flags("cc -march=native").stdout)

    def test_a_whole_command_will_do_and_writes_nothing(self):
        whole = "g++ -std=c++17 -Werror -include no.h -save-temps -MMD -MF main.d -o main.o -c main.cpp"
        self.assertEqual(self.flags(whole).stdout, self.flags("gcc").stdout)
        self.assertEqual(os.listdir(self.folder), [])

    def test_refusals(self):
        for command, phrase in REFUSED:
            with self.subTest(command):
                done = self.flags(command, status=1)
                self.assertIn(phrase, done.stderr)
                self.assertEqual(done.stdout, "")
        self.assertIn("usage", self.flags("", status=2).stderr)
