"""Checks that lamina and huggingface_hub use each other's downloads: shared_cache.py LAMINA."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import huggingface_hub as hub

PROGRAM = Path(sys.argv[1]).resolve()
MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def summarize(cache: Path, **variables: str) -> str:
    """Returns what lamina says on standard error."""
    environment = os.environ | {"HF_HUB_CACHE": str(cache), "HF_HUB_DISABLE_PROGRESS_BARS": "0"} | variables
    done = subprocess.run([PROGRAM, "summary", f"hf://{MODEL}"], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def blobs_in(cache: Path) -> dict[str, tuple[int, int]]:
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in cache.glob("models--*/blobs/*")}


def links_in(cache: Path) -> dict[str, str]:
    paths = cache.glob("models--*/snapshots/**/*")
    return {str(path.relative_to(cache)): str(path.readlink()) for path in paths if path.is_symlink()}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = Path(scratch, "ours"), Path(scratch, "theirs")

        assert "Downloading" in summarize(ours)
        found = hub.scan_cache_dir(ours)
        assert not found.warnings, found.warnings
        ((revision,),) = (repository.revisions for repository in found.repos)
        assert revision.refs == {"main"}
        names = [str(file.file_path.relative_to(revision.snapshot_path)) for file in revision.files]
        assert "model.safetensors" in names
        before = blobs_in(ours)
        for name in names:
            for is_offline in (True, False):
                hub.hf_hub_download(MODEL, name, cache_dir=ours, local_files_only=is_offline)
        assert blobs_in(ours) == before
        print(f"Python used lamina's {len(names)} files.")

        hub.snapshot_download(MODEL, allow_patterns=names, cache_dir=theirs)
        assert links_in(theirs) == links_in(ours)
        before = blobs_in(theirs)
        assert "Downloading" not in summarize(theirs, HF_HUB_OFFLINE="1") + summarize(theirs)
        assert blobs_in(theirs) == before
        print(f"lamina used Python's {len(names)} files.")


if __name__ == "__main__":
    main()
