"""Reads declarations and their `///` comments from the public headers, which clang-format keeps in a regular form."""

import re
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
INTRODUCTION = r"#pragma once\n\n((?://.*\n)+)"
COMMENT = r"(?P<comment>(?:^ *///.*\n)*)"

# A declaration, or an inline definition that only returns a value.
FUNCTION = r"(?!enum |using |struct )(?:inline )?(\w[^;(]*\([^;]*?\))(?:;| \{\s+return [^;]*;\s+\})\n"


def prose(comment: str) -> str:
    return " ".join(re.sub(r"^ *///?", "", comment, flags=re.M).split())


def headers(pattern: str) -> list[Path]:
    return sorted(CHECKOUT.glob(f"*/include/lamina/{pattern}.h"), key=lambda path: path.name)


def introduction(header: Path) -> str:
    """The comment that follows `#pragma once`."""
    found = re.match(INTRODUCTION, header.read_text())
    return prose(found[1]) if found else ""


@dataclass
class Class:
    name: str
    description: str
    header: Path


def classes(pattern: str, bases: str) -> list[Class]:
    """The classes that derive from one of `bases`, and the functions that are named like classes and return one."""
    form = rf"(?:struct|class) (?P<type>\w+) : (?:public )?(?:{bases}) \{{|(?:{bases}) (?P<function>[A-Z]\w+)\("
    return [
        Class(found["type"] or found["function"], prose(found["comment"]), header)
        for header in headers(pattern)
        for found in re.finditer(rf"{COMMENT}^(?:{form})", header.read_text(), re.M)
    ]


@dataclass
class Heading:
    text: str


@dataclass
class Functions:
    """Declarations that stand under one comment, with no empty line between them."""

    signatures: list[str]
    description: str


@dataclass
class Struct:
    name: str
    # Each member's declaration, with its comment.
    members: list[tuple[str, str]]


def one_line(code: str) -> str:
    return " ".join(code.split())


def namespace_body(header: Path, namespace: str) -> str:
    name = rf"(?:lamina::)?{namespace}"
    form = rf"^namespace {name} \{{\n(.*?)^\}}  // namespace {name}$"
    return "".join(re.findall(form, header.read_text(), re.M | re.S))


def contents(body: str) -> list[Heading | Functions | Struct]:
    item = (
        r"^// (?P<heading>.*(?:\n// .*)*)"
        rf"|{COMMENT}^(?:struct (?P<struct>\w+) \{{\n(?P<members>(?s:.*?))^\}};"
        rf"|(?P<functions>(?:{FUNCTION})+))"
    )
    items: list[Heading | Functions | Struct] = []
    for found in re.finditer(item, body, re.M):
        if found["heading"]:
            items.append(Heading(prose(found[0])))
        elif found["struct"]:
            members = re.finditer(rf"{COMMENT}^ +(?P<member>[^/ ][^;]*);", found["members"], re.M)
            items.append(Struct(found["struct"], [(one_line(one["member"]), prose(one["comment"])) for one in members]))
        else:
            signatures = [one_line(one) for one in re.findall(FUNCTION, found["functions"])]
            items.append(Functions(signatures, prose(found["comment"])))
    return items
