"""Runs a build's tests and counts their cases: run_tests.py BUILD [CATCH2 FILTER...].

Without a filter it runs all that meson knows, where the C++ tests and each conformance run count as only one.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path


def count_cases(output: str, succeeded: bool) -> Counter[str]:
    """From Catch2's or check.py's summary. Any other program is one case."""
    passed, failed = int(succeeded), 0
    if match := re.search(r"^All tests passed \(.* in (\d+) test cases?\)", output, re.M):
        passed = int(match[1])
    elif match := re.search(r"^test cases:.*|^\d+ passed, \d+ failed$", output, re.M):
        counts = {word: int(number) for number, word in re.findall(r"(\d+) (passed|failed)(?! as expected)", match[0])}
        passed, failed = counts.get("passed", 0), counts.get("failed", 0)
    # Catch2 2 cannot skip a test, so one that cannot run here prints this line and returns.
    skipped = min(passed, len(re.findall(r"^Skipped:", output, re.M)))
    # A crash or a sanitizer's report can follow a clean summary.
    return Counter(passed=passed - skipped, skipped=skipped, failed=failed if succeeded else max(failed, 1))


def summary(counts: Counter[str]) -> str:
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    return f"{counts['passed']} passed, {counts['failed']} failed{skipped}"


def run_filtered(build: Path, arguments: list[str]) -> Counter[str]:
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


def run_all(build: Path) -> Counter[str]:
    log = build / "meson-logs/testlog.json"
    log.unlink(missing_ok=True)
    status = subprocess.run(["meson", "test", "-C", str(build), "--no-rebuild", "--print-errorlogs"]).returncode
    total: Counter[str] = Counter()
    print()
    for line in log.read_text().splitlines() if log.exists() else []:
        test = json.loads(line)
        counts = Counter(skipped=1)
        if test["result"] != "SKIP":
            counts = count_cases(test.get("stdout") or "", test["result"] in ("OK", "EXPECTEDFAIL"))
        print(f"{test['name']}: {summary(counts)}")
        total.update(counts)
    total["failed"] = max(total["failed"], int(status != 0))
    return total


def main() -> int:
    build, arguments = Path(sys.argv[1]), sys.argv[2:]
    counts = run_filtered(build, arguments) if arguments else run_all(build)
    print(summary(counts))
    return 0 if (counts["passed"] or counts["skipped"]) and not counts["failed"] else 1


if __name__ == "__main__":
    sys.exit(main())
