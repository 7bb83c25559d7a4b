"""--cpu takes every name and suffix that the installed GCCs list, and gives it no instruction that GCC does not."""

import re

from command import AMPC, CommandTest

# Each of LLVM's features that ampc may use, with a pattern for the macro by which GCC says that it has it.
X86_64_NAMES = "sse3 ssse3 sse4.1 sse4.2 avx avx2 fma f16c lzcnt bmi bmi2 avx512f avx512bw avx512vl avx512vnni avxvnni"
X86_64 = {name: f"__{name.upper().replace('.', '_')}__" for name in X86_64_NAMES.split()}
AARCH64 = {"neon": "__ARM_NEON ", "dotprod": "FEATURE_DOTPROD", "i8mm": "MATMUL_INT8", "bf16": "BF16_VECTOR"}
ARM = {"vfp2sp": "__ARM_FP ", "vfp4d16sp": "FEATURE_FMA", "neon": "__ARM_NEON ", "mve": "FEATURE_MVE",
       "hwdiv-arm": "FEATURE_IDIV", "dsp": "FEATURE_DSP", "thumb2": "ISA_THUMB 2"}  # fmt: skip
RISC_V = {name: f"__riscv_{name} " for name in (*"mafdcv", "zba", "zbb", "zbs")}

# By their makers' manuals Kunpeng 920 has the dot product and Cortex-A5 has VFPv4. To GCC, armv7 alone is what the
# profiles A, R and M have in common; to ampc and Clang it is Armv7-A.
UNDERSTATED = {("tsv110", "dotprod"), ("cortex-a5", "vfp4d16sp"), ("armv7", "dsp")}

# GCC prints no list for RISC-V. So these are listed here, and each of them is tried on GCC too.
RISC_V_CORES = "e20 e21 e24 e31 e34 e76 s21 s51 s54 s76 u54 u74"
RISC_V_EXTENSIONS = """zicsr zifencei zba zbb zbc zbs zbkb zbkc zbkx zk zkn zknd zkne zknh zkr zks zksed zksh zkt
    zve32x zve32f zve64x zve64f zve64d"""


class CpuNamesTest(CommandTest):
    STRIDE = 8  # GCC is asked about one name in so many; every_cpu_name_test.py asks about all

    def listed(self, compiler, flag):
        """What the compiler offers in place of a word that it does not know."""
        message = self.execute(compiler, f"{flag}?", "-E", "-x", "c", "/dev/null", status=1).stderr
        offer = re.search(r"valid .*are: ([^;\n]*)", message)
        return [word for word in offer[1].split() if word != "native"] if offer else []

    def check(self, triple, features, commands):
        """The last word of each of the compiler's commands names the CPU. Returns the features of each."""
        names = [command.split("=")[-1] for command in commands]
        done = self.execute(AMPC.parent / "tests/codegen/resolve", triple, *features, input="\n".join(names))
        self.assertEqual(done.stderr, "")
        found = dict(zip(names, map(str.split, done.stdout.splitlines()), strict=True))
        self.assertEqual([name for name in names if "refused" in found[name]], [])
        surplus = []
        for name, command in list(zip(names, commands, strict=True))[:: self.STRIDE]:
            macros = self.execute(*command.split(), "-w", "-E", "-dM", "-x", "c", "/dev/null").stdout
            surplus += [(name.split("+")[0], feature) for feature in found[name] if features[feature] not in macros]
        self.assertEqual(sorted(set(surplus) - UNDERSTATED), [])
        return found

    def test_x86_64(self):
        compiler = "x86_64-linux-gnu-gcc"
        found = self.check("x86_64", X86_64, [f"{compiler} -march={name}" for name in self.listed(compiler, "-march=")])
        self.assertEqual(found["nano-x4"], ["sse3", "ssse3", "sse4.1"])

    def test_aarch64(self):
        compiler = "aarch64-linux-gnu-gcc"
        flags = [flag + name for flag in ("-march=", "-mcpu=") for name in self.listed(compiler, flag)]
        for suffix in self.listed(compiler, "-march=armv8-a+"):
            flags += [f"-march=armv8.2-a+{suffix}", f"-march=armv8.6-a+no{suffix}"]
        flags.remove("-march=armv8.6-a+nofp")  # a network needs the FPU
        found = self.check("aarch64", AARCH64, [f"{compiler} {flag}" for flag in flags])
        self.assertEqual(found["armv8.6-a"], list(AARCH64))

    def test_arm(self):
        compiler, flags, tried = "arm-none-eabi-gcc", [], []
        for flag in "-march=", "-mcpu=":
            for name in self.listed(compiler, flag):
                flags.append(flag + name)
                suffixes = self.listed(compiler, f"{flag}{name}+")
                if self.STRIDE == 1 or suffixes not in tried:  # many names share one list
                    flags += [f"{flag}{name}+{suffix}" for suffix in suffixes]
                    tried.append(suffixes)
        found = self.check("arm-none-eabi", ARM, [f"{compiler} -mfloat-abi=softfp {flag}" for flag in flags])
        self.assertLessEqual({"neon", "vfp4d16sp"}, set(found["armv7-a+neon-vfpv4"]))
        self.assertIn("mve", found["armv8.1-m.main+mve.fp"])

    def test_risc_v(self):
        compiler, flags = "riscv64-unknown-elf-gcc", [f"-mcpu=sifive-{core}" for core in RISC_V_CORES.split()]
        flags += [f"-march=rv32imac_{name}" for name in RISC_V_EXTENSIONS.split()]
        flags += [f"-march=rv64gcv_zvl{1 << power}b" for power in range(5, 17)]
        flags += [f"-march={name}" for name in ("rv32i2p1_m2p0", "rv32i2m2a2_zba1p0", "rv64g")]
        commands = [f"{compiler} -mabi={'ilp32' if re.search('rv32|-e', flag) else 'lp64'} {flag}" for flag in flags]
        found = self.check("riscv64-unknown-elf", RISC_V, commands)
        self.assertEqual(found["rv32i2m2a2_zba1p0"], ["m", "a", "zba"])
