"""The base of tests that use ampc as installed, and what they ask of the digit classifier."""

import os
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile

from command import AMPC, ROOT, CommandTest

sys.path.append(str(ROOT / "benchmarks"))
from boards import BOARDS  # noqa: E402


class DigitsTest(CommandTest):
    def assert_reads_digits(self, printed):
        self.assertGreaterEqual(int(re.search(r"(\d+) of 200 held-out digits are right", printed)[1]), 194)

    def clone(self):
        """Clones the files as they are now, committed or not."""
        for name in self.execute("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).stdout.split("\0"):
            if (ROOT / name).is_file():
                shutil.copymode(ROOT / name, self.write(f"origin/{name}", (ROOT / name).read_bytes()))
        git = ["git", "-C", "origin", "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for words in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]:
            self.execute(*git, *words)
        self.execute("git", "clone", (self.folder / "origin").as_uri(), "my clone")

    def run_firmware(self, image, board="m4"):
        (self.folder / "firmware.elf").write_bytes((self.folder / image).read_bytes())
        return BOARDS[board].run(self.folder)


class InstalledTest(DigitsTest):
    """The build under test is installed, away from its configured prefix and under a name with a space. Commands find
    it on the PATH."""

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="ampc installed ")
        cls.addClassCleanup(folder.cleanup)
        cls.root = pathlib.Path(folder.name)
        install = ["meson", "install", "--no-rebuild", "--quiet", "-C", AMPC.parent, "--destdir", cls.root]
        subprocess.run(install, check=True)
        cls.prefix = next(cls.root.glob("**/bin/ampc")).parent.parent
        cls.environment = {"PATH": f"{cls.prefix}/bin:{os.environ['PATH']}", "LC_ALL": "C.UTF-8"}

    def execute(self, *words, **options):
        return super().execute(*words, **{"env": self.environment, **options})
