"""Fills in a file that describes the libraries: describe.py READELF LIBRARY TEMPLATE OUTPUT FOLDER KEY=VALUE...

FOLDER is where the file will be installed. Values that are absolute paths are written relative to it, so that the
prefix can be moved. `@private_libraries@` is what the static library needs, which is what the shared one loads.
`@cpp_libraries@` is the rest of that, which a C++ compiler links by itself and a C compiler does not.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

# The compilers link these by themselves.
C_RUNTIME = re.compile(r"ld[-.6]|lib(c|gcc_s)\.so")
CPP_RUNTIME = re.compile(r"lib(m|stdc\+\+|c\+\+|c\+\+abi|unwind)\.so")


def libraries(readelf: str, library: str) -> dict[str, str]:
    dynamic = subprocess.run([readelf, "--dynamic", library], check=True, stdout=subprocess.PIPE, text=True).stdout
    paths = re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", dynamic)
    folders = [folder for path in paths for folder in path.split(":") if folder.startswith("/")]
    # By their run-time names, so that a user needs none of their development packages.
    needed = [name for name in re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic) if not C_RUNTIME.match(name)]
    private = [f"-l:{name}" for name in needed if not CPP_RUNTIME.match(name)]
    return {
        "private_libraries": " ".join([*(f"-L{folder}" for folder in folders), *private, "-pthread"]),
        "cpp_libraries": " ".join(f"-l:{name}" for name in needed if CPP_RUNTIME.match(name)),
    }


def main() -> None:
    readelf, library, template, output, folder, *settings = sys.argv[1:]
    values = libraries(readelf, library)
    for key, value in (setting.split("=", 1) for setting in settings):
        values[key] = os.path.relpath(value, folder) if os.path.isabs(value) else value
    Path(output).write_text(re.sub(r"@(\w+)@", lambda found: values[found[1]], Path(template).read_text()))


if __name__ == "__main__":
    main()
