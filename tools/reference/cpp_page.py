"""The page of the C++ classes and functions: each header's public declarations, with their comments and no bodies."""

import re
from collections.abc import Iterator

import declarations
from page import Page, escaped, links

# The headers of each section.
SECTIONS = {
    "Tensors": "tensor shape dtype variable random",
    "Models": "model network summary convert arrays pictures",
    "Layers": "layer call_args layer_traits update dtype_policy recurrent augmentation",
    "Data": "dataset sources",
    "Training": "optimizers schedules losses metrics callbacks trainer job sweep",
    "Serving": "predictor generator server",
    "Functions": "function concrete_function functions control_flow gradient",
    "Extending": "op kernel registry plugin",
    "State": "container streams",
    "Devices": "device processes data_parallel",
    "Federated": "averaging type value computation executor future remote",
    "Errors": "error",
}
# Of these headers only some declarations are shown, since the others have pages of their own.
ONLY = {
    "random": "set_random_seed next_random_seed SeedGenerator",
    "recurrent": "Cell",
    "augmentation": "PictureBatch augment",
    "optimizers": "Optimizer",
    "schedules": "LearningRateSchedule",
    "losses": "Loss",
    "metrics": "MetricBody Metric",
}
INTRODUCTION = (
    "These are the public declarations of `<lamina/lamina.h>`, in the namespace `lamina`. "
    "[Ops](ops.md), [layers](layers.md), [losses](losses.md), [metrics](metrics.md) and "
    "[optimizers](optimizers.md) have pages of their own."
)
DETAIL = r"^namespace (?:lamina::)?detail \{\n(?:(?:\w+ \w+;\n)+\}|.*?^\}  // namespace \S*detail)[^\n]*\n"
PRIVATE = r"^(?P<indent> *) private:\n.*?(?=^(?P=indent)(?:\};| public:| protected:))"
OPENS_TYPE = r"\n *(?:struct|class|namespace) [^;]*\{$"
# A caller has no use for forward declarations, for copying and destruction, or for what only the library calls.
UNSEEN = (
    r"^ *(?:template .*\n)?(?:class|struct) \w+;|= delete;|&&?\).* = default;|^ *(?:virtual )?~"
    r"|^ *(?:friend|static_assert)|^(?! *template).*detail::"
)


def code_of(line: str) -> str:
    return re.sub(r'"(?:[^"\\]|\\.)*"|//.*', "", line).rstrip()


def statements(text: str) -> Iterator[tuple[str, str]]:
    """Yields each declaration, and each line that opens or closes a type, with the comment above it."""
    comment, lines, code = "", "", ""
    for line in text.splitlines(keepends=True):
        if not lines and line.lstrip().startswith("//"):
            comment += line
            continue
        lines, code = lines + line, f"{code}\n{code_of(line)}"
        depth = sum(map(code.count, "({")) - sum(map(code.count, ")}"))
        is_whole = depth <= 0 and re.search(r"[;}]$|^\s*$|^\s*\w+:$|^\s*(?:#define )?LAMINA_.*\)$", code, re.S)
        if is_whole or re.search(OPENS_TYPE, code):
            yield comment, lines
            comment, lines, code = "", "", ""


def without_body(definition: str) -> str:
    if not re.search(r"\{.*\}$", definition, re.S):
        return definition
    depth = 0
    for place in reversed(range(len(definition))):
        depth += {"}": 1, "{": -1}.get(definition[place], 0)
        if depth == 0 and definition[place] == "{":
            break
    return re.sub(r"(?<=\))\s+: .*", "", definition[:place].rstrip(), flags=re.S) + ";\n"


def synopsis(text: str) -> str:
    text = re.sub(r"^#(?:pragma|include).*\n| *// NOLINT.*", "", text, flags=re.M)
    text = re.sub(r"^(#define \w+\(.*?\))(?:.*\\\n)*.*", r"\1", text, flags=re.M)
    for hidden in (DETAIL, PRIVATE):
        text = re.sub(hidden, "", text, flags=re.M | re.S)
    text = re.sub(r"^(?:\}  // )?namespace lamina(?: \{)?\n", "", text, flags=re.M)
    declared = [(comment, without_body(lines)) for comment, lines in statements(text)]
    shown = "".join(comment + lines for comment, lines in declared if not re.search(UNSEEN, lines))
    shown = re.sub(r"^ *protected:\s*(?=^ *\};)", "", shown, flags=re.M)
    return re.sub(r"\n+(?=\n\n|\n *\};)|(?<=\{)\n(?=\n)", "", shown).strip()


def declaration_of(name: str, code: str) -> str:
    form = rf"{declarations.COMMENT}^(?:(?:class|struct) {name} [^;]*\{{\n(?s:.*?)^\}};|\w[^(\n]* {name}\([^;]*;)"
    found = re.search(form, code, re.M)
    if found is None:
        raise LookupError(f"the declaration of {name} was not found")
    return found[0]


def cpp_page() -> Page:
    page = Page("The C++ interface", [INTRODUCTION, links(SECTIONS)])
    for title, stems in SECTIONS.items():
        page.add(f"## {title}")
        for stem in stems.split():
            (header,) = declarations.headers(f"*/{stem}")
            introduction = declarations.introduction(header)
            code = synopsis(re.sub(declarations.INTRODUCTION, "", header.read_text()))
            if stem in ONLY:
                introduction, code = "", "\n\n".join(declaration_of(name, code) for name in ONLY[stem].split())
            page.add(f"### {header.name}", escaped(introduction), f"```cpp\n{code}\n```")
    return page
