"""Makes a file for checkpoints/, which resume.py resumes from: keep_checkpoint.py PROGRAM FILE.

Run it once for each new version of the format. A file that is there already must stay as it is.
"""

import sys
from pathlib import Path

from runs import CHECKPOINT, RunTest

if __name__ == "__main__":
    run = RunTest()
    run.setUp()
    # A folder in the final model's place fails the run at its end, which keeps the last periodic checkpoint.
    (run.folder / "run/model.keras").mkdir(parents=True)
    run.train("run", "fit.checkpoint_every=35", status=1)
    with Path(sys.argv[2]).open("xb") as file:
        file.write((run.folder / "run" / CHECKPOINT).read_bytes())
    run.doCleanups()
