"""Times lamina's matrix product alone, beside MKL and OpenBLAS, at the shapes of real models' layers."""

import argparse
import re
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from running import Command, install_peer, print_heading, print_row, run

# rows x inputs x outputs: the layer
SHAPES = {
    "1x768x3072": "GPT-2, one token",
    "8x2048x1000": "ResNet-50's head",
    "16x384x384": "MiniLM, one short text",
    "32x64x64": "a small MLP",
    "32x128x512": "an LSTM's step",
    "50x300x900": "a GRU's step",
    "64x4096x4096": "VGG's second dense layer",
    "100x300x100": "LeNet-300-100",
    "128x784x512": "an MLP on MNIST",
    "128x512x10": "its head",
    "128x64x128": "one head's attention scores",
    "197x768x2304": "ViT-B, one picture",
    "250x333x517": "an MLP of odd widths",
    "256x30x256": "a table's first layer",
    "257x384x1536": "DINOv2-S, one picture",
    "392x4608x512": "ResNet-50, a 3×3 of stage 5",
    "512x768x768": "BERT's attention",
    "512x3072x768": "BERT's feed-forward",
    "677x384x1152": "MiniLM, a batch without padding",
    "700x650x2600": "an LSTM language model",
    "1024x1024x1024": "a wide MLP",
    "1500x384x384": "Whisper-tiny's attention",
    "1568x1024x256": "ResNet-50, a 1×1 of stage 4",
    "2048x384x1536": "MiniLM's feed-forward",
    "2048x1536x384": "its second layer",
    "4096x128x128": "a small transformer",
    "6272x128x512": "ResNet-50, a 1×1 of stage 3",
    "12544x147x64": "ResNet-50's stem, one picture",
    "25088x64x256": "ResNet-50, a 1×1 of stage 2",
    "25088x24x144": "MobileNetV2, an expansion",
}
FORMS = ["x·W", "dy·Wᵀ", "xᵀ·dy"]
# name: (the peer whose environment has it, its file there)
LIBRARIES = {"MKL": ("torch", "lib/libmkl_rt.so"), "OpenBLAS": ("jax", "lib/libopenblas.so.0")}


def shapes_named(text: str) -> list[str]:
    for shape in text.split(","):
        if not re.fullmatch(r"[1-9]\d*x[1-9]\d*x[1-9]\d*", shape):
            raise argparse.ArgumentTypeError(f"expected a shape like 2048x384x1536, got '{shape}'.")
    return text.split(",")


def best_speeds(commands: list[Command], shape: str, threads: int, rounds: int) -> np.ndarray:
    """GFLOP/s by contender and form. The contenders take turns, so that a noisy spell hits all alike. Each has a
    process of its own, since idle threads spin."""
    env = {f"{library}_NUM_THREADS": str(threads) for library in ("MKL", "OPENBLAS", "OMP")}
    speeds = [[run([*command, shape], env).split()[1:] for command in commands] for _ in range(rounds)]
    return np.asarray(np.array(speeds, float).max(axis=0))


def compare_products(build: Path, envs: Path, shapes: list[str], threads: int, rounds: int) -> None:
    files = {name: install_peer(envs, env) / file for name, (env, file) in LIBRARIES.items()}
    # There is no MKL for Arm.
    libraries = {name: file for name, file in files.items() if file.exists()}
    if not libraries:
        raise SystemExit(f"the peers in {envs} have neither {' nor '.join(LIBRARIES)}.")
    ours: Command = [build / "products", "--threads", threads]
    commands = [ours, *([*ours, "--blas", file] for file in libraries.values())]

    print(f"Each cell has {', '.join(FORMS)}. The ratio is to the faster library. Threads: {threads}.\n")
    print_heading("rows×inputs×outputs", "layer", *(f"{name}, GFLOP/s" for name in ("lamina", *libraries)), "ratio")
    all_speeds = []
    ratios: dict[str, float] = {}
    for shape in shapes:
        speeds = best_speeds(commands, shape, threads, rounds)
        all_speeds.append(speeds)
        row = speeds[0] / speeds[1:].max(axis=0)
        ratios |= {f"{shape}, {form}": ratio for form, ratio in zip(FORMS, row, strict=True)}
        cells = [", ".join(f"{speed:.0f}" for speed in contender) for contender in speeds]
        print_row(shape.replace("x", "×"), SHAPES.get(shape, ""), *cells, ", ".join(f"{ratio:.2f}" for ratio in row))

    means = [geometric_mean(contender) for contender in np.hstack(all_speeds)]
    each = ", ".join(f"{means[0] / mean:.2f}× {name}" for name, mean in zip(libraries, means[1:], strict=True))
    worst = min(ratios, key=ratios.__getitem__)
    print(
        f"\nGeometric mean: {each}, {geometric_mean(ratios.values()):.2f}× the faster library. "
        f"Behind it in {sum(ratio < 1 for ratio in ratios.values())} of {len(ratios)}, "
        f"worst {ratios[worst]:.2f}× ({worst})."
    )
