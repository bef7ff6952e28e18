"""Times generation with SmolLM2-135M at three precisions, beside llama.cpp and Transformers."""

import json
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from finetune import LANGUAGE_MODEL
from running import Command, figure, install_peer, peer_script, print_heading, print_row, run

PROMPT_TOKENS, NEW_TOKENS, STARTS = 128, 64, 3
PROMPT = "Once upon a time, in a small village by the sea, there lived"
# precision: the flags of `lamina convert`, and llama.cpp's name for it
PRECISIONS: dict[str, tuple[list[str], str]] = {
    "float32": ([], "F32"),
    "bfloat16": (["--inference"], "BF16"),
    "int8": (["--quantize", "int8"], "Q8_0"),
}


@dataclass
class Speed:
    name: str
    # The tokens a second of a prompt, and of those that follow it one by one.
    reading: float
    adding: float
    # The seconds that a process takes for one token.
    start: float = 0


def seconds_to_end(command: Command) -> float:
    times = []
    for _ in range(STARTS):
        start = time.perf_counter()
        run(command)
        times.append(time.perf_counter() - start)
    return min(times)


def time_lamina(build: Path, model: Path, threads: int) -> Speed:
    reading, adding = run([build / "generation", model, PROMPT_TOKENS, NEW_TOKENS, "--threads", threads]).split()
    flags: Command = ["--prompt", PROMPT, "--max-tokens", 1, "--threads", threads, "--device", "cpu"]
    return Speed("lamina", float(reading), float(adding), seconds_to_end([build / "lamina", "generate", model, *flags]))


def time_llama(programs: Path, model: Path, threads: int) -> Speed:
    common: Command = ["-m", model, "-t", threads]
    bench: Command = [programs / "llama-bench", *common, "-r", 3, "-o", "json"]
    reading = json.loads(run([*bench, "-p", PROMPT_TOKENS, "-n", 0]))[0]
    adding = json.loads(run([*bench, "-p", 0, "-d", PROMPT_TOKENS, "-n", NEW_TOKENS]))[0]
    start = seconds_to_end([programs / "llama-completion", *common, "-p", PROMPT, "-n", 1, "-no-cnv", "--no-warmup"])
    return Speed("llama.cpp", max(reading["samples_ts"]), max(adding["samples_ts"]), start)


def cells_beside(ours: float, *peers: float | None) -> list[str]:
    """The rates, and then lamina's over each peer's."""
    rates = [figure(rate) if rate else "" for rate in (ours, *peers)]
    return rates + [f"{ours / rate:.2f}×" if rate else "" for rate in peers]


def compare_generation(build: Path, envs: Path, threads: int) -> None:
    programs = install_peer(envs, "llama") / "bin"
    script = [*peer_script(envs, "hub", "peer_generation.py"), LANGUAGE_MODEL]
    adding, reading, starting, peers = [], [], [], set()
    with tempfile.TemporaryDirectory() as name:
        whole, model, gguf = (Path(name, file) for file in ("whole.gguf", "model.keras", "model.gguf"))
        run([*peer_script(envs, "gguf", "write_gguf.py"), LANGUAGE_MODEL, whole])
        for precision, (flags, kind) in PRECISIONS.items():
            run([build / "lamina", "convert", f"hf://{LANGUAGE_MODEL}", model, "--force", *flags])
            run([programs / "llama-quantize", whole, gguf, kind])
            ours, llama = time_lamina(build, model, threads), time_llama(programs, gguf, threads)
            peers.add(llama.name)
            transformers = None
            if precision != "int8":
                output = run([*script, precision, PROMPT_TOKENS, NEW_TOKENS, threads])
                transformers = Speed(**json.loads(output.splitlines()[-1]))
                peers.add(transformers.name)
            both = (llama, transformers)
            adding.append([precision, *cells_beside(ours.adding, *(peer.adding if peer else None for peer in both))])
            reading.append([precision, *cells_beside(ours.reading, *(peer.reading if peer else None for peer in both))])
            starting.append([precision, figure(ours.start), figure(llama.start), f"{llama.start / ours.start:.2f}×"])

    rates = ["lamina", "llama.cpp", "Transformers", "against llama.cpp", "against Transformers"]
    for heading, rows in (
        (["new tokens a second", *rates], adding),
        (["prompt's tokens a second", *rates], reading),
        (["start to first token", "lamina, s", "llama.cpp, s", "speed-up"], starting),
    ):
        print_heading(*heading)
        for row in rows:
            print_row(*row)
        print()
    print(f"{NEW_TOKENS} tokens after a prompt of {PROMPT_TOKENS}. The peers are {' and '.join(sorted(peers))}.")
