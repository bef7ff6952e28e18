#!/usr/bin/env python3
"""Writes the pages in docs/reference/generated again. It fails if a declaration lacks its description."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from c_page import c_page
from class_pages import Family, class_page, config_page, keras_page, layers_page
from cpp_page import cpp_page
from declarations import CHECKOUT
from ops_page import ops_page
from page import Page


def all_pages(schema: dict[str, Any]) -> dict[str, Page]:
    definitions = schema["definitions"]
    scores = "[Losses and metrics](../losses-and-metrics.md) has the rules that hold for all of them."
    training = "[Optimizers](../optimizers.md) says how they are used."
    return {
        "layers": layers_page(definitions),
        "ops": ops_page(),
        "cpp": cpp_page(),
        "c": c_page(),
        "losses": class_page(definitions, "Losses", scores, Family("loss", "training/*", "Loss")),
        "metrics": class_page(
            definitions,
            "Metrics",
            f"{scores} In C++ they are in the namespace `metrics`.",
            Family("metric", "training/*", "Metric"),
        ),
        "optimizers": class_page(definitions, "Optimizers", training, Family("optimizer", "training/*", "Optimizer")),
        "schedules": class_page(
            definitions,
            "Learning rate schedules",
            f"{training} In C++ they are in the namespace `schedules`.",
            Family("schedule", "training/*", "LearningRateSchedule"),
        ),
        "callbacks": class_page(
            definitions,
            "Callbacks",
            "[Callbacks](../callbacks.md) says how they are used, and how to write your own.",
            Family("callback", "training/*", "std::shared_ptr<Callback>"),
        ),
        "initializers": class_page(
            definitions,
            "Initializers, regularizers and constraints",
            "In C++ they are in the namespaces `initializers`, `regularizers` and `constraints`.",
            *(Family(noun, "layers/*", noun.capitalize()) for noun in ("initializer", "regularizer", "constraint")),
        ),
        "config": config_page(schema),
        "keras-classes": keras_page(definitions),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?", type=Path, default=CHECKOUT / "build/lamina", help="a built lamina")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a page is out of date")
    options = parser.parse_args()

    schema = subprocess.check_output([options.program.resolve(), "help", "--schema", "--device", "cpu"])
    faults = []
    for name, page in all_pages(json.loads(schema)).items():
        path = CHECKOUT / f"docs/reference/generated/{name}.md"
        faults += page.faults
        if not options.check:
            path.write_text(page.text())
        elif not path.exists() or path.read_text() != page.text():
            faults.append(f"{path.name} is out of date: run tools/reference/write.py")
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
