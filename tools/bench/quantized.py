"""Times MiniLM in float32 and in int8, through Predictor and through ONNX Runtime."""

import json
from pathlib import Path

import numpy as np

from inference import TEXT_BATCH_SIZES, TEXTS, published_onnx_file, text_ids
from running import figure, peer_script, print_heading, print_row, run


def least_cosine(first: Path, second: Path) -> float:
    """Both files hold rows of length 1."""
    return float((np.load(first) * np.load(second)).sum(1).min())


def compare_int8(build: Path, envs: Path, cache: Path, threads: int, rounds: int) -> None:
    ids = text_ids(build, cache)
    folder = ids.parent
    ours = [folder / "model.keras", folder / "int8.keras"]
    run([build / "lamina", "convert", *ours, "--quantize", "int8", "--force"])
    theirs = [published_onnx_file(folder), published_onnx_file(folder, "model_quantized.onnx")]

    def output_of(model: Path) -> Path:
        return model.with_name(f"{model.name}.npy")

    def milliseconds(model: Path, batch_size: int) -> float:
        if model in theirs:
            peer = [*peer_script(envs, "onnx", "peer_onnx.py"), model, threads, ids, batch_size, output_of(model)]
            return float(json.loads(run(peer))["ms"])
        options = ["--threads", str(threads), "--ids", str(ids), "--output", str(output_of(model))]
        return float(run([build / "inference", model, batch_size, *options]).split()[1])

    contenders = ["lamina float32", "lamina int8", "ONNX Runtime float32", "ONNX Runtime int8"]
    print_heading("batch", *(f"{name}, ms" for name in contenders), "over our float32", "over its int8")
    for batch_size in TEXT_BATCH_SIZES:
        times = np.min([[milliseconds(model, batch_size) for model in ours + theirs] for _ in range(rounds)], axis=0)
        print_row(batch_size, *map(figure, times), f"{times[0] / times[1]:.2f}×", f"{times[3] / times[1]:.2f}×")
    print(f"\nA time is a batch's mean over {TEXTS} fortunes, in the best of {rounds} turns.")
    for name, (whole, quantized) in {"lamina": ours, "ONNX Runtime": theirs}.items():
        print(
            f"{name}'s int8 file has {quantized.stat().st_size / whole.stat().st_size:.1%} of the size, "
            f"and its least cosine to float32 is {least_cosine(output_of(whole), output_of(quantized)):.4f}."
        )
