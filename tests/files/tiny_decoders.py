"""Tiny random checkpoints of the families of language models, and their forward pass in numpy."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from published import Array, write_safetensors
from tiny_encoders import read_safetensors, softmax

WIDTH, HEADS, HIDDEN, BLOCKS, POSITIONS = 8, 4, 12, 2, 16
# Each letter is a token, and the last one ends and pads a text.
TOKENS = [*"abcdefgh", "<|endoftext|>"]
END = len(TOKENS) - 1


def ids_of(text: str) -> list[int]:
    return [TOKENS.index(letter) for letter in text]


class TinyDecoder:
    """`weights` has the names of a checkpoint with a head."""

    def __init__(self, family: str, seed: int = 0, **options: Any) -> None:
        self.family, self.random = family, np.random.default_rng(seed)
        self.prefix = "transformer." if family == "gpt2" else "model."
        self.weights: dict[str, Array] = {}
        self.files = {
            "vocab.json": json.dumps({token: i for i, token in enumerate(TOKENS)}),
            "merges.txt": "#version\n",
        }
        self.config: dict[str, Any] = {"model_type": family, "tokenizer_class": "GPT2Tokenizer"}
        self.config |= {"vocab_size": len(TOKENS), "eos_token_id": END, "tie_word_embeddings": True}
        if family == "gpt2":
            self.config |= {"n_embd": WIDTH, "n_head": HEADS, "n_inner": HIDDEN, "n_layer": BLOCKS}
            self.config |= {"n_positions": POSITIONS, "architectures": ["GPT2LMHeadModel"], **options}
            self.draw_gpt2()
        else:
            self.config |= {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_key_value_heads": 2, "head_dim": 6}
            self.config |= {"intermediate_size": HIDDEN, "num_hidden_layers": BLOCKS}
            self.config |= {"max_position_embeddings": POSITIONS, "architectures": ["AnyForCausalLM"], **options}
            self.draw_llama()
        if not self.config["tie_word_embeddings"]:
            self.weights["lm_head.weight"] = self.drawn(len(TOKENS), WIDTH)

    def drawn(self, *shape: int) -> Array:
        return self.random.normal(0, 0.5, shape).astype("f4")

    def add(self, module: str, *shape: int, biases: int = 0) -> None:
        self.weights[f"{self.prefix}{module}.weight"] = self.drawn(*shape)
        if biases:
            self.weights[f"{self.prefix}{module}.bias"] = self.drawn(biases)

    def draw_gpt2(self) -> None:
        self.add("wte", len(TOKENS), WIDTH)
        self.add("wpe", POSITIONS, WIDTH)
        self.add("ln_f", WIDTH, biases=WIDTH)
        shapes = {"ln_1": [WIDTH], "ln_2": [WIDTH], "attn.c_attn": [WIDTH, 3 * WIDTH], "attn.c_proj": [WIDTH, WIDTH]}
        shapes |= {"mlp.c_fc": [WIDTH, HIDDEN], "mlp.c_proj": [HIDDEN, WIDTH]}
        for block in range(BLOCKS):
            for part, shape in shapes.items():
                self.add(f"h.{block}.{part}", *shape, biases=shape[-1])

    def draw_llama(self) -> None:
        self.add("embed_tokens", len(TOKENS), WIDTH)
        self.add("norm", WIDTH)
        shapes = {"input_layernorm": [WIDTH], "post_attention_layernorm": [WIDTH], "self_attn.o_proj": [WIDTH, 24]}
        shapes |= {"self_attn.q_proj": [24, WIDTH], "self_attn.k_proj": [12, WIDTH], "self_attn.v_proj": [12, WIDTH]}
        shapes |= {"mlp.gate_proj": [HIDDEN, WIDTH], "mlp.up_proj": [HIDDEN, WIDTH], "mlp.down_proj": [WIDTH, HIDDEN]}
        if self.family == "qwen3":
            shapes |= {"self_attn.q_norm": [6], "self_attn.k_norm": [6]}
        biased = ["q_proj", "k_proj", "v_proj"] if self.family == "qwen2" else []
        biased += ["q_proj", "k_proj", "v_proj", "o_proj"] if self.config.get("attention_bias") else []
        biased += ["gate_proj", "up_proj", "down_proj"] if self.config.get("mlp_bias") else []
        for block in range(BLOCKS):
            for part, shape in shapes.items():
                self.add(f"layers.{block}.{part}", *shape, biases=shape[0] if part.endswith(tuple(biased)) else 0)

    def write(self, folder: Path, has_prefix: bool = True) -> str:
        folder.mkdir(exist_ok=True)
        for name, content in (self.files | {"config.json": json.dumps(self.config)}).items():
            (folder / name).write_text(content)
        stored = {name.removeprefix("" if has_prefix else self.prefix): value for name, value in self.weights.items()}
        write_safetensors(folder / "model.safetensors", stored)
        return folder.name

    def take_weights(self, folder: Path) -> None:
        self.weights = read_safetensors(folder / "model.safetensors")

    def weight(self, module: str) -> Array:
        return self.weights[f"{self.prefix}{module}.weight"].astype("f8")

    def linear(self, module: str, x: Array) -> Array:
        kernel = self.weight(module) if self.family == "gpt2" else self.weight(module).T
        return np.asarray(x @ kernel + self.weights.get(f"{self.prefix}{module}.bias", 0))

    def norm(self, module: str, x: Array) -> Array:
        epsilon = self.config.get("rms_norm_eps", 1e-6)
        if self.family == "gpt2":
            x, epsilon = x - x.mean(-1, keepdims=True), self.config.get("layer_norm_epsilon", 1e-5)
        x = x / np.sqrt(np.square(x).mean(-1, keepdims=True) + epsilon)
        return np.asarray(x * self.weight(module) + self.weights.get(f"{self.prefix}{module}.bias", 0))

    @staticmethod
    def attended(query: Array, key: Array, value: Array, scale: float) -> Array:
        """Each is (steps, heads, depth)."""
        key, value = (np.repeat(x, HEADS // x.shape[1], axis=1) for x in (key, value))
        scores = np.where(np.tri(len(query), dtype=bool), np.einsum("qhd,khd->hqk", query, key) * scale, -np.inf)
        return np.asarray(np.einsum("hqk,khd->qhd", softmax(scores), value).reshape(len(query), -1))

    def gpt2_block(self, block: int, x: Array) -> Array:
        at = f"h.{block}."
        fused = self.linear(at + "attn.c_attn", self.norm(at + "ln_1", x)).reshape(len(x), 3, HEADS, -1)
        scale = fused.shape[-1] ** -0.5 if self.config.get("scale_attn_weights", True) else 1
        scale /= block + 1 if self.config.get("scale_attn_by_inverse_layer_idx") else 1
        x = x + self.linear(at + "attn.c_proj", self.attended(fused[:, 0], fused[:, 1], fused[:, 2], scale))
        up = self.linear(at + "mlp.c_fc", self.norm(at + "ln_2", x))
        return x + self.linear(at + "mlp.c_proj", up / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (up + 0.044715 * up**3))))

    def rotated(self, x: Array) -> Array:
        rope = self.config | (self.config.get("rope_scaling") or self.config.get("rope_parameters") or {})
        speeds = rope.get("rope_theta", 10000.0) ** -(np.arange(3) / 3)
        kept = np.zeros(3)
        if rope.get("rope_type") == "llama3":
            turns = rope["original_max_position_embeddings"] * speeds / (2 * np.pi)
            kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        speeds *= kept + (1 - kept) / rope.get("factor", 1)
        turned = (x[..., :3] + 1j * x[..., 3:]) * np.exp(1j * np.arange(len(x))[:, None, None] * speeds)
        return np.concatenate([turned.real, turned.imag], -1)

    def llama_block(self, block: int, x: Array) -> Array:
        at = f"layers.{block}."
        y = self.norm(at + "input_layernorm", x)
        query, key, value = (self.linear(f"{at}self_attn.{part}_proj", y).reshape(len(x), -1, 6) for part in "qkv")
        if self.family == "qwen3":
            query, key = self.norm(at + "self_attn.q_norm", query), self.norm(at + "self_attn.k_norm", key)
        heads = self.attended(self.rotated(query), self.rotated(key), value, 6**-0.5)
        x = x + self.linear(at + "self_attn.o_proj", heads)
        y = self.norm(at + "post_attention_layernorm", x)
        gate = self.linear(at + "mlp.gate_proj", y)
        return x + self.linear(at + "mlp.down_proj", gate / (1 + np.exp(-gate)) * self.linear(at + "mlp.up_proj", y))

    def words(self) -> Array:
        return self.weight("wte" if self.family == "gpt2" else "embed_tokens")

    def states(self, ids: list[int]) -> Array:
        is_gpt2 = self.family == "gpt2"
        x = self.words()[ids] + (self.weight("wpe")[: len(ids)] if is_gpt2 else 0)
        for block in range(BLOCKS):
            x = self.gpt2_block(block, x) if is_gpt2 else self.llama_block(block, x)
        return self.norm("ln_f" if is_gpt2 else "norm", x)

    def logits(self, ids: list[int]) -> Array:
        return self.states(ids) @ self.weights.get("lm_head.weight", self.words()).T
