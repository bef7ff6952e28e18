"""Builds a user's project that fetches the checkout's last commit as a meson subproject: subproject.py FOLDER JOBS."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

checkout = Path(__file__).resolve().parents[2]
folder, jobs = Path(sys.argv[1]).resolve(), sys.argv[2]
build = folder / "build"


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def last_flag(words, start):
    return [word for word in words if word.startswith(start)][-1]


def check_flags():
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {entry["file"]: shlex.split(entry["command"]) for entry in entries}
    for file, words in commands.items():
        assert last_flag(words, "-std=") == "-std=c++20", words
        if "subprojects/" not in file:
            assert "-g" in words and last_flag(words, "-O") == "-O0", words
            continue
        assert file.split("/")[3] not in ("tests", "examples", "tools"), f"{file} is built"
        assert last_flag(words, "-O") in (["-O2"] if "libcpu_simd.a" in " ".join(words) else ["-O1", "-O2"]), words
    assert any(file.endswith("simd/gemm.cpp") for file in commands)


shutil.rmtree(folder, ignore_errors=True)
shutil.copytree(checkout / "tests/package/parent", folder)
for name in ("digits", "custom_layer"):
    shutil.copy(checkout / "examples" / f"{name}.cpp", folder)
commit = output_of("git", "-C", checkout, "rev-parse", "HEAD").strip()
(folder / "subprojects").mkdir()
wrap = (checkout / "tests/package/lamina.wrap").read_text().replace("revision = main", f"revision = {commit}")
(folder / "subprojects/lamina.wrap").write_text(wrap.replace("file:///path/to/lamina", checkout.as_uri()))

output_of("meson", "setup", "--force-fallback-for=lamina", build, folder)
for kind in ("shared", "static"):
    output_of("meson", "setup", "--reconfigure", f"-Dlamina:default_library={kind}", build, folder)
    check_flags()
    subprocess.run(["ninja", "-C", build, "-j", jobs], check=True)
    for name in ("digits", "custom_layer"):
        assert ("liblamina.so" in output_of("ldd", build / name)) == (kind == "shared")
        output_of(sys.executable, checkout / "tests/examples/check.py", checkout / "build/lamina", build / name)
