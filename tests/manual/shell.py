"""Runs a shell block's lamina commands. Of its other commands, it checks that what they name exists."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

from pages import CHECKOUT
from workbench import Workbench

# These are only parsed. The last comes out of the archive that tools/cuda/pack-check makes.
FOREIGN = {"apt-get", "export", "g++", "tar", "tensorboard", "lamina-cuda-check/run"}


def commands_of(text: str) -> list[list[str]]:
    parsed = subprocess.run(["bash", "-n"], input=text, capture_output=True, text=True)
    assert parsed.returncode == 0, parsed.stderr
    commands = [[]]
    for line in text.replace("\\\n", " ").splitlines():
        for word in [*shlex.split(line, comments=True), "&&"]:
            assert word not in ("|", "||", ";", ">"), f"this check does not know '{word}'"
            if word == "&&":
                commands.append([])
            elif commands[-1] or not re.fullmatch(r"[A-Z_]+=.*|sudo|(/usr/bin/)?python3", word):
                commands[-1].append(word)
    return [words for words in commands if words]


def text_of(*patterns: str) -> str:
    return "\n".join(path.read_text() for pattern in patterns for path in CHECKOUT.glob(pattern))


def require_mentioned(name: str, text: str, owner: str) -> None:
    assert re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text), f"{owner} knows no '{name}'"


def check_script(name: str, arguments: list[str]) -> None:
    """Each flag and lower-case word must be in the script, in a module beside it, or the name of a file below it."""
    script = CHECKOUT / name
    assert script.is_file() and (script.suffix == ".py" or os.access(script, os.X_OK)), f"there is no script '{name}'"
    modules = script.parent.glob("*.py") if script.suffix == ".py" else [script]
    known = " ".join([*(path.read_text() for path in modules), *(path.stem for path in script.parent.rglob("*"))])
    for argument in arguments:
        for word in re.split("[,=]", argument.strip("[]")):
            if re.fullmatch(r"-*[a-z][\w-]*", word):
                require_mentioned(word, known, name)


def check_build_command(words: list[str], build: Path) -> None:
    if words[0] == "ninja":
        targets = json.loads((build / "meson-info/intro-targets.json").read_text())
        files = {Path(name).resolve() for target in targets for name in target["filename"]}
        assert words[1:3] == ["-C", "build"] and all(build / name in files for name in words[3:]), "no such target"
        return
    usage = subprocess.run([*words[:2], "--help"], capture_output=True, text=True).stdout
    assert usage.startswith(f"usage: meson {words[1]}"), f"meson has no command '{words[1]}'"
    for before, word in zip(words[1:], words[2:], strict=False):
        if word.startswith("-D"):
            require_mentioned(word[2:].partition("=")[0], text_of("meson_options.txt"), "meson_options.txt")
        elif word.startswith("-"):
            require_mentioned(word, usage, "meson")
        elif before == "--suite":
            suites = " ".join(re.findall(r"suite: (\[.*?\]|'.*?')", text_of("tests/**/meson.build")))
            require_mentioned(word, suites, "meson test --suite")


def run_lamina(launcher: list[str | Path], arguments: list[str], bench: Workbench) -> str:
    if "cuda" in arguments:
        usage = bench.lamina(arguments[0], "--help")
        for flag in filter(lambda word: word.startswith("--"), arguments):
            require_mentioned(flag, usage, f"lamina {arguments[0]}")
        return ""
    # The package's examples are the checkout's.
    arguments = [word.removeprefix("/usr/share/doc/lamina/") for word in arguments]
    return bench.run(*launcher, bench.build / "lamina", *arguments)


def run_block(text: str, bench: Workbench, checks_scripts: bool = True) -> str:
    """What its lamina commands print."""
    output = ""
    for words in commands_of(text):
        is_program = words[0] in ("./run", "lamina", "build/lamina", "mpirun") and words[1] not in ("test", "bench")
        match words:
            case _ if not is_program and not checks_scripts:
                pass
            case ["./run", "test", *filters]:
                for tag in re.findall(r"\[.*?\]", " ".join(filters)):
                    assert tag in text_of("tests/**/*_test.cpp"), f"no test has the tag {tag}"
            case ["./run", "bench", *arguments]:
                check_script("tools/bench/bench.py", arguments)
            case ["./run" | "lamina" | "build/lamina", *arguments]:
                output += run_lamina([], arguments, bench)
            case ["mpirun", "-n", ranks, "lamina", *arguments]:
                output += run_lamina([CHECKOUT / "tests/processes/on-ranks", ranks], arguments, bench)
            case ["meson" | "ninja", *_]:
                check_build_command(words, bench.build)
            case [name, *arguments] if name not in FOREIGN:
                check_script(name, arguments)
    return output
