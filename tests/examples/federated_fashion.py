"""Runs the example of federated averaging in short: federated_fashion.py EXAMPLE [--few-steps]."""

import re
import subprocess
import sys

is_brief = "--few-steps" in sys.argv
words = [sys.argv[1], *(["1", "200"] if is_brief else ["4", "6000"])]
output = subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout
found = re.findall(r"^(\w+): mean (.*)%, worst client (.*)%, best client (.*)%$", output, re.M)
percents = {name: [float(number) for number in numbers] for name, *numbers in found}
assert list(percents) == ["average", "local"], output
for mean, worst, best in percents.values():
    assert 0 <= worst <= mean <= best <= 100, output
if not is_brief:
    # Guessing gets 10%.
    assert min(mean for mean, _, _ in percents.values()) > 40, output
    assert percents["local"][1] > percents["average"][1], output
