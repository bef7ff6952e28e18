"""The two kinds of line in the record, and when today's API still keeps one.

SUBJECT: trait; trait         is kept if the subject has these traits in this order, and maybe more
SUBJECT: asks this; that      is kept if the subject asks no more than this of its users
"""

import json
from collections import defaultdict
from collections.abc import Iterable

ASKS, NOTHING = "asks ", "nothing"
LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minItems", "minLength", "minProperties")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxItems", "maxLength", "maxProperties")


def fact(subject: str, *traits: str) -> str:
    """Empty traits are left out."""
    return subject.replace(": ", ":") + ": " + "; ".join(trait.replace("; ", ";") for trait in traits if trait)


def asks(subject: str, demands: Iterable[str]) -> str:
    first, *others = sorted(set(demands)) or [NOTHING]
    return fact(subject, ASKS + first, *others)


def json_type(value: object) -> str:
    names = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
    return names.get(type(value), "null")


def follows(demand: str, met: str) -> bool:
    """Whether all that meets `met` meets `demand`. Apart from equal ones, only a schema's keywords can."""
    if demand in (met, NOTHING) or (demand, met) == ('type "number"', 'type "integer"'):
        return True
    (keyword, _, text), (met_keyword, _, met_text) = demand.partition(" "), met.partition(" ")
    if (keyword, met_keyword) == ("type", "const"):
        return follows(demand, f'type "{json_type(json.loads(met_text))}"')
    for bounds, sign in ((LOWER_BOUNDS, 1), (UPPER_BOUNDS, -1)):
        on_numbers = keyword in bounds[:2] and met_keyword in (*bounds[:2], "const")
        if (on_numbers or keyword == met_keyword in bounds) and type(json.loads(met_text)) in (int, float):
            room: float = sign * (json.loads(met_text) - json.loads(text))
            return room > 0 or (room == 0 and (keyword != bounds[1] or met_keyword == keyword))
    return False


def keeps(now: str, recorded: str) -> bool:
    """Both are what follows the same subject."""
    if now.startswith(ASKS) != recorded.startswith(ASKS):
        return False
    present, promised = (text.removeprefix(ASKS).split("; ") for text in (now, recorded))
    if now.startswith(ASKS):
        return all(any(follows(demand, met) for met in promised) for demand in present)
    rest = iter(present)
    return all(trait in rest for trait in promised)


def lost(recorded: set[str], current: set[str]) -> list[str]:
    of_subject = defaultdict(list)
    for line in current:
        subject, _, now = line.partition(": ")
        of_subject[subject].append(now)

    def is_kept(line: str) -> bool:
        subject, _, promised = line.partition(": ")
        return any(keeps(now, promised) for now in of_subject[subject])

    return sorted(line for line in recorded - current if not is_kept(line))
