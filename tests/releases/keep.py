"""Keeps what a release's manual shows, for promise.py: keep.py COMMIT VERSION."""

import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "manual"))
from pages import CHECKOUT, Page  # noqa: E402


def git(*words: str) -> str:
    return subprocess.run(["git", *words], cwd=CHECKOUT, check=True, stdout=subprocess.PIPE, text=True).stdout


commit, folder = sys.argv[1], Path(__file__).parent / sys.argv[2]
folder.mkdir()
for name in git("ls-tree", "-r", "--name-only", commit, "README.md", "docs", "examples").splitlines():
    if "/generated/" in name:
        continue
    kept, text = folder / name, git("show", f"{commit}:{name}")
    if kept.suffix == ".md":
        blocks = [block for block in Page(name, text).blocks() if block.language in ("cpp", "sh", "yaml")]
        # promise.py has only stand-ins, and a guide's `tested` blocks need real data.
        blocks = [block for block in blocks if block.setting != "tested"]
        fences = [f"```{block.language} {block.setting}".strip() + f"\n{block.text}```\n" for block in blocks]
        kept, text = kept.with_suffix(".blocks"), "\n".join(fences)
    if text and kept.suffix in (".blocks", ".cpp", ".h", ".yaml"):
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(text)
