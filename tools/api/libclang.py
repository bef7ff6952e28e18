"""What libclang knows, but its Python bindings do not offer."""

import ctypes
from typing import Any

from clang import cindex
from clang.cindex import Cursor, Type

TERSE_OUTPUT = 17  # CXPrintingPolicy_TerseOutput in clang-c/Index.h: no bodies

library: Any = cindex.conf.lib
for prototype in (
    ("clang_getCursorPrintingPolicy", [Cursor], ctypes.c_void_p),
    ("clang_PrintingPolicy_setProperty", [ctypes.c_void_p, ctypes.c_int, ctypes.c_uint], None),
    ("clang_PrintingPolicy_dispose", [ctypes.c_void_p], None),
    ("clang_getCursorPrettyPrinted", [Cursor, ctypes.c_void_p], cindex._CXString, cindex._CXString.from_result),
):
    cindex.register_function(library, prototype, False)


def printed(declaration: Cursor) -> str:
    """On one line, with its macros expanded."""
    policy = library.clang_getCursorPrintingPolicy(declaration)
    library.clang_PrintingPolicy_setProperty(policy, TERSE_OUTPUT, 1)
    text = library.clang_getCursorPrettyPrinted(declaration, policy)
    library.clang_PrintingPolicy_dispose(policy)
    return " ".join(text.split())


def class_of(of: Type) -> Cursor | None:
    """The definition of the class, or of the template that it is made from."""
    declaration = of.get_canonical().get_declaration()
    return (library.clang_getSpecializedCursorTemplate(declaration) or declaration).get_definition()
