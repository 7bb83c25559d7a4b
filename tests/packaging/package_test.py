"""From a clone of the project to an installation and a .deb, which both work once the clone is gone.
One unoptimized build serves both."""

import os
import shutil

from command import ROOT
from installed import DigitsTest


class Package(DigitsTest):
    def check_installation(self, prefix, **variables):
        library = next(prefix.glob("lib*/**/libampc.so")).parent
        environment = {
            "PATH": f"{prefix}/bin:{os.environ['PATH']}",
            "PKG_CONFIG_PATH": library / "pkgconfig",
            "LD_LIBRARY_PATH": library,
            **variables,
        }
        script = """
            cmake -S cmake -B build && cmake --build build && build/classify
            cc library/least_ram.c $(pkg-config --cflags --libs ampc) -o least_ram
            ./least_ram digits/digits.ir digits/digits.safetensors
            ampc digits/digits.ir --weights digits/digits.safetensors --precision fp32 --offload dnnl -o net.o
            ampc bench digits/digits.ir --weights digits/digits.safetensors --precision fp32 --offload dnnl --repeats 1
            cc -shared -Wl,--no-undefined net.o $(pkg-config --libs-only-L ampc) -lampc_dnnl -ldnnl -o net.so
            cc -c "$(pkg-config --variable=runtime_stub ampc)/ampc_pool.c" """
        printed = self.execute("sh", "-ec", script, cwd=prefix / "share/doc/ampc/examples", env=environment).stdout
        self.assert_reads_digits(printed)
        self.assertIn("digits: cortex-m4", printed)

    def test_the_installation_and_the_package_outlive_the_clone(self):
        self.clone()
        package = self.execute("my clone/scripts/package", "-Doptimization=0").stdout.strip()
        self.execute("dpkg-deb", "--extract", package, "unpacked")
        self.assertRegex(self.execute("dpkg-deb", "--field", package, "Depends").stdout, "libc6.*libllvm19")
        for line in self.execute("dpkg-deb", "--contents", package).stdout.splitlines():
            self.assertRegex(line, r"^(l.{9}|.rw.r-.r-.) root/root .* \./(usr/|$)")

        self.execute("meson", "configure", "my clone/build-package", f"-Dprefix={self.folder}/prefix")
        self.execute("meson", "install", "-C", "my clone/build-package")
        shutil.rmtree(self.folder / "my clone")
        shutil.rmtree(self.folder / "origin")

        self.check_installation(self.folder / "prefix")
        self.check_installation(self.folder / "unpacked/usr", PKG_CONFIG_SYSROOT_DIR=self.folder / "unpacked")

    def test_without_apt_the_demo_says_what_to_install(self):
        for name in "cat", "dirname":
            (self.folder / name).symlink_to(shutil.which(name))
        environment = {"PATH": self.folder, "AMPC_BUILD": self.folder / "build"}
        advice = self.execute(ROOT / "scripts/demo", env=environment, status=1).stderr
        self.assertRegex(advice, r"(?s)llvm-19-dev.*LLVM 19 or later.*dnf install.* llvm-devel")
