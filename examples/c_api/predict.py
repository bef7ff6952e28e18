"""Prints each row's label and its score, through ctypes alone: predict.py LIBRARY MODEL REQUEST."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_float, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

FLOAT32 = 0


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
        ("bytes", c_size_t),
    )


class LaminaError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Lamina:
    """Calls the functions by their names without `lamina_`. Give numbers their ctypes type, such as `c_size_t`."""

    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.library.lamina_error_message.restype = c_char_p

    def call(self, name: str, *arguments: Any) -> None:
        function = getattr(self.library, f"lamina_{name}")
        function.restype = c_void_p
        if error := c_void_p(function(*arguments)):
            code, message = self.library.lamina_error_code(error), self.library.lamina_error_message(error)
            self.library.lamina_error_free(error)
            raise LaminaError(code, message.decode())

    def list_from(self, name: str, item: Any, *arguments: Any) -> list[Any]:
        """For the functions that end with a list and its length."""
        items, count = POINTER(item)(), c_size_t()
        self.call(name, *arguments, byref(items), byref(count))
        return [items[i] for i in range(count.value)]

    @contextmanager
    def handle(self, kind: str, maker: str, *arguments: Any) -> Iterator[c_void_p]:
        made = c_void_p()
        self.call(maker, *arguments, byref(made))
        try:
            yield made
        finally:
            getattr(self.library, f"lamina_{kind}_free")(made)


def rows_of(output: Tensor) -> list[list[float]]:
    """A copy, since the predictor owns its outputs."""
    if output.dtype != FLOAT32:
        raise TypeError(f"the output {output.name.decode()} is not float32")
    values = ctypes.cast(output.data, POINTER(c_float))[: output.bytes // 4]
    width = len(values) // output.shape[0]
    return [values[first : first + width] for first in range(0, len(values), width)]


def main() -> None:
    lamina = Lamina(sys.argv[1])
    path, request = map(os.fsencode, sys.argv[2:])
    with (
        lamina.handle("model", "model_load", path) as model,
        lamina.handle("predictor", "predictor_new", model, b"") as predictor,
    ):
        lamina.call("predictor_set_request", predictor, request, c_size_t(len(request)))
        scores = rows_of(lamina.list_from("predictor_run", Tensor, predictor)[0])
        labels = lamina.list_from("predictor_labels", c_char_p, predictor, c_size_t(0))
    for label, row in zip(labels, scores, strict=True):
        print(f"{label.decode()} {max(row):.2f}")


if __name__ == "__main__":
    main()
