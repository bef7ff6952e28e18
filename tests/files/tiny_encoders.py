"""Tiny random checkpoints of the text families, and their forward pass in numpy."""

import json
import math
import struct
from pathlib import Path
from typing import Any

import numpy as np
from published import Array, write_safetensors

WIDTH, HEADS, HIDDEN, BLOCKS = 8, 2, 12, 2
WORDS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *"abcdefgh"]
PAD, CLS, SEP = 1, 2, 3

# The query, key, value, attention's output and norm, and the feed-forward part's two products and norm.
BERT_PARTS = [f"attention.{name}" for name in ("self.query", "self.key", "self.value", "output.dense")]
BERT_PARTS += ["attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"]
DISTILBERT_PARTS = [f"attention.{name}_lin" for name in ("q", "k", "v", "out")]
DISTILBERT_PARTS += ["sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"]
HEAD_PARTS = {
    "bert": ("pooler.dense", "classifier"),
    "distilbert": ("pre_classifier", "classifier"),
    "roberta": ("classifier.dense", "classifier.out_proj"),
}


TYPES = {"F32": "<f4", "I64": "<i8"}


def read_safetensors(path: Path) -> dict[str, Array]:
    content = path.read_bytes()
    start = 8 + struct.unpack("<Q", content[:8])[0]
    return {
        name: np.frombuffer(content[start:][slice(*entry["data_offsets"])], TYPES[entry["dtype"]]).reshape(
            entry["shape"]
        )
        for name, entry in json.loads(content[8:start]).items()
        if name != "__metadata__"
    }


def softmax(x: Array) -> Array:
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def ids_of(*texts: str) -> list[int]:
    return [CLS, *(WORDS.index(word) for text in texts for word in [*text.split(), "[SEP]"])]


class Tiny:
    """`weights` has the base's names without their prefix."""

    def __init__(self, family: str, labels: int = 0, seed: int = 0, positions: int = 16, **options: Any) -> None:
        self.family, self.random = family, np.random.default_rng(seed)
        self.weights: dict[str, Array] = {}
        self.files: dict[str, Any] = {}
        sizes = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "intermediate_size": HIDDEN}
        sizes |= {"num_hidden_layers": BLOCKS}
        if family == "distilbert":
            sizes = {"dim": WIDTH, "n_heads": HEADS, "hidden_dim": HIDDEN, "n_layers": BLOCKS}
        self.config: dict[str, Any] = {"model_type": family, "vocab_size": len(WORDS), "pad_token_id": PAD, **sizes}
        self.config |= {"max_position_embeddings": positions, "tokenizer_class": "BertTokenizer"}
        for name, rows in [("word", len(WORDS)), ("position", positions), ("token_type", 2)]:
            if name != "token_type" or family != "distilbert":
                self.weights[f"embeddings.{name}_embeddings.weight"] = self.drawn(rows, WIDTH)
        self.add("embeddings.LayerNorm", WIDTH)
        square, vector = (WIDTH, WIDTH), (WIDTH,)
        for block in range(BLOCKS):
            shapes = [*[square] * 4, vector, (HIDDEN, WIDTH), (WIDTH, HIDDEN), vector]
            for part, shape in zip(self.parts(block), shapes, strict=True):
                self.add(part, *shape)
        if labels:
            self.add(HEAD_PARTS[family][0], WIDTH, WIDTH)
            self.add(HEAD_PARTS[family][1], labels, WIDTH)
            self.config["architectures"] = ["AnyForSequenceClassification"]
            self.config["id2label"] = {str(i): "zyxw"[i] for i in reversed(range(labels))}
        self.config |= options

    def drawn(self, *shape: int) -> Array:
        return self.random.normal(0, 0.5, shape).astype("f4")

    def add(self, module: str, *shape: int) -> None:
        self.weights |= {f"{module}.weight": self.drawn(*shape), f"{module}.bias": self.drawn(shape[0])}

    def parts(self, block: int) -> list[str]:
        if self.family == "distilbert":
            return [f"transformer.layer.{block}.{part}" for part in DISTILBERT_PARTS]
        return [f"encoder.layer.{block}.{part}" for part in BERT_PARTS]

    def with_modules(self, *modules: str, **pooling: Any) -> "Tiny":
        """Makes it a model of sentence-transformers, with these modules after the pooling."""
        self.files["modules.json"] = [
            {"path": f"{i}_{name}" if i else "", "type": f"sentence_transformers.models.{name}"}
            for i, name in enumerate(["Transformer", "Pooling", *modules])
        ]
        self.files["1_Pooling/config.json"] = pooling
        return self

    def stored(self, has_prefix: bool) -> dict[str, Array]:
        prefix = f"{self.family}." if has_prefix else ""
        return {name if "classifier" in name else prefix + name: value for name, value in self.weights.items()}

    def write(self, folder: Path, has_prefix: bool = False) -> str:
        for name, content in (self.files | {"config.json": self.config}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(json.dumps(content))
        (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n")
        write_safetensors(folder / "model.safetensors", self.stored(has_prefix))
        return folder.name

    def take_weights(self, folder: Path) -> None:
        stored = read_safetensors(folder / "model.safetensors")
        self.weights = {name.removeprefix(f"{self.family}."): value for name, value in stored.items()}

    def linear(self, module: str, x: Array) -> Array:
        return x @ self.weights[f"{module}.weight"].T + self.weights[f"{module}.bias"]

    def norm(self, module: str, x: Array) -> Array:
        epsilon = self.config.get("layer_norm_eps", 1e-12)
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)
        return x * self.weights[f"{module}.weight"] + self.weights[f"{module}.bias"]

    def activation(self, x: Array) -> Array:
        if self.config.get("hidden_act") == "gelu_new":
            return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
        return x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))

    def states(self, *texts: str) -> Array:
        """Of one text or one pair, and so without padding."""
        ids = np.array(ids_of(*texts))
        positions = np.arange(len(ids))
        if self.family == "roberta":
            positions = np.cumsum(ids != PAD) * (ids != PAD) + PAD
        x = self.weights["embeddings.word_embeddings.weight"][ids].astype("f8")
        x += self.weights["embeddings.position_embeddings.weight"][positions]
        if self.family != "distilbert":
            types = np.arange(len(ids)) >= len(ids_of(texts[0]))
            x += self.weights["embeddings.token_type_embeddings.weight"][types.astype(int)]
        x = self.norm("embeddings.LayerNorm", x)
        for block in range(BLOCKS):
            *projections, output, first_norm, up, down, second_norm = self.parts(block)
            q, k, v = (self.linear(name, x).reshape(len(x), HEADS, -1).swapaxes(0, 1) for name in projections)
            heads = softmax(q @ k.swapaxes(1, 2) / math.sqrt(WIDTH / HEADS)) @ v
            x = self.norm(first_norm, x + self.linear(output, heads.swapaxes(0, 1).reshape(x.shape)))
            x = self.norm(second_norm, x + self.linear(down, self.activation(self.linear(up, x))))
        return x

    def logits(self, *texts: str) -> Array:
        hidden, last = HEAD_PARTS[self.family]
        x = self.linear(hidden, self.states(*texts)[0])
        return self.linear(last, np.maximum(x, 0) if self.family == "distilbert" else np.tanh(x))
