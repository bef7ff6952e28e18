"""Times Transformers as generation.cpp times lamina, and prints JSON.

peer_generation.py OWNER/NAME DTYPE PROMPT_TOKENS NEW_TOKENS THREADS

It calls the model with its cache in a plain loop, which is faster than `generate`.
"""

import json
import sys
import time

import torch
import transformers

ROUNDS = 2


def main() -> None:
    name, dtype = sys.argv[1:3]
    prompt_tokens, new_tokens, threads = map(int, sys.argv[3:])
    torch.set_num_threads(threads)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=getattr(torch, dtype)).eval()
    reading, adding = [], []
    with torch.inference_mode():
        for _ in range(ROUNDS):
            start = time.perf_counter()
            result = model(torch.arange(prompt_tokens)[None], logits_to_keep=1)
            reading.append(time.perf_counter() - start)
            for _ in range(new_tokens):
                result = model(result.logits.argmax(-1), past_key_values=result.past_key_values)
            adding.append(time.perf_counter() - start - reading[-1])
    versions = f"Transformers {transformers.__version__} on PyTorch {torch.__version__}"
    print(json.dumps({"reading": prompt_tokens / min(reading), "adding": new_tokens / min(adding), "name": versions}))


if __name__ == "__main__":
    main()
