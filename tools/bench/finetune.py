"""Times an epoch of fine-tuning MiniLM and SmolLM2 on real texts, beside Transformers and PEFT."""

import csv
import json
import tempfile
from pathlib import Path

import yaml

from fortunes import MAX_LENGTH, MINILM, TOPICS, write_fortunes
from running import Command, figure, peer_script, print_heading, print_row, run_with_peak

BATCH_SIZE, EPOCHS, LEARNING_RATE = 16, 2, 2e-5
# name: LoRA's rank
WAYS = {"whole": 0, "LoRA of rank 8": 8}
LANGUAGE_MODEL, LANGUAGE_BATCH_SIZE = "HuggingFaceTB/SmolLM2-135M-Instruct", 8
COLUMNS = ["lamina, s", "Transformers, s", "speed-up", "lamina, peak MiB", "Transformers, peak MiB"]


def write_config(folder: Path, rank: int) -> Path:
    """The peer reads its settings from this too."""
    base = {"file": f"hf://{MINILM}", "max_length": MAX_LENGTH} | ({"lora": rank} if rank else {})
    config = {
        "model": {"layers": [{"Model": base}, {"Dense": {"units": len(TOPICS), "activation": "softmax"}}]},
        "compile": {
            "optimizer": {"AdamW": {"learning_rate": LEARNING_RATE}},
            "loss": "sparse_categorical_crossentropy",
        },
        "data": {"train": {"csv": "texts.csv", "text": "text", "target": "topic"}},
        "fit": {"epochs": EPOCHS, "batch_size": BATCH_SIZE},
    }
    path = folder / f"rank{rank}.yaml"
    path.write_text(yaml.safe_dump(config))
    return path


def write_language_config(folder: Path) -> Path:
    config = {
        "model": {"file": f"hf://{LANGUAGE_MODEL}", "lora": 8},
        "compile": {"optimizer": {"AdamW": {"learning_rate": LEARNING_RATE}}},
        "data": {"train": {"csv": "texts.csv", "text": "text"}},
        "fit": {"epochs": EPOCHS, "batch_size": LANGUAGE_BATCH_SIZE},
    }
    path = folder / "language.yaml"
    path.write_text(yaml.safe_dump(config))
    return path


def time_lamina(lamina: Path, config: Path) -> tuple[float, float]:
    """The better epoch's seconds, and the peak in MiB."""
    output = config.with_suffix("")
    _, peak = run_with_peak([lamina, "train", config, "--output", output, "--device", "cpu", "--quiet"])
    with open(output / "history.csv") as history:
        return min(float(row["seconds"]) for row in csv.DictReader(history)), peak


def compare_epochs(lamina: Path, script: Command, way: str, config: Path) -> str:
    """Prints a row, and gives the sentences on its method."""
    output, peer_peak = run_with_peak([*script, config])
    peer = json.loads(output.splitlines()[-1])
    ours, peak = time_lamina(lamina, config)
    theirs = min(peer["seconds"])
    print_row(way, figure(ours), figure(theirs), f"{theirs / ours:.2f}×", f"{peak:.0f}", f"{peer_peak:.0f}")
    size = yaml.safe_load(config.read_text())["fit"]["batch_size"]
    return (
        f"\nThe better of {EPOCHS} epochs on {peer['texts']} fortunes, in shuffled batches of {size}. "
        f"{peer['padding']:.0%} of the peer's tokens are padding. It is {peer['versions']}."
    )


def compare_fine_tuning(lamina: Path, envs: Path, texts: int) -> None:
    script = peer_script(envs, "hub", "peer_transformers.py")
    print_heading("MiniLM", *COLUMNS)
    with tempfile.TemporaryDirectory() as name:
        write_fortunes(Path(name, "texts.csv"), texts)
        methods = [compare_epochs(lamina, script, way, write_config(Path(name), rank)) for way, rank in WAYS.items()]
    print(methods[0])


def compare_language_tuning(lamina: Path, envs: Path, texts: int) -> None:
    script = peer_script(envs, "hub", "peer_causal_lm.py")
    print_heading("SmolLM2-135M", *COLUMNS)
    with tempfile.TemporaryDirectory() as name:
        write_fortunes(Path(name, "texts.csv"), texts)
        print(compare_epochs(lamina, script, "LoRA of rank 8", write_language_config(Path(name))))
