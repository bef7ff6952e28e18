"""The check of includes between folders, on small trees: rooms.py CHECK."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECK = sys.argv.pop(1)


def checked(includes):
    """Runs the check on files that each include one other."""
    with tempfile.TemporaryDirectory() as library:
        for name in (*includes, *includes.values()):
            (Path(library) / name).parent.mkdir(parents=True, exist_ok=True)
            (Path(library) / name).write_text(f'#include "{includes[name]}"\n' if name in includes else "")
        return subprocess.run([sys.executable, CHECK, library], capture_output=True, text=True)


class Rooms(unittest.TestCase):
    def test_arrows_that_point_one_way_pass(self):
        self.assertEqual(checked({"top.h": "a/x.h", "a/x.h": "b/y.h", "b/y.h": "b/inner/z.h"}).returncode, 0)

    def test_a_circle_fails_with_its_includes(self):
        for includes in [
            {"a/x.h": "b/y.h", "b/z.h": "c/v.h", "c/w.h": "a/u.h"},
            {"a/one/x.h": "b/y.h", "b/z.h": "a/two/w.h"},
            {"a/x.h": "a/inner/y.h", "a/inner/z.h": "a/w.h"},
        ]:
            result = checked(includes)
            self.assertEqual(result.returncode, 1)
            for name, included in includes.items():
                self.assertIn(f"{name} includes {included}", result.stdout)


if __name__ == "__main__":
    unittest.main()
