"""Exports of the conformance cases give Keras's outputs. LAMINA_TEST_CASES names another folder of cases."""

import os
from pathlib import Path

import h5py
import numpy as np
from onnx_harness import Exported, OnnxTest

from harness import main

CASES = Path(os.environ.get("LAMINA_TEST_CASES", Path(__file__).parent.parent / "conformance/cases")).resolve()
REFUSED = {"hashing": "hash_bucket in layer 'hashing"}


def numbered(file, prefix):
    return [file[f"{prefix}_{i}"][()] for i in range(sum(key.startswith(prefix + "_") for key in file))]


def in_batches(exported: Exported, inputs, rows):
    """Carries the state, which follows the model's own inputs and outputs, from each batch to the next."""
    state = [np.zeros(shape) for shape in list(exported.inputs.values())[len(inputs) :]]
    batches = []
    for first in range(0, len(inputs[0]), rows):
        outputs = exported(*(x[first : first + rows] for x in inputs), *state)
        count = len(outputs) - len(state)
        batches.append(outputs[:count])
        state = outputs[count:]
    return [np.concatenate(each) for each in zip(*batches, strict=True)]


class Conformance(OnnxTest):
    def check_case(self, case):
        model = next(case.glob("model.*"))
        if case.name in REFUSED:
            self.refuses(["convert", model, "refused.onnx"], "cannot be exported", REFUSED[case.name])
            return
        with h5py.File(case / "case.h5") as file:
            inputs, wanted, rows = numbered(file, "x"), numbered(file, "output"), int(file.attrs["batch_size"])
        exported = self.exported(model)
        batch = next(iter(exported.inputs.values()))[0]
        for size in (rows, 3, len(inputs[0])) if batch == "batch" else (batch,):
            for found, output in zip(in_batches(exported, inputs, size), wanted, strict=True):
                self.check_close(found, output)

    def test_each_case_gives_the_outputs_of_keras_or_is_refused(self):
        cases = sorted(path.parent for path in CASES.glob("*/*/case.h5"))
        self.assertGreaterEqual(len(cases), 20 * len(REFUSED))
        for case in cases:
            with self.subTest(case.name):
                self.check_case(case)


if __name__ == "__main__":
    main()
