"""Compares `lamina encode` with Transformers: token_ids.py LAMINA [PART OF A TOKENIZER'S NAME…].

Published tokenizers get 10,000 seeded texts, pairs of them, and every code point. Their vocabularies hide most of what
happens to a rare character, so each step of a tokenizer also gets every code point under a vocabulary of all bytes.
"""

import csv
import json
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer, DistilBertConfig, DistilBertModel, PreTrainedTokenizerFast

sys.path.append(str(Path(__file__).resolve().parents[1] / "io/fixtures"))
from generate_tokenizers import LLAMA3_PATTERN  # noqa: E402

PROGRAM = Path(sys.argv[1]).resolve()
FILES = ["tokenizer*.json", "special_tokens_map.json", "added_tokens.json", "vocab.*", "merges.txt", "config.json"]
# The name, and whether to leave out tokenizer.json.
PUBLISHED = [
    ("google-bert/bert-base-uncased", False),
    ("google-bert/bert-base-cased", False),
    ("google-bert/bert-base-multilingual-cased", False),
    ("sentence-transformers/all-MiniLM-L6-v2", False),
    ("FacebookAI/roberta-base", False),
    ("openai-community/gpt2", False),
    ("HuggingFaceTB/SmolLM2-135M-Instruct", False),
    ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", True),
    ("FacebookAI/roberta-base", True),
]
POSITIONS = 2048
SAMPLE = """
    the of It's they'RE we'll 'd unaffable tokenization 1234567 3.14 e-mail U.S.A. ... !? $5 ##ing
    naïve Café Ångström cafe\u0301 STRASSE Straße İstanbul ΟΔΟΣ ǅ ﬁn Привет שָׁלוֹם مَرْحَبًا हिन्दी ภาษาไทย
    한국어 日本語のテキスト 中文，分词。 Ｆｕｌｌ ½ 😀 👩\u200d👩\u200d👧 🇩🇪 ❤\ufe0f 👍🏽
    [CLS] [SEP] [PAD] [MASK] [mask] [UNK] <s> </s> <pad> <mask> <|endoftext|>
"""
WORDS = SAMPLE.split()
SPACES = [" "] * 12 + [
    "",
    "",
    "  ",
    "   ",
    "\t",
    "\n",
    "\r\n",
    " \n ",
    "\u00a0",
    "\u3000",
    "\u2028",
    "\u0085",
    "\u200b",
]
RANGES = [(1, 0x9F), (0xA0, 0x24F), (0x300, 0x36F), (0x370, 0x1FFF), (0x2000, 0x2BFF), (0x3000, 0xD7FF)]
RANGES += [(0xE000, 0xFFFF), (0x1F300, 0x1FAFF), (0x10000, 0x323AF), (0xE0000, 0xE01EF)]


def seeded_texts() -> list[str]:
    draw = random.Random(19)

    def word() -> str:
        kind = draw.random()
        if kind < 0.7:
            return draw.choice(WORDS)
        if kind < 0.99:
            first, last = draw.choice(RANGES)
            return "".join(chr(draw.randint(first, last)) for _ in range(draw.randint(1, 6)))
        return "".join(
            draw.choices(draw.choice(["a", "ab", "etaoin", "é1", "=-"]), k=draw.choice([99, 100, 101, 3000]))
        )

    return [
        draw.choice(["", *SPACES]) + "".join(word() + draw.choice(SPACES) for _ in range(draw.randint(1, 40)))
        for _ in range(10_000)
    ]


def every_code_point(pattern: str) -> list[str]:
    """All but U+0000, which no table may hold."""
    parts = [pattern.replace("_", chr(code)) for code in range(1, 0x110000) if not 0xD800 <= code < 0xE000]
    return [" ".join(["a", *parts[first : first + 50], "a"]) for first in range(0, len(parts), 50)]


def add_model(folder: Path, tokenizer: Any, max_length: int) -> None:
    """The smallest model that takes these ids. `encode` does not run it."""
    sizes = {"dim": 2, "hidden_dim": 2, "n_heads": 1, "n_layers": 1, "max_position_embeddings": POSITIONS}
    config = DistilBertConfig(vocab_size=len(tokenizer), **sizes)
    config.tokenizer_class = type(tokenizer).__name__
    DistilBertModel(config).save_pretrained(folder)
    (folder / "model.yaml").write_text(f"model: {{file: ., max_length: {max_length}}}")
    subprocess.run([PROGRAM, "convert", "model.yaml", "model.keras", "--force"], cwd=folder, check=True)


def differences(folder: Path, tokenizer: Any, max_length: int, *columns: list[str]) -> int:
    add_model(folder, tokenizer, max_length)
    names = ["first", "second"][: len(columns)]
    with open(folder / "texts.csv", "w", newline="", encoding="utf-8") as file:
        rows = ([number, *texts] for number, texts in enumerate(zip(*columns, strict=True)))
        csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows([["row", *names], *rows])
    source = json.dumps({"csv": "texts.csv", "text": names})
    subprocess.run([PROGRAM, "encode", "model.keras", "--x", source, "--output", "ids.npy"], cwd=folder, check=True)
    found, count = np.load(folder / "ids.npy"), 0
    pad_id = tokenizer.pad_token_id if tokenizer.pad_token else tokenizer.eos_token_id
    assert len(found) == len(columns[0])
    for first in range(0, len(found), 1000):
        part = [column[first : first + 1000] for column in columns]
        for row, ids in enumerate(tokenizer(*part, truncation=True, max_length=max_length)["input_ids"], first):
            if found[row].tolist() != ids + [pad_id] * (found.shape[1] - len(ids)):
                count += 1
                if count <= 3:
                    print("  differs:", ascii([column[row] for column in columns])[:1000])
    return count


def check_published(name: str, is_bare: bool, folder: Path) -> Iterator[tuple[str, int]]:
    for path in Path(snapshot_download(name, allow_patterns=FILES)).iterdir():
        if any(path.match(pattern) for pattern in FILES) and not (is_bare and path.name == "tokenizer.json"):
            shutil.copyfile(path, folder / path.name)
    # Transformers' class for this one would drop the Digits step of its tokenizer.json.
    reader = PreTrainedTokenizerFast if "SmolLM2" in name else AutoTokenizer
    tokenizer, texts = reader.from_pretrained(folder), seeded_texts()
    yield "10,000 texts", differences(folder, tokenizer, 512, texts)
    yield "2,000 pairs", differences(folder, tokenizer, 64, texts[:2000], texts[2000:4000])
    if not is_bare:
        yield "every code point", differences(folder, tokenizer, POSITIONS, every_code_point("a_a"))


def check_step(step: Any, pattern: str, folder: Path) -> Iterator[tuple[str, int]]:
    """The tokens are bytes, and an a or a 1 merges with the next byte of its word, which shows where words end."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    merges = [(first, byte) for first in "a1" for byte in alphabet]
    tokens = dict.fromkeys(["<pad>", *alphabet, *map("".join, merges)])
    made = Tokenizer(models.BPE({token: number for number, token in enumerate(tokens)}, merges))
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=step is None)
    if isinstance(step, normalizers.Normalizer):
        made.normalizer = step
    elif step is not None:
        made.pre_tokenizer = pre_tokenizers.Sequence([step, made.pre_tokenizer])
    made.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(
        '{"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>"}'
    )
    tokenizer = AutoTokenizer.from_pretrained(folder)
    yield "every code point", differences(folder, tokenizer, POSITIONS, every_code_point(pattern))


def main() -> int:
    checks: dict[str, Any] = {
        name + (" without tokenizer.json" if is_bare else ""): (check_published, name, is_bare)
        for name, is_bare in PUBLISHED
    }
    steps = {
        "BertNormalizer": (normalizers.BertNormalizer(), "_"),
        "NFKC": (normalizers.NFKC(), "a\u0345_\u0334"),
        "StripAccents": (normalizers.StripAccents(), "_"),
        "BertPreTokenizer": (pre_tokenizers.BertPreTokenizer(), "a_"),
        "Whitespace": (pre_tokenizers.Whitespace(), "a_"),
        "Digits": (pre_tokenizers.Digits(), "a_"),
        "Split": (pre_tokenizers.Split(Regex(LLAMA3_PATTERN), "isolated"), "a_a 1_11 '_a_\n"),
        "ByteLevel": (None, "a_ 1_"),
    }
    checks |= {f"the step {name}": (check_step, *arguments) for name, arguments in steps.items()}
    total = 0
    for name, (check, *arguments) in checks.items():
        if sys.argv[2:] and not any(part in name for part in sys.argv[2:]):
            continue
        with tempfile.TemporaryDirectory() as folder:
            for what, count in check(*arguments, Path(folder)):
                print(f"{name}, {what}: {count} rows differ", flush=True)
                total += count
    return int(total > 0)


if __name__ == "__main__":
    sys.exit(main())
