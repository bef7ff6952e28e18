"""Makes a whole config of a YAML block."""

import re
import textwrap

from pages import Block

NET = """\
model:
  input: {shape: [20]}
  layers: [Dense: {units: 16}, BatchNormalization: {name: bn}, Dense: {units: 10, activation: softmax}]
compile: {optimizer: {Adam: {learning_rate: 0.01}}, loss: sparse_categorical_crossentropy, metrics: [accuracy]}
data: {train: {x: a_x.npy, y: a_y.npy}, validation: {x: test_x.npy, y: test_y.npy}}
"""
# So that a loss is a number whatever the block's outputs are.
ANY_OUTPUT = "compile: {optimizer: sgd, loss: mse}\n"

# By a fence's second word: the sections in which its config differs from NET. The block stands where BLOCK does, or
# else its own sections take the place of these.
SETTINGS = {
    "": "",
    "after-dense": ANY_OUTPUT
    + """\
model:
  input: {shape: [20]}
  layers:
    - Dense: {units: 4, name: dense}
    BLOCK
    - Flatten
    - Dense: {units: 1}
""",
    "architecture": ANY_OUTPUT
    + """\
model:
  BLOCK
data: {train: {x: [eight.npy, eight.npy], y: eight.npy}}
fit: {batch_size: 4}
""",
    "binary": """\
model: {input: {shape: [20]}, layers: [Dense: {units: 1, activation: sigmoid}]}
data: {train: {x: a_x.npy, y: bits.npy}}
""",
    "model-key": """\
model:
  input: {shape: [20]}
  layers: [Dense: {units: 16}, Dense: {units: 12, activation: softmax}]
  BLOCK
""",
    "pairs": ANY_OUTPUT + "data: {train: {x: [a_x.npy, b_x.npy], y: a_y.npy}}\n",
    "photos": "data: {train: {images: photos, size: [64, 64]}}\n",
    "tokens": """\
model:
  input: {shape: [5], dtype: int32}
  layers:
    BLOCK
    - GlobalAveragePooling1D
    - Dense: {units: 10, activation: softmax}
data: {train: {x: tokens.npy, y: a_y.npy}}
""",
    "two-outputs": """\
model:
  input: {shape: [20], name: x}
  layers: [Dense: {units: 10, activation: softmax, name: kind}, Dense: {units: 1, name: size, inputs: [x]}]
  outputs: [kind, size]
data: {train: {x: a_x.npy, y: [a_y.npy, b_y.npy]}}
""",
    # The block is a config by itself, and gets nothing of NET.
    "whole": "",
}


def sections_of(text: str) -> dict[str, str]:
    # Text is joined rather than parsed, so that lamina reads the block as the page spells it.
    return {part.partition(":")[0]: part for part in re.split(r"^(?=\w+:)", text, flags=re.M) if part}


def whole_config(block: Block) -> str:
    if block.setting in ("whole", "tested"):
        return block.text
    setting = SETTINGS[block.setting]
    filled, places = re.subn(r"^( *)BLOCK\n", lambda at: textwrap.indent(block.text, at[1]), setting, flags=re.M)
    return "".join((sections_of(NET) | sections_of(filled) | sections_of("" if places else block.text)).values())
