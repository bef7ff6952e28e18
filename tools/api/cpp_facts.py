"""What the headers outside detail/ offer, from one parse by libclang."""

import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from clang.cindex import AccessSpecifier, Cursor, Diagnostic, Index, TranslationUnit
from clang.cindex import CursorKind as Kind

from facts import asks, fact
from libclang import class_of, printed

UMBRELLA = "lamina/lamina.h"
# The other macros only help these, or spare a header from repeating itself.
MACROS = ("LAMINA_OPTIONS", "LAMINA_LAYER_OPTIONS", "LAMINA_LOSS_OPTIONS", "LAMINA_OPTIMIZER_ROWS")

CLASSES = (Kind.CLASS_DECL, Kind.STRUCT_DECL, Kind.CLASS_TEMPLATE, Kind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION)
METHODS = (Kind.CXX_METHOD, Kind.CONSTRUCTOR, Kind.DESTRUCTOR, Kind.CONVERSION_FUNCTION)
FUNCTIONS = (*METHODS, Kind.FUNCTION_DECL, Kind.FUNCTION_TEMPLATE)
ALIASES = (Kind.TYPE_ALIAS_DECL, Kind.TYPEDEF_DECL)
TEMPLATE_PARAMETERS = (Kind.TEMPLATE_TYPE_PARAMETER, Kind.TEMPLATE_NON_TYPE_PARAMETER, Kind.TEMPLATE_TEMPLATE_PARAMETER)
OFFER_NOTHING = (*TEMPLATE_PARAMETERS, Kind.CXX_ACCESS_SPEC_DECL, Kind.PARM_DECL, Kind.STATIC_ASSERT)


def plain(code: str) -> str:
    """clang qualifies some names and not others, and prints 0.9 as 0.90000000000000002."""
    code = re.sub(r"(::)?\blamina::", "", code)
    return re.sub(r'"(?:\\.|[^"\\])*"|\b(\d+\.\d*(?:E[-+]\d+)?)', lambda m: repr(float(m[1])) if m[1] else m[0], code)


def children(cursor: Cursor, *kinds: Kind) -> list[Cursor]:
    return [child for child in cursor.get_children() if child.kind in kinds]


def default_of(declaration: Cursor) -> str:
    """Of a parameter or a variable, whether it is written with `=` or with braces."""
    found = re.search(r" = (.*)|(\{.*)", printed(declaration))
    return f"= {plain(found[1] or found[2])}" if found else ""


def is_internal(declaration: Cursor) -> bool:
    """Whether its type names something in `detail`, or a class that the headers only announce."""
    parts = [declaration, *children(declaration, Kind.PARM_DECL)]
    named = [reference.referenced for part in parts for reference in children(part, Kind.TYPE_REF)]
    is_opaque = any(each.kind in CLASSES and each.get_definition() is None for each in named)
    # A class in `detail` that users know by an alias may name itself.
    spelling = re.sub(rf"detail::{declaration.semantic_parent.spelling}(?=::|<)", "", declaration.type.spelling)
    return is_opaque or "detail::" in spelling


def template_head(declaration: Cursor) -> str:
    parameters = [plain(printed(parameter)) for parameter in children(declaration, *TEMPLATE_PARAMETERS)]
    if not parameters:
        return ""
    # clang 14 does not print a requires-clause. This takes all from there to the name, so also the result's type.
    start, name = declaration.extent.start, declaration.location
    before_name = Path(name.file.name).read_bytes()[start.offset : name.offset].decode()
    constraint = re.findall(r"\brequires\b.*\S", " ".join(before_name.split()))
    return " ".join([f"template <{', '.join(parameters)}>", *constraint])


def is_constructor(function: Cursor) -> bool:
    """Also for a template, and for those that `using` inherits."""
    return bool(function.spelling.partition("<")[0] == function.semantic_parent.spelling)


def signature(function: Cursor, count: int | None = None) -> str:
    """With its first `count` parameters."""
    name = function.semantic_parent.spelling if is_constructor(function) else function.spelling
    types = [parameter.spelling for parameter in function.type.argument_types()]
    qualifier = {"LVALUE": " &", "RVALUE": " &&"}.get(function.type.get_ref_qualifier().name, "")
    return plain(f"{name}({', '.join(types[:count])}){qualifier}")


def is_deleted(function: Cursor) -> bool:
    return printed(function).endswith("= delete")


def function_facts(function: Cursor, scope: str) -> Iterator[str]:
    """A line for each number of arguments that it takes, so that a further default loses none."""
    # An override offers nothing that its base does not.
    if is_internal(function) or is_deleted(function) or children(function, Kind.CXX_OVERRIDE_ATTR, Kind.CXX_FINAL_ATTR):
        return
    if function.kind == Kind.DESTRUCTOR and not function.is_virtual_method():
        return
    words = re.findall(r"\w+", printed(function))
    const = "const" if function.is_const_method() else ""
    traits = [template_head(function), const, "static" if function.is_static_method() else ""]
    # For `= default`, clang prints these only once something has called it.
    traits += [word for word in ("constexpr", "noexcept") if word in words and not function.is_default_method()]
    if is_constructor(function) or function.kind == Kind.CONVERSION_FUNCTION:
        traits += ["explicit use", "" if "explicit" in words else "implicit use"]
    else:
        traits += [f"gives {plain(function.result_type.spelling)}"]

    count = len(function.type.argument_types())
    # A result such as std::function<void(int)> has parameters too, which come first.
    defaults = [default_of(parameter) for parameter in children(function, Kind.PARM_DECL)[::-1][:count]]
    # An override must match in full.
    virtual = f"virtual {const}".strip() if function.is_virtual_method() else ""
    for left_out, default in enumerate([*defaults, ""]):
        last = f"last {default}" if default else ""
        yield fact(scope + signature(function, count - left_out), *traits, "" if left_out else virtual, last)
        if not default:
            break


def pure_virtuals(definition: Cursor | None) -> set[str]:
    if definition is None:
        return set()
    bases = children(definition, Kind.CXX_BASE_SPECIFIER)
    pure = {name for base in bases for name in pure_virtuals(class_of(base.type))}
    for method in children(definition, *METHODS):
        name = signature(method) + (" const" if method.is_const_method() else "")
        if method.is_pure_virtual_method():
            pure.add(name)
        else:
            pure.discard(name)
    return pure


def class_facts(definition: Cursor, name: str) -> Iterator[str]:
    yield fact(name, template_head(definition) or "class")
    functions, fields = children(definition, *FUNCTIONS), children(definition, Kind.FIELD_DECL)
    bases = children(definition, Kind.CXX_BASE_SPECIFIER)
    for base in bases:
        if base.access_specifier != AccessSpecifier.PRIVATE and "detail::" not in base.type.spelling:
            yield fact(name, f"{base.access_specifier.name.lower()} base {plain(base.type.spelling)}")

    demands = [f"an override of {method}" for method in pure_virtuals(definition)]
    demands += [f"no call of {signature(each)}" for each in functions if is_deleted(each)]
    demands += [f"no override of {signature(each)}" for each in functions if children(each, Kind.CXX_FINAL_ATTR)]
    demands += ["no subclass"] if children(definition, Kind.CXX_FINAL_ATTR) else []
    yield asks(name, demands)

    if not any(map(is_constructor, functions + children(definition, Kind.USING_DECLARATION))):
        is_open = all(part.access_specifier == AccessSpecifier.PUBLIC for part in fields + bases)
        if fields and is_open and not any(each.is_virtual_method() for each in functions):
            yield fact(name, "aggregate of", *(field.spelling for field in fields if not is_internal(field)))
        else:
            yield fact(f"{name}::{definition.spelling}()", "explicit use", "implicit use")
    for member in definition.get_children():
        if member.access_specifier != AccessSpecifier.PRIVATE:
            protected = "protected " if member.access_specifier == AccessSpecifier.PROTECTED else ""
            yield from declaration_facts(member, f"{name}::{protected}")


def declaration_facts(cursor: Cursor, scope: str) -> Iterator[str]:
    kind, name = cursor.kind, scope + cursor.spelling
    if kind == Kind.FRIEND_DECL:
        for function in children(cursor, *FUNCTIONS):
            yield from function_facts(function, f"{scope}friend ")
    elif kind == Kind.NAMESPACE:
        for child in cursor.get_children() if cursor.spelling != "detail" else []:
            yield from declaration_facts(child, f"{name}::")
    elif kind in CLASSES:
        if cursor.is_definition():
            yield from class_facts(cursor, name if kind == Kind.CLASS_TEMPLATE else scope + plain(cursor.displayname))
    elif kind in FUNCTIONS:
        # Else it defines a member outside its class.
        if cursor.semantic_parent.kind not in CLASSES or cursor.semantic_parent == cursor.lexical_parent:
            yield from function_facts(cursor, scope)
    elif kind in (Kind.FIELD_DECL, Kind.VAR_DECL):
        if not is_internal(cursor):
            what = "member" if kind == Kind.FIELD_DECL else "variable"
            yield fact(name, f"{what} {plain(cursor.type.spelling)}", default_of(cursor))
    elif kind == Kind.ENUM_DECL:
        yield fact(name, "enum class" if cursor.is_scoped_enum() else "enum")
        for enumerator in children(cursor, Kind.ENUM_CONSTANT_DECL):
            yield fact(f"{name}::{enumerator.spelling}", f"enumerator {enumerator.enum_value}")
    elif kind in ALIASES:
        target = cursor.underlying_typedef_type
        if not re.match(r"(lamina::)?detail::", target.spelling):
            yield fact(name, f"alias of {plain(target.spelling)}")
        elif definition := class_of(target):
            # The alias is the users' name for that class.
            yield from class_facts(definition, name)
    elif kind == Kind.UNEXPOSED_DECL and not cursor.spelling:  # extern "C"
        for child in cursor.get_children():
            yield from declaration_facts(child, f'{scope}extern "C" ')
    elif kind.is_declaration() and kind not in OFFER_NOTHING:
        # Concepts, alias templates, `using`, and whatever else there may be.
        yield fact(name.removesuffix("::"), plain(printed(cursor)))


def macro_fact(macro: Cursor) -> str:
    name, *tokens = macro.get_tokens()
    if not tokens or tokens[0].extent.start.offset != name.extent.end.offset:
        return fact(name.spelling, "macro")
    parameters = "".join(takewhile(lambda text: text != ")", (token.spelling for token in tokens)))
    return fact(name.spelling, f"macro {parameters})")


def cpp_facts(roots: list[Path]) -> Iterator[str]:
    """`roots` are include folders."""
    names = {str(path): path.relative_to(root) for root in roots for path in root.rglob("*.h")}
    public = {path: str(name) for path, name in names.items() if "detail" not in name.parts}
    headers = sorted(public.values(), key=lambda header: (header != UMBRELLA, header))
    unit = Index.create().parse(
        "all.cpp",
        ["-std=c++20", *(f"-I{root}" for root in roots)],
        [("all.cpp", "".join(f"#include <{header}>\n" for header in headers))],
        TranslationUnit.PARSE_SKIP_FUNCTION_BODIES | TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD,
    )
    if errors := [str(each) for each in unit.diagnostics if each.severity >= Diagnostic.Error]:
        raise SystemExit("\n".join(["the headers do not compile:", *errors]))

    _, *included = unit.get_includes()
    in_umbrella = {public.get(each.include.name) for each in takewhile(lambda each: each.depth > 1, included)}
    for header in headers:
        yield fact(f"<{header}>", "header", f"in <{headers[0]}>" if header in in_umbrella else "")
    for cursor in unit.cursor.get_children():
        if cursor.location.file and cursor.location.file.name in public:
            if cursor.kind == Kind.MACRO_DEFINITION and cursor.spelling in MACROS:
                yield macro_fact(cursor)
            else:
                yield from declaration_facts(cursor, "")
