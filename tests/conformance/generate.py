#!/usr/bin/env python3
"""Writes the cases of catalog.py with Keras, or (--verify) replays the written cases on another backend."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys
import tempfile
import warnings
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

os.environ.setdefault("KERAS_BACKEND", "tensorflow")

import h5py
import keras
import numpy as np

import catalog
import check
from catalog import Case
from check import VARIABLES, Arrays, Expected, Failure, unwrap

Rng = np.random.Generator

NUDGE = 1e-6  # relative noise, a few roundings' worth, that a case must not amplify …
MARGIN = 0.3  # … beyond this share of the checker's tolerance
FREE_AXIS = 5  # the length given to an input axis of unknown size


def randomize(model: keras.Model, rng: Rng) -> None:
    for weight in model.weights:
        name, shape = weight.name.split("/")[-1].split(":")[0], tuple(weight.shape)
        if "float" not in str(weight.dtype):
            continue
        if name in ("gamma", "scale", "variance", "moving_variance", "moving_stddev", "renorm_stddev"):
            value = rng.uniform(0.5, 1.5, shape)
        elif name == "embeddings":
            value = rng.normal(0, 0.7, shape)
        elif name.endswith("kernel"):
            value = rng.normal(0, np.prod(shape[:-1]) ** -0.5, shape)
        else:
            value = rng.normal(0, 0.3, shape)
        weight.assign(np.asarray(value, np.float32))


def draw_input(kind: str, tensor: Any, samples: int, rng: Rng) -> np.ndarray:
    shape = (samples, *(size or FREE_AXIS for size in tensor.shape[1:]))
    if "int" in str(tensor.dtype):
        x = rng.integers(1, catalog.VOCABULARY, shape).astype(np.int32)
    else:
        x = rng.normal(0, 4 if kind == "wide" else 1, shape).astype(np.float32)
    if kind == "padded":  # zeros at the end, as masks expect
        x[np.arange(shape[1]) >= rng.integers(2, shape[1] + 1, (samples, 1))] = 0
    elif kind == "holes":  # zeros anywhere, but never a whole sample
        holes = rng.random(shape[:2]) < 0.35
        holes[np.arange(samples), rng.integers(0, shape[1], samples)] = False
        x[holes] = 0
    return x


def draw_target(kind: str, shape: tuple[int, ...], rng: Rng) -> np.ndarray:
    labels = rng.integers(0, shape[-1], shape[:-1])
    draws: dict[str, Callable[[], np.ndarray]] = {
        "real": lambda: rng.normal(0, 1, shape),
        "positive": lambda: rng.uniform(0.3, 3, shape),
        "binary": lambda: rng.integers(0, 2, shape),
        "binary_flat": lambda: rng.integers(0, 2, shape[:-1]),
        "sign": lambda: rng.choice([-1, 1], shape),
        "one_hot": lambda: np.eye(shape[-1])[labels],
        "soft": lambda: rng.dirichlet(np.ones(shape[-1]), shape[:-1]),
        "sparse": lambda: labels,
        "sparse_column": lambda: labels[..., None],
        "sparse_ignored": lambda: np.where(rng.random(labels.shape) < 0.3, -1, labels),
    }
    return draws[kind]().astype(np.int32 if kind.startswith("sparse") else np.float32)


def draw_data(case: Case, rng: Rng) -> Arrays:
    data = {f"x_{i}": draw_input(case.x, x, case.samples, rng) for i, x in enumerate(case.model.inputs)}
    kinds = [case.y] * len(case.model.outputs) if isinstance(case.y, str) else case.y
    for i, (kind, output) in enumerate(zip(kinds, case.model.outputs, strict=True)):
        data[f"y_{i}"] = draw_target(kind, (case.samples, *(size or FREE_AXIS for size in output.shape[1:])), rng)
    if case.weight_rank:
        data["sample_weight"] = rng.uniform(0.2, 2.5, data["y_0"].shape[: case.weight_rank]).astype(np.float32)
    return data


def load(case: Expected) -> keras.Model:
    """A fresh copy, as each command of the checker gets, set to the quickest way to run a tiny model."""
    model = keras.saving.load_model(case.model)
    if keras.backend.backend() == "jax":
        model.jit_compile = True
    else:
        model.run_eagerly = True
    return model


def variables(model: keras.Model) -> Arrays:
    with tempfile.TemporaryDirectory() as folder:
        model.save_weights(path := Path(folder) / "model.weights.h5")
        return check.read_arrays(path, VARIABLES)


def infer(case: Expected, fresh: Callable[[], keras.Model]) -> Arrays:
    x, y = unwrap(case.values("x_")), unwrap(case.values("y_"))
    outputs = check.named_outputs(fresh().predict(x, batch_size=case.batch_size, verbose=0))
    logs = fresh().evaluate(x, y, batch_size=case.batch_size, verbose=0, return_dict=True)
    return outputs | {f"evaluate/{name}": np.asarray(value, float) for name, value in logs.items()}


def fit(case: Expected, model: keras.Model) -> Arrays:
    x, y = unwrap(case.values("x_")), unwrap(case.values("y_"))
    history = model.fit(
        x,
        y,
        sample_weight=case.arrays.get("sample_weight"),
        validation_data=(x, y) if case.attrs["validation"] else None,
        batch_size=case.batch_size,
        epochs=int(case.attrs["epochs"]),
        shuffle=False,
        verbose=0,
    ).history
    return {f"history/{name}": np.asarray(values, float) for name, values in history.items()}


def record_fit(case: Expected) -> None:
    """Adds what fit gives to `case`, and fails if rounding errors could change it."""
    model = load(case)
    before = variables(model) | {f"trained/{key}": case.arrays[key][: case.batch_size] for key in case.keys("output_")}
    case.arrays |= fit(case, model) | variables(model)
    reloaded = load(case)
    reloaded.set_weights(model.get_weights())
    case.arrays |= check.trained_outputs(reloaded, case)
    case.changes = {key: float(np.abs(case.arrays[key] - value).max()) for key, value in before.items()}
    if not all(np.all(np.abs(array) < 1e5) for array in case.arrays.values()):
        raise Failure("fit diverges")

    rng, model = np.random.default_rng(0), load(case)

    def nudge(array: np.ndarray) -> np.ndarray:
        return (array * rng.normal(1, NUDGE, array.shape)).astype(np.float32) if array.dtype.kind == "f" else array

    for weight in model.trainable_weights:
        if weight.name == "embeddings":
            weight.assign(nudge(weight.numpy()))
    nudged = replace(case, arrays=case.arrays | {key: nudge(case.arrays[key]) for key in case.keys("x_")})
    case.compare(fit(nudged, model) | variables(model), "history/", *VARIABLES, margin=MARGIN)


def record(folder: Path, case: Case, rng: Rng) -> Expected:
    model = case.model
    legacy = not isinstance(model, keras.Model)
    randomize(model, rng)
    optimizer = case.optimizer or keras.optimizers.SGD(0.05)
    model.compile(
        optimizer,
        case.loss,
        metrics=case.metrics,
        weighted_metrics=case.weighted_metrics,
        loss_weights=case.loss_weights,
    )
    attrs = {
        "batch_size": case.batch_size,
        "epochs": case.epochs,
        "validation": int(case.validation),
        "ema": int(getattr(optimizer, "use_ema", False)),
        "params": model.count_params(),
        "oracle": "Keras 2" if legacy else f"Keras {keras.__version__} on {keras.backend.backend()}",
    }
    if case.updates is not None:
        pairs = [(layer, name) for layer in case.updates for name in ("moving_mean", "moving_variance")]
        attrs["updates"] = json.dumps([{"layer": a, "variable": b, "kind": "conditional"} for a, b in pairs])
    expected = Expected(folder, draw_data(case, rng), {}, attrs)
    if case.pretrained:
        fit(expected, model)
    model.save(folder / ("model.h5" if legacy else "model.keras"))
    expected.arrays |= infer(expected, lambda: model if legacy else load(expected))
    if case.epochs and not legacy:
        record_fit(expected)
    return expected


def write_case(folder: Path, make: Callable[[], Case], seed: int, attempts: int = 4) -> None:
    """Writes one case, drawing weights and data anew while it is ill-conditioned, or raises and leaves no folder."""
    for attempt in range(attempts):
        keras.backend.clear_session(free_memory=False)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            expected = record(folder, make(), np.random.default_rng([seed, attempt]))
            break
        except Exception as error:
            shutil.rmtree(folder)
            if not isinstance(error, Failure) or attempt == attempts - 1:
                raise
    with h5py.File(folder / "case.h5", "w", libver=("v108", "v108")) as file:
        file.attrs.update(expected.attrs)
        for key, array in expected.arrays.items():
            file[key] = array
        for key, change in expected.changes.items():
            file[key].attrs["change"] = change


def verify(folder: Path) -> None:
    """Fails unless this backend is within half the checker's tolerance."""
    case = Expected.read(folder)
    if case.legacy:  # Keras 3 cannot read every Keras 2 compile setting
        model = keras.saving.load_model(case.model, compile=False)
        outputs = model.predict(unwrap(case.values("x_")), batch_size=case.batch_size, verbose=0)
        return case.compare(check.named_outputs(outputs), "output_", margin=0.5)
    case.compare(infer(case, lambda: load(case)), "output_", "evaluate/", margin=0.5)
    if case.trains:
        model = load(case)
        case.compare(fit(case, model) | variables(model), "history/", *VARIABLES, margin=0.5)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    check.add_selection(parser)
    parser.add_argument("--verify", action="store_true", help="write nothing; compare this backend with the cases")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.verify:
        labels = [(folder.parent.name, folder.name) for folder in check.case_folders(args)]
    else:
        labels = [(g, name) for g, table in catalog.GROUPS.items() for name in table if check.selected(args, g, name)]
    failed = 0
    for group, name in labels:
        try:
            if args.verify:
                verify(args.cases / group / name)
            else:
                write_case(args.cases / group / name, catalog.GROUPS[group][name], zlib.crc32(name.encode()))
        except Exception as error:
            failed += 1
            print(f"FAIL {group}/{name}: {type(error).__name__}: {' '.join(str(error).split())[:300]}", flush=True)
    print(f"{len(labels) - failed} {'agree' if args.verify else 'written'}, {failed} failed")
    return 1 if failed or not labels else 0


if __name__ == "__main__":
    sys.exit(main())
