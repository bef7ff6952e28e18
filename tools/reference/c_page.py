"""The page of the C interface: its header's declarations, with their comments."""

import re

from declarations import headers
from page import Page

INTRODUCTION = (
    "These are the declarations of `<lamina/lamina_c.h>`. "
    "[The C API](../c-api.md) has the rules for errors, ownership and threads."
)


def c_page() -> Page:
    (header,) = headers("lamina_c")
    code = re.split(r"^// NOLINT.*", header.read_text(), flags=re.M)[1].strip()
    return Page("The C interface", [INTRODUCTION, f"```c\n{code}\n```"])
