"""Includes between folders point one way, as the table in docs/architecture.md says."""

import posixpath
import re
import unittest

from command import ROOT

BASE = ["support/", "ir/"]
INTERFACE = ["codegen/codegen.h", "codegen/status.h"]  # the options that stages read, and the facts that they give

# What the files of a folder may include besides each other. A file goes by the longest folder that it lies in.
ALLOWED = {
    "support/": [],
    "ir/": ["support/"],
    "frontend/": BASE,
    "amp/": BASE,
    "codegen/targets/": [*BASE, "codegen/emit/machine.h"],  # which asks LLVM what a CPU has
    "codegen/kernels/": [*BASE, "codegen/status.h"],
    "codegen/schedules/": [*BASE, *INTERFACE, "codegen/targets/", "codegen/kernels/"],
    "codegen/plan/": [*BASE, *INTERFACE, "codegen/kernels/", "codegen/schedules/"],
    "codegen/emit/": [*BASE, *INTERFACE, "codegen/targets/", "llvm-c/", "llvm/Config/"],
    "codegen/emitters/": [*BASE, *INTERFACE, "codegen/targets/", "codegen/kernels/", "codegen/schedules/",
                          "codegen/plan/", "codegen/emit/", "runtime_stub/ampc_dnnl.h"],
    "codegen/search/": [*BASE, *INTERFACE, "codegen/kernels/", "codegen/schedules/", "codegen/plan/",
                        "codegen/targets/cache.h", "codegen/emitters/entry.h"],
    "codegen/": [*BASE, "codegen/targets/", "codegen/kernels/", "codegen/schedules/", "codegen/plan/",
                 "codegen/search/", "codegen/emitters/adapter.h", "codegen/emitters/peak.h"],
    "driver/": [*BASE, "frontend/", "amp/", *INTERFACE, "codegen/targets/", "codegen/emit/jit.h", "runtime_stub/"],
    "driver/cli/": ["driver/ampc.h"],  # the command is a client of the library like any other
    "packaging/": ["driver/ampc.h"],
    "runtime_stub/": [],
}
INCLUDE = re.compile(r'^\s*#\s*include\s*(?:"([^"]+)"|<(llvm[^>]*)>)', re.MULTILINE)


def folder_of(path):
    return max((folder for folder in ALLOWED if path.startswith(folder)), key=len, default=None)


def wrong_includes(path, text):
    """A name is a path from the root, or else from the including file's own folder."""
    own = folder_of(path)
    wrong = []
    for quoted, llvm in INCLUDE.findall(text):
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(path), quoted))
        name = llvm or (quoted if folder_of(quoted) else beside)
        if folder_of(name) != own and not name.startswith(tuple(ALLOWED[own])):
            wrong.append(f"{path} includes {name}")
    return wrong


class IncludesTest(unittest.TestCase):
    def test_every_include_points_the_right_way(self):
        tops = {folder.split("/")[0] for folder in ALLOWED}
        paths = [path for top in tops for path in (ROOT / top).rglob("*.[ch]")]
        self.assertGreater(len(paths), 200)
        self.assertEqual([wrong for path in sorted(paths) for wrong in
                          wrong_includes(path.relative_to(ROOT).as_posix(), path.read_text(encoding="utf-8"))], [])

    def test_every_stage_has_a_row(self):
        folders = {f"codegen/{path.name}/" for path in (ROOT / "codegen").iterdir() if path.is_dir()}
        self.assertLessEqual(folders, set(ALLOWED))

    def test_an_include_against_the_flow_is_found(self):
        for path, include in [("codegen/kernels/fuse.c", '"codegen/targets/target.h"'),
                              ("codegen/kernels/fuse.c", '"codegen/codegen.h"'),
                              ("codegen/schedules/pack.c", '"../plan/plan.h"'),
                              ("codegen/emitters/map.c", "<llvm-c/Core.h>"),
                              ("frontend/onnx/read.c", '"amp/rewrite.h"'),
                              ("driver/build.c", '"codegen/plan/plan.h"')]:
            with self.subTest(path=path, include=include):
                self.assertEqual(len(wrong_includes(path, f"#include {include}\n")), 1)
