"""The benchmark. It prints Markdown. The peers are installed on first use into LAMINA_PEERS, and the models for
inference are kept in LAMINA_BENCH_MODELS; both default to folders in ~/.cache/lamina. lamina and the peers use all the
cores that they are given, so choose them with taskset."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import compare
from finetune import compare_fine_tuning, compare_language_tuning
from generation import compare_generation
from inference import APPLICATIONS, TEXT_MODEL, compare_inference, print_inference_profiles
from large import LARGE, large_workload
from products import SHAPES, compare_products, shapes_named
from quantized import compare_int8
from ranks import time_ranks
from running import HERE, run
from scaling import print_profiles, time_startup, time_threads

PARTS = {
    "training": "A training step against the peers",
    "further": "The same on further workloads",
    "large": "The same on large workloads",
    "finetune": "Fine-tuning against Transformers and PEFT",
    "lora": "LoRA on a language model against PEFT",
    "startup": "From process start to the end of the first step",
    "threads": "One thread against two",
    "ranks": "One process against two ranks",
    "inference": "Inference against ONNX Runtime",
    "int8": "MiniLM in int8 against float32 and ONNX Runtime",
    "generation": "Generation against llama.cpp and Transformers",
    "products": "The matrix product against MKL and OpenBLAS",
    "cliffs": "Single layers over many sizes",
}
EXTRA_PARTS = {"profile": "The kernels of a training step", "inference-profile": "The kernels of inference"}
STANDARD, FURTHER = (sorted((HERE / folder).glob("*.yaml")) for folder in ("workloads", "further"))
MODELS: dict[str, Path | str] = {path.stem: path for path in STANDARD + FURTHER}
MODELS |= {name: name for name in [*LARGE, *APPLICATIONS, TEXT_MODEL]}
INFERRED: list[Path | str] = [*STANDARD, *APPLICATIONS, TEXT_MODEL]
# For the parts that do not take the standard workloads.
USUAL_MODELS: dict[str, Sequence[Path | str]] = {
    "further": FURTHER,
    "large": list(LARGE),
    "startup": [HERE / "workloads/resnet20.yaml"],
    "inference": INFERRED,
    "inference-profile": INFERRED,
}


def cache_folder(variable: str, name: str) -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get(variable) or caches / "lamina" / name).resolve()


def part_name(text: str) -> str:
    if text not in PARTS | EXTRA_PARTS:
        raise argparse.ArgumentTypeError(f"there is no part '{text}'. There are: {', '.join(PARTS | EXTRA_PARTS)}.")
    return text


def models_named(text: str) -> list[Path | str]:
    for name in text.split(","):
        if name not in MODELS and not Path(name).is_file():
            raise argparse.ArgumentTypeError(f"'{name}' is neither a file nor one of {', '.join(MODELS)}.")
    return [MODELS.get(name, Path(name)) for name in text.split(",")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parts = f"default: {' '.join(PARTS)}. Also: {' '.join(EXTRA_PARTS)}"
    parser.add_argument("parts", nargs="*", type=part_name, metavar="PART", help=parts)
    parser.add_argument("-w", "--workloads", type=models_named, help=f"files, or some of {', '.join(MODELS)}")
    compare.add_options(parser)
    parser.add_argument("--layers", help="for cliffs, some of the table's layers: dense,conv3x3,…")
    parser.add_argument("--shapes", type=shapes_named, help="for products, rows x inputs x outputs: 2048x384x1536,…")
    parser.add_argument("--rounds", type=int, default=3, help="for products and int8, the turns; default: 3")
    parser.add_argument("--texts", type=int, help="for finetune and lora, an epoch's texts; default: 256 and 64")
    parser.add_argument("--threads", type=int, help="for inference, int8, generation, products, cliffs and profiles")
    parser.add_argument("--plan-threads", type=int, default=1, help="for profile, as in lamina train")
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build", help="the folder with the programs")
    args = parser.parse_args()
    for name in ("threads", "rounds", "texts"):
        if (number := getattr(args, name)) is not None and number < 1:
            parser.error(f"--{name} needs a number above 0, got {number}.")
    return args


def comparison_of(model: Path | str) -> str:
    """The part that trains this model beside the peers."""
    return "large" if model in LARGE else "further" if model in FURTHER else "training"


def plan_part(part: str, args: argparse.Namespace) -> Callable[[], None] | None:
    """Nothing if none of the chosen workloads is for this part."""
    build, threads = args.build.resolve(), args.threads or len(os.sched_getaffinity(0))
    lamina = build / "lamina"
    envs, cache = cache_folder("LAMINA_PEERS", "peers"), cache_folder("LAMINA_BENCH_MODELS", "models")
    layers = args.layers.split(",") if args.layers else []
    without_workloads: dict[str, Callable[[], None]] = {
        "cliffs": lambda: print(run([build / "cliffs", "--threads", threads, *layers]), end=""),
        "finetune": lambda: compare_fine_tuning(lamina, envs, args.texts or 256),
        "int8": lambda: compare_int8(build, envs, cache, threads, args.rounds),
        "generation": lambda: compare_generation(build, envs, threads),
        "lora": lambda: compare_language_tuning(lamina, envs, args.texts or 64),
        "products": lambda: compare_products(build, envs, args.shapes or list(SHAPES), threads, args.rounds),
    }
    if part in without_workloads:
        return without_workloads[part] if args.parts or not args.workloads else None

    chosen = args.workloads or USUAL_MODELS.get(part, STANDARD)
    if part in ("training", "further", "large"):
        chosen = [model for model in chosen if comparison_of(model) == part]
    models = [large_workload(str(model), cache) if model in LARGE else model for model in chosen]
    if part.startswith("inference"):
        report = compare_inference if part == "inference" else print_inference_profiles
        return lambda: report(build, envs, cache, models, threads)

    paths = [model for model in models if isinstance(model, Path)]
    flags = ["--threads", str(threads), "--plan-threads", str(args.plan_threads)]
    actions: dict[str, Callable[[], None]] = {
        "startup": lambda: time_startup(lamina, paths),
        "threads": lambda: time_threads(lamina, paths, args.epochs),
        "ranks": lambda: time_ranks(lamina, paths, args.epochs),
        "profile": lambda: print_profiles(lamina, paths, args.epochs, flags),
    }
    return actions.get(part, lambda: compare.compare(lamina, envs, paths, args.peers, args.epochs)) if paths else None


def main() -> None:
    args = parse_arguments()
    actions = {part: plan_part(part, args) for part in args.parts or PARTS}
    for part in args.parts:
        if not actions[part]:
            print(f"./run bench: none of the chosen workloads is for the part '{part}'.", file=sys.stderr)
            sys.exit(2)
    for part, action in actions.items():
        if action:
            print(f"### {(PARTS | EXTRA_PARTS)[part]}\n", flush=True)
            action()
            print(flush=True)


if __name__ == "__main__":
    main()
