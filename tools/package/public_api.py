"""Finds the public API: public_api.py --help.

The public headers are those outside `detail/` and `internal/`, and what they include. A symbol is public if they
declare it, or define its class. Inline functions and templates are left out, since a user's compiler makes
its own copies.
"""

import argparse
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

Name = tuple[str, ...]

LITERAL = r""""(?:\\.|[^"\\])*"|(?<![0-9a-fA-F])'(?:\\.|[^'\\])*'"""
NAMESPACE = re.compile(r"\bnamespace\s+([\w:]+)\s*$")
# What is left of `extern "C"` without its literal.
LINKAGE = re.compile(r"\bextern\s*$")
CLASS = re.compile(r"(?<!enum )\b(?:struct|class)\s+([\w:]+)(?:\s+final)?\s*(?::[^:].*)?$", re.S)
# What the demangler puts in front of the name that a symbol belongs to.
ROLE = re.compile(r"^(?:vtable|VTT|typeinfo|typeinfo name|guard variable|TLS init function) for |^[\w -]+ thunk to ")


@dataclass
class Declarations:
    classes: set[Name] = field(default_factory=set)
    # Functions and variables outside classes.
    free: set[Name] = field(default_factory=set)

    def read(self, code: str) -> None:
        self._read_scope(iter(re.split(r"([(){};])", re.sub(LITERAL, "", code))), ())

    def _read_scope(self, pieces: Iterator[str], scope: Name) -> None:
        statement = ""
        for piece in pieces:
            if piece == "}":
                return
            if piece == "(":
                skip_past(pieces, "(", ")")
                statement += "()"
                continue
            if piece not in ("{", ";"):
                statement += piece
                continue
            if piece == "{" and LINKAGE.search(statement):
                self._read_scope(pieces, scope)
            elif piece == "{" and (opened := NAMESPACE.search(statement) or CLASS.search(statement)):
                inner = (*scope, *opened[1].split("::"))
                if opened.re is CLASS:
                    self.classes.add(inner)
                self._read_scope(pieces, inner)
            else:
                self._note(statement, scope)
                if piece == "{":
                    skip_past(pieces, "{", "}")
            statement = ""

    def _note(self, statement: str, scope: Name) -> None:
        if scope in self.classes:
            if not re.search(r"\bfriend\b", statement):
                return
            while scope in self.classes:
                scope = scope[:-1]
        names = re.findall(r"(operator\b[^(]*|\w+)\s*\(\)", statement)
        names += re.findall(r"\b(?:extern|inline)\b[^()=]*\b(\w+)\s*(?:=.*)?$", statement, re.S)
        self.free.update((*scope, name.strip()) for name in names)

    def cover(self, demangled: str) -> bool:
        # A function of the C interface has only its name.
        if demangled.startswith("lamina_"):
            return (demangled,) in self.free
        plain = re.sub(r"\[abi:\w+\]", "", ROLE.sub("", demangled))
        found = re.fullmatch(r"((?:\w+::)+)(operator\b(?:\(\))?[^(]*|~?\w+)(\(.*)?", plain)
        if not found:
            return False
        name = (*found[1].split("::")[:-1], found[2])
        # A nested class that the header only announces, as `struct Impl;`, is private.
        if demangled.startswith(("vtable", "VTT", "typeinfo")):
            return name in self.classes
        return name in self.free or name[:-1] in self.classes


def skip_past(pieces: Iterator[str], opening: str, closing: str) -> None:
    depth = 1
    while depth:
        piece = next(pieces)
        depth += (piece == opening) - (piece == closing)


def output_of(command: list[str], given: str | None = None) -> str:
    return subprocess.run(command, input=given, check=True, stdout=subprocess.PIPE, text=True).stdout


def preprocess(compiler: list[str], roots: list[Path]) -> tuple[set[Path], str]:
    """The public headers, and their code with macros expanded."""
    entries = [path.relative_to(root) for root in roots for path in sorted(root.rglob("*.h"))]
    source = "".join(f"#include <{entry}>\n" for entry in entries if not {"detail", "internal"} & set(entry.parts))
    text = output_of([*compiler, "-std=c++20", "-E", *(f"-I{root}" for root in roots), "-xc++", "-"], source)
    headers, code = set(), []
    _, *parts = re.split(r'^# \d+ "(.*)".*$', text, flags=re.M)
    for file, part in zip(parts[::2], parts[1::2], strict=True):
        # The compiler escapes quotes, backslashes and, if it is clang, all bytes outside ASCII.
        path = Path(file.encode().decode("unicode_escape").encode("latin-1").decode())
        if any(path.is_relative_to(root) for root in roots):
            headers.add(path)
            code.append(re.sub(r"^#.*", "", part, flags=re.M))
    return headers, "".join(code)


def public_symbols(nm: str, archives: list[str], declarations: Declarations) -> list[str]:
    def listing(*options: str) -> list[tuple[str, str]]:
        text = output_of([nm, "--defined-only", "--extern-only", "--no-sort", *options, *archives])
        return re.findall(r"^[0-9a-f]+ (\w) (.*)$", text, re.M)

    pairs = zip(listing(), listing("--demangle"), strict=True)
    return sorted({symbol for (kind, symbol), (_, name) in pairs if kind != "W" and declarations.cover(name)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nm", required=True)
    parser.add_argument("--include", type=Path, nargs="+", required=True, help="the libraries' include folders")
    parser.add_argument("--archives", nargs="+", required=True)
    parser.add_argument("--headers", type=Path, required=True, help="the folder to fill with the public headers")
    parser.add_argument("--version-script", type=Path, required=True)
    parser.add_argument("--depfile", type=Path, required=True)
    parser.add_argument("compiler", nargs="+")
    arguments = parser.parse_args()

    roots = [root.resolve() for root in arguments.include]
    headers, code = preprocess(arguments.compiler, roots)
    declarations = Declarations()
    declarations.read(code)
    symbols = public_symbols(arguments.nm, arguments.archives, declarations)

    shutil.rmtree(arguments.headers, ignore_errors=True)
    for root in roots:
        for header in filter(lambda path: path.is_relative_to(root), headers):
            copy = arguments.headers / header.relative_to(root / "lamina")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(header, copy)
    lines = "".join(f"    {symbol};\n" for symbol in symbols)
    arguments.version_script.write_text(f"{{\n  global:\n{lines}  local: *;\n}};\n")
    # A folder's time changes when a header is added to it.
    watched = sorted(headers | {path for root in roots for path in root.rglob("*") if path.is_dir()})
    escaped = (re.sub(r"([ #])", r"\\\1", str(path)).replace("$", "$$") for path in watched)
    arguments.depfile.write_text(f"{arguments.headers}: {' '.join(escaped)}\n")


if __name__ == "__main__":
    main()
