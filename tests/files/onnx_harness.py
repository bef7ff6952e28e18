"""What the tests of the ONNX export share. With LAMINA_TEST_ONNX=runtime, ONNX Runtime runs the files."""

import json
import os
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from data_harness import DataTest
from onnx_evaluator import TYPES, Array, run_graph

from harness import Json


class Exported:
    """A file that has passed ONNX's checker."""

    def __init__(self, path: Path) -> None:
        self.model = onnx.load(str(path))
        onnx.checker.check_model(self.model, full_check=True)
        graph = self.model.graph
        self.types = {port.name: np.dtype(TYPES[port.type.tensor_type.elem_type]) for port in graph.input}
        self.inputs, self.outputs = (
            {port.name: [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim] for port in ports}
            for ports in (graph.input, graph.output)
        )
        self.ops = Counter(node.op_type for node in graph.node)
        self.metadata = {entry.key: entry.value for entry in self.model.metadata_props}
        self.session = None
        if os.environ.get("LAMINA_TEST_ONNX") == "runtime":
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 4
            self.session = onnxruntime.InferenceSession(str(path), options)

    def json(self, key: str) -> Json:
        return json.loads(self.metadata[key])

    def by_name(self, inputs: dict[str, Any]) -> list[Array]:
        given = {name: np.asarray(inputs[name], dtype) for name, dtype in self.types.items() if name in inputs}
        outputs: list[Array] = self.session.run(None, given) if self.session else run_graph(self.model.graph, given)
        for output, port in zip(outputs, self.model.graph.output, strict=True):
            assert output.dtype == TYPES[port.type.tensor_type.elem_type], port.name
            lengths = zip(output.shape, self.outputs[port.name], strict=True)
            assert all(isinstance(stated, str) or stated == length for length, stated in lengths), port.name
        return outputs

    def __call__(self, *inputs: Any) -> list[Array]:
        return self.by_name(dict(zip(self.inputs, inputs, strict=False)))


class OnnxTest(DataTest):
    def exported(self, model: str | Path, *flags: str) -> Exported:
        self.lamina("convert", model, "model.onnx", "--force", "--threads", "1", *flags)
        return Exported(self.folder / "model.onnx")

    def built(self, shape: Json, layers: Json, **input: Any) -> str:
        """A model with random weights."""
        self.save(
            "built.yaml", json.dumps({"seed": 1, "model": {"input": {"shape": shape, **input}, "layers": layers}})
        )
        self.lamina("convert", "built.yaml", "built.keras", "--force")
        return "built.keras"

    def check_close(self, found: Array, wanted: Array, share: float = 5e-5) -> None:
        """As the conformance cases: to a share of the largest value."""
        self.assertEqual(found.shape, wanted.shape)
        limit = share * np.abs(wanted.astype("f8")).max(initial=0.01)
        np.testing.assert_allclose(found.astype("f8"), wanted, rtol=0, atol=limit, equal_nan=False)

    def check_like_lamina(self, model: str, *batches: Array) -> Exported:
        exported = self.exported(model)
        for x in batches:
            for found, wanted in zip(exported(x), self.predict(model, x), strict=True):
                self.check_close(found, wanted)
        return exported
