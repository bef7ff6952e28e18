"""srun and sbatch on a Slurm cluster of two nodes, as root: slurm.py PROGRAM."""

import subprocess
import time
from pathlib import Path

from cluster import HOSTS, ClusterTest

from harness import PROGRAM, main

# Nothing but the test reaches this cluster, so it needs no authentication.
SLURM_CONFIG = """\
ClusterName=lamina
SlurmctldHost=alpha({alpha})
AuthType=auth/none
CredType=cred/none
SlurmUser=root
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MailProg=/bin/true
StateSaveLocation={root}/slurm
SlurmdSpoolDir={root}/slurm/%n
TmpFS={root}/disk
SlurmctldPidFile={root}/slurm/controller.pid
SlurmdPidFile={root}/slurm/%n.pid
SlurmctldLogFile={root}/slurm/controller.log
SlurmdLogFile={root}/slurm/%n.log
NodeName=alpha NodeAddr={alpha} CPUs=4
NodeName=beta NodeAddr={beta} CPUs=4
PartitionName=all Nodes=ALL Default=YES State=UP
"""
TRAIN = [PROGRAM, "train", "net.yaml", "--resume", "--threads=1"]
ONE_NODE = ["--nodelist=alpha", "--nodes=1", "--ntasks=2"]
TWO_NODES = ["--nodes=2", "--ntasks=2"]


class SlurmTest(ClusterTest):
    def setUp(self) -> None:
        super().setUp()
        for host in HOSTS:
            (self.folder / "slurm" / host).mkdir(parents=True)
        # No plugin above uses control groups, but slurmd would look for their version.
        self.write("cgroup.conf", "CgroupPlugin=cgroup/v1\n")
        self.config = self.folder / self.write("slurm.conf", SLURM_CONFIG.format(root=self.folder, **HOSTS))
        self.ends(self.slurm("/usr/sbin/slurmctld"))
        for host in HOSTS:
            self.ends(self.start_on(host, "/usr/sbin/slurmd", SLURM_CONF=str(self.config)))
        deadline = time.monotonic() + 60
        while self.slurm("sinfo", "--noheader", "--format=%D %t").communicate()[0] != "2 idle\n":
            self.assertLess(time.monotonic(), deadline, (self.folder / "slurm/controller.log").read_text())
            time.sleep(0.2)

    def slurm(self, *words: str | Path, **variables: str) -> subprocess.Popen[str]:
        network = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader,tcp"}
        return self.start_on("alpha", *words, SLURM_CONF=str(self.config), **network, **variables)

    def test_tasks_train_together_on_one_node_and_on_two(self) -> None:
        for output, nodes in [("one", ONE_NODE), ("two", TWO_NODES)]:
            progress = self.ends(self.slurm("srun", "--mpi=pmix", *nodes, *TRAIN, f"--output={output}"))
            self.assertIn("in each of 2 processes", progress)
            self.assertEqual(progress.count("The run is in"), 1)
        self.check_same("alpha/one", "alpha/two")

    def test_tasks_that_cannot_reach_each_other_are_refused_and_one_task_trains_alone(self) -> None:
        for option in ([], ["--mpi=none"], ["--mpi=pmi2"]):
            message = self.ends(self.slurm("srun", *option, *TWO_NODES, *TRAIN, "--output=run"), 2)
            self.assertIn("srun --mpi=pmix", message)
        self.assertEqual(list(self.folder.glob("*/run")), [])
        for option in ("none", "pmix"):
            alone = self.slurm("srun", f"--mpi={option}", "--ntasks=1", *TRAIN, f"--output={option}")
            self.assertIn("1 thread.", self.ends(alone))

    def test_a_batch_script_is_one_process_and_may_call_srun(self) -> None:
        train = " ".join(map(str, TRAIN))
        script = f"{train} --output=alone && srun --mpi=pmix {train} --output=run"
        self.ends(self.slurm("sbatch", "--wait", *TWO_NODES, "--output=log", f"--wrap={script}"))
        log = (self.folder / "alpha/log").read_text()
        self.assertEqual([log.count(text) for text in ("The run is in", "in each of 2 processes")], [2, 1], log)

    def test_a_cut_link_ends_all_tasks_with_a_message_and_the_run_resumes_to_the_same_bits(self) -> None:
        def srun(output: str, epochs: int, **variables: str) -> subprocess.Popen[str]:
            words = [*TRAIN, f"--output={output}", f"--set=fit.epochs={epochs}"]
            return self.slurm("srun", "--mpi=pmix", *TWO_NODES, *words, **variables)

        job = srun("cut", 1000000, LAMINA_RANK_TIMEOUT="3")
        self.wait_for_epochs(job, "alpha/cut", 2)
        self.cut()
        self.wait_for_no_rank(60)
        # srun itself waits for the node, until that answers or Slurm gives it up.
        self.mend()
        self.assertIn("rank 1 on 'beta' has given no sign of life to rank 0 for 3 s", job.communicate(timeout=120)[1])
        self.assertNotEqual(job.returncode, 0)
        epochs = self.epochs_reached("alpha/cut") + 2
        self.assertIn("Resuming after", self.ends(srun("cut", epochs)))
        self.ends(srun("whole", epochs))
        self.check_same("alpha/cut", "alpha/whole")


if __name__ == "__main__":
    main()
