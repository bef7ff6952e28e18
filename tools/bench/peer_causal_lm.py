"""Tunes a language model with Transformers and PEFT, and prints JSON: peer_causal_lm.py CONFIG.

It follows a config of finetune.py. As in Transformers' Trainer, each shuffled batch is padded to its own longest text,
and attention and AdamW are PyTorch's fused ones. Texts are tokenized before the clock starts. The weights are float32,
since on a processor without bfloat16 arithmetic PyTorch is far slower in the checkpoint's own type.
"""

import csv
import json
import sys
import time
from pathlib import Path

import peft
import torch
import transformers
import yaml
from torch.nn.utils.rnn import pad_sequence

NO_LOSS = -100


def labels_of(texts: list[str], name: str, size: int) -> list[torch.Tensor]:
    """Each batch's ids, with an end token after each text."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    rows = [torch.tensor([*ids, tokenizer.eos_token_id]) for ids in tokenizer(texts)["input_ids"]]
    return [pad_sequence(rows[first : first + size], True, NO_LOSS) for first in range(0, len(rows), size)]


def main() -> None:
    path = Path(sys.argv[1])
    config = yaml.safe_load(path.read_text())
    name = config["model"]["file"].removeprefix("hf://")
    with open(path.parent / config["data"]["train"]["csv"], newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    batches = labels_of(texts, name, config["fit"]["batch_size"])
    base = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    adapters = peft.LoraConfig(r=config["model"]["lora"], target_modules=["q_proj", "v_proj"])
    model = peft.get_peft_model(base, adapters).train()
    rate = config["compile"]["optimizer"]["AdamW"]["learning_rate"]
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], rate, fused=True)

    seconds = []
    for _ in range(config["fit"]["epochs"]):
        start = time.perf_counter()
        for labels in batches:
            optimizer.zero_grad()
            model(labels.clamp(min=0), attention_mask=labels != NO_LOSS, labels=labels, use_cache=False).loss.backward()
            optimizer.step()
        seconds.append(time.perf_counter() - start)
    padding = (torch.cat([labels.flatten() for labels in batches]) == NO_LOSS).float().mean().item()
    versions = f"Transformers {transformers.__version__} and PEFT {peft.__version__} on PyTorch {torch.__version__}"
    print(json.dumps({"seconds": seconds, "texts": len(texts), "padding": padding, "versions": versions}))


if __name__ == "__main__":
    main()
