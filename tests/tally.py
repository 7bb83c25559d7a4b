"""Prints how many single tests passed and failed, given Meson's logs, which count only programs."""

import json
import pathlib
import re
import sys


def count(program):
    """The tests that a Check or unittest program passed and failed. Any other program counts as one."""
    printed = program.get("stdout", "") + program.get("stderr", "")
    ran = sum(map(int, re.findall(r"^(?:\d+%: Checks:|Ran) (\d+)", printed, re.MULTILINE))) or 1
    if program["result"] == "OK":
        return ran - sum(map(int, re.findall(r"\bskipped=(\d+)", printed))), 0
    failed = sum(map(int, re.findall(r"\b(?:Failures: |Errors: |failures=|errors=)(\d+)", printed))) or 1
    return max(ran - failed, 0), failed


def main():
    counts = []
    for log in map(pathlib.Path, sys.argv[1:]):
        # Meson leaves no log if the tests do not compile.
        counts += [count(json.loads(line)) for line in log.read_text().splitlines()] if log.exists() else [(0, 1)]
    print(f"{sum(passed for passed, _ in counts)} passed, {sum(failed for _, failed in counts)} failed")


if __name__ == "__main__":
    main()
