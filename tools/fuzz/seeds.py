"""Writes the first inputs for each reader, most of them from the tests' files: seeds.py FOLDER."""

import hashlib
import json
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

import h5py

ROOT = Path(__file__).resolve().parents[2]
TEXTS = {
    "csv": [
        'a,b,when\n1.5,x,2024-01-02 03:04:05\nNA,"y\n""z""",2024-01-03T00:00:00+01:00\n',
        "A title\r\n\r\na;b;when;;\r\n1.234,5;12 %;31.01.2024;;\r\n(3);$4;1 Feb 2024;;\r\n",
        "sep=|\na|when\n1e-3|01/02/2024 3:04 PM\n-|12/31/24\n",
        "a\tb\n1\ttrue\n",
    ],
    "hub_name": ["owner/na-me.1@refs/pr/3", "1_Pooling/config.json"],
    "json": ['{"a": [1, -2.5e3, NaN, -Infinity, null, true], "b\\"": "\\u00e9\\ud83d\\ude00"}'],
    "override": ["seed=0x1f", "a.Adam.rate=1e-3", "b.1.Dense.units=[1, {a: &x b, c: *x}]", "c.d.e='=\\n'"],
    "texts": ["aab a\u0301\u0323 é <m> 12 it's  \u4e2d\ufb01\uac01\n"],
    "yaml": [
        "%YAML 1.2\n---\na: &a {x: !!float 1, y: ~}\nb: {<<: [*a], z: .inf}\n? c\n: |\n  text\n...\n",
        'layers:\n\t- Dense:\n\t\t\tname: "\\xe9\\n"\r\n\t-\tReLU # note\n',
    ],
}


def seeds() -> Iterator[tuple[str, bytes]]:
    for reader, texts in TEXTS.items():
        yield from ((reader, text.encode()) for text in texts)
    yield from ((reader, TEXTS[reader][0].encode("utf-16")) for reader in ("csv", "yaml"))
    yield from (("yaml", path.read_bytes()) for path in ROOT.glob("examples/*.yaml"))
    for case in json.loads((ROOT / "tests/io/fixtures/tokenizers.json").read_text()):
        parts = {"files": case["files"], "model_type": case["model_type"], "texts": case["texts"][:4]}
        yield "tokenizer", json.dumps(parts).encode()

    for dtype, size in {"F32": 4, "F16": 2, "BF16": 2, "F64": 8, "I64": 8, "U32": 4, "I8": 1, "BOOL": 1}.items():
        first = {"dtype": dtype, "shape": [2, 1], "data_offsets": [0, 2 * size]}
        empty = {"dtype": dtype, "shape": [0, 9], "data_offsets": [2 * size, 2 * size]}
        header = json.dumps({"__metadata__": {"format": "pt"}, "a": first, "b": empty}).encode()
        yield "safetensors", header + b"\n" + bytes(2 * size)
        yield "safetensors", len(header).to_bytes(8, "little") + header + bytes(2 * size)

    # An array's first byte picks the type to convert it to.
    fixtures = ROOT / "tests/io/fixtures"
    yield "idx", b"\0" + (fixtures / "counting.idx").read_bytes()
    yield from (("npy", b"\0" + path.read_bytes()) for path in fixtures.glob("*.npy"))
    with zipfile.ZipFile(fixtures / "arrays.npz") as archive:
        yield from (("npy", b"\3" + archive.read(name)) for name in archive.namelist())

    for path in [*ROOT.glob("tests/**/*.keras"), *ROOT.glob("tests/**/*.h5")]:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                is_old = json.loads(archive.read("metadata.json"))["keras_version"].startswith("2.")
                yield "keras2" if is_old else "keras3", archive.read("config.json")
            continue
        with h5py.File(path) as file:
            if "model_config" not in file.attrs:
                continue
            model = json.loads(file.attrs["model_config"])
            model["compile_config"] = json.loads(file.attrs.get("training_config", "null"))
            yield "keras2", json.dumps(model).encode()


if __name__ == "__main__":
    for reader, content in seeds():
        folder = Path(sys.argv[1], reader)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)
