"""Runs a build's tests and counts their cases: run_tests.py BUILD [CATCH2 FILTER...].

Without a filter it runs all that meson knows, where the C++ tests and each conformance run count as only one.
"""

import json
import re
import subprocess
import sys
from pathlib import Path


def count_cases(output: str, succeeded: bool) -> tuple[int, int]:
    """Passed and failed cases, from Catch2's or check.py's summary. Any other program is one case."""
    passed, failed = int(succeeded), 0
    if match := re.search(r"^All tests passed \(.* in (\d+) test cases?\)", output, re.M):
        passed = int(match[1])
    elif match := re.search(r"^test cases:.*|^\d+ passed, \d+ failed$", output, re.M):
        counts = {word: int(number) for number, word in re.findall(r"(\d+) (passed|failed)(?! as expected)", match[0])}
        passed, failed = counts.get("passed", 0), counts.get("failed", 0)
    # A crash or a sanitizer's report can follow a clean summary.
    return passed, failed if succeeded else max(failed, 1)


def run_filtered(build: Path, arguments: list[str]) -> tuple[int, int]:
    output = ""
    with subprocess.Popen(
        [str(build / "tests/lamina-tests"), *arguments], stdout=subprocess.PIPE, text=True, errors="replace"
    ) as tests:
        for line in tests.stdout or []:
            print(line, end="", flush=True)
            output += line
    # Catch2 2 exits with 0 then.
    matched = not re.search(r"^No (test cases matched|tests ran)", output, re.M)
    return count_cases(output, matched and tests.returncode == 0)


def run_all(build: Path) -> tuple[int, int]:
    log = build / "meson-logs/testlog.json"
    log.unlink(missing_ok=True)
    status = subprocess.run(["meson", "test", "-C", str(build), "--no-rebuild", "--print-errorlogs"]).returncode
    total_passed = total_failed = 0
    print()
    for line in log.read_text().splitlines() if log.exists() else []:
        test = json.loads(line)
        if test["result"] == "SKIP":
            print(f"{test['name']}: skipped")
            continue
        passed, failed = count_cases(test.get("stdout") or "", test["result"] in ("OK", "EXPECTEDFAIL"))
        print(f"{test['name']}: {passed} of {passed + failed} cases passed")
        total_passed += passed
        total_failed += failed
    return total_passed, max(total_failed, int(status != 0))


def main() -> int:
    build, arguments = Path(sys.argv[1]), sys.argv[2:]
    passed, failed = run_filtered(build, arguments) if arguments else run_all(build)
    print(f"{passed} passed, {failed} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
