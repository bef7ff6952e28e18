#!/usr/bin/env python3
"""Runs the conformance cases through a lamina program and compares its results with Keras's."""

from __future__ import annotations

import argparse
import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

Arrays = dict[str, np.ndarray]

CASES = Path(__file__).resolve().parent / "cases"
OUTPUT_TOLERANCE = 5e-5  # of the output's largest magnitude
LOG_TOLERANCE = 1e-4  # of the log's value, or of 0.1 if that is more
CHANGE_TOLERANCE = 1e-3  # of the largest change that Keras's fit made to the variable
ROUNDING = 1e-6  # of the variable's largest magnitude, or of 0.01 if that is more
NOISE = 1e-6  # an optimizer slot below this holds a gradient that is zero but for rounding
TIMEOUT_SECONDS = 120
VARIABLES = ("layers/", "optimizer/")


class Failure(Exception):
    """The first thing that is wrong in a case."""


def read_arrays(source: Path | io.BytesIO, prefixes: tuple[str, ...] = ("",)) -> Arrays:
    """Every dataset of an HDF5 file whose path starts with one of `prefixes`."""
    with h5py.File(source, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        nodes = {name: file[name] for name in names if name.startswith(prefixes)}
        return {name: np.asarray(node[()]) for name, node in nodes.items() if isinstance(node, h5py.Dataset)}


def natural(key: str) -> list[str]:
    """A sort key that puts `vars/2` before `vars/10`."""
    return [part.zfill(9) if part.isdigit() else part for part in re.split(r"(\d+)", key)]


@dataclass
class Expected:
    """A case's folder, with the content of its case.h5."""

    folder: Path
    arrays: Arrays
    changes: dict[str, float]
    attrs: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> Expected:
        arrays = read_arrays(folder / "case.h5")
        with h5py.File(folder / "case.h5", "r") as file:
            changes = {key: float(file[key].attrs["change"]) for key in arrays if "change" in file[key].attrs}
            return cls(folder, arrays, changes, dict(file.attrs))

    @property
    def legacy(self) -> bool:
        return (self.folder / "model.h5").exists()

    @property
    def trains(self) -> bool:
        return "history/loss" in self.arrays

    @property
    def model(self) -> Path:
        return self.folder / ("model.h5" if self.legacy else "model.keras")

    @property
    def batch_size(self) -> int:
        return int(self.attrs["batch_size"])

    def keys(self, *prefixes: str) -> list[str]:
        return sorted((key for key in self.arrays if key.startswith(prefixes)), key=natural)

    def values(self, prefix: str) -> list[np.ndarray]:
        return [self.arrays[key] for key in self.keys(prefix)]

    def tolerance(self, key: str) -> np.ndarray:
        size = np.abs(self.arrays[key].astype(np.float64))
        if key.startswith(("evaluate/", "history/")):
            return LOG_TOLERANCE * np.maximum(size, 0.1)
        if key.startswith("optimizer/") and 0 < size.max(initial=0) < NOISE:
            return np.full(size.shape, NOISE)
        relative = ROUNDING if key.startswith(VARIABLES) else OUTPUT_TOLERANCE
        allowed = CHANGE_TOLERANCE * self.changes.get(key, 0.0) + relative * size.max(initial=0.01)
        return np.full(size.shape, allowed)

    def compare(self, got: Arrays, *prefixes: str, margin: float = 1.0) -> None:
        """Fails on the first key under `prefixes` that is off by more than `margin` tolerances."""
        for key in self.keys(*prefixes):
            want = self.arrays[key]
            if key not in got:
                raise Failure(f"{key} is missing")
            if got[key].shape != want.shape:
                raise Failure(f"{key} has shape {got[key].shape}, Keras {want.shape}")
            allowed = margin * self.tolerance(key)
            excess = np.abs(got[key].astype(np.float64) - want) / allowed
            if not np.all(excess <= 1):  # NaN fails too
                at = tuple(int(i) for i in np.unravel_index(np.argmax(excess), want.shape))
                moved = f", fit moves it by up to {self.changes[key]:.2g}" if key in self.changes else ""
                raise Failure(
                    f"{key}{list(at) or ''} is {got[key][at]:.7g}, Keras {want[at]:.7g}"
                    f" (allowed {allowed[at]:.2g}{moved})"
                )

    def compare_variables(self, source: Path | io.BytesIO) -> None:
        got = read_arrays(source, VARIABLES)
        self.compare(got, *VARIABLES)
        if extra := sorted(got.keys() - self.arrays.keys(), key=natural):
            raise Failure(f"{extra[0]} is not a variable that Keras saves")


def named_outputs(outputs: Any, prefix: str = "") -> Arrays:
    """Keras's predictions as `output_0`, `output_1`, …"""
    flat = outputs if isinstance(outputs, (list, tuple)) else [outputs]
    return {f"{prefix}output_{i}": np.asarray(output) for i, output in enumerate(flat)}


def unwrap(arrays: list[np.ndarray]) -> Any:
    return arrays[0] if len(arrays) == 1 else arrays


def trained_outputs(model: Any, case: Expected) -> Arrays:
    """What a Keras model predicts for the case's first batch."""
    batch = unwrap([x[: case.batch_size] for x in case.values("x_")])
    return named_outputs(model.predict_on_batch(batch), "trained/")


@dataclass
class Trial:
    """One case under one program. Each step raises on the first difference."""

    case: Expected
    program: str
    device: str | None
    scratch: Path

    def lamina(self, *args: object) -> str:
        command = [self.program, *map(str, args), "--quiet", *(["--device", self.device] if self.device else [])]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=TIMEOUT_SECONDS
        )
        if done.returncode != 0:
            raise Failure(f"exit status {done.returncode}: {done.stderr.strip()[-300:]}")
        return done.stdout

    def source(self, key: str) -> str:
        return f"{self.case.folder / 'case.h5'}:/{key}"

    def flags(self, *names: str) -> list[str]:
        words = [
            word for name in names for key in self.case.keys(f"{name}_") for word in (f"--{name}", self.source(key))
        ]
        return [*words, "--batch-size", str(self.case.batch_size)]

    def predict(self) -> None:
        output = self.scratch / "predictions.h5"
        self.lamina("predict", self.case.model, *self.flags("x"), "--output", output)
        self.case.compare(read_arrays(output), "output_")

    def evaluate(self) -> None:
        logs = json.loads(self.lamina("evaluate", self.case.model, *self.flags("x", "y"), "--json"))
        self.case.compare({f"evaluate/{name}": np.asarray(value, float) for name, value in logs.items()}, "evaluate/")

    def config(self) -> str:
        def entry(name: str) -> str:
            sources = [self.source(key) for key in self.case.keys(f"{name}_") or [name]]
            return f"    {name}: {json.dumps(sources if len(sources) > 1 else sources[0], ensure_ascii=False)}"

        lines = [f"model: {json.dumps(str(self.case.model), ensure_ascii=False)}", "data:"]
        lines += ["  train:", entry("x"), entry("y")]
        if "sample_weight" in self.case.arrays:
            lines.append(entry("sample_weight"))
        if self.case.attrs.get("validation"):
            lines += ["  validation:", entry("x"), entry("y")]
        lines += ["fit:", f"  epochs: {self.case.attrs['epochs']}", f"  batch_size: {self.case.batch_size}"]
        return "\n".join([*lines, "  shuffle: false", ""])

    def train(self) -> None:
        config, run = self.scratch / "config.yaml", self.scratch / "run"
        config.write_text(self.config(), encoding="utf-8")
        self.lamina("train", config, "--output", run)
        with open(run / "history.csv", newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        if [int(row["epoch"]) for row in rows] != list(range(self.case.attrs["epochs"])):
            raise Failure(f"history.csv has the epochs {[row['epoch'] for row in rows]}")
        columns = {f"history/{name}": [row[name] for row in rows] for name in rows[0]}
        history = {key: np.array(column, float) for key, column in columns.items() if key in self.case.arrays}
        self.case.compare(history, "history/")
        if self.case.attrs.get("ema"):  # fit ends by averaging the weights; a checkpoint may come before that
            with zipfile.ZipFile(run / "model.keras") as archive:
                self.case.compare_variables(io.BytesIO(archive.read("model.weights.h5")))
        else:
            self.case.compare_variables(run / "checkpoint.weights.h5")

    def summary(self) -> None:
        def tally(updates: list[dict[str, str]]) -> Counter[str]:  # a nested layer may be `inner/bn` or `bn`
            return Counter(f"{u['layer'].split('/')[-1]}.{u['variable']} ({u['kind']})" for u in updates)

        summary = json.loads(self.lamina("summary", self.case.model, "--json"))
        if summary["params"] != self.case.attrs["params"]:
            raise Failure(f"params is {summary['params']}, Keras {self.case.attrs['params']}")
        got, want = tally(summary["updates"]), tally(json.loads(self.case.attrs["updates"]))
        for update in sorted(got | want):
            if got[update] != want[update]:
                raise Failure(f"{update} is listed {got[update]} times, Keras runs it {want[update]} times")

    def keras_load_model(self) -> None:
        import keras

        model = keras.saving.load_model(self.scratch / "run" / "model.keras")
        model.save_weights(self.scratch / "loaded.weights.h5")
        self.case.compare_variables(self.scratch / "loaded.weights.h5")
        self.case.compare(trained_outputs(model, self.case), "trained/")

    def keras_load_weights(self) -> None:
        import keras

        model = keras.saving.load_model(self.case.model)
        model.load_weights(self.scratch / "run" / "checkpoint.weights.h5")
        if not self.case.attrs.get("ema"):
            self.case.compare(trained_outputs(model, self.case), "trained/")

    def first_failure(self, with_keras: bool) -> str | None:
        steps = [self.predict, self.evaluate]
        if self.case.trains:
            steps.append(self.train)
            if "updates" in self.case.attrs:
                steps.append(self.summary)
            if with_keras:
                steps += [self.keras_load_model, self.keras_load_weights]
        for step in steps:
            try:
                step()
            except Exception as error:  # whatever the program wrote, the remaining cases still run
                kind = "" if isinstance(error, Failure) else f"{type(error).__name__}: "
                return f"{step.__name__}: {kind}{' '.join(str(error).split())[:400]}"
        return None


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--group", action="append", default=[], help="only this group (repeatable)")
    parser.add_argument("--case", action="append", default=[], help="only NAME or GROUP/NAME (repeatable)")
    parser.add_argument("--cases", type=Path, default=CASES, metavar="DIR", help="the folder of groups")


def selected(args: argparse.Namespace, group: str, name: str) -> bool:
    in_group = not args.group or group in args.group
    return in_group and (not args.case or name in args.case or f"{group}/{name}" in args.case)


def case_folders(args: argparse.Namespace) -> list[Path]:
    folders = sorted(path.parent for path in args.cases.resolve().glob("*/*/case.h5"))
    return [folder for folder in folders if selected(args, folder.parent.name, folder.name)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lamina", metavar="LAMINA", help="the program under test")
    add_selection(parser)
    parser.add_argument("--spread", type=int, metavar="N", help="only N of these cases, evenly spread")
    parser.add_argument("--device", help="passed on to every command")
    parser.add_argument("--keras", action="store_true", help="also open the written files with Keras 3")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="copy each failing case's config and results here")
    args = parser.parse_args()
    program = shutil.which(args.lamina) or parser.error(f"{args.lamina} is not a program")
    warnings.filterwarnings("ignore", module="keras")
    os.environ["LAMINA_TF32"] = "0"

    folders, failed = case_folders(args), 0
    if args.spread and args.spread < len(folders):
        folders = [folders[i * len(folders) // args.spread] for i in range(args.spread)]
    for group in args.group:
        if not (args.cases / group).is_dir():
            print(f"FAIL {group}: no such group")
            failed += 1
    passed = 0
    for folder in folders:
        label = f"{folder.parent.name}/{folder.name}"
        with tempfile.TemporaryDirectory(prefix="conformance-") as scratch:
            failure = Trial(Expected.read(folder), program, args.device, Path(scratch)).first_failure(args.keras)
            if failure is None:
                passed += 1
                continue
            failed += 1
            print(f"FAIL {label}: {failure}", flush=True)
            if args.keep:
                shutil.copytree(scratch, args.keep / label, dirs_exist_ok=True)
    print(f"{passed} passed, {failed} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
