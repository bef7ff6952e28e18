"""Compares the training of language models with Transformers' and PEFT's: text_training.py PROGRAM [NAME…].

It downloads two. The loss of the untuned model must agree to 1e-4, and that of each of a few steps of LoRA to 1e-3.
"""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import h5py
import peft
import tokenizers
import torch
import transformers

from compare import Comparison, compare_each

# What each family calls the products that get adapters. GPT-2 has its query and value in one.
MODELS = {"distilbert/distilgpt2": None, "HuggingFaceTB/SmolLM2-135M-Instruct": ["q_proj", "v_proj"]}
ROWS = [
    ("Who wrote Faust?", " Johann Wolfgang von Goethe, over some sixty years."),
    ("Name a river that flows through Köln.\n", "The Rhine."),
    ("2 + 2 =", " 4"),
]
SOURCE = {"csv": "t.csv", "prompt": "question", "text": "answer"}
RANK, ALPHA, RATE, STEPS = 4, 8, 0.05, 3


def batch_of(start: Path) -> dict[str, torch.Tensor]:
    tokenizer = tokenizers.Tokenizer.from_file(str(start / "tokenizer.json"))
    end = json.loads((start / "config.json").read_text())["eos_token_id"]
    pairs = [(tokenizer.encode(prompt).ids, [*tokenizer.encode(text).ids, end]) for prompt, text in ROWS]

    def padded(rows: list[list[int]], padding: int) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=padding)

    labels = padded([[-100] * len(prompt) + text for prompt, text in pairs], -100)
    return {"input_ids": padded([prompt + text for prompt, text in pairs], end), "labels": labels}


def losses_of_run(comparison: Comparison, start: Path, run: str, rate: float, epochs: int) -> list[float]:
    config = {
        "seed": 0,
        "model": {"file": str(start), "lora": {"rank": RANK, "alpha": ALPHA}},
        "fit": {"epochs": epochs},
    }
    config |= {"compile": {"optimizer": {"SGD": {"learning_rate": rate}}}, "data": {"train": SOURCE}}
    (comparison.folder / "step.yaml").write_text(json.dumps(config))
    comparison.lamina("train", "step.yaml", "--output", run)
    with open(comparison.folder / run / "history.csv", newline="") as file:
        return [float(row["loss"]) for row in csv.DictReader(file)]


def copy_first_adapters(checkpoint: Path, module: Any) -> None:
    """Both libraries begin with a random `a` and a `b` of zeros."""
    with h5py.File(checkpoint) as file:
        found = {}
        for i, array in enumerate(json.loads(file["lamina/contents"][()])["arrays"]):
            if match := re.search(r"functional_?(\d*)/layers/einsum_dense_?(\d*)/lora/1$", array["name"]):
                found[int(match[1] or 0), int(match[2] or 0)] = file[f"lamina/arrays/{i}"][()]
    weights = [weight for name, weight in module.named_parameters() if "lora_A" in name]
    for place, weight in zip(sorted(found), weights, strict=True):
        weight.data = torch.from_numpy(found[place].T.copy())


def compare(comparison: Comparison, name: str) -> None:
    start = comparison.without_dropout(name)
    with open(comparison.folder / "t.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows([("question", "answer"), *ROWS])
    module, batch = transformers.AutoModelForCausalLM.from_pretrained(start, dtype=torch.float32), batch_of(start)
    command: list[str | Path] = [comparison.program, "evaluate", start, "--x", json.dumps(SOURCE), "--json"]
    scores = json.loads(subprocess.check_output([*command, "--batch-size", "2"], cwd=comparison.folder))
    comparison.report("the untuned loss", abs(scores["loss"] - module(**batch).loss.item()), 1e-4)
    if MODELS[name] is None:
        return

    losses_of_run(comparison, start, "still", 0, 1)
    peft.inject_adapter_in_model(peft.LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules=MODELS[name]), module)
    copy_first_adapters(comparison.folder / "still/checkpoint.weights.h5", module)
    optimizer = torch.optim.SGD([weight for weight in module.parameters() if weight.requires_grad], RATE)
    losses = losses_of_run(comparison, start, "tuned", RATE, STEPS + 1)
    assert losses[-1] < losses[0] - 0.05, f"the steps have changed too little to tell: {losses}"
    for step, found in enumerate(losses):
        loss = module(**batch).loss
        comparison.report(f"the loss after {step} steps, {found:.4f}", abs(found - loss.item()), 1e-3)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


if __name__ == "__main__":
    compare_each(sys.argv[2:] or MODELS, "on text", compare)
