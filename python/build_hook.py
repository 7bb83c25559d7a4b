"""What Hatch runs to put the compiler into the wheel.

The wheel's data is the tree that `meson install` makes, and pip unpacks that into the environment's own prefix. So the
command starts without Python, and CMake and `man` find their files from the PATH. LLVM and the C++ library are linked
into libampc, which exports none of their symbols. Each other library but the C library's is copied in, under a name of
its own, so that it never stands in for another package's copy.
"""

import os
import platform
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# `pip install --target` would drop a folder called lib.
MESON_OPTIONS = ["-Dwheel=true", "-Dtests=false", "-Ddebug=false", "-Dprefix=/prefix", "-Dlibdir=libexec",
                 "-Dpkgconfig.relocatable=true"]
# libgcc_s is counted in, since the C library loads it too, and a process must have only one.
C_LIBRARY = re.compile(r"(libc|libm|libdl|librt|libpthread|libgcc_s|ld-linux.*)\.so")


def output_of(*words: str | Path) -> str:
    return subprocess.check_output(words, text=True, env={**os.environ, "LC_ALL": "C"})


def install(source: Path, folder: Path) -> Path:
    """Returns the prefix."""
    shutil.rmtree(folder, ignore_errors=True)  # it names the tools of an earlier build's environment, which is gone
    options = shlex.split(os.environ.get("AMPC_MESON_OPTIONS", ""))
    subprocess.run(["meson", "setup", folder, source, *MESON_OPTIONS, *options], check=True)
    subprocess.run(["meson", "install", "-C", folder, "--strip", "--destdir", folder / "installed"], check=True)
    return folder / "installed/prefix"


def copy_libraries(library: Path) -> tuple[list[Path], list[Path]]:
    """Returns the originals and the copies."""
    found = re.findall(r"^\s*(\S+) => (/.*) \(0x", output_of("ldd", library), re.MULTILINE)
    originals = {name: Path(path) for name, path in found if not C_LIBRARY.match(name)}
    copies = {name: library.parent / "ampc" / name.replace(".so", "-ampc.so", 1) for name in originals}
    for name, copy in copies.items():
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(originals[name], copy)
        output_of("patchelf", "--set-soname", copy.name, copy)
        output_of("patchelf", "--set-rpath", "$ORIGIN", copy)
    renamings = [word for name, copy in copies.items() for word in ("--replace-needed", name, copy.name)]
    for file in library, *copies.values():
        output_of("patchelf", *renamings, file)
    return list(originals.values()), list(copies.values())


def linked_archives(folder: Path) -> list[Path]:
    """The C++ library's and one of LLVM's, from the list that meson.build has the linker write."""
    paths = re.findall(r"/\S+/lib(?:LLVMCore|stdc\+\+)\.a", (folder / "linked.d").read_text())
    return [Path(path) for path in set(paths)]


def notices(libraries: list[Path]) -> dict[str, Path]:
    """By name, the copyright file of each library's Debian package, and the licences that those refer to.
    There are none unless every library came from such a package."""
    patterns = [f"*{str(path.resolve()).removeprefix('/usr')}" for path in libraries]  # dpkg may know it as /lib/...
    try:
        packages = set(re.findall(r"^([^\s:]+):", output_of("dpkg-query", "--search", *patterns), re.MULTILINE))
        files = {f"{package}.txt": Path("/usr/share/doc", package, "copyright") for package in packages}
        texts = "".join(file.read_text(encoding="utf-8") for file in files.values())
    except (FileNotFoundError, subprocess.CalledProcessError):
        return {}
    for name in re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", texts):
        files[f"common-licenses/{name}"] = Path("/usr/share/common-licenses", name)
    return files


def manylinux_tag(files: list[Path]) -> str:
    """Names the oldest glibc that has every symbol that the files use."""
    versions = re.findall(r"\bGLIBC_2\.(\d+)", output_of("objdump", "--private-headers", *files))
    return f"manylinux_2_{max(map(int, versions))}"


class Hook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder = Path(self.root, "build-wheel")
        prefix = install(Path(self.root), folder)
        library = prefix / "libexec/libampc.so"
        originals, copies = copy_libraries(library)
        build_data["shared_data"] = {str(path): path.name for path in prefix.iterdir()}
        build_data["pure_python"] = False
        found = notices(originals + linked_archives(folder))
        build_data["extra_metadata"] = {str(path): f"notices/{name}" for name, path in found.items()}
        # Without the notices a wheel is only for the machine that built it, and package indexes refuse this tag.
        system = manylinux_tag([prefix / "bin/ampc", library, *copies]) if found else "linux"
        build_data["tag"] = f"py3-none-{system}_{platform.machine()}"
