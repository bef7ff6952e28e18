"""Fine-tunes a sentence encoder with Transformers and PEFT, and prints JSON: peer_transformers.py CONFIG.

It follows a config of finetune.py. As in Transformers' Trainer, each shuffled batch is padded to its own longest text,
and attention and AdamW are PyTorch's fused ones. Texts are tokenized before the clock starts.
"""

import csv
import json
import sys
import time
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
import yaml
from torch import nn


class Classifier(nn.Module):
    """Mean pooling and unit length, as the sentence encoder's own modules have it, and a linear head."""

    def __init__(self, name: str, rank: int, classes: int) -> None:
        super().__init__()
        base = transformers.AutoModel.from_pretrained(name)
        self.head = nn.Linear(base.config.hidden_size, classes)
        adapters = peft.LoraConfig(r=rank, target_modules=["query", "value"]) if rank else None
        self.base = peft.get_peft_model(base, adapters) if adapters else base

    def forward(self, tokens: Any) -> torch.Tensor:
        mask = tokens["attention_mask"][..., None]
        means = (self.base(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)
        return self.head(nn.functional.normalize(means))


def batches_of(rows: list[dict[str, str]], name: str, size: int, max_length: int) -> list[tuple[Any, torch.Tensor]]:
    tokenizer, topics = transformers.AutoTokenizer.from_pretrained(name), sorted({row["topic"] for row in rows})
    options = {"padding": True, "truncation": True, "max_length": max_length, "return_tensors": "pt"}
    parts = [rows[first : first + size] for first in range(0, len(rows), size)]
    return [
        (
            tokenizer([row["text"] for row in part], **options),
            torch.tensor([topics.index(row["topic"]) for row in part]),
        )
        for part in parts
    ]


def main() -> None:
    path = Path(sys.argv[1])
    config = yaml.safe_load(path.read_text())
    base, head = config["model"]["layers"][0]["Model"], config["model"]["layers"][1]["Dense"]
    name = base["file"].removeprefix("hf://")
    with open(path.parent / config["data"]["train"]["csv"], newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    batches = batches_of(rows, name, config["fit"]["batch_size"], base["max_length"])
    model = Classifier(name, base.get("lora", 0), head["units"]).train()
    rate = config["compile"]["optimizer"]["AdamW"]["learning_rate"]
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], rate, fused=True)

    seconds = []
    for _ in range(config["fit"]["epochs"]):
        start = time.perf_counter()
        for tokens, labels in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(tokens), labels).backward()
            optimizer.step()
        seconds.append(time.perf_counter() - start)
    masks = torch.cat([tokens["attention_mask"].flatten() for tokens, _ in batches])
    versions = f"Transformers {transformers.__version__} and PEFT {peft.__version__} on PyTorch {torch.__version__}"
    padding = 1 - masks.float().mean().item()
    print(json.dumps({"seconds": seconds, "texts": len(rows), "padding": padding, "versions": versions}))


if __name__ == "__main__":
    main()
