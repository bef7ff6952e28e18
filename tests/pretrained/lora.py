"""Compares LoRA on published models with PEFT's: lora.py PROGRAM.

It downloads them. With the same adapters, outputs must agree to 1e-4, and one step's gradients to 1e-3 of each tensor's
largest. So must the outputs of the folder that `lamina convert` writes.
"""

import json
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import peft
import torch
from huggingface_hub import snapshot_download
from references import Array
from text_models import TEXT_MODELS

from compare import RATE, Comparison, compare_each

RANK, ALPHA = 4, 8
# What each family calls the query and value products.
PRODUCTS = {
    "sentence-transformers/all-MiniLM-L6-v2": {"query": "query", "value": "value"},
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": {"query": "q_lin", "value": "v_lin"},
}
Adapters = dict[tuple[int, str, str], Array]


def adapters_in(checkpoint: Path) -> Adapters:
    """By block, product and letter, in PyTorch's layout."""
    found = {}
    with h5py.File(checkpoint) as file:
        for i, array in enumerate(json.loads(file["lamina/contents"][()])["arrays"]):
            if match := re.search(r"attention_?(\d*)/(query|value)_dense/lora/([12])$", array["name"]):
                value = file[f"lamina/arrays/{i}"][()]
                found[int(match[1] or 0), match[2], "A" if match[3] == "1" else "B"] = value.reshape(len(value), -1).T
    return found


def step(comparison: Comparison, run: str, optimizer: Any, **model: Any) -> Adapters:
    config = {
        "seed": 0,
        "model": {**model, "lora": {"rank": RANK, "alpha": ALPHA}},
        "compile": {"optimizer": optimizer, "loss": "mse"},
        "data": {"train": {"x": "x.npy", "y": "targets.npy"}},
        "fit": {"shuffle": False},
    }
    (comparison.folder / "step.yaml").write_text(json.dumps(config))
    comparison.lamina("train", "step.yaml", "--output", run)
    return adapters_in(comparison.folder / run / "checkpoint.weights.h5")


def compare(comparison: Comparison, name: str) -> None:
    folder, source = comparison.folder, f"hf://{name}"
    start = Path(snapshot_download(name, allow_patterns=["*.json", "*.txt", "model*.safetensors"]))
    reference = TEXT_MODELS[name](start)
    data = reference.write_data(folder)
    comparison.lamina("encode", source, "--x", data, "--output", "x.npy")
    targets = np.random.default_rng(0).normal(size=reference.outputs().shape).astype("f4")
    np.save(folder / "targets.npy", targets)
    # While `b` is zero, `a` has no gradient.
    before = step(comparison, "first", {"Adam": {"learning_rate": 0.003}}, file=source)
    after = step(
        comparison, "second", {"SGD": {"learning_rate": RATE}}, file=source, weights="first/checkpoint.weights.h5"
    )

    config = peft.LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules=list(PRODUCTS[name].values()))
    peft.inject_adapter_in_model(config, reference.module).eval()
    trained = {key: weight for key, weight in reference.module.named_parameters() if weight.requires_grad}
    assert len(trained) == len(before)
    weights = {}
    for (block, product, letter), value in before.items():
        pattern = rf"layer\.{block}\..*\.{PRODUCTS[name][product]}\.lora_{letter}\."
        (weights[block, product, letter],) = (weight for key, weight in trained.items() if re.search(pattern, key))
        weights[block, product, letter].data = torch.from_numpy(value.copy())
    wanted = reference.outputs().detach().numpy()
    comparison.report("outputs", reference.difference(comparison.predict("first/model.keras", data), wanted), 1e-4)
    comparison.lamina("convert", "first/checkpoint.weights.h5", "merged/")
    merged = TEXT_MODELS[name](folder / "merged", is_strict=True).outputs().detach().numpy()
    comparison.report("the merged folder", reference.difference(merged, wanted), 1e-4)

    reference.loss(torch.from_numpy(targets)).backward()
    errors = [
        float(np.abs((before[key] - after[key]) / RATE - weight.grad.numpy()).max() / weight.grad.abs().max())
        for key, weight in weights.items()
    ]
    comparison.report(f"gradients of {len(errors)} tensors", max(errors), 1e-3)


if __name__ == "__main__":
    compare_each(PRODUCTS, "with LoRA", compare)
