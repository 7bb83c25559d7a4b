"""Usage: corpus.py CHECKER [WORD...]

Runs an acceptance corpus's check.py with the rows of codegen/platforms.py among its boards.
"""

import pathlib
import re
import sys

from codegen.platforms import PLATFORMS

sys.path.insert(0, str(pathlib.Path(sys.argv.pop(1)).parent))
import check  # noqa: E402

# What an object may refer to all the same: WebAssembly's linker has the first two, and 32-bit Arm's libgcc the rest.
ALLOWED = r".* (__stack_pointer|__indirect_function_table|__aeabi_(?!mem)\w+)\n"
run_as_given = check.run


def run(command, *rest):
    """Inspects objects with LLVM's tools, which read every format."""
    if command[0] not in ("nm", "size"):
        return run_as_given(command, *rest)
    done = run_as_given([f"llvm-{command[0]}-19", *command[1:]], *rest)
    done.stdout = re.sub(ALLOWED, "", done.stdout)
    return done


check.BOARDS.update(PLATFORMS)
check.run = run
sys.exit(check.main())
