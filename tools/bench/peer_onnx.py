"""Times a model in ONNX Runtime with all its optimizations, and prints JSON: peer_onnx.py FILE THREADS."""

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


def median_ms(session: Any, id_count: int, seconds: float) -> float:
    """On buffers that are bound once, and sampled as in harness.h."""
    (source,), (target,) = session.get_inputs(), session.get_outputs()
    rng = np.random.default_rng(0)
    is_float = source.type == "tensor(float)"
    x = rng.standard_normal(source.shape, np.float32) if is_float else rng.integers(0, id_count, source.shape, np.int32)
    y = np.empty(target.shape, np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input(source.name, x)
    binding.bind_output(target.name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)

    def time_calls(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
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
    if not np.isfinite(y).all():
        sys.exit("the model's outputs are not finite.")
    return 1000 * sorted(samples)[len(samples) // 2] / calls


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
    if stray := sorted(nodes.keys() & {"If", "Loop", "Pad", "Scan", "Transpose"}):
        sys.exit(f"the export is unfair to ONNX Runtime: its optimized graph has {', '.join(stray)}.")
    ms = median_ms(session_of(model, threads), id_count_of(graph), SECONDS)
    empty_call_ms = median_ms(session_of(empty_model(), threads), 1, SECONDS / 10)
    print(
        json.dumps(
            {"ms": ms, "empty_call_ms": empty_call_ms, "nodes": dict(nodes.most_common()), "version": ort.__version__}
        )
    )


if __name__ == "__main__":
    main()
