"""The tests of code generation, in a build against the newest LLVM and oneDNN of conda-forge. It needs micromamba."""

import os
import re

from command import ROOT, CommandTest


class NewLibraries(CommandTest):
    def test_the_newest_llvm_and_onednn(self):
        prefix = self.folder / "conda"
        self.execute("micromamba", "create", "--yes", "--prefix", prefix, "--override-channels",
                     "--channel=conda-forge", "llvmdev>19", "onednn>=3")
        # For the build, and for the tests that compile the glue themselves.
        paths = {"C_INCLUDE_PATH": prefix / "include", "LIBRARY_PATH": prefix / "lib", "LD_RUN_PATH": prefix / "lib"}
        options = {"env": {**os.environ, **paths}, "timeout": 3000}
        self.execute("meson", "setup", "build", ROOT, f"-Dllvm_config={prefix}/bin/llvm-config", "-Dwerror=true",
                     "-Doptimization=1", "-Ddebug=false", **options)
        listed = self.execute("meson", "test", "-C", "build", "--list", "--no-suite=slow", **options).stdout
        names = re.findall(r" ((?:codegen|amx|properties)/\w+)$", listed, re.MULTILINE)
        self.assertIn("codegen/offload_test", names)
        self.execute("meson", "test", "-C", "build", "--print-errorlogs", *names, **options)
        linked = self.execute("ldd", "build/ampc", "build/packaging/ampc-dnnl.so").stdout
        self.assertRegex(linked, rf"(?s){prefix}/lib/libLLVM.*{prefix}/lib/libdnnl")
