"""The keys and values that a JSON Schema (draft-07) accepts.

A key has a line for each kind of value that it takes, which asks what such a value must meet. In a path, `[]` is a
list's item, `*` any other key, and `#(Name)` a definition.
"""

import json
from collections.abc import Iterator
from itertools import product
from typing import Any

from facts import asks, fact

Schema = dict[str, Any] | bool
Demands = list[tuple[str, Any]]

NOTES = {"$comment", "$id", "$schema", "default", "description", "examples", "title"}
BRANCHES = ("allOf", "anyOf", "oneOf")
# The path to each of their schemas.
NAMED_PARTS = {"properties": "{path}.{name}", "patternProperties": "{path}./{name}/", "definitions": "#({name})"}
SOLE_PARTS = {"items": "{path}[]", "additionalProperties": "{path}.*", "propertyNames": "{path}.<name>"}
# These ask nothing of a value of another type.
ONLY_FOR = {
    ("integer", "number"): {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
    ("string",): {"minLength", "maxLength", "pattern"},
    ("array",): {"minItems", "maxItems", "uniqueItems"},
    ("object",): {"required", "minProperties", "maxProperties", "additionalProperties"},
}


def ways_to_meet(keyword: str, value: Any) -> list[Demands]:
    if keyword == "allOf":
        return all_of([alternatives(branch) for branch in value])
    if keyword in BRANCHES:
        return [way for branch in value for way in alternatives(branch)]
    if keyword == "type" and isinstance(value, list):
        return [[("type", name)] for name in value]
    if keyword == "enum":
        return [[("const", choice)] for choice in value]
    if keyword == "required":
        return [[("required", key) for key in value]]
    if keyword in NOTES or keyword in NAMED_PARTS or (keyword in SOLE_PARTS and value is not False):
        return [[]]
    return [[(keyword, value)]]


def all_of(choices: list[list[Demands]]) -> list[Demands]:
    return [[demand for way in ways for demand in way] for ways in product(*choices)]


def alternatives(schema: Schema) -> list[Demands]:
    """A value fits if it meets all the demands of one of these."""
    if isinstance(schema, bool):
        return [[]] if schema else []
    return all_of([ways_to_meet(keyword, value) for keyword, value in schema.items()])


def in_words(demands: Demands) -> list[str]:
    types = {value for keyword, value in demands if keyword == "type"}
    idle = {keyword for some, keywords in ONLY_FOR.items() if types and types.isdisjoint(some) for keyword in keywords}
    return [f"{keyword} {text_of(value)}" for keyword, value in demands if keyword not in idle]


def text_of(value: Any) -> str:
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value, sort_keys=True)


def inner_facts(schema: Schema, path: str) -> Iterator[str]:
    if isinstance(schema, bool):
        return
    for keyword, value in schema.items():
        if keyword == "default":
            yield fact(path, f"default {text_of(value)}")
        elif keyword in BRANCHES:
            for branch in value:
                yield from inner_facts(branch, path)
        elif keyword in NAMED_PARTS:
            for name, part in value.items():
                yield from schema_facts(part, NAMED_PARTS[keyword].format(path=path, name=name))
        elif keyword == "items" and isinstance(value, list):
            for index, part in enumerate(value):
                yield from schema_facts(part, f"{path}[{index}]")
        elif keyword in SOLE_PARTS:
            yield from schema_facts(value, SOLE_PARTS[keyword].format(path=path))


def schema_facts(schema: Schema, path: str = "config") -> Iterator[str]:
    for demands in alternatives(schema):
        yield asks(path, in_words(demands))
    yield from inner_facts(schema, path)
