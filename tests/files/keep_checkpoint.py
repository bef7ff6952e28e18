"""Makes the checkpoint and the history beside a config in checkpoints/: keep_checkpoint.py PROGRAM CONFIG RANKS.

Run it once for each config of a new version of the format. A file that is there already must stay as it is.
"""

import sys
from pathlib import Path

from kept_runs import KeptRun
from runs import CHECKPOINT

if __name__ == "__main__":
    config = Path(sys.argv[2])
    run = KeptRun()
    run.setUp()
    # A folder in the final model's place fails the run at its end, which keeps the last periodic checkpoint.
    (run.folder / "run/model.keras").mkdir(parents=True)
    run.train_as(config, int(sys.argv[3]), status=1)
    for name, suffix in [(CHECKPOINT, ".weights.h5"), ("history.csv", ".history.csv")]:
        with config.with_suffix(suffix).open("xb") as file:
            file.write((run.folder / "run" / name).read_bytes())
    run.doCleanups()
