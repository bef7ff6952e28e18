"""Compiles the C++ blocks that are in no example, all in one translation unit."""

import os
import shlex
import subprocess
from itertools import groupby

from pages import CHECKOUT, Block

PRELUDE = """\
#include <lamina/lamina.h>
#include <iostream>
using namespace lamina;

// What the fragments take for granted.
extern Tensor x, y, val_x, val_y, images;
extern Model model, other;
extern Variable total;
Sequential make_network();
struct SamplesOptions { LAMINA_OPTIONS((int, count, 1)) };
struct Samples : Callback { explicit Samples(SamplesOptions); };
"""
SETTINGS = ("", "declarations")


def text_of(block: Block) -> str:
    return f'\n#line {block.line + 1} "{block.page}"\n{block.text}'


def namespace_of(number: int, blocks: list[Block]) -> str:
    """Statements stand in a layer's `call`. Each block opens a scope there, so it sees what the ones above declare."""
    declarations = "".join(text_of(block) for block in blocks if block.setting == "declarations")
    statements = [block for block in blocks if not block.setting]
    body = "".join("{" + text_of(block) for block in statements) + "}" * len(statements)
    call = f"Tensor call(const Tensor& x, const CallArgs& args) override {{ {body} return x; }}"
    return f"namespace page_{number} {{ {declarations} struct Body : LayerBase {{ {call} }}; }}\n"


def compiler_errors(blocks: list[Block]) -> str:
    pages = groupby(blocks, lambda block: block.page)
    source = PRELUDE + "".join(namespace_of(number, list(group)) for number, (_, group) in enumerate(pages))
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    includes = [f"-I{folder}" for folder in CHECKOUT.glob("*/include")]
    command = [*compiler, "-std=c++20", "-fsyntax-only", *includes, "-xc++", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    return (done.stderr or "the compiler has failed") if done.returncode else ""
