"""Small models that Transformers wrote get new heads, and open there and in Keras: new_heads.py PROGRAM PYTHON.

PYTHON has Keras 3. Nothing is downloaded.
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

WIDTH, PAD = 12, 1
IDS = np.array([[2, 7, 9, 5, 3], [2, 6, 3, PAD, PAD], [2, 8, 8, 3, PAD]], "i4")
SIZES = {"vocab_size": 10, "max_position_embeddings": 9, "pad_token_id": PAD, "initializer_range": 0.4, "num_labels": 4}
BLOCKS = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 3}
FAMILIES = {
    "bert": ({"intermediate_size": 7, "hidden_act": "gelu_new"}, "tanh"),
    "distilbert": ({"hidden_dim": 7, "sinusoidal_pos_embds": True}, "relu"),
    "roberta": ({"intermediate_size": 7, "layer_norm_eps": 1e-3}, "tanh"),
}
FOR_ROWS = transformers.AutoModelForSequenceClassification


def check_family(program: Path, keras: str, folder: Path, family: str) -> None:
    def run(*command: str | Path) -> None:
        subprocess.run(command, cwd=folder, check=True)

    def in_lamina(model: str) -> Array:
        run(program, "predict", model, "--x", "x.npy", "--output", "y.npy")
        return np.asarray(np.load(folder / "y.npy"))

    def in_transformers(auto_class: Any, name: str) -> Array:
        module = from_pretrained(auto_class, folder / name, is_strict=True)
        logits = module(torch.from_numpy(IDS).long(), attention_mask=torch.from_numpy(IDS != PAD)).logits
        return np.asarray(logits.softmax(-1).detach().numpy())

    options, activation = FAMILIES[family]
    config = transformers.AutoConfig.for_model(family, **SIZES, **BLOCKS, **options)
    FOR_ROWS.from_config(config).save_pretrained(folder / "start")
    np.save(folder / "x.npy", IDS)
    np.testing.assert_allclose(in_lamina("start"), in_transformers(FOR_ROWS, "start"), atol=1e-5)

    hidden, last = (
        {"Dense": {"units": WIDTH, "activation": activation}},
        {"Dense": {"units": 3, "activation": "softmax"}},
    )
    for output, head, targets, auto_class in (
        ("features", [hidden, last], IDS[:, 1] % 3, FOR_ROWS),
        ("tokens", [last], IDS % 3, transformers.AutoModelForTokenClassification),
    ):
        np.save(folder / "targets.npy", targets)
        layers = [{"Model": {"file": "start", "output": output}}, *head]
        job = {
            "model": {"input": {"shape": [None], "dtype": "int32"}, "layers": layers},
            "compile": {"optimizer": {"Adam": {"learning_rate": 0.01}}, "loss": "sparse_categorical_crossentropy"},
            "data": {"train": {"x": "x.npy", "y": "targets.npy"}},
        }
        (folder / "job.yaml").write_text(json.dumps(job))
        run(program, "train", "job.yaml", "--output", output, "--quiet")
        model = f"{output}/model.keras"
        run(program, "convert", model, "back/", "--force")
        run(keras, Path(__file__).with_name("in_keras.py"), model, "x.npy", "keras.npy")
        found, places = in_lamina(model), IDS != PAD if output == "tokens" else ...
        np.testing.assert_allclose(found[places], in_transformers(auto_class, "back")[places], atol=1e-5)
        np.testing.assert_allclose(found, np.load(folder / "keras.npy"), atol=1e-5)


if __name__ == "__main__":
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    for name in FAMILIES:
        with tempfile.TemporaryDirectory() as scratch:
            check_family(Path(sys.argv[1]).resolve(), sys.argv[2], Path(scratch), name)
        print(f"{name}: Transformers and Keras agree on its own head and on new ones.")
