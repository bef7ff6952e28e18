"""Times inference through Predictor and through ONNX Runtime, on the same architectures and threads."""

import hashlib
import json
import sys
from pathlib import Path
from statistics import geometric_mean

from running import HERE, figure, peer_script, print_heading, print_row, run

APPLICATIONS = ["ResNet50", "MobileNetV2"]
BATCH_SIZES = [1, 64]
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


def compare_inference(build: Path, envs: Path, cache: Path, models: list[Path | str], threads: int) -> None:
    speedups, net_speedups, graphs = {}, [], []
    print_heading("model", "batch", "lamina, ms", "ONNX Runtime, ms", "speed-up")
    for model in models:
        name = Path(model).stem
        saved, workload = keras_file(build, envs, cache, model)
        parameters = json.loads(run([build / "lamina", "summary", saved, "--json"]))["trainable_params"]
        for batch_size in BATCH_SIZES:
            exported = onnx_file(envs, saved, workload, batch_size, parameters)
            peer = json.loads(run([*peer_script(envs, "onnx", "peer_onnx.py"), exported, threads]))
            ours = float(run([build / "inference", saved, batch_size, "--threads", threads]).split()[1])
            speedups[f"{name}, batch {batch_size}"] = peer["ms"] / ours
            net_speedups.append((peer["ms"] - peer["empty_call_ms"]) / ours)
            print_row(name, batch_size, figure(ours), figure(peer["ms"]), f"{peer['ms'] / ours:.2f}×")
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
    print()
    print_heading("model", f"ONNX Runtime's optimized graph, batch {BATCH_SIZES[-1]}")
    for row in graphs:
        print_row(*row)


def print_inference_profiles(build: Path, envs: Path, cache: Path, models: list[Path | str], threads: int) -> None:
    for model in models:
        saved, _ = keras_file(build, envs, cache, model)
        tables = run([build / "inference", saved, *BATCH_SIZES, "--threads", threads, "--profile"])
        print(f"{Path(model).stem}:\n```\n{tables}```", flush=True)
