"""Compares language models in lamina and in Transformers: decoders.py PROGRAM KERAS_PYTHON [NAME…].

It downloads two, and has Transformers make tiny random ones. Outputs must agree to 1e-3 and 1e-4: from the checkpoint,
from its .keras file in Keras, and from the folder that `lamina convert` writes after a step of LoRA.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from references import Array, from_pretrained

from compare import Comparison

PUBLISHED = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
TEXTS = ["The quick brown fox jumps over the lazy dog, and then it runs far away. " * 4, "Grüße aus Köln!"]
SIZES = {"vocab_size": 50, "hidden_size": 24, "num_attention_heads": 4, "num_hidden_layers": 3}
SIZES |= {"max_position_embeddings": 64, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}
LLAMA = {"intermediate_size": 40, "num_key_value_heads": 2}
LLAMA3 = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3 |= {"original_max_position_embeddings": 32}
LINEAR = {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.0}
# The name's parts are the family, its class, and what is special.
TINY: dict[str, dict[str, Any]] = {
    "gpt2 CausalLM": {},
    "gpt2 CausalLM untied": {"tie_word_embeddings": False, "n_inner": 20, "activation_function": "relu"},
    "gpt2 CausalLM scaled": {"scale_attn_by_inverse_layer_idx": True, "reorder_and_upcast_attn": True},
    "gpt2 CausalLM unscaled": {"scale_attn_weights": False, "activation_function": "gelu_accurate"},
    "gpt2 SequenceClassification": {"num_labels": 3},
    "gpt2 TokenClassification": {"num_labels": 3},
    "llama CausalLM": {"intermediate_size": 40},
    "llama CausalLM biased": LLAMA | {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu_pytorch_tanh"},
    "llama CausalLM llama3": LLAMA | {"rope_parameters": LLAMA3, "head_dim": 16, "tie_word_embeddings": True},
    "llama CausalLM linear": LLAMA | {"rope_parameters": LINEAR, "num_key_value_heads": 1, "hidden_act": "hardswish"},
    "llama SequenceClassification": LLAMA | {"num_labels": 3},
    "llama TokenClassification": LLAMA | {"num_labels": 3},
    "mistral CausalLM": LLAMA | {"sliding_window": 48},
    "qwen2 CausalLM": LLAMA | {"tie_word_embeddings": True},
    "qwen3 CausalLM": LLAMA | {"head_dim": 8},
}


def outputs(module: Any, ids: Array, task: str) -> Array:
    with torch.no_grad():
        logits = module(torch.from_numpy(ids).long()).logits
    return np.asarray(logits if task == "CausalLM" else logits.softmax(-1))


def compare(comparison: Comparison, source: str, module: Any, task: str, limit: float) -> None:
    folder = comparison.folder
    ids = np.load(folder / "x.npy")
    # The padding's outputs mean nothing. In a long run of it, Transformers' own float32 is 1.5e-3 off its float64.
    seen = slice(None) if task == "SequenceClassification" else ids != module.config.eos_token_id

    def report(what: str, found: Array, wanted: Array) -> None:
        assert found.shape == wanted.shape, (found.shape, wanted.shape)
        comparison.report(what, float(np.abs(found - wanted)[seen].max()), limit)

    wanted = outputs(module, ids, task)
    report("outputs", comparison.predict(source, "x.npy"), wanted)
    comparison.lamina("convert", source, "model.keras")
    script = Path(__file__).with_name("in_keras.py")
    subprocess.run([str(comparison.keras), script, "model.keras", "x.npy", "keras.npy"], cwd=folder, check=True)
    report("in Keras", np.load(folder / "keras.npy"), wanted)

    np.save(folder / "targets.npy", wanted.argmin(-1))
    loss = {"SparseCategoricalCrossentropy": {"from_logits": task == "CausalLM"}}
    config = {"model": {"file": source, "lora": 4}, "compile": {"optimizer": "adam", "loss": loss}}
    config["data"] = {"train": {"x": "x.npy", "y": "targets.npy"}}
    (folder / "step.yaml").write_text(json.dumps(config))
    comparison.lamina("train", "step.yaml", "--output", "run")
    comparison.lamina("convert", "run/model.keras", "tuned/")
    tuned = outputs(from_pretrained(type(module), folder / "tuned", is_strict=True), ids, task)
    assert np.abs(tuned - wanted).max() > 2 * limit, "the step has changed too little to tell"
    report("the tuned folder", comparison.predict("run/model.keras", "x.npy"), tuned)


def compare_published(comparison: Comparison, name: str) -> None:
    (comparison.folder / "t.csv").write_text("\n".join(["text", *(f'"{text}"' for text in TEXTS)]))
    comparison.lamina("encode", f"hf://{name}", "--x", "{csv: t.csv, text: text}", "--output", "x.npy")
    module = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    compare(comparison, f"hf://{name}", module, "CausalLM", 1e-3)


def compare_tiny(comparison: Comparison, name: str) -> None:
    family, task = name.split()[:2]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SIZES | TINY[name])
    module = getattr(transformers, f"AutoModelFor{task}").from_config(config).eval()
    for weight in module.parameters():
        torch.nn.init.normal_(weight, std=0.5 if weight.dim() == 1 else 0.25)
    module.save_pretrained(comparison.folder / "tiny", max_shard_size="20kB")
    ids = np.random.default_rng(0).integers(3, 50, (3, 40), "i4")
    ids[1, 25:] = SIZES["pad_token_id"]
    np.save(comparison.folder / "x.npy", ids)
    compare(comparison, "tiny", module, task, 1e-4)


def main() -> None:
    program, keras, *parts = sys.argv[1:]
    transformers.logging.disable_progress_bar()
    failures = []
    for name in [*TINY, *PUBLISHED]:
        if parts and not any(part in name for part in parts):
            continue
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            comparison = Comparison(Path(program).resolve(), Path(folder), keras)
            (compare_tiny if name in TINY else compare_published)(comparison, name)
        failures += [f"{name}: {what}" for what in comparison.failures]
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
