"""ampc_add_model: its keywords, and the many places in which a project can state its target."""

import json
import re
import shutil

from command import ROOT
from driver.models import DIGITS_FOLDER, DOUBLE
from installed import InstalledTest

BARE_METAL = ["-DCMAKE_SYSTEM_NAME=Generic", "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY"]
ARM_GCC = [*BARE_METAL, "-DCMAKE_C_COMPILER=arm-none-eabi-gcc"]

# The lines before and after a model, each in a folder of its own, in a Release build with -mcpu=cortex-m3.
STATEMENTS = [
    ("", "", "cortex-m3 (thumbv7m-none-eabi)"),
    ("", 'set(CMAKE_C_FLAGS "-mcpu=cortex-m0")', "cortex-m0 (thumbv6m-none-eabi)"),
    ('set(CMAKE_C_FLAGS_RELEASE "-mcpu=cortex-m7 -mfloat-abi=hard")', "", "cortex-m7 (thumbv7em-none-eabihf)"),
    ('set(CMAKE_C_FLAGS_DEBUG "-mcpu=cortex-m7")', "", "cortex-m3 (thumbv7m-none-eabi)"),
    ("add_compile_options(-mcpu=cortex-m33 -mfloat-abi=hard)", "", "cortex-m33 (thumbv8m.main-none-eabihf)"),
    ("add_definitions(-mcpu=cortex-m23)", "", "cortex-m23 (thumbv8m.base-none-eabi)"),
    (
        'add_compile_options("$<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:C>>:SHELL:-mcpu=cortex-m4 -include no.h>")',
        "",
        "cortex-m4 (thumbv7em-none-eabi)",
    ),
    ("", "target_compile_options(@ PRIVATE -mcpu=cortex-m55)", "cortex-m55 (thumbv8.1m.main-none-eabi)"),
    ("", "set_target_properties(@ PROPERTIES COMPILE_FLAGS -mcpu=cortex-m1)", "cortex-m1 (thumbv6m-none-eabi)"),
    (
        "add_library(board INTERFACE)\ntarget_compile_options(board INTERFACE -mcpu=cortex-m4 -mfloat-abi=hard)",
        "target_link_libraries(@ PRIVATE board)",
        "cortex-m4 (thumbv7em-none-eabihf)",
    ),
    (
        "set(CMAKE_C_COMPILER_LAUNCHER false)\nset_directory_properties(PROPERTIES RULE_LAUNCH_COMPILE false)",
        "",
        "cortex-m3 (thumbv7m-none-eabi)",
    ),
]

PARALLEL = r"""
#include "ampc_pool.h"
#include "one.h"
#include "two.h"
int main(void) {
    static _Alignas(ONE_WORKSPACE_ALIGN) char workspace[ONE_WORKSPACE_BYTES + TWO_WORKSPACE_BYTES];
    float x[4] = {1, 2, 3, 4}, y[4], z[4];
    AmpcPool *pool = ampc_pool_create(ONE_THREADS);
    if (one_run_parallel(x, y, workspace, ampc_pool_for, pool)) return 1;
    if (two_run_parallel(y, z, workspace, ampc_pool_for, pool)) return 1;
    ampc_pool_destroy(pool);
    return z[3] != 16;
}
"""


class AddModel(InstalledTest):
    def setUp(self):
        super().setUp()
        self.write("net.ir", DOUBLE)

    def configure(self, lines, *words, language="C", generator="Ninja", status=0):
        opening = f"cmake_minimum_required(VERSION 3.13)\nproject(test {language})\nfind_package(ampc 0.1 REQUIRED)\n"
        self.write("CMakeLists.txt", opening + lines)
        done = self.execute("cmake", "-G", generator, "-B", "build", *words, status=status)
        self.assertNotIn("Warning", done.stderr)
        return " ".join(done.stderr.split())

    def build(self, *words, status=0):
        return self.execute("cmake", "--build", "build", *words, status=status).stdout

    def target_of(self, header):
        return re.search(r'_TARGET "(.*)"', self.read(f"build/{header}"))[1]

    def test_other_systems(self):
        """Only MinGW has its system's headers here, so only it builds the pool and a program."""
        self.write("main.c", PARALLEL)
        clang = "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY -DCMAKE_C_COMPILER=clang"
        program = "add_executable(app main.c)\ntarget_link_libraries(app one two)\n"
        for system, words, want in [
            ("Windows", "-DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc", "x86-64 (x86_64-w64-mingw32)"),
            ("Windows", f"{clang}-cl-19 -DCMAKE_AR=/usr/bin/llvm-lib-19", "x86-64 (x86_64-pc-windows-msvc)"),
            ("Darwin", f"{clang}-19 -DCMAKE_C_COMPILER_TARGET=arm64-apple-macos12", "(aarch64-apple-macosx12.0.0)"),
            ("Generic", f"{clang}-19 -DCMAKE_C_COMPILER_TARGET=wasm32-wasi", "generic (wasm32-wasi)"),
        ]:
            with self.subTest(want):
                shutil.rmtree(self.folder / "build", ignore_errors=True)
                is_whole = "mingw" in words
                models = [f"ampc_add_model({name} MODEL net.ir {'THREADS 2' * is_whole})\n" for name in ("one", "two")]
                self.configure("".join(models) + program * is_whole, f"-DCMAKE_SYSTEM_NAME={system}", *words.split())
                self.build()
                self.assertIn(want, self.target_of("ampc/one/one.h"))

    def test_the_target_comes_from_wherever_the_project_states_it(self):
        for i, (before, after, _) in enumerate(STATEMENTS):
            self.write(
                f"{i}/CMakeLists.txt", f"{before}\nampc_add_model(@ MODEL ../net.ir)\n{after}\n".replace("@", f"n{i}")
            )
        folders = "".join(f"add_subdirectory({i})\n" for i in range(len(STATEMENTS)))
        self.configure(folders, *ARM_GCC, "-DCMAKE_C_FLAGS=-mcpu=cortex-m3", "-DCMAKE_BUILD_TYPE=Release")
        self.build()
        got = [self.target_of(f"{i}/ampc/n{i}/n{i}.h") for i in range(len(STATEMENTS))]
        self.assertEqual(got, [want for _, _, want in STATEMENTS])

    def test_clangs_target(self):
        clang = ["-DCMAKE_C_COMPILER=clang-19", "-DCMAKE_C_COMPILER_TARGET=riscv32-unknown-elf"]
        self.configure("ampc_add_model(net MODEL net.ir)", *BARE_METAL, *clang, "-DCMAKE_C_FLAGS=-march=rv32imafc")
        self.build()
        self.assertEqual(self.target_of("ampc/net/net.h"), "generic-rv32 (riscv32-unknown-elf, ilp32f)")

    def test_no_cpu_is_an_error_and_new_flags_rebuild(self):
        model = "ampc_add_model(net MODEL net.ir THREADS 2 REPORT reports/net.json WEIGHTS_OUT image/net.weights)"
        self.configure(model, *ARM_GCC, generator="Unix Makefiles")
        self.assertIn("is -mcpu missing", self.execute("make", "-C", "build", status=2).stderr)
        for cpu in "cortex-m4", "cortex-m7":
            self.configure(model, f"-DCMAKE_C_FLAGS=-mcpu={cpu}", generator="Unix Makefiles")
            self.build()
            self.assertEqual(self.target_of("ampc/net/net.h"), f"{cpu} (thumbv7em-none-eabi)")

    def test_each_configuration_has_its_own_object(self):
        flags = [*ARM_GCC, "-DCMAKE_C_FLAGS_DEBUG=-mcpu=cortex-m3", "-DCMAKE_C_FLAGS_RELEASE=-mcpu=cortex-m4"]
        self.configure("ampc_add_model(net MODEL net.ir)", *flags, generator="Ninja Multi-Config")
        for configuration, cpu in ("Debug", "cortex-m3"), ("Release", "cortex-m4"):
            self.build("--config", configuration)
            self.assertIn(cpu, self.target_of(f"ampc/net/{configuration}/net.h"))
        self.assertIn("no work to do", self.build("--config", "Debug"))

    def test_a_cpp_project_gets_its_compilers_baseline(self):
        self.write("main.cpp", '#include "my-net.h"\nint main() { return my_net_run(0, 0, 0) != MY_NET_NULL_POINTER; }')
        lines = "set(CMAKE_CXX_STANDARD 17)\nampc_add_model(my-net MODEL net.ir)\nadd_executable(app main.cpp)\n"
        self.configure(lines + "target_link_libraries(app my-net)", language="CXX")
        self.build()
        self.execute("build/app")
        self.assertRegex(self.target_of("ampc/my-net/my-net.h"), r"^(x86-64|generic) ")

    def test_several_cpus_replace_the_compilers(self):
        compiler = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc"]
        self.configure(
            "ampc_add_model(net MODEL net.ir CPU cortex-a72 neoverse-n2)", *compiler, "-DCMAKE_C_FLAGS=-mcpu=cortex-a53"
        )
        self.build()
        self.assertEqual(self.target_of("ampc/net/net.h"), "neoverse-n2, cortex-a72 (aarch64-linux-gnu)")

    def test_threads_bring_the_pool_and_the_library_links(self):
        self.write("main.c", PARALLEL)
        shutil.copy(ROOT / "examples/library/least_ram.c", self.folder)
        self.configure("""
            set(CMAKE_C_STANDARD 99)
            ampc_add_model(one MODEL net.ir THREADS 2)
            ampc_add_model(two MODEL net.ir THREADS 3)
            add_executable(app main.c)
            target_link_libraries(app one two)
            add_executable(least_ram least_ram.c)
            target_link_libraries(least_ram ampc::libampc)""")
        self.build()
        self.execute("build/app")
        self.assertIn("cortex-m4", self.execute("build/least_ram", "net.ir").stdout)

    def test_offloading_brings_the_glue_and_the_library(self):
        shutil.copytree(DIGITS_FOLDER, self.folder, dirs_exist_ok=True)
        self.write("main.c", self.read("main.c").replace("main(void) {", "main(void) { if (digits_init()) return 1;"))
        self.configure("""
            ampc_add_model(digits MODEL digits.ir WEIGHTS digits.safetensors PRECISION fp32 OFFLOAD dnnl THREADS 2)
            add_executable(app main.c)
            target_link_libraries(app digits)""")
        self.build()
        self.assertIn("dnnl_primitive_execute", self.execute("nm", "-u", "build/app").stdout)
        self.assert_reads_digits(self.execute("build/app").stdout)

    def test_keywords_are_options(self):
        shutil.copytree(DIGITS_FOLDER, self.folder / "my digits")
        self.write("epoch=3.json", '{"version": 1}')
        self.configure("""
            add_custom_command(OUTPUT made.ir COMMAND cp "${CMAKE_SOURCE_DIR}/my digits/digits.ir" made.ir)
            ampc_add_model(net MODEL ${CMAKE_BINARY_DIR}/made.ir WEIGHTS "my digits/digits.safetensors" NAME other
                POLICY epoch=3.json INPUT "my digits/samples.safetensors" SHAPE image=1,1,8,8 PRECISION fp16 NARROW_IO
                REPRODUCIBLE MAX_RAM 64K MAX_FLASH 1M MAX_ERROR 0.5 REPORT net.json OPTIONS --convolution direct)""")
        self.build()
        report = json.loads(self.read("build/net.json"))
        self.assertEqual(report["precision"], "fp16")
        self.assertCountEqual(report["budgets"].values(), [65536, 1 << 20, 0.5])
        self.assertIn("int other_run(const uint16_t *image", self.read("build/ampc/net/net.h"))
        self.assertIn("no work to do", self.build())

    def test_every_option_that_shapes_a_model_has_a_documented_keyword(self):
        source = (ROOT / "packaging/cmake/ampc-add-model.cmake").read_text()
        keywords = " ".join(re.findall(r"set\((?:switches|singles|lists) ([^)]*)\)", source)).split()
        options = set(re.findall(r"^  --([a-z-]+)", self.ampc("--help").stdout, re.MULTILINE))
        toolchains = {"target", "cpu", "features", "float-abi", "imitate"}
        others = {"header", "emit", "depfile", "json", "repeats", "version"}
        spelled = {keyword.lower().replace("_", "-") for keyword in keywords}
        self.assertLessEqual(options - toolchains - others, spelled)
        for keyword in keywords:
            self.assertIn(f"`{keyword}", (ROOT / "docs/build-systems.md").read_text())

    def test_mistakes_are_named(self):
        for call, phrase in (
            ("ampc_add_model(net net.ir)", "does not know: net.ir"),
            ("ampc_add_model(net MODEL net.ir PRECISON fp16)", "does not know: PRECISON;fp16"),
            ("ampc_add_model(net MODEL net.ir MAX_RAM)", "needs a value after MAX_RAM"),
            ("ampc_add_model(net PRECISION fp16)", "needs MODEL"),
            ("ampc_add_model(net MODEL net.ir)", "needs C or CXX"),
            ("find_package(ampc 99 REQUIRED)", 'requested version "99"'),
        ):
            self.assertIn(phrase, self.configure(call, language="NONE", status=1))
