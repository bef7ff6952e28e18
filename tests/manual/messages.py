"""What brings about each output that a page shows without its command, by the fence's second word."""

from pages import CHECKOUT
from workbench import Workbench


def changed_run(bench: Workbench) -> str:
    bench.lamina("train", "net.yaml")
    return bench.lamina("train", "net.yaml", "--resume", "--set", "model.layers.0.Dense.units=17", status=2)


def row_of_totals(bench: Workbench) -> str:
    rows = "".join(f"{i},{100 + i},{'flat' if i % 2 else 'villa'}\n" for i in range(59))
    bench.write("houses.csv", f"id,price,kind\n{rows}59,Total,flat\n")
    return bench.lamina("check", "houses.yaml", status=2)


def vast_plan(bench: Workbench) -> str:
    # Small pictures and few weights, and terabytes between them.
    layers = "[UpSampling2D: {size: 10000}, Conv2D: {filters: 4, kernel_size: 3}, GlobalAveragePooling2D]"
    model = f"model: {{input: {{shape: [28, 28, 1]}}, layers: {layers}}}"
    loss = "{SparseCategoricalCrossentropy: {from_logits: true}}"
    data = 'data: {train: {x: "digits.npz:x", y: bits.npy}}'
    bench.write("net.yaml", f"{model}\ncompile: {{optimizer: sgd, loss: {loss}}}\n{data}\n")
    return bench.lamina("check", "net.yaml", status=2)


MESSAGES = {
    "changed-run": changed_run,
    # That test requires the whole message.
    "nested-error": lambda _: (CHECKOUT / "tests/functions/function_test.cpp").read_text(),
    "row-of-totals": row_of_totals,
    "summary": lambda bench: bench.lamina("summary", "net.yaml"),
    "vast-plan": vast_plan,
}
