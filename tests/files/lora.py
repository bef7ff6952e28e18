"""LoRA from configs, and what each file holds of it: lora.py LAMINA."""

import h5py
import numpy as np
from runs import CHECKPOINT, RunTest

from harness import main

BASE = """
seed: 1
model:
  input: {shape: [6]}
  layers:
    - Dense: {units: 24, name: wide}
    - Reshape: {target_shape: [3, 8], name: steps}
    - MultiHeadAttention: {num_heads: 2, key_dim: 4, inputs: [steps, steps], name: attention}
    - Dropout: {rate: 0.1}
    - Flatten
    - BatchNormalization
"""
TUNED = """
seed: 3
model:
  input: {shape: [6]}
  layers:
    - Model: {file: base.keras, name: base, lora: 2}
    - Dense: {units: 3, activation: softmax, name: head}
compile: {optimizer: {Adam: {learning_rate: 0.05}}, loss: sparse_categorical_crossentropy}
data: {train: {x: x.npy, y: y.npy}}
fit: {epochs: 4, batch_size: 8, validation_split: 0.2}
"""
BEST = """, callbacks: [
  {EarlyStopping: {monitor: loss, mode: max, patience: 9, restore_best_weights: true}},
  {ModelCheckpoint: {monitor: loss, mode: max, filepath: best.keras, save_best_only: true}},
  {ModelCheckpoint: {monitor: loss, mode: max, filepath: best.weights.h5, save_best_only: true,
                     save_weights_only: true}}]}
"""
QUERY = "layers/functional/layers/multi_head_attention/query_dense"


class Lora(RunTest):
    def setUp(self) -> None:
        super().setUp()
        self.lamina("convert", self.write("base.yaml", BASE), "base.keras")
        self.write("net.yaml", TUNED)

    def changes(self, model: str) -> dict[str, np.ndarray]:
        """How each of the base's weights has changed that has, as "layer/index"."""
        before, after = self.weights_of("base.keras"), self.weights_of(model)
        return {
            f"{name}/{i}": after[name][i] - old
            for name, values in before.items()
            for i, old in enumerate(values)
            if not np.array_equal(after[name][i], old)
        }

    def test_only_the_query_and_value_kernels_change_and_by_the_rank_across_all_heads(self) -> None:
        self.train("run")
        changes = self.changes("run/model.keras")
        self.assertEqual(set(changes), {"query/0", "value/0"})
        for change in changes.values():
            self.assertEqual(np.linalg.matrix_rank(change.reshape(8, 8), tol=1e-5), 2)
        self.assertNotIn("lora", str(self.config_of("run/model.keras")))

    def test_the_merged_model_gives_what_training_saw_with_the_adapters(self) -> None:
        self.write("net.yaml", TUNED.replace("lora: 2", "lora: {rank: 2, alpha: 6, layers: [wide, attention]}"))
        self.train("run")
        self.assertEqual(
            set(self.changes("run/model.keras")), {"wide/0", "query/0", "key/0", "value/0", "attention_output/0"}
        )
        (predicted,) = self.predict("run/model.keras", self.x[64:])
        last = np.genfromtxt(self.folder / "run/history.csv", delimiter=",", names=True)[-1]
        np.testing.assert_allclose(-np.log(predicted[np.arange(16), self.y[64:]]).mean(), last["val_loss"], rtol=1e-4)

    def test_a_resumed_run_has_the_same_bits(self) -> None:
        for name, config in {
            "nested": TUNED,
            "alone": "model: {file: whole.keras, lora: 2}\nseed: 3\n" + TUNED[TUNED.index("compile") :],
            "option": TUNED.replace("lora: 2", "trainable: false").replace("name: head", "lora_rank: 2"),
        }.items():
            with self.subTest(name):
                self.write("net.yaml", config)
                self.train(name)
                self.train(f"{name}_parts", "fit.epochs=2")
                self.train(f"{name}_parts")
                self.assertEqual(self.results(f"{name}_parts"), self.results(name))
                self.lamina("convert", f"{name}/model.keras", "whole.keras", "--force")

    def test_a_run_does_not_resume_with_other_adapters(self) -> None:
        self.train("run", "fit.epochs=1")
        self.write("net.yaml", TUNED.replace("lora: 2", "lora: {rank: 2, alpha: 4}"))
        self.assertRegex(self.train("run", status=2), r"alpha was 2(\.0)?, and is now 4")

    def test_every_file_of_a_run_has_the_best_epoch_merged(self) -> None:
        self.write("net.yaml", TUNED.rstrip().removesuffix("}") + BEST)
        self.train("run")
        self.train("first", "fit.epochs=1")
        (wanted,) = self.predict("first/model.keras", self.x)
        self.lamina("convert", f"run/{CHECKPOINT}", "converted.keras")
        self.lamina("convert", "net.yaml", "joined.keras", "--weights", "run/best.weights.h5")
        self.lamina("convert", "net.yaml", "apart.keras", "--weights", f"run/{CHECKPOINT}")
        names = ["converted.keras", "joined.keras", "apart.keras", "run/model.keras", "run/best.keras"]
        for model in [*names, f"run/{CHECKPOINT}"]:
            with self.subTest(model):
                self.check_outputs(model, self.x, wanted)
                self.assertNotIn("warning", self.lamina("evaluate", model, "--x=x.npy", "--y=y.npy").stderr)

    def test_a_checkpoint_without_lamina_s_own_part_is_the_merged_model(self) -> None:
        self.train("run")
        with h5py.File(self.folder / "run" / CHECKPOINT) as file:
            kernel = file[f"{QUERY}/vars/0"][()]
        np.testing.assert_array_equal(kernel, self.weights_of("run/model.keras")["query"][0])

    def test_a_layer_s_own_adapter_still_learns_after_loading(self) -> None:
        layers = "[{Dense: {units: 3, lora_rank: 1, lora_alpha: 2, activation: softmax, name: d}}]"
        rest = TUNED[TUNED.index("compile") :]
        self.write("net.yaml", f"model: {{input: {{shape: [6]}}, layers: {layers}}}\n{rest}")
        self.train("first")
        self.assertEqual(self.config_of("first/model.keras")["config"]["layers"][1]["config"]["lora_alpha"], 2)
        self.write("net.yaml", f"model: {{file: first/model.keras, trainable: true}}\n{rest}")
        self.train("second")
        first, second = (self.weights_of(f"{run}/model.keras")["d"] for run in ("first", "second"))
        self.assertEqual(np.linalg.matrix_rank(second[0] - first[0], tol=1e-5), 1)

    def test_patterns_thaw_more_beside_the_adapters(self) -> None:
        self.write("net.yaml", TUNED.replace("lora: 2", "lora: {rank: 1, layers: key}, trainable: {wide: true}"))
        self.train("run")
        self.assertEqual(set(self.changes("run/model.keras")), {"key/0", "wide/0", "wide/1"})

    def test_what_cannot_work_is_refused(self) -> None:
        for lora, cause in {
            "lora: {rank: 2, layers: [query, vlaue]}": "Did you mean 'value'?",
            "lora: {rank: 2, layers: Dropout}": "'Dropout', which matches no Dense",
            "lora: 2, output: wide": "has no attention",
            "lora: 0": "'rank'",
            "lora: {alpha: 2}": "'rank'",
            "lora: {rank: 2, dropout: 0.1}": "'dropout'",
            "lora: 2, trainable: true": "cannot be trainable too",
        }.items():
            with self.subTest(lora):
                self.refuses(["summary", self.write("net.yaml", TUNED.replace("lora: 2", lora))], "net.yaml:6", cause)
        for arguments, cause in {
            "lora_alpha: 2": "without a 'lora_rank'",
            "lora_rank: 2, kernel_constraint: max_norm": "cannot keep the constraint",
        }.items():
            self.refuses(["summary", self.write("net.yaml", TUNED.replace("name: head", arguments))], cause)


if __name__ == "__main__":
    main()
