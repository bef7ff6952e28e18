"""Compares the greedy texts of `lamina generate` with those of Transformers: generation.py LAMINA."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

sys.path.append(str(Path(__file__).resolve().parents[1] / "manual"))
from pages import page_named, squeezed  # noqa: E402

PROGRAM = Path(sys.argv[1]).resolve()
TOKENS = 50
PROMPTS = ["The lighthouse keeper", "In 1969, 12 of the", "def fibonacci(n):\n", "日本の首都は", ""]
CHAT = [{"role": "user", "content": "Name three rivers in Europe."}]


def generated(model: str | Path, prompt: str) -> str:
    command = [PROGRAM, "generate", model, "--prompt", "-", "--temperature", "0", "--max-tokens", str(TOKENS)]
    return subprocess.run(command, input=prompt.encode(), stdout=subprocess.PIPE, check=True).stdout.decode()


def pairs_of(name: str) -> Iterator[tuple[str, str, str]]:
    """What was tried, lamina's text, and the expected one."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    chats = (
        [tokenizer.apply_chat_template(CHAT, tokenize=False, add_generation_prompt=True)]
        if tokenizer.chat_template
        else []
    )
    for prompt in PROMPTS + chats:
        ids = torch.tensor([tokenizer(prompt)["input_ids"] or [model.generation_config.bos_token_id]])
        new = model.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=TOKENS)
        text = tokenizer.decode(new[0, ids.shape[1] :], skip_special_tokens=True, clean_up_tokenization_spaces=False)
        # lamina leaves an unfinished last character out.
        expected = text.removesuffix("\ufffd")
        yield ascii(prompt[-30:]), generated(f"hf://{name}", prompt), expected
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([PROGRAM, "convert", f"hf://{name}", f"{folder}/model.keras"], check=True)
        yield "the last again, from a .keras file", generated(f"{folder}/model.keras", prompt), expected


def manual_pairs() -> Iterator[tuple[str, str, str]]:
    blocks = [block for block in page_named("generation").blocks() if block.setting == "tested"]
    environment = os.environ | {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    for command, shown in zip(blocks[::2], blocks[1::2], strict=True):
        output = subprocess.check_output(["bash", "-ec", command.text], env=environment, text=True)
        yield command.place, squeezed(output), squeezed(shown.text)


def main() -> int:
    checks = {name: pairs_of(name) for name in ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")}
    failures = 0
    for name, pairs in (checks | {"the manual": manual_pairs()}).items():
        for what, found, expected in pairs:
            failures += found != expected
            print(f"{name}, {what}:", "equal" if found == expected else f"\n  {found!r}\n  {expected!r}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
