"""Usage: configure.py PRJ_CONF MODULE...
Reads each module's description and Kconfig with the parsers that Zephyr uses, and writes the result for CMake and C."""

import sys
from pathlib import Path

import kconfiglib
import yaml

KERNEL = """
config CPU_HAS_FPU
	def_bool y
config FPU
	bool "FPU"
	depends on CPU_HAS_FPU
config FPU_SHARING
	bool "FPU sharing"
	depends on FPU
config FP16_ALT
	bool "Arm's other format of __fp16"
config MAIN_STACK_SIZE
	int "Stack"
	default 1024
"""

builds = {Path(name): yaml.safe_load(Path(name, "zephyr/module.yml").read_text())["build"] for name in sys.argv[2:]}
sources = "".join(f'source "{module / build["kconfig"]}"\n' for module, build in builds.items())
Path("Kconfig").write_text(KERNEL + sources)
configuration = kconfiglib.Kconfig()
configuration.warn_assign_undef = True
configuration.load_config(sys.argv[1])
configuration.write_autoconf("autoconf.h")
lines = [f"set(CONFIG_{symbol.name} [[{symbol.str_value}]])" for symbol in configuration.unique_defined_syms]
lines += [f"list(APPEND module_folders [[{module / build['cmake']}]])" for module, build in builds.items()]
Path("configuration.cmake").write_text("\n".join(lines))
sys.exit(bool(configuration.warnings))
