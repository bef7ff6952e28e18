"""The program's downloads, and the folders that it writes: FAULTS=faults.so hub_commands.py PROGRAM."""

import os
import shutil
import subprocess
from pathlib import Path

from mock_hub import COMMIT, MockHub
from tiny_encoders import Tiny

from harness import PROGRAM, ProgramTest, main

MODEL = "hf://owner/name"
ON_RANKS = Path(__file__).resolve().parents[1] / "processes/on-ranks"
CONFIG = f"""
model: {{layers: [Model: {{file: "{MODEL}"}}, Dense: {{units: 2, activation: softmax}}]}}
compile: {{optimizer: sgd, loss: sparse_categorical_crossentropy}}
data: {{train: {{csv: t.csv, text: text, target: topic}}}}
fit: {{epochs: 1}}
"""


class HubCommandTest(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        Tiny("bert").write(self.folder / "tiny")
        self.hub = MockHub({path.name: path.read_bytes() for path in (self.folder / "tiny").iterdir()})
        self.addCleanup(self.hub.close)

    def command(self, *words: str | Path, status: int = 0, **faults: str) -> str:
        environment = self.hub.environment(self.folder) | faults
        if faults:
            sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
            environment |= {"LD_PRELOAD": os.path.abspath(os.environ["FAULTS"]), "ASAN_OPTIONS": sanitizer}
        done = subprocess.run(words, cwd=self.folder, env=environment, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr

    def contents(self, folder: str) -> dict[Path, bytes | None]:
        return {path: path.read_bytes() if path.is_file() else None for path in (self.folder / folder).rglob("*")}

    def test_progress_is_shown_unless_quiet(self) -> None:
        self.assertEqual(self.command(PROGRAM, "summary", MODEL, "--quiet"), "")
        shutil.rmtree(self.folder / ".cache")
        self.assertIn(f"Downloading {MODEL}/model.safetensors: ", self.command(PROGRAM, "summary", MODEL))

    def test_ranks_download_each_file_once(self) -> None:
        self.write("t.csv", "text,topic\n" + "a b,x\nc d e,y\n" * 4)
        self.command(ON_RANKS, "2", PROGRAM, "train", self.write("net.yaml", CONFIG))
        self.assertTrue((self.folder / "runs/net/model.keras").is_file())
        self.assertEqual(len(self.hub.storage.downloads()), 1)

    def test_a_file_system_without_locks_takes_downloads(self) -> None:
        self.command(PROGRAM, "summary", MODEL, NO_LOCKS="1")

    def test_a_download_to_a_full_disk_gets_no_name(self) -> None:
        message = self.command(PROGRAM, "summary", MODEL, status=1, FULL_AFTER_SYNCS="0")
        self.assertIn("No space left on device. HF_HUB_CACHE chooses another place.", message)
        self.assertEqual(list(self.folder.glob(f".cache/**/snapshots/{COMMIT}/*")), [])
        self.command(PROGRAM, "summary", MODEL)

    def test_a_full_disk_leaves_a_folder_as_it_was(self) -> None:
        Tiny("bert", seed=1).with_modules(pooling_mode_mean_tokens=True).write(self.folder / "other")
        before = self.contents(".")
        for syncs in range(5):
            for output in ("tiny", "new/"):
                words = ["convert", "other", output, "--force"]
                message = self.command(PROGRAM, *words, status=1, FULL_AFTER_SYNCS=str(syncs))
                self.assertIn("No space left on device", message)
                self.assertEqual(self.contents("."), before)

    def test_force_leaves_nothing_of_an_earlier_model(self) -> None:
        Tiny("bert", seed=1).with_modules(pooling_mode_mean_tokens=True).write(self.folder / "other")
        self.refuses(["convert", "tiny", "other"], "other: the folder is not empty. --force")
        self.lamina("convert", "tiny", "other", "--force")
        self.assertEqual(*(self.lamina("summary", name).stdout for name in ("tiny", "other")))

    def test_the_cache_is_never_the_output(self) -> None:
        self.command(PROGRAM, "summary", MODEL)
        before = self.contents(".cache")
        (snapshot,) = self.folder.glob(f".cache/**/snapshots/{COMMIT}")
        self.assertIn("this is a link", self.command(PROGRAM, "convert", "tiny", snapshot, "--force", status=2))
        self.assertEqual(self.contents(".cache"), before)


if __name__ == "__main__":
    main()
