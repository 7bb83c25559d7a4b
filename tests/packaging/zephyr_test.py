"""The Zephyr module and its example, against the stand-in for Zephyr in zephyr/."""

import shutil

import manual
from command import ROOT
from installed import InstalledTest


class Zephyr(InstalledTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(self.prefix / "share/doc/ampc/examples", self.folder / "examples")
        self.environment = {**self.environment, "ZEPHYR_BASE": str(ROOT / "tests/packaging/zephyr")}

    def build(self, settings=None, status=0, target="run"):
        if settings:
            self.write("examples/zephyr/prj.conf", "\n".join(settings))
        script = manual.script_of("packaging/zephyr_test").replace("--target run", f"--target {target}")
        done = self.execute("bash", "-ec", script, status=status, input="")
        return done.stdout + done.stderr

    def test_the_example_is_compiled_for_the_board_and_runs(self):
        self.assert_reads_digits(self.build())
        self.assertIn('"cortex-m55 (thumbv8.1m.main-none-eabihf)"', self.read("build-zephyr/ampc/digits/digits.h"))

    def test_kconfig_reaches_the_model(self):
        settings = ["CONFIG_AMPC=y", 'CONFIG_AMPC_OPTIONS="--max-flash 1K"']
        self.assertRegex(self.build(settings, status=2), "error: .*flash")

    def test_a_board_without_an_fpu_links_libgcc_after_the_model(self):
        settings = ["CONFIG_AMPC=y", "CONFIG_FPU=n", "CONFIG_FP16_ALT=y", "CONFIG_MAIN_STACK_SIZE=2048"]
        self.build(settings, target="zephyr.elf")
        self.assertIn('"cortex-m55 (thumbv8.1m.main-none-eabi)"', self.read("build-zephyr/ampc/digits/digits.h"))

    def test_the_module_must_be_turned_on(self):
        self.assertIn("needs CONFIG_AMPC=y", self.build(["CONFIG_FPU=y"], status=1))
