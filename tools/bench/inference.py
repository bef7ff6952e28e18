"""Times inference through Predictor and through ONNX Runtime, on the same architectures and threads."""

import hashlib
import json
import os
import sys
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from fortunes import MAX_LENGTH, MINILM, write_fortunes
from running import HERE, Command, figure, peer_script, print_heading, print_row, run

APPLICATIONS = ["ResNet50", "MobileNetV2"]
BATCH_SIZES = [1, 64]
# It gets real texts, and ONNX Runtime gets the export that its users download.
TEXT_MODEL, TEXTS, TEXT_BATCH_SIZES = "MiniLM", 64, [1, 16]
PUBLISHED_ONNX = "Xenova/all-MiniLM-L6-v2/resolve/main/onnx"
# Of a model's parameters. PyTorch's LSTM has a second bias.
MOST_EXTRA_PARAMETERS = 0.01


def folder_for(cache: Path, name: str, *sources: Path) -> Path:
    """A folder whose name changes with the files from which its content is made."""
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    folder = cache / f"{name}-{digest[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def keras_file(build: Path, envs: Path, cache: Path, model: Path | str) -> tuple[Path, Path]:
    """The saved model of a workload or of one of keras.applications, and a workload with its architecture."""
    if isinstance(model, Path):
        saved = folder_for(cache, model.stem, model) / "model.keras"
        if not saved.exists():
            run([build / "lamina", "convert", model, saved])
        return saved, model
    folder = folder_for(cache, model, HERE / "save_application.py")
    if not (folder / "workload.yaml").exists():
        run([*peer_script(envs, "jax", "save_application.py"), model, folder], {"KERAS_BACKEND": "jax"})
    return folder / "model.keras", folder / "workload.yaml"


def onnx_file(envs: Path, saved: Path, workload: Path, batch_size: int, parameters: int) -> Path:
    path = folder_for(saved.parent, "onnx", HERE / "export_onnx.py", HERE / "peer_torch.py") / f"{batch_size}.onnx"
    if not path.exists():
        draft = path.with_suffix(".draft")
        exported = int(run([*peer_script(envs, "onnx", "export_onnx.py"), workload, batch_size, draft]).split()[-1])
        if not 0 <= exported - parameters <= MOST_EXTRA_PARAMETERS * parameters:
            sys.exit(f"{workload} has {parameters} parameters, but its PyTorch form has {exported}.")
        draft.rename(path)
    return path


@dataclass
class Case:
    batch_size: int
    ms: float
    peer: dict[str, Any]


def random_cases(build: Path, envs: Path, cache: Path, model: Path | str, threads: int) -> Iterator[Case]:
    saved, workload = keras_file(build, envs, cache, model)
    parameters = json.loads(run([build / "lamina", "summary", saved, "--json"]))["trainable_params"]
    for batch_size in BATCH_SIZES:
        exported = onnx_file(envs, saved, workload, batch_size, parameters)
        peer = json.loads(run([*peer_script(envs, "onnx", "peer_onnx.py"), exported, threads]))
        yield Case(
            batch_size, float(run([build / "inference", saved, batch_size, "--threads", threads]).split()[1]), peer
        )


def text_ids(build: Path, cache: Path) -> Path:
    """The ids of real texts, which lamina and the peer both get, so that neither is timed tokenizing."""
    folder = folder_for(cache, TEXT_MODEL, HERE / "fortunes.py")
    (folder / "model.yaml").write_text(f'model: {{file: "hf://{MINILM}", max_length: {MAX_LENGTH}}}')
    run([build / "lamina", "convert", folder / "model.yaml", folder / "model.keras", "--force"])
    source = json.dumps({"csv": str(write_fortunes(folder / "texts.csv", TEXTS)), "text": "text"})
    run([build / "lamina", "encode", folder / "model.keras", "--x", source, "--output", folder / "ids.npy"])
    return folder / "ids.npy"


def published_onnx_file(folder: Path, name: str = "model.onnx") -> Path:
    path = folder / name
    if not path.exists():
        url = f"{os.environ.get('HF_ENDPOINT', 'https://huggingface.co').rstrip('/')}/{PUBLISHED_ONNX}/{name}"
        try:
            Path(urllib.request.urlretrieve(url, path.with_suffix(".draft"))[0]).rename(path)
        except OSError as error:
            sys.exit(f"{url} cannot be downloaded: {error}.")
    return path


def text_cases(build: Path, envs: Path, cache: Path, threads: int) -> Iterator[Case]:
    ids = text_ids(build, cache)
    saved, exported = ids.with_name("model.keras"), published_onnx_file(ids.parent)
    ours, theirs = ids.with_name("ours.npy"), ids.with_name("theirs.npy")
    for batch_size in TEXT_BATCH_SIZES:
        peer = json.loads(run([*peer_script(envs, "onnx", "peer_onnx.py"), exported, threads, ids, batch_size, theirs]))
        output = run([build / "inference", saved, batch_size, "--threads", threads, "--ids", ids, "--output", ours])
        if not np.allclose(np.load(ours), np.load(theirs), rtol=0, atol=1e-4):
            sys.exit(f"{ours} and {theirs} differ, so lamina and ONNX Runtime do not run the same model.")
        yield Case(batch_size, float(output.split()[1]), peer)


def compare_inference(build: Path, envs: Path, cache: Path, models: list[Path | str], threads: int) -> None:
    speedups, net_speedups, graphs = {}, [], []
    print_heading("model", "batch", "lamina, ms", "ONNX Runtime, ms", "speed-up")
    for model in models:
        name, has_texts = Path(model).stem, model == TEXT_MODEL
        cases = (
            text_cases(build, envs, cache, threads) if has_texts else random_cases(build, envs, cache, model, threads)
        )
        for case in cases:
            peer = case.peer
            speedups[f"{name}, batch {case.batch_size}"] = peer["ms"] / case.ms
            net_speedups.append((peer["ms"] - peer["empty_call_ms"]) / case.ms)
            print_row(name, case.batch_size, figure(case.ms), figure(peer["ms"]), f"{peer['ms'] / case.ms:.2f}×")
        graphs.append((name, ", ".join(f"{count} {op}" for op, count in peer["nodes"].items())))

    slowest = min(speedups, key=speedups.__getitem__)
    print(
        f"\nSpeed-up over ONNX Runtime {peer['version']}: geometric mean {geometric_mean(speedups.values()):.2f}×, "
        f"worst {speedups[slowest]:.2f}× ({slowest})."
    )
    # Noise can make the empty call seem the longer one.
    if min(net_speedups) > 0:
        print(
            f"It is called from Python. Without the time of its call of an empty model, "
            f"{figure(1000 * peer['empty_call_ms'])} µs, the mean is {geometric_mean(net_speedups):.2f}×."
        )
    if TEXT_MODEL in models:
        print(f"{TEXT_MODEL}'s time is a batch's mean over {TEXTS} fortunes. Each batch is padded to its longest text.")
    print()
    print_heading("model", "ONNX Runtime's optimized graph, at the larger batch")
    for row in graphs:
        print_row(*row)


def print_inference_profiles(build: Path, envs: Path, cache: Path, models: list[Path | str], threads: int) -> None:
    for model in models:
        arguments: Command
        if model == TEXT_MODEL:
            ids = text_ids(build, cache)
            arguments = [ids.with_name("model.keras"), *TEXT_BATCH_SIZES, "--ids", ids]
        else:
            arguments = [keras_file(build, envs, cache, model)[0], *BATCH_SIZES]
        tables = run([build / "inference", *arguments, "--threads", threads, "--profile"])
        print(f"{Path(model).stem}:\n```\n{tables}```", flush=True)
