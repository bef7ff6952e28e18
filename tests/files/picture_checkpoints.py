"""Tiny random checkpoints of the picture families, and what they compute, in NumPy after PyTorch's definitions.

A network here draws each tensor when it first uses it, so one pass makes the checkpoint and its expected outputs.
"""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from published import Array, write_safetensors

Json = Any

MEAN, DEVIATION = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]
STATISTICS = {"image_mean": MEAN, "image_std": DEVIATION}
CONVNEXT = {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 28, "crop_pct": 0.875, **STATISTICS}
STRETCH = {"size": 28, **STATISTICS}
BIT = {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 33}, "crop_size": 28, **STATISTICS}
LABELS = {"id2label": {"0": "crane", "1": "hen", "2": "crane"}}
RESNET = {"model_type": "resnet", "embedding_size": 6, "hidden_sizes": [8, 12], "depths": [2, 1]}
BLOCKS = {"hidden_size": 12, "num_attention_heads": 3, "num_hidden_layers": 2, "patch_size": 7, "layer_norm_eps": 1e-3}
VIT = {"model_type": "vit", "image_size": 28, "intermediate_size": 20, **BLOCKS}
DINOV2 = {"model_type": "dinov2", "image_size": 49, "mlp_ratio": 2, **BLOCKS}


def with_head(config: Json) -> Json:
    return {**config, **LABELS, "architectures": ["AnyForImageClassification"]}


def timm(architecture: str, channels: tuple[int, ...] = (8, 12, 12, 6), **settings: Any) -> Json:
    usual = {"input_size": [3, 28, 28], "crop_pct": 0.95, "interpolation": "bicubic", "mean": MEAN, "std": DEVIATION}
    sizes = {"layers": [2, 1, 1, 1], "channels": channels}
    return {"architecture": architecture, "num_classes": 3, "model_args": sizes, "pretrained_cfg": usual | settings}


def relu(x: Array) -> Array:
    return np.maximum(x, 0)


def gelu(x: Array) -> Array:
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def windows(x: Array, size: int, stride: int, margin: int, fill: float) -> Array:
    """(batch, rows, columns, channels, size, size)"""
    padded = np.pad(x, [(0, 0), (margin, margin), (margin, margin), (0, 0)], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]


def cubic(distance: Array, a: float) -> Array:
    x = np.abs(distance)
    near, far = (a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x**3 - 5 * x**2 + 8 * x - 4)
    return np.where(x < 1, near, np.where(x < 2, far, 0))


def interpolated(x: Array, length: int, antialias: bool) -> Array:
    """Bicubic, along the first axis."""
    step = len(x) / length
    centres = (np.arange(length)[:, None] + 0.5) * step - 0.5
    places = np.arange(len(x)) if antialias else np.arange(-2, len(x) + 2)
    weights = cubic((places - centres) / max(step, 1), -0.5) if antialias else cubic(places - centres, -0.75)
    return np.tensordot(weights / weights.sum(1, keepdims=True), x[places.clip(0, len(x) - 1)], 1)


class Network:
    """Its `config` is config.json. A call on scaled pixels gives "tokens", "features" and, with a head, "head"."""

    prefix = ""

    def __init__(self, config: Json) -> None:
        self.config = config
        self.tensors: dict[str, Array] = {}
        self.random = np.random.default_rng(5)
        self.classes = len(config.get("id2label", {})) or config.get("num_classes", 0)

    def __call__(self, x: Array) -> dict[str, Array]:
        raise NotImplementedError

    def stored_name(self, name: str) -> str:
        """A head's name begins with a slash."""
        return name[1:] if name.startswith("/") else (self.prefix if self.classes else "") + name

    def tensor(self, name: str, shape: tuple[int, ...], low: float = -1, high: float = 1) -> Array:
        stored = self.stored_name(name)
        if stored not in self.tensors:
            self.tensors[stored] = self.random.uniform(low, high, shape).astype("f4")
        assert self.tensors[stored].shape == shape, stored
        return self.tensors[stored]

    def kernel(self, name: str, *shape: int) -> Array:
        limit = math.sqrt(3 / math.prod(shape[1:]))
        return self.tensor(f"{name}.weight", shape, -limit, limit)

    def linear(self, name: str, x: Array, units: int, bias: bool = True) -> Array:
        y = x @ self.kernel(name, units, x.shape[-1]).T
        return y + self.tensor(f"{name}.bias", (units,)) if bias else y

    def affine(self, name: str, x: Array) -> Array:
        return x * self.tensor(f"{name}.weight", x.shape[-1:], 0.5, 1.5) + self.tensor(f"{name}.bias", x.shape[-1:])

    def conv_norm(
        self, names: tuple[str, str], x: Array, filters: int, size: int, stride: int, groups: int = 1
    ) -> Array:
        kernels = np.split(self.kernel(names[0], filters, x.shape[-1] // groups, size, size), groups)
        inputs = np.split(windows(x, size, stride, size // 2, 0), groups, 3)
        y = np.concatenate(
            [np.tensordot(a, b, ([3, 4, 5], [1, 2, 3])) for a, b in zip(inputs, kernels, strict=True)], -1
        )
        self.tensors.setdefault(self.stored_name(f"{names[1]}.num_batches_tracked"), np.array(9, "i8"))
        mean = self.tensor(f"{names[1]}.running_mean", (filters,))
        variance = self.tensor(f"{names[1]}.running_var", (filters,), 0.5, 2)
        return self.affine(names[1], (y - mean) / np.sqrt(variance + 1e-5))

    def outputs(self, tokens: Array, features: Array, head: str, head_input: Array) -> dict[str, Array]:
        found = {"tokens": tokens, "features": features}
        return {**found, "head": softmax(self.linear(head, head_input, self.classes))} if self.classes else found

    def save(self, folder: Path, processor: Json = None) -> None:
        folder.mkdir(parents=True)
        (folder / "config.json").write_text(json.dumps(self.config))
        if processor is not None:
            (folder / "preprocessor_config.json").write_text(json.dumps(processor))
        write_safetensors(folder / "model.safetensors", self.tensors)


class ResNet(Network):
    prefix = "resnet."

    def unit(self, name: str, x: Array, filters: int, size: int, stride: int = 1) -> Array:
        return self.conv_norm((f"{name}.convolution", f"{name}.normalization"), x, filters, size, stride)

    def __call__(self, x: Array) -> dict[str, Array]:
        config = self.config
        act: Callable[[Array], Array] = gelu if config.get("hidden_act") == "gelu" else relu
        x = act(self.unit("embedder.embedder", x, config["embedding_size"], 7, 2))
        x = windows(x, 3, 2, 1, -np.inf).max((4, 5))
        for stage, (width, depth) in enumerate(zip(config["hidden_sizes"], config["depths"], strict=True)):
            for index in range(depth):
                at = f"encoder.stages.{stage}.layers.{index}"
                stride = 2 if index == 0 and (stage > 0 or config.get("downsample_in_first_stage")) else 1
                if config.get("layer_type") == "basic":
                    y = self.unit(f"{at}.layer.1", relu(self.unit(f"{at}.layer.0", x, width, 3, stride)), width, 3)
                else:
                    first, second = (stride, 1) if config.get("downsample_in_bottleneck") else (1, stride)
                    y = relu(self.unit(f"{at}.layer.0", x, width // 4, 1, first))
                    y = self.unit(f"{at}.layer.2", relu(self.unit(f"{at}.layer.1", y, width // 4, 3, second)), width, 1)
                if stride > 1 or x.shape[-1] != width:
                    x = self.unit(f"{at}.shortcut", x, width, 1, stride)
                x = act(x + y)
        return self.outputs(x, x.mean((1, 2)), "/classifier.1", x.mean((1, 2)))


class TimmResNet(Network):
    """`inner` is a bottleneck's width over its stage's; basic blocks have none. `stem` is that of the d and t forms."""

    def __init__(self, config: Json, inner: int = 0, groups: int = 1, stem: tuple[int, int] | None = None) -> None:
        super().__init__(config)
        self.inner, self.groups, self.stem = inner, groups, stem

    def shortcut(self, at: str, x: Array, width: int, stride: int) -> Array:
        if self.stem is None:
            return self.conv_norm((f"{at}.0", f"{at}.1"), x, width, 1, stride)
        padded = np.pad(x, [(0, 0), (0, stride - 1), (0, stride - 1), (0, 0)], constant_values=np.nan)
        x = np.nanmean(windows(padded, stride, stride, 0, 0), (4, 5))
        return self.conv_norm((f"{at}.1", f"{at}.2"), x, width, 1, 1)

    def __call__(self, x: Array) -> dict[str, Array]:
        if self.stem is None:
            x = self.conv_norm(("conv1", "bn1"), x, 64, 7, 2)
        else:
            x = relu(self.conv_norm(("conv1.0", "conv1.1"), x, self.stem[0], 3, 2))
            x = relu(self.conv_norm(("conv1.3", "conv1.4"), x, self.stem[1], 3, 1))
            x = self.conv_norm(("conv1.6", "bn1"), x, 64, 3, 1)
        x = windows(relu(x), 3, 2, 1, -np.inf).max((4, 5))
        sizes = self.config["model_args"]
        for stage, (width, depth) in enumerate(zip(sizes["channels"], sizes["layers"], strict=True)):
            for index in range(depth):
                at, stride = f"layer{stage + 1}.{index}", 2 if index == 0 and stage > 0 else 1
                inner = self.inner * width
                bottleneck = [(inner, 1, 1, 1), (inner, 3, stride, self.groups), (4 * width, 1, 1, 1)]
                y = x
                for number, unit in enumerate(bottleneck if inner else [(width, 3, stride, 1), (width, 3, 1, 1)], 1):
                    y = self.conv_norm((f"{at}.conv{number}", f"{at}.bn{number}"), relu(y), *unit)
                x = relu(y + (x if x.shape == y.shape else self.shortcut(f"{at}.downsample", x, y.shape[-1], stride)))
        return self.outputs(x, x.mean((1, 2)), "/fc", x.mean((1, 2)))


class ViT(Network):
    prefix = "vit."

    def norm(self, name: str, x: Array) -> Array:
        centred = x - x.mean(-1, keepdims=True)
        return self.affine(name, centred / np.sqrt(x.var(-1, keepdims=True) + self.config["layer_norm_eps"]))

    def embedded(self, x: Array, antialias: bool = False) -> Array:
        width, patch = self.config["hidden_size"], self.config["patch_size"]
        name = "embeddings.patch_embeddings.projection"
        kernel = self.kernel(name, width, x.shape[-1], patch, patch)
        grid = np.tensordot(windows(x, patch, patch, 0, 0), kernel, ([3, 4, 5], [1, 2, 3]))
        grid += self.tensor(f"{name}.bias", (width,))
        side = self.config["image_size"] // patch
        table = self.tensor("embeddings.position_embeddings", (1, side * side + 1, width))[0]
        places = interpolated(table[1:].reshape(side, side, width), grid.shape[1], antialias)
        grid += interpolated(places.swapaxes(0, 1), grid.shape[2], antialias).swapaxes(0, 1)
        first = self.tensor("embeddings.cls_token", (1, 1, width)) + table[0]
        return np.concatenate([first.repeat(len(x), 0), grid.reshape(len(x), -1, width)], 1)

    def attention(self, at: str, x: Array) -> Array:
        query, key, value = (
            self.linear(f"{at}.attention.attention.{part}", x, x.shape[-1], self.config.get("qkv_bias", True))
            .reshape(*x.shape[:2], self.config["num_attention_heads"], -1)
            .swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        heads = softmax(query @ key.swapaxes(2, 3) / math.sqrt(key.shape[-1])) @ value
        return self.linear(f"{at}.attention.output.dense", heads.swapaxes(1, 2).reshape(x.shape), x.shape[-1])

    def __call__(self, x: Array) -> dict[str, Array]:
        x = self.embedded(x)
        for index in range(self.config["num_hidden_layers"]):
            at = f"encoder.layer.{index}"
            x = x + self.attention(at, self.norm(f"{at}.layernorm_before", x))
            y = self.norm(f"{at}.layernorm_after", x)
            y = gelu(self.linear(f"{at}.intermediate.dense", y, self.config["intermediate_size"]))
            x = x + self.linear(f"{at}.output.dense", y, x.shape[-1])
        x = self.norm("layernorm", x)
        return self.outputs(x, x[:, 0], "/classifier", x[:, 0])


class Dinov2(ViT):
    def feed_forward(self, at: str, x: Array) -> Array:
        width, inner = x.shape[-1], int(x.shape[-1] * self.config["mlp_ratio"])
        if not self.config.get("use_swiglu_ffn"):
            return self.linear(f"{at}.mlp.fc2", gelu(self.linear(f"{at}.mlp.fc1", x, inner)), width)
        gate, values = np.split(self.linear(f"{at}.mlp.weights_in", x, 16 * math.ceil(inner * 2 // 3 / 8)), 2, -1)
        return self.linear(f"{at}.mlp.weights_out", gate / (1 + np.exp(-gate)) * values, width)

    def __call__(self, x: Array) -> dict[str, Array]:
        self.prefix = self.config["model_type"] + "."
        width, registers = self.config["hidden_size"], self.config.get("num_register_tokens", 0)
        self.tensor("embeddings.mask_token", (1, width))
        x = self.embedded(x, antialias=registers > 0)
        if registers:
            more = self.tensor("embeddings.register_tokens", (1, registers, width)).repeat(len(x), 0)
            x = np.concatenate([x[:, :1], more, x[:, 1:]], 1)
        for index in range(self.config["num_hidden_layers"]):
            at = f"encoder.layer.{index}"
            first, second = (self.tensor(f"{at}.layer_scale{number}.lambda1", (width,)) for number in (1, 2))
            x = x + first * self.attention(at, self.norm(f"{at}.norm1", x))
            x = x + second * self.feed_forward(at, self.norm(f"{at}.norm2", x))
        x = self.norm("layernorm", x)
        return self.outputs(x, x[:, 0], "/classifier", np.concatenate([x[:, 0], x[:, 1 + registers :].mean(1)], -1))
