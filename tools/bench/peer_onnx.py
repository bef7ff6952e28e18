"""Times a model in ONNX Runtime with all its optimizations, and prints JSON.

peer_onnx.py FILE THREADS                       on a random input
peer_onnx.py FILE THREADS IDS BATCH_SIZE OUTPUT a sentence encoder on the rows of IDS, which are padded with 0
"""

import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

SECONDS = 1.0


def session_of(model: bytes, threads: int, optimized: Path | None = None) -> Any:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # As lamina does.
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    if optimized:
        options.optimized_model_filepath = str(optimized)
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def median_ms(session: Any, bindings: list[Any], seconds: float) -> float:
    """The time for one of the bindings, which are run in turn, sampled as in harness.h."""

    def time_calls(calls: int) -> float:
        turns = bindings * calls
        start = time.perf_counter()
        for binding in turns:
            session.run_with_iobinding(binding)
        return time.perf_counter() - start

    time_calls(1)
    calls, warmed = 1, 0.0
    while warmed < seconds / 5:
        taken = time_calls(calls)
        warmed += taken
        calls *= 2 if taken < 1e-3 else 1
    samples: list[float] = []
    while sum(samples) < seconds or len(samples) < 5:
        samples.append(time_calls(calls))
    return 1000 * sorted(samples)[len(samples) // 2] / calls / len(bindings)


def bound(session: Any, inputs: dict[str, np.ndarray], output: np.ndarray) -> Any:
    """Buffers are bound once. The caller keeps them alive."""
    binding = session.io_binding()
    for name, values in inputs.items():
        binding.bind_cpu_input(name, values)
    binding.bind_output(session.get_outputs()[0].name, "cpu", 0, output.dtype, output.shape, output.ctypes.data)
    return binding


def time_random_input(session: Any, id_count: int, seconds: float) -> float:
    (source,), (target,) = session.get_inputs(), session.get_outputs()
    rng = np.random.default_rng(0)
    is_float = source.type == "tensor(float)"
    x = rng.standard_normal(source.shape, np.float32) if is_float else rng.integers(0, id_count, source.shape, np.int32)
    y = np.empty(target.shape, np.float32)
    ms = median_ms(session, [bound(session, {source.name: x}, y)], seconds)
    if not np.isfinite(y).all():
        sys.exit("the model's outputs are not finite.")
    return ms


def time_texts(session: Any, ids: np.ndarray, batch_size: int, output: Path) -> float:
    """Saves the texts' embeddings. The model ends at the tokens' states, so pooling them is not timed."""
    batches = []
    for first in range(0, len(ids), batch_size):
        rows = ids[first : first + batch_size]
        x = rows[:, : np.count_nonzero(rows.any(axis=0))].astype(np.int64)
        inputs = {"input_ids": x, "attention_mask": (x != 0).astype(np.int64), "token_type_ids": np.zeros_like(x)}
        batches.append((inputs, np.empty((*x.shape, session.get_outputs()[0].shape[-1]), np.float32)))
    ms = median_ms(session, [bound(session, *batch) for batch in batches], SECONDS)
    sums = np.vstack([(states * inputs["attention_mask"][..., None]).sum(1) for inputs, states in batches])
    np.save(output, sums / np.linalg.norm(sums, axis=1, keepdims=True))
    return ms


def empty_model() -> bytes:
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 18]> empty (float[1] x) => (float[1] y) {y = Identity(x)}'
    )
    return bytes(model.SerializeToString())


def id_count_of(graph: Any) -> int:
    """The rows of the embedding that the input indexes, if there is one."""
    tables = {node.input[0] for node in graph.node if node.op_type == "Gather"}
    return max((weight.dims[0] for weight in graph.initializer if weight.name in tables), default=1)


def main() -> None:
    model, threads = Path(sys.argv[1]).read_bytes(), int(sys.argv[2])
    with tempfile.TemporaryDirectory() as folder:
        optimized = Path(folder) / "optimized.onnx"
        session_of(model, threads, optimized)
        graph = onnx.load(optimized).graph
    nodes = Counter(node.op_type for node in graph.node)
    if sys.argv[3:]:
        ms = time_texts(session_of(model, threads), np.load(sys.argv[3]), int(sys.argv[4]), Path(sys.argv[5]))
    elif stray := sorted(nodes.keys() & {"If", "Loop", "Pad", "Scan", "Transpose"}):
        sys.exit(f"the export is unfair to ONNX Runtime: its optimized graph has {', '.join(stray)}.")
    else:
        ms = time_random_input(session_of(model, threads), id_count_of(graph), SECONDS)
    empty_call_ms = time_random_input(session_of(empty_model(), threads), 1, SECONDS / 10)
    print(
        json.dumps(
            {"ms": ms, "empty_call_ms": empty_call_ms, "nodes": dict(nodes.most_common()), "version": ort.__version__}
        )
    )


if __name__ == "__main__":
    main()
