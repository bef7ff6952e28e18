"""Two machines for tests: network namespaces with a cable between them, each with a host name and a disk of its own."""

import contextlib
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path
from typing import Any

from runs import RunTest

from harness import PROGRAM

HOSTS = {"alpha": "10.77.0.1", "beta": "10.77.0.2"}
# It runs a command on a host. The namespaces reach nothing but each other.
AGENT = """\
#!/bin/sh
host=$1
shift
exec ip netns exec {prefix}$host unshare --uts --mount \\
  sh -c "hostname $host && mount --bind {root}/$host {root}/disk && cd {root}/disk && $*"
"""


def ip(*words: str) -> str:
    return subprocess.run(["ip", *words], check=True, stdout=subprocess.PIPE, text=True).stdout


class ClusterTest(RunTest):
    """`folder` holds the disks `alpha` and `beta`, and both begin with RunTest's config and data. It needs root."""

    def setUp(self) -> None:
        super().setUp()
        self.prefix = f"lamina-{os.getpid()}-"
        files = list(self.folder.iterdir())
        (self.folder / "disk").mkdir()
        self.agent = self.folder / self.write("agent", AGENT.format(prefix=self.prefix, root=self.folder))
        # In the place of ssh. A daemon that is cut off lives on, and must not keep the test's pipes open.
        self.remote_shell = self.folder / self.write("remote", f'#!/bin/sh\nexec {self.agent} "$@" >/dev/null 2>&1\n')
        for script in (self.agent, self.remote_shell):
            script.chmod(0o755)
        for host in HOSTS:
            (self.folder / host).mkdir()
            for file in files:
                (self.folder / host / file.name).write_bytes(file.read_bytes())
            ip("netns", "add", self.prefix + host)
            self.addCleanup(self.remove, host)
        self.ip_on("alpha", "link", "add", "cable", "type", "veth", "peer", "cable", "netns", self.prefix + "beta")
        for host, address in HOSTS.items():
            self.ip_on(host, "address", "add", f"{address}/24", "dev", "cable")
            for link in ("lo", "cable"):
                self.ip_on(host, "link", "set", link, "up")

    def ip_on(self, host: str, *words: str) -> None:
        ip("-netns", self.prefix + host, *words)

    def processes_on(self, host: str) -> dict[int, str]:
        found = {}
        for process in map(int, ip("netns", "pids", self.prefix + host).split()):
            with contextlib.suppress(OSError):
                found[process] = Path(f"/proc/{process}/comm").read_text().strip()
        return found

    def remove(self, host: str) -> None:
        for process in self.processes_on(host):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        ip("netns", "delete", self.prefix + host)

    def cut(self) -> None:
        """Packets go to an address that nobody has, so they vanish without a word, as when a switch fails."""
        for host, other in zip(HOSTS, reversed(HOSTS.values()), strict=True):
            self.ip_on(host, "neighbour", "replace", other, "lladdr", "02:00:00:00:00:00", "dev", "cable")

    def mend(self) -> None:
        for host in HOSTS:
            self.ip_on(host, "neighbour", "flush", "dev", "cable", "nud", "permanent")

    def start_on(self, host: str, *words: str | Path, **variables: str) -> subprocess.Popen[str]:
        command = "exec " + shlex.join(map(str, words))
        pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        job = subprocess.Popen([self.agent, host, command], env=os.environ | variables, text=True, **pipes)
        self.addCleanup(lambda: (job.kill(), job.wait(), job.stdout.close(), job.stderr.close()))
        return job

    def wait_for_epochs(self, job: subprocess.Popen[str], output: str, count: int) -> None:
        log = self.folder / output / "log.csv"
        self.wait_until(job, lambda: log.exists() and self.epochs_reached(output) > count)

    def wait_for_no_rank(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while any(PROGRAM.name in self.processes_on(host).values() for host in HOSTS):
            self.assertLess(time.monotonic(), deadline, "a rank is still running")
            time.sleep(0.1)
