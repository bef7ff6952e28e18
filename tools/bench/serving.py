"""Loads `lamina serve` with wrk, checks each answer against `lamina predict`, and watches the server's memory."""

import argparse
import csv
import json
import math
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fortunes import MINILM, write_fortunes
from running import HERE, Command, figure, print_heading, print_row, run

WEATHER = Path("/usr/lib/python3/dist-packages/vega_datasets/_data/seattle-weather.csv")
GOOD_REQUESTS, BAD_REQUESTS = 180, 20
# The memory counts as flat if the second half's peak is at most this much above the first half's.
MOST_GROWTH = 1.05


@dataclass
class Load:
    model: str | Path
    table: Path
    # One for each row of the table.
    instances: list[Any]
    bad_instances: list[Any]


def rows_of(path: Path) -> list[dict[str, str]]:
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def table_load(lamina: Path, folder: Path) -> Load:
    if not WEATHER.exists():
        sys.exit(f"{WEATHER} is missing. Install Debian's package python3-vega-datasets.")
    config = folder / "weather.yaml"
    config.write_text(json.dumps({"seed": 1, "data": {"train": {"csv": str(WEATHER), "target": "weather"}}}))
    run([lamina, "train", config, "--output", folder / "run", "--quiet"])
    rows = [
        {name: cell if name in ("date", "weather") else float(cell) for name, cell in row.items()}
        for row in rows_of(WEATHER)
    ]
    bad = [rows[0] | {"wind": "calm"}, rows[0] | {"date": "2015-13-45"}, {"wind": 1}, [1, 2, 3]]
    return Load(folder / "run/model.keras", WEATHER, rows, bad)


def minilm_load(_lamina: Path, folder: Path) -> Load:
    table = write_fortunes(folder / "fortunes.csv", GOOD_REQUESTS)
    # These ids join a batch of texts, and fail only inside the model.
    bad = [[101, 10**6, *[102] * 22], [101, 10**6, *[102] * 14], math.nan, {"txet": "a"}]
    return Load(f"hf://{MINILM}", table, [row["text"] for row in rows_of(table)], bad)


LOADS = {"table": table_load, "MiniLM": minilm_load}


def write_cases(lamina: Path, load: Load, path: Path) -> None:
    run([lamina, "predict", load.model, "--x", load.table, "--output", path.with_suffix(".npy"), "--quiet"])
    answers = np.load(path.with_suffix(".npy"))
    rows = np.linspace(0, len(answers) - 1, GOOD_REQUESTS).round().astype(int)
    cases = [(json.dumps({"instances": [load.instances[row]]}), 200, answers[row].ravel().tolist()) for row in rows]
    bad = [*(json.dumps({"instances": [instance]}) for instance in load.bad_instances), cases[0][0][:-3]]
    cases += [(bad[i % len(bad)], 400, []) for i in range(BAD_REQUESTS)]
    lines = [
        f"{{body = [=====[{body}]=====], status = {status}, numbers = {{{', '.join(map(repr, numbers))}}}}},"
        for body, status, numbers in cases
    ]
    path.write_text("\n".join(["return {", *lines, "}"]))


def resident_mib(process: int) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024


def measure(command: Command, cases: Path, connections: int, seconds: int) -> tuple[dict[str, float], list[float]]:
    """wrk's counts, and the server's memory four times a second."""
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            ready = server.stdout.readline()
            if not ready:
                sys.exit("the server has not started.")
            flags = [f"-t{connections}", f"-c{connections}", f"-d{seconds}", "--timeout=30", f"-s{HERE}/serving.lua"]
            url = ready.split()[-1] + ":predict"
            memory: list[float] = []
            with subprocess.Popen(["wrk", *flags, url, "--", cases], stdout=subprocess.PIPE, text=True) as wrk:
                while True:
                    try:
                        return json.loads(wrk.communicate(timeout=0.25)[0].splitlines()[-1]), memory
                    except subprocess.TimeoutExpired:
                        memory.append(resident_mib(server.pid))
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lamina", type=Path, default=HERE.parents[1] / "build/lamina")
    parser.add_argument("--models", default=",".join(LOADS))
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--connections", type=int, default=64)
    parser.add_argument("--batch-size", type=int, default=64, help="1 turns batching off")
    options = parser.parse_args()
    if shutil.which("wrk") is None:
        sys.exit("wrk is missing. Install Debian's package wrk.")
    print_heading(
        "model",
        "answers a second",
        "median, ms",
        "99th percentile, ms",
        "bad requests",
        "wrong or lost",
        "MiB, first half",
        "MiB, second half",
    )
    has_failed = False
    for name in options.models.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            load, cases = LOADS[name](options.lamina, Path(scratch)), Path(scratch) / "cases.lua"
            write_cases(options.lamina, load, cases)
            command: Command = [
                options.lamina,
                "serve",
                load.model,
                "--port=0",
                "--quiet",
                f"--batch-size={options.batch_size}",
            ]
            counts, memory = measure(command, cases, options.connections, options.seconds)
        early, late = max(memory[: len(memory) // 2]), max(memory[len(memory) // 2 :])
        wrong = counts["wrong"] + counts["lost"]
        times = map(figure, (counts["good"] / counts["seconds"], counts["median_ms"], counts["p99_ms"]))
        print_row(name, *times, counts["bad"], wrong, figure(early), figure(late))
        has_failed |= wrong > 0 or counts["good"] == 0 or late > MOST_GROWTH * early
    if has_failed:
        sys.exit("an answer was wrong or lost, or the memory has grown.")


if __name__ == "__main__":
    main()
