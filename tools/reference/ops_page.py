"""The page of the functions in `ops::` and `random::`."""

import re
from itertools import starmap

import declarations
from declarations import Functions, Heading, Struct
from page import Page, escaped

INTRODUCTION = (
    "These are the C++ functions of tensors; `<lamina/lamina.h>` declares them all. Outside a compiled function they "
    "run at once, and inside one they are recorded. They return a `Tensor` unless another type is shown. "
    "An `Operand` is a tensor or a number, and an `IntList` is one integer or several."
)


def short(signature: str) -> str:
    """Leaves out what a caller does not need to read."""
    signature = re.sub(r"const ([^&]+)&", r"\1", signature.removeprefix("Tensor ")).replace("std::", "")
    return escaped(f"`{signature}`")


def list_item(member: str, meaning: str) -> str:
    return f"- `{member}`: {escaped(meaning)}" if meaning else f"- `{member}`"


def add_namespace(page: Page, items: list[Heading | Functions | Struct]) -> None:
    rows: list[tuple[str, str]] = []
    structs: list[Struct] = []
    for item in [*items, Heading("")]:
        match item:
            case Functions(signatures, description):
                rows.append(("<br>".join(map(short, signatures)), escaped(description)))
                if not description:
                    page.faults += [f"{signature} has no /// comment" for signature in signatures]
            case Struct():
                structs.append(item)
            case Heading(text):
                if rows:
                    page.add_table(("function", "what it does"), rows)
                for struct in structs:
                    page.add(f"`{struct.name}` has these members:", "\n".join(starmap(list_item, struct.members)))
                rows, structs = [], []
                title, _, rest = text.partition(". ")
                page.add(title and f"### {title.rstrip('.')}", escaped(rest))


def ops_page() -> Page:
    page = Page("Ops", [INTRODUCTION])
    for namespace in ("ops", "random"):
        # The main header comes first.
        for header in sorted(declarations.headers("*/*"), key=lambda path: path.stem != namespace):
            if body := declarations.namespace_body(header, namespace):
                page.add(f"## `{namespace}::` in {header.name}", escaped(declarations.introduction(header)))
                add_namespace(page, declarations.contents(body))
                # A declaration of an unforeseen form must not go missing unnoticed.
                names, text = re.findall(r"^\w[^(=\n]* (\w+)\(", body, re.M), page.text()
                unread = [name for name in names if not re.search(rf"[` ]{name}\(", text)]
                page.faults += [f"the declaration of {name} in {header.name} was not understood" for name in unread]
    return page
