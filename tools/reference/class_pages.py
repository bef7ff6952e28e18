"""The pages of classes and of a config's keys. Arguments come from the program's schema, and the rest from headers."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import declarations
from declarations import Class
from page import Page, code_list, escaped, links

Definitions = dict[str, Any]

# The keys of an entry in a model's `layers` that belong to its call, not to its class.
ENTRY_KEYS = ("inputs", "call", "model_inputs", "shared", "by_keyword", "specs")
# These have no class of their own in C++.
CONFIG_ONLY = {
    "Functional": "A nested model, with the keys of a config's `model`. It has the shapes of its inputs and outputs.",
    "MeanMetricWrapper": "The metric whose lower-case name is given as `fn`, which must be a mean, with its arguments.",
}
ENTRIES = {
    "Model": "A saved or pretrained model as a layer.",
    "Reuse": "Calls an earlier layer again, with the same weights.",
    "LayerScale": "Multiplies each channel by a learned factor, as in Keras's ConvNeXt.",
    "StochasticDepth": "In training, drops whole samples of a residual branch, as in Keras's ConvNeXt.",
}

SECTION_TITLES = {
    "activations": "activation",
    "categories": "category",
    "metrics": "means and other metrics",
    "model": "models as layers",
    "only_in_configs": "config-only",
}


@dataclass
class Family:
    noun: str
    headers: str
    bases: str


class Argument(NamedTuple):
    name: str
    default: str
    takes: str
    meaning: str


def default_of(name: str, owner: dict[str, Any]) -> str:
    value = owner["properties"][name].get("default")
    if name in owner.get("required", []):
        return "**required**"
    return "" if value is None else f"`{value if isinstance(value, str) else json.dumps(value)}`"


def arguments_of(owner: dict[str, Any], without: tuple[str, ...] = ()) -> list[Argument]:
    return [
        Argument(name, default_of(name, owner), key["title"], key.get("description", ""))
        for name, key in owner.get("properties", {}).items()
        if name not in without
    ]


def add_arguments(page: Page, owner: str, arguments: list[Argument], heading: str = "argument") -> None:
    page.faults += [f"{owner}: '{one.name}' has no description" for one in arguments if not one.meaning]
    fixed = [one for one in arguments if one.takes.startswith("only ")]
    if free := [one for one in arguments if one not in fixed]:
        rows = [(f"`{one.name}`", one.default, escaped(one.takes), escaped(one.meaning)) for one in free]
        page.add_table((heading, "default", "takes", "meaning"), rows)
    if fixed:
        page.add(f"Accepted only at Keras's default: {code_list(one.name for one in fixed)}.")


def names_in(definitions: Definitions, noun: str) -> list[str]:
    return [key.removeprefix(f"{noun}.") for key in definitions if key.startswith(f"{noun}.")]


def spellings(definitions: Definitions, noun: str) -> dict[str, str]:
    """Maps each name that a config may write to the name of its class."""
    forms = next(form for form in definitions[noun]["anyOf"] if "properties" in form)["properties"]
    return {name: form["$ref"].rpartition(".")[2] for name, form in forms.items()}


def declared(page: Page, definitions: Definitions, family: Family) -> list[Class]:
    """The family's registered classes, in the order of their declarations."""
    names = [name for name in names_in(definitions, family.noun) if name[0].isupper()]
    found = [one for one in declarations.classes(family.headers, family.bases) if one.name in names]
    found += [Class(name, text, Path("only_in_configs")) for name, text in CONFIG_ONLY.items() if name in names]
    described = {one.name: one.description for one in found}
    for name in names:
        if not described.get(name):
            page.faults.append(f"the {family.noun} {name} has no /// comment in a public header")
    return found


def section_title(noun: str, one: Class) -> str:
    """A section holds the classes of one header, and is named after it."""
    words = SECTION_TITLES.get(one.header.stem, one.header.stem.replace("_", " "))
    return (words if noun in words else f"{words} {noun}s").capitalize()


def add_family(page: Page, definitions: Definitions, family: Family) -> None:
    noun, classes = family.noun, declared(page, definitions, family)
    arguments = {one.name: arguments_of(definitions[f"{noun}.{one.name}"], ENTRY_KEYS) for one in classes}
    counts = Counter(argument for some in arguments.values() for argument in some)
    # The arguments that nearly all classes share are shown once, except for the rate, which readers look for first.
    common = [one for one, count in counts.items() if count > max(3, 0.8 * len(classes))]
    common = [one for one in common if not one.name.endswith("learning_rate")]
    sections = [(title, list(members)) for title, members in groupby(classes, partial(section_title, noun))]
    if len(sections) > 1:
        page.add_table(("group", "classes"), [(title, links(one.name for one in some)) for title, some in sections])
    else:
        page.add(links(one.name for one in classes))
    if common:
        page.add(f"Every {noun} takes these arguments after its own, unless its entry says otherwise.")
        add_arguments(page, f"every {noun}", common)
    aliases = spellings(definitions, noun)
    for title, members in sections:
        if len(sections) > 1:
            header = members[0].header
            page.add(f"## {title}", escaped(declarations.introduction(header)) if header.suffix else "")
        first_with: dict[tuple[Argument, ...], str] = {}
        for one in members:
            others = [alias for alias, name in aliases.items() if name == one.name != alias]
            page.add(f"### {one.name}", escaped(one.description), others and f"Also written {code_list(others)}." or "")
            own = [argument for argument in arguments[one.name] if argument not in common]
            first = first_with.setdefault(tuple(own), one.name)
            if first != one.name and len(own) > 2:
                page.add(f"It takes the arguments of {links([first])}.")
            else:
                add_arguments(page, one.name, own)
            taken = {argument.name for argument in arguments[one.name]}
            if taken and (lacking := [argument.name for argument in common if argument.name not in taken]):
                page.add(f"It does not take {code_list(lacking)}.")
    if functions := [name for name in names_in(definitions, noun) if name[0].islower()]:
        page.add("## Further names", f"A config may also name {code_list(functions)}.")


def class_page(definitions: Definitions, title: str, introduction: str, *families: Family) -> Page:
    page = Page(title, [introduction])
    for family in families:
        if len(families) > 1:
            page.add(f"## {family.noun.capitalize()}s")
        add_family(page, definitions, family)
    return page


def layers_page(definitions: Definitions) -> Page:
    introduction = "[Layers and masks](../layers.md) has the rules that hold for all of them."
    page = class_page(definitions, "Layers", introduction, Family("layer", "*/*", "Layer|Model"))
    page.add("## Activation functions", f"An `activation` is one of {code_list(definitions['activation']['enum'])}.")
    page.add("## Other entries of a config's layers")
    entries = names_in(definitions, "entry")
    for name in (name for name in entries if not name.startswith("ops.")):
        if name not in ENTRIES:
            page.faults.append(f"the entry {name} has no description in {Path(__file__).name}")
        page.add(f"### {name}", ENTRIES.get(name, ""))
        add_arguments(page, name, arguments_of(definitions[f"entry.{name}"], ENTRY_KEYS))
    page.add("### Keras ops", "Each does what the function of that name in `keras.ops` does.")
    ops = {name: definitions[f"entry.{name}"] for name in entries if name.startswith("ops.")}
    keys = {name: code_list(one.name for one in arguments_of(op, (*ENTRY_KEYS, "name"))) for name, op in ops.items()}
    groups = groupby(sorted(keys, key=keys.__getitem__), keys.__getitem__)
    page.add_table(("entries", "arguments"), [(code_list(names), taken or "none") for taken, names in groups])
    return page


def config_page(schema: dict[str, Any]) -> Page:
    definitions = schema["definitions"]
    sections = names_in(definitions, "section")
    page = Page("A config's keys", ["[Configs](../configs.md) shows how they fit together.", links(sections)])
    page.add("## The top level")
    add_arguments(page, "a config", arguments_of(schema), "key")
    for name in sections:
        page.add(f"## {name}")
        add_arguments(page, name, arguments_of(definitions[f"section.{name}"]), "key")
    page.add("## An entry of layers", "An entry takes these keys beside the arguments of its class.")
    reuse = arguments_of(definitions["entry.Reuse"])
    add_arguments(page, "an entry", [one for one in reuse if one.name in ENTRY_KEYS], "key")
    return page


def keras_page(definitions: Definitions) -> Page:
    """Each line of keras_classes.txt is a family, its title, and Keras's classes in it, without base classes."""
    page = Page("Keras's classes")
    page.add(
        "These are the classes of Keras 3.15.1. One that is absent is refused by name. "
        "[Differences from Keras](../differences.md) lists where one that is present differs on purpose."
    )
    for line in Path(__file__).with_name("keras_classes.txt").read_text().splitlines():
        noun, title, *names = line.split()
        # InputLayer is lamina's Input.
        known = {"InputLayer", *spellings(definitions, noun)}
        page.add(f"## {title.capitalize()}")
        page.add(f"Present: {code_list(name for name in names if name in known)}.")
        page.add(f"Absent: {code_list(name for name in names if name not in known) or 'none'}.")
    return page
