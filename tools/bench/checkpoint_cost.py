"""What a checkpoint costs each of the benchmark's workloads: checkpoint_cost.py PROGRAM [WORKLOAD...].

The cost is below the noise of a whole run, so this trains in epochs of a few steps, with a checkpoint after each and
with none, and takes the differences in processor time: of the training thread, and of the thread that writes.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

EPOCHS, STEPS, ROUNDS = 20, 2, 3
ROWS_OF_A_REAL_EPOCH = 50_000
WORKLOADS = Path(__file__).parent / "workloads"


def number_after(key: str, config: str) -> int:
    return int(re.findall(rf"{key}: (\d+)", config)[-1])


def train(program: str, folder: Path, every: str) -> tuple[float, float, float]:
    """Seconds for each epoch: of the training thread, of all other threads, and of the steps alone."""
    with tempfile.TemporaryDirectory(dir=folder) as output:
        settings = [f"fit.epochs={EPOCHS}", f"fit.checkpoint_every={every}", "data.train={x: x.npy, y: y.npy}"]
        words = [program, "train", "net.yaml", "--quiet", "--threads=1", f"--output={output}"]
        run = subprocess.Popen(words + [f"--set={setting}" for setting in settings], cwd=folder)
        os.waitid(os.P_PID, run.pid, os.WEXITED | os.WNOWAIT)
        training = int(Path(f"/proc/{run.pid}/schedstat").read_text().split()[0]) / 1e9
        _, run.returncode, usage = os.wait4(run.pid, 0)
        if run.returncode != 0:
            sys.exit("lamina has failed.")
        steps = np.loadtxt(Path(output) / "history.csv", delimiter=",", skiprows=1)[:, -1].min()
    return training / EPOCHS, (usage.ru_utime + usage.ru_stime - training) / EPOCHS, float(steps)


def measure(program: str, name: str, folder: Path) -> str:
    config = (WORKLOADS / f"{name}.yaml").read_text()
    (folder / "net.yaml").write_text(config)
    rows = STEPS * number_after("batch_size", config)
    shape = [int(length) for length in re.findall(r"shape: \[(.*?)\]", config)[0].split(",")]
    generator = np.random.default_rng(0)
    np.save(folder / "x.npy", generator.integers(0, 2, (rows, *shape)))
    np.save(folder / "y.npy", generator.integers(0, 2, rows))
    times = np.array([[train(program, folder, every) for every in ["epoch", "1000000"]] for _ in range(ROUNDS)])
    saving, plain = times.min(axis=0)
    held, writing, _ = saving - plain
    epoch = plain[2] * ROWS_OF_A_REAL_EPOCH / rows
    return f"| {name} | {held * 1e3:.1f} | {writing * 1e3:.1f} | {epoch * 1e3:.0f} | {(held + writing) / epoch:.2%} |"


def main() -> None:
    print(f"| workload | training, ms | writing, ms | epoch of {ROWS_OF_A_REAL_EPOCH:,} rows, ms | both |")
    for name in sys.argv[2:] or ["tabular", "mlp", "convnet"]:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(os.path.abspath(sys.argv[1]), name, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
