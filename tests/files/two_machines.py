"""mpirun across two machines, as root: two_machines.py PROGRAM. $LAMINA_TEST_MPI is Open MPI's prefix, or else /usr."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
from cluster import ClusterTest
from PIL import Image

from harness import PROGRAM, main

MPI = Path(os.environ.get("LAMINA_TEST_MPI", "/usr"))
ENDLESS = "fit.epochs=1000000"
EVERY = "fit.checkpoint_every=3"
SMALL = "model: {layers: [Flatten, Dense: {units: 2, activation: softmax}]}\nseed: 1\nfit: {epochs: 2}\n"
SMALL += "compile: {optimizer: sgd, loss: sparse_categorical_crossentropy}\n"


class TwoMachinesTest(ClusterTest):
    def train_on(self, hosts: str, output: str, *settings: str, timeout: int = 60) -> subprocess.Popen[str]:
        """`hosts` has one for each rank, and mpirun runs on the first."""
        options = ["--allow-run-as-root", "--bind-to", "none", "--mca", "plm_rsh_agent", self.remote_shell]
        network = ["--mca", "pml", "ob1", "--mca", "btl", "self,vader,tcp", "-x", "LD_LIBRARY_PATH"]
        words = [PROGRAM, "train", "net.yaml", "--resume", "--threads=1", f"--output={output}"]
        return self.start_on(
            hosts.split(",")[0],
            *[MPI / "bin/mpirun", "--host", hosts, *options, *network, *words, *[f"--set={each}" for each in settings]],
            LD_LIBRARY_PATH=os.environ.get("LD_LIBRARY_PATH", ""),
            LAMINA_RANK_TIMEOUT=str(timeout),
        )

    def test_a_cut_link_ends_the_job_with_a_message_and_it_resumes_to_the_same_bits(self) -> None:
        for hosts in ("alpha,beta", "alpha,alpha,beta,beta"):
            cut, whole = f"cut-{hosts}", f"whole-{hosts}"
            job = self.train_on(hosts, cut, ENDLESS, EVERY, timeout=3)
            self.wait_for_epochs(job, f"alpha/{cut}", 2)
            self.cut()
            message = job.communicate(timeout=60)[1]
            self.assertNotEqual(job.returncode, 0)
            self.assertRegex(message, r"rank \d on 'beta' has given no sign of life to rank \d for 3 s")
            self.wait_for_no_rank(30)
            self.mend()
            epochs = f"fit.epochs={self.epochs_reached(f'alpha/{cut}') + 2}"
            self.assertIn("Resuming after", self.ends(self.train_on(hosts, cut, epochs, EVERY)))
            self.assertIn(f"The run is in {whole} on 'alpha'", self.ends(self.train_on(hosts, whole, epochs, EVERY)))
            self.check_same(f"alpha/{cut}", f"alpha/{whole}")
            self.assertFalse((self.folder / "beta" / cut).exists())

    def test_a_link_that_comes_back_in_time_ends_nothing(self) -> None:
        job = self.train_on("alpha,beta", "run", ENDLESS)
        self.wait_for_epochs(job, "alpha/run", 1)
        self.cut()
        time.sleep(2)
        self.mend()
        self.wait_for_epochs(job, "alpha/run", self.epochs_reached("alpha/run") + 2)

    def test_a_run_does_not_start_anew_when_its_checkpoint_is_on_another_machine(self) -> None:
        self.ends(self.train_on("alpha,beta", "run", "fit.epochs=1"))
        message = self.ends(self.train_on("beta,alpha", "run"), 2)
        self.assertIn("rank 1 on 'alpha' has this run's checkpoint, but rank 0 on 'beta'", message)
        self.assertFalse((self.folder / "beta/run").exists())
        shutil.copytree(self.folder / "alpha/run", self.folder / "beta/run")
        self.assertIn("Resuming after epoch 1", self.ends(self.train_on("beta,alpha", "run")))

    def test_only_the_first_machine_needs_a_table(self) -> None:
        self.write("alpha/table.csv", "a,b,y\n" + "".join(f"{i % 7},{i * i % 5},{'pq'[i % 2]}\n" for i in range(90)))
        for host in ("alpha", "beta"):
            self.write(f"{host}/net.yaml", SMALL + "data: {train: {csv: table.csv, target: y}}")
        self.ends(self.train_on("alpha,beta", "apart"))
        self.ends(self.train_on("alpha,alpha", "together"))
        self.check_same("alpha/apart", "alpha/together")

    def test_a_missing_array_or_a_stale_picture_on_the_second_machine_is_refused(self) -> None:
        (self.folder / "beta/y.npy").unlink()
        self.assertRegex(self.ends(self.train_on("alpha,beta", "run"), 2), "rank 1: .*y.npy")
        for host in ("alpha", "beta"):
            self.write(f"{host}/net.yaml", SMALL + "data: {train: {images: pictures, size: [4, 4]}}")
            for number in range(100):
                path = self.folder / host / f"pictures/{number % 2}/{number}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(np.full((4, 4), number + (host == "beta" and number == 50), "u1")).save(path)
        message = self.ends(self.train_on("alpha,beta", "run"), 2)
        self.assertIn("the data on 'beta' is not that of rank 0 on 'alpha'", message)


if __name__ == "__main__":
    main()
