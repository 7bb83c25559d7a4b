"""The Bazel rule and its example, with conda-forge's Bazel 7. It needs micromamba.

Bazel's own registry is not used. The modules that Bazel asks for are empty stand-ins, but for `platforms`, which it
carries, and rules_cc, which under Bazel 7 only hands on what is built in."""

import json
import re
import shutil
import zipfile

import manual
from digits import write_onnx
from installed import InstalledTest

RULES_CC = {
    "BUILD": "",
    "common/BUILD": "",
    "cc_binary.bzl": "cc_binary = native.cc_binary",
    "cc_library.bzl": "cc_library = native.cc_library",
    "defs.bzl": "cc_toolchain = native.cc_toolchain\ncc_toolchain_suite = native.cc_toolchain_suite\n"
    "cc_library = native.cc_library\ncc_binary = native.cc_binary",
    "common/builtin.bzl": "builtin = cc_common",
    "common/cc_common.bzl": 'load(":builtin.bzl", "builtin")\ncc_common = builtin',
    "find_cc_toolchain.bzl": 'load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", '
    '"use_cpp_toolchain")\n'
    "find_cc_toolchain = find_cpp_toolchain\nuse_cc_toolchain = use_cpp_toolchain",
}
MODULES = {"platforms": 'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")'}
MORE_RULES = """
ampc_model(name = "tuned", model = "my net.onnx", data = ["data.bin"], copts = ["-march=haswell"],
           report = "tuned.json", weights_out = "tuned.weights", options = ["--precision=fp16"])
"""


class Bazel(InstalledTest):
    def write_stand_ins(self, program):
        with zipfile.ZipFile(program) as archive:
            names = re.findall(r'bazel_dep\(name = "(\w+)"', archive.read("embedded_tools/MODULE.bazel").decode())
            archive.extractall(self.folder, [name for name in archive.namelist() if name.startswith("platforms/")])
        # Bazel's helpers find conda's libraries only from this folder.
        settings = [
            f"startup --batch --output_user_root={program.parent.parent}/share/bazel",
            f"common --noenable_workspace --registry={self.folder.as_uri()}",
            "build --noincompatible_sandbox_hermetic_tmp",
        ]  # which would hide the installation
        for name in names:
            self.write(f"{name}/MODULE.bazel", f'module(name = "{name}")\n{MODULES.get(name, "")}')
            settings.append(f"common --override_module={name}={self.folder / name}")
        for name, text in RULES_CC.items():
            self.write(f"rules_cc/cc/{name}", text)
        self.write(".bazelrc", "\n".join(settings))

    def test_the_example_runs_and_follows_its_files_and_flags(self):
        conda = self.folder / "conda"
        self.execute(
            "micromamba",
            "create",
            "--yes",
            "--prefix",
            conda,
            "--override-channels",
            "--channel=conda-forge",
            "bazel=7",
            env=None,
        )
        self.write_stand_ins(conda / "bin/bazel-real")
        (self.folder / "bazel").symlink_to(conda / "bin/bazel-real")  # conda's wrapper splits arguments at spaces
        self.environment = {
            "PATH": f"{self.folder}:{self.environment['PATH']}",
            "HOME": str(self.folder),
            "JAVA_HOME": f"{conda}/lib/jvm",
        }
        shutil.copytree(self.prefix / "share/doc/ampc/examples", self.folder / "examples")
        script = manual.script_of("packaging/bazel_test")
        self.assert_reads_digits(self.execute("bash", "-ec", script).stdout)
        built = self.folder / "examples/bazel/bazel-bin"
        self.assertIn('"x86-64 (', (built / "ampc/digits/digits.h").read_text())

        (snippet,) = manual.snippets("docs/build-systems.md", "starlark")
        self.write("examples/bazel/manual/BUILD.bazel", snippet)
        write_onnx(self.folder / "examples/bazel/manual/net.onnx")
        self.write("examples/bazel/BUILD.bazel", self.read("examples/bazel/BUILD.bazel") + MORE_RULES)
        write_onnx(self.folder / "examples/bazel/my net.onnx", "data.bin")
        self.execute("bash", "-ec", script.replace("run //:classify", "build //... --copt=-march=x86-64-v2"))
        self.assertIn('"x86-64-v2 (', (built / "ampc/digits/digits.h").read_text())
        self.assertIn("int net_run(", (built / "manual/ampc/net/net.h").read_text())
        report = json.loads((built / "tuned.json").read_text())
        self.assertEqual((report["target"]["cpu"], report["precision"]), ("haswell", "fp16"))
        self.assertEqual((built / "tuned.weights").stat().st_size, report["weight_bytes"])
