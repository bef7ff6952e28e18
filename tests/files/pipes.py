"""`predict` and `encode` between pipes: pipes.py LAMINA."""

import gzip
import io
import subprocess

import h5py
import numpy as np
from data_harness import CLASSIFIER, DataTest, dense
from folders import encoded, noise

from harness import PROGRAM, main

TABLE = "BMI,colour,kind\n" + "".join(f"{i / 3:.2f},{'rgb'[i % 3]},{['cat', 'dog'][i % 2]}\n" for i in range(12))


class Pipes(DataTest):
    def piped(self, content: bytes | str, *words: str, status: int = 0) -> str:
        """Gives standard output, and leaves standard error in `warnings`."""
        sent = content.encode() if isinstance(content, str) else content
        done = subprocess.run([PROGRAM, *words], input=sent, cwd=self.folder, capture_output=True)
        self.warnings = done.stderr.decode()
        self.assertEqual(done.returncode, status, self.warnings)
        return done.stdout.decode()

    def from_file(self, model: str, source: str, *flags: str, command: str = "predict") -> str:
        self.lamina(command, model, "--x", source, "--output", "out.csv", *flags)
        return (self.folder / "out.csv").read_text()

    def table_model(self) -> str:
        return self.train({"csv": self.save("t.csv", TABLE), "target": "kind"}, [dense(2, "softmax")], CLASSIFIER)

    def test_a_table_gives_what_its_file_does(self) -> None:
        model, flags = self.table_model(), ["--labels", "--probabilities", "--keep", "colour"]
        expected = self.from_file(model, "t.csv", *flags)
        header, *rows = (line.split(",") for line in expected.splitlines())
        self.assertEqual(header, ["colour", "kind", "cat", "dog"])
        self.assertEqual([row[1] for row in rows], ["cat" if float(row[2]) > 0.5 else "dog" for row in rows])
        for content, source, output in [
            (TABLE, "-", "-"),
            (TABLE.replace(",", ";").encode("utf-16"), "/dev/stdin", "/dev/stdout"),
            (gzip.compress(TABLE.encode()), "-", "-"),
            (TABLE.replace(",", ":"), "{csv: '-', separator: ':'}", "-"),
            (TABLE, "{csv: -}", "-"),
        ]:
            self.assertEqual(self.piped(content, "predict", model, "--x", source, "--output", output, *flags), expected)
        expected = self.from_file(model, "t.csv", command="encode")
        self.assertEqual(self.piped(TABLE, "encode", model, "--x", "-", "--output", "-"), expected)

    def test_evaluate_says_that_it_needs_a_file(self) -> None:
        self.piped(TABLE, "evaluate", self.table_model(), "--x", "-", status=2)
        self.assertIn("Give `evaluate` a file", self.warnings)

    def test_only_data_goes_to_standard_output(self) -> None:
        words = ["predict", self.table_model(), "--x", "-", "--output", "-"]
        self.assertEqual(len(self.piped(TABLE + "1,pink,cat\n", *words).splitlines()), 14)
        self.assertIn("pink", self.warnings)
        for content, cause in (TABLE + "one,r,cat\n", "/dev/stdin:14"), ("", "/dev/stdin: the file is empty"):
            self.assertEqual(self.piped(content, *words, status=2), "")
            self.assertIn(cause, self.warnings)
        self.assertFalse((self.folder / "-").exists())

    def test_arrays_of_each_format(self) -> None:
        self.write("sum.yaml", "model: {input: {shape: [2]}, layers: [Dense: {units: 1, kernel_initializer: ones}]}")
        self.lamina("convert", "sum.yaml", "sum.keras")
        x, files = np.array([[1, 2], [30, 4]], "u1"), [io.BytesIO() for _ in range(3)]
        np.save(files[0], x)
        np.savez(files[1], rows=x)
        with h5py.File(files[2], "w") as file:
            file["rows"] = x
        idx = b"\0\0\x08\x02" + np.array(x.shape, ">u4").tobytes() + x.tobytes()
        npy, npz, hdf5 = (file.getvalue() for file in files)
        for content, source in (npy, "-"), (npz, "-:rows"), (gzip.compress(idx), "-"):
            found = self.piped(content, "predict", "sum.keras", f"--x={source}", "--output", "-")
            self.assertEqual(found, "output_0\n3\n34\n")
        self.piped(hdf5, "predict", "sum.keras", "--x=-:/rows", "--output", "-", status=2)
        self.assertIn("HDF5 is read only from a file", self.warnings)
        self.piped(npy, "predict", self.table_model(), "--x", "-", "--output", "-", status=2)
        self.assertIn("--encoded", self.warnings)

    def test_a_picture_a_text_and_a_table_of_texts(self) -> None:
        for i, name in enumerate(["a", "b"]):
            self.save(f"pictures/{name}/0.png", encoded(noise(4, 4) + i))
            self.save(f"texts/{name}/0.txt", f"some text, and\nthe word {name}")
        pictures = self.encoder({"images": "pictures", "size": [4, 4]}, 2, CLASSIFIER)
        layers = [{"TextVectorization": {"output_mode": "count"}}, dense(2, "softmax")]
        texts = self.train({"texts": "texts"}, layers, CLASSIFIER)
        self.save("t.csv", 'id,"Text"\n1,word a\n2,word b\n')
        for model, name in (pictures, "pictures/a/0.png"), (texts, "texts/b/0.txt"), (texts, "t.csv"):
            found = self.piped((self.folder / name).read_bytes(), "predict", model, "--x", "-", "--output", "-")
            self.assertEqual(found.replace("stdin", name.split("/")[-1]), self.from_file(model, name))

    def test_a_picture_gets_its_mask(self) -> None:
        self.save("pictures/a.png", encoded(noise(4, 4, 3)))
        self.save("masks/a.png", encoded(noise(4, 4) % 2))
        model = self.train({"images": "pictures", "masks": "masks", "size": [4, 4]}, [dense(2, "softmax")], CLASSIFIER)
        self.lamina("predict", model, "--x", "pictures/a.png", "--output", "file.png")
        self.piped(encoded(noise(4, 4, 3)), "predict", model, "--x", "-", "--output", "pipe.png")
        self.assertEqual((self.folder / "pipe.png").read_bytes(), (self.folder / "file.png").read_bytes())

    def test_a_reader_that_has_gone_gets_no_message_but_a_full_disk_does(self) -> None:
        words = [PROGRAM, "predict", self.table_model(), "--x", self.save("long.csv", TABLE + "1,r,cat\n" * 30000)]
        words += ["--output", "-"]
        with subprocess.Popen(words, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
            self.assertEqual(run.stdout.readline(), b"cat,dog\n")
            run.stdout.close()
            self.assertEqual((run.stderr.read(), run.wait()), (b"", 1))
        with open("/dev/full", "wb") as full:
            done = subprocess.run(words, cwd=self.folder, stdout=full, stderr=subprocess.PIPE, text=True)
        self.assertEqual((done.stderr, done.returncode), ("lamina: standard output cannot be written.\n", 1))

    def test_the_file_behind_a_stream_is_not_lost(self) -> None:
        model = self.table_model()
        for stream, mode, source, output in ("stdin", "rb", "-", "t.csv"), ("stdout", "ab", "t.csv", "-"):
            with open(self.folder / "t.csv", mode) as file:
                words = [PROGRAM, "predict", model, "--x", source, "--output", output]
                done = subprocess.run(words, cwd=self.folder, stderr=subprocess.PIPE, text=True, **{stream: file})
            self.assertIn("also the file to read", done.stderr)
            self.assertEqual((self.folder / "t.csv").read_text(), TABLE)


if __name__ == "__main__":
    main()
