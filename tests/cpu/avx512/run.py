"""Runs the C++ tests with the AVX-512 kernels on a machine that has only AVX2: run.py BUILD FILTER

clang compiles the vector code to LLVM's language, in which a vector may have any length. With AVX-512 struck from
each function's features, LLVM then splits the vectors. The objects are linked ahead of the library's own.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent


def without_avx512(code: str) -> str:
    code = re.sub(r"\+avx512\w+,", "", code)
    code = re.sub(r"declare .*@llvm\.x86\.avx512.*", lambda line: line[0].replace(" immarg", ""), code)
    # C has no vector of bits, so such a result comes as an integer.
    code = re.sub(r"declare <16 x i1> (@llvm\.x86)", r"declare i16 \1", code)
    code = re.sub(
        r"%(\d+) = (?:tail )?call <16 x i1> (@llvm\.x86.*)",
        r"%bits\1 = call i16 \2\n  %\1 = bitcast i16 %bits\1 to <16 x i1>",
        code,
    )
    return re.sub(r"@llvm\.x86\.avx512\.([\w.]+)", lambda name: "@emulated_" + name[1].replace(".", "_"), code)


def emulated_object(build: Path, source: Path, flags: list[str]) -> str:
    to_llvm = ["clang++", "-O1", *flags, "-S", "-emit-llvm", "-o", "-", str(source)]
    code = subprocess.run(to_llvm, cwd=build, check=True, text=True, stdout=subprocess.PIPE).stdout
    result = f"avx512/{source.parent.name}_{source.stem}.o"
    to_object = ["llc", "-O1", "-relocation-model=pic", "-filetype=obj", "-o", result]
    subprocess.run(to_object, cwd=build, check=True, text=True, input=without_avx512(code))
    return result


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    (build / "avx512").mkdir(exist_ok=True)
    sources = {HERE / "intrinsics.cpp": ["-std=c++20", "-mavx512f", "-mfma"]}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if "libcpu_simd" in entry["output"] and entry["file"].endswith(".cpp"):
            flags = [flag for flag in shlex.split(entry["command"]) if flag.startswith(("-I", "-D", "-std", "-ffp"))]
            sources[(build / entry["file"]).resolve()] = flags
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        objects = list(pool.map(lambda source: emulated_object(build, source, sources[source]), sources))

    commands = subprocess.check_output(["ninja", "-t", "commands", "tests/lamina-tests"], cwd=build, text=True)
    link = shlex.split(commands.splitlines()[-1])
    output = link.index("-o") + 1
    link[output : output + 1] = ["avx512/lamina-tests", *objects]
    subprocess.run(link, cwd=build, check=True)
    sys.exit(subprocess.run([build / "avx512/lamina-tests", sys.argv[2]]).returncode)


if __name__ == "__main__":
    main()
