"""What the tests of configs with only `data` share."""

import json
from typing import Any

import numpy as np
from data_harness import DataTest
from ruamel.yaml import YAML

from harness import Json


class ChosenTest(DataTest):
    def table(self, rows: int = 120, **targets: Any) -> str:
        """Each target is a function of the column `a`, which is uniform from 0 to 1."""
        a, b = np.random.default_rng(1).random((2, rows)).round(4)
        lines = [",".join(map(str, [x, y, *(of(x) for of in targets.values())])) for x, y in zip(a, b, strict=True)]
        return self.save("rows.csv", "\n".join([",".join(["a", "b", *targets]), *lines]) + "\n")

    def only_data(self, train: Json, **sections: Json) -> str:
        return self.save("job.yaml", json.dumps({"data": {"train": train}, **sections}))

    def chosen(self, train: Json, *flags: str, **sections: Json) -> Json:
        """Trains, and gives the run's config.yaml. Its model is `self.model`."""
        self.runs += 1
        run = f"run{self.runs}"
        self.warnings = self.lamina("train", self.only_data(train, **sections), "--output", run, *flags).stderr
        self.model = f"{run}/model.keras"
        return self.read(f"{run}/config.yaml")

    def read(self, name: str) -> Json:
        return YAML(typ="safe").load(self.folder / name)

    def bytes_of(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()
