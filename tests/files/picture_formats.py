"""BMP, GIF, WebP and TIFF files give the pixels that Pillow finds in them: picture_formats.py LAMINA."""

import io
import struct

import numpy as np
from data_harness import CLASSIFIER, DataTest
from folders import encoded, noise
from PIL import Image, ImageOps

from harness import main

# An odd width leaves padding in each row, and part of a tile.
HEIGHT, WIDTH = 21, 19
RGBA = noise(HEIGHT, WIDTH, 4)
RGB, GRAY = RGBA[..., :3], RGBA[..., 0]
PALETTE = noise(256, 3)[::-1]


def saved(picture: Image.Image, kind: str, **options) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def with_palette(indices: np.ndarray) -> Image.Image:
    picture = Image.fromarray(indices, "P")
    picture.putpalette(PALETTE.tobytes())
    return picture


def shown(content: bytes) -> np.ndarray:
    """As Pillow reads it, upright and on white."""
    picture = Image.open(io.BytesIO(content))
    # Pillow turns a TIFF picture as it loads it.
    upright = picture if picture.format == "TIFF" else ImageOps.exif_transpose(picture)
    pixels = np.asarray(upright.convert("RGBA"), "f8")
    alpha = pixels[..., 3:] / 255
    return np.round(pixels[..., :3] * alpha + 255 * (1 - alpha))


def bmp(bits: int, rows: bytes, method: int = 0, masks=(), size=(WIDTH, HEIGHT), header: int = 40) -> bytes:
    colors = [bytes(color[::-1]) for color in PALETTE[: 1 << bits]] if bits <= 8 else []
    if header == 12:
        start = struct.pack("<IHHHH", 12, *size, 1, bits) + b"".join(colors)
    else:
        start = struct.pack("<IiiHHI20x", header, *size, 1, bits, method) + struct.pack(f"<{len(masks)}I", *masks)
        start = start.ljust(header, b"\0") + b"".join(color + b"\0" for color in colors)
    return b"BM" + struct.pack("<I4xI", 14 + len(start) + len(rows), 14 + len(start)) + start + rows


def padded(rows: np.ndarray) -> bytes:
    return b"".join(row.tobytes() + bytes(-row.nbytes % 4) for row in rows)


def packed(values: np.ndarray, bits: int) -> np.ndarray:
    """Each row's values in so many bits, from the high bit down."""
    return np.packbits(np.unpackbits(values[..., None], axis=-1)[..., -bits:].reshape(len(values), -1), axis=-1)


def runs(indices: np.ndarray, bits: int) -> bytes:
    """Each row has 4 single pixels, and then a run of its fifth one."""
    rows = [b"\0\4" + packed(row[None, :4], bits).tobytes() for row in indices]
    rests = [bytes([WIDTH - 4, row[4] * (17 if bits == 4 else 1)]) for row in indices]
    return b"\0\0".join(row + rest for row, rest in zip(rows, rests, strict=True)) + b"\0\1"


def tiff(blocks: list[bytes], tags: dict[int, list[int]], order: str = "<") -> bytes:
    """With tiles if `tags` has their width, 322. Each tag's values are 32-bit numbers."""
    places = (8 + np.cumsum([0, *map(len, blocks)])).tolist()
    offsets, counts = (324, 325) if 322 in tags else (273, 279)
    tags = {256: [WIDTH], 257: [HEIGHT], 259: [1], offsets: places[:-1], counts: list(map(len, blocks))} | tags
    lists, entries = b"", b""
    for tag, values in sorted(tags.items()):
        value = values[0] if len(values) == 1 else places[-1] + len(lists)
        lists += struct.pack(f"{order}{len(values)}I", *values)
        entries += struct.pack(f"{order}HHII", tag, 4, len(values), value)
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, places[-1] + len(lists))
    return start + b"".join(blocks) + lists + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


class Formats(DataTest):
    def setUp(self) -> None:
        super().setUp()
        for name in "p/a/0.png", "p/b/1.png":
            self.save(name, encoded(RGB))
        self.model = self.encoder({"images": "p", "size": [HEIGHT, WIDTH]}, 2, CLASSIFIER)

    def check(self, ending: str, files: dict[str, bytes], expected: dict[str, np.ndarray] | None = None) -> None:
        """`expected` is for the files that Pillow does not read in full."""
        for i, content in enumerate(files.values()):
            self.save(f"new/{i:02}{ending}", content)
        said = self.lamina("encode", self.model, "--x", "new", "--output", "x.npy").stderr
        self.assertEqual(said, "")
        for (name, content), found in zip(files.items(), np.load(self.folder / "x.npy"), strict=True):
            with self.subTest(name):
                wanted = expected[name] if name in (expected or {}) else shown(content)
                np.testing.assert_allclose(found, np.broadcast_to(wanted, found.shape), rtol=1e-6)

    def test_bmp(self) -> None:
        files = {mode: encoded(RGBA, "BMP", mode) for mode in ["1", "L", "RGB", "RGBA"]}
        words = padded(noise(HEIGHT, WIDTH, 2))
        files |= {
            "palette": saved(with_palette(GRAY), "BMP"),
            "4 bits": bmp(4, padded(packed(GRAY, 4))),
            "1 bit with colors": bmp(1, padded(packed(GRAY, 1))),
            "from the top down": bmp(24, padded(RGB), size=(WIDTH, -HEIGHT)),
            "OS/2": bmp(8, padded(GRAY), header=12),
            "555": bmp(16, words),
            "565": bmp(16, words, 3, [0xF800, 0x7E0, 0x1F]),
            "alpha": bmp(32, padded(RGBA), 3, [0xFF0000, 0xFF00, 0xFF, 0xFF000000], header=124),
            "runs of 8 bits": bmp(8, runs(GRAY, 8), 1),
            "runs of 4 bits": bmp(4, runs(GRAY % 16, 4), 2),
            "unused alpha": bmp(
                32, padded(RGBA * np.uint8([1, 1, 1, 0])), 3, [255 << 8 * i for i in range(4)], header=124
            ),
        }
        self.check(".bmp", files, {"unused alpha": RGB[::-1]})

    def test_gif(self) -> None:
        picture, later = with_palette(GRAY), with_palette(GRAY ^ 1)
        files = {
            "interlaced": saved(picture, "GIF", interlace=True),
            "in order": saved(picture, "GIF", interlace=False, comment="made by hand"),
            "gray": encoded(GRAY, "GIF"),
            "two colors": encoded(GRAY, "GIF", "1"),
            "transparent": saved(picture, "GIF", transparency=int(GRAY[0, 0])),
            "animated": saved(picture, "GIF", save_all=True, append_images=[later], loop=0, duration=50),
        }
        self.check(".GIF", files)

    def test_webp(self) -> None:
        later = [Image.fromarray(RGB ^ 1)]
        files = {
            "lossy": encoded(RGB, "WEBP"),
            "lossless": encoded(RGB, "WEBP", lossless=True),
            "lossy with alpha": encoded(RGBA, "WEBP"),
            "lossless with alpha": encoded(RGBA, "WEBP", lossless=True),
            "animated": encoded(RGB, "WEBP", save_all=True, append_images=later, lossless=True),
            "turned": encoded(RGB, "WEBP", turn=6, lossless=True),
        }
        # The first frame of this animation covers only the part that is not clear.
        framed = np.pad(RGBA[4:, 6:], [(4, 0), (6, 0), (0, 0)])
        files["a small frame"] = encoded(framed, "WEBP", save_all=True, append_images=later, lossless=True)
        self.check(".webp", files)

    def test_tiff(self) -> None:
        files = {mode: encoded(RGBA, "TIFF", mode) for mode in ["1", "L", "LA", "RGB", "RGBA"]}
        for way in "tiff_lzw", "tiff_deflate", "packbits", "jpeg":
            files[way] = encoded(RGB, "TIFF", compression=way)
        deep = noise(HEIGHT, WIDTH, 6).view("<u2")
        canvas = np.pad(RGB, [(0, 32 - HEIGHT), (0, 32 - WIDTH), (0, 0)])
        tiles = [canvas[top : top + 16, left : left + 16].tobytes() for top in (0, 16) for left in (0, 16)]
        rgb = {258: [8] * 3, 262: [2], 277: [3]}
        files |= {
            "palette": saved(with_palette(GRAY), "TIFF"),
            "CMYK": saved(Image.fromarray(RGBA, "CMYK"), "TIFF"),
            "fax": encoded(GRAY, "TIFF", "1", compression="group4"),
            "JPEG in YCbCr": encoded(RGB, "TIFF", "YCbCr", compression="jpeg"),
            "pages": encoded(RGB, "TIFF", save_all=True, append_images=[Image.fromarray(GRAY)]),
            "turned": encoded(RGB, "TIFF", turn=8),
            "strips": tiff([RGB[top : top + 8].tobytes() for top in (0, 8, 16)], rgb | {278: [8]}),
            "tiles": tiff(tiles, rgb | {322: [16], 323: [16]}),
            "planes": tiff([RGB[..., i].tobytes() for i in range(3)], rgb | {284: [2]}),
            "0 is white": tiff([GRAY.tobytes()], {258: [8], 262: [0]}),
            "4 bits": tiff([packed(GRAY, 4).tobytes()], {258: [4], 262: [1]}),
            "alpha without its tag": tiff([RGBA.tobytes()], {258: [8] * 4, 262: [2], 277: [4]}),
            "16 bits of gray": encoded(deep[..., 0], "TIFF", compression="tiff_lzw"),
            "16 bits, big-endian": tiff([deep.astype(">u2").tobytes()], rgb | {258: [16] * 3}, ">"),
        }
        expected = {"16 bits of gray": deep[..., :1] / 257, "16 bits, big-endian": deep / 257, "turned": RGB}
        self.check(".tif", files, expected)

    def test_tiff_files_that_pillow_misreads(self) -> None:
        pages = saved(
            Image.fromarray(RGB[:2, :2]), "TIFF", save_all=True, append_images=[Image.fromarray(RGB)], tiffinfo={254: 1}
        )
        files = {
            "five bands": tiff([np.dstack([RGBA, GRAY]).tobytes()], {258: [8] * 5, 262: [2], 277: [5]}),
            "a palette of 8 bits": tiff([GRAY.tobytes()], {258: [8], 262: [3], 320: PALETTE.T.ravel().tolist()}),
            "a preview first": pages,
        }
        self.check(".tif", files, {"five bands": RGB, "a palette of 8 bits": PALETTE[GRAY], "a preview first": RGB})

    def test_a_jpeg_that_is_smaller_than_its_tiff_is_refused(self) -> None:
        for size in {256: [2 * WIDTH]}, {257: [2 * HEIGHT]}:
            path = self.save("a.tif", tiff([encoded(GRAY, "JPEG")], {258: [8], 259: [7], 262: [1]} | size))
            self.refuses(["encode", self.model, "--output", "x.npy", "--x", path], "Improper JPEG strip")

    def whole_files(self) -> dict[str, bytes]:
        return {
            "rows.bmp": encoded(RGB, "BMP"),
            "runs.bmp": bmp(8, runs(GRAY, 8), 1),
            "a.gif": encoded(GRAY, "GIF"),
            "lossy.webp": encoded(RGBA, "WEBP"),
            "lossless.webp": encoded(RGB, "WEBP", lossless=True),
            "plain.tif": encoded(RGB, "TIFF"),
            "packed.tif": encoded(RGB, "TIFF", compression="tiff_lzw"),
            "jpeg.tif": encoded(RGB, "TIFF", "YCbCr", compression="jpeg"),
        }

    def test_a_file_that_is_cut_is_refused(self) -> None:
        for name, content in self.whole_files().items():
            paths = [self.save(f"{length}{name}", content[:length]) for length in (18, 40, len(content) * 3 // 5)]
            causes = [f"{path}: this " for path in paths]
            self.refuses(["encode", self.model, "--output", "x.npy", "--x", *paths], *causes, "picture cannot be read")

    def test_a_file_with_other_bytes_is_read_or_refused_by_name(self) -> None:
        random = np.random.default_rng(1)
        for name, content in self.whole_files().items():
            for i in range(40):
                # Headers are at a file's start, and in TIFF also at its end.
                changed = np.frombuffer(content, "u1").copy()
                changed[random.integers(-120, 60, 2) if i % 2 else random.integers(0, len(content), 2)] = i * 6
                self.save(f"odd/{i}{name}", changed.tobytes())
        done = self.capped(4 << 30, "encode", self.model, "--x", "odd", "--output", "x.npy")
        self.assertEqual(done.returncode, 2, done.stderr)
        # No library speaks for itself.
        for line in done.stderr.splitlines():
            self.assertRegex(line, r"odd|more")

    def test_what_is_too_large_or_has_no_fixed_range_is_refused(self) -> None:
        gif, webp = encoded(GRAY, "GIF"), encoded(RGB, "WEBP", lossless=True)
        gray = {258: [8], 262: [1]}
        for name, content, cause in [
            ("a.bmp", bmp(24, bytes(9), size=(2**31 - 1, -(2**31))), "2147483647 by 2147483648 pixels, more than"),
            ("a.bmp", bmp(8, b"\0\1", 1, size=(60000, 60000)), "60000 by 60000 pixels, more than"),
            ("a.bmp", bmp(24, bytes(9), size=(0, 3)), "0 by 3 pixels, so it is empty"),
            ("a.bmp", bmp(24, bytes(9), 4), "its compression 4 is not supported"),
            ("a.gif", gif[:6] + b"\xff" * 4 + gif[10:], "65535 by 65535 pixels, more than"),
            ("a.webp", webp[:21] + b"\xff\xff\xff\x0f" + webp[25:], "16384 by 16384 pixels, more than"),
            ("a.tif", tiff([bytes(9)], gray | {256: [10**6], 257: [10**6]}), "1000000 by 1000000 pixels, more than"),
            ("a.tif", tiff([bytes(9)], gray | {322: [2**15], 323: [2**15]}), "tiles of 32768 by 32768 pixels"),
            ("a.tif", encoded(GRAY.astype("f4"), "TIFF"), "holds floating-point numbers"),
            ("a.tif", tiff([RGB.tobytes()], gray | {277: [3], 338: [0, 0]}), "3 bands that are neither gray nor RGB"),
        ]:
            with self.subTest(cause):
                self.refuses_under_cap(["encode", self.model, "--x", self.save(name, content), "--output=x.npy"], cause)


if __name__ == "__main__":
    main()
