"""Follows the guide to the HTTP server, on a free port: http_server.py LAMINA."""

import re
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from pages import Page
from walkthrough import run, without_figures

lamina = Path(sys.argv[1]).resolve()

with ExitStack() as stack:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    output, address, shown = "", "", 0
    for block in Page("docs/guides/http-server.md").blocks():
        match block.language, block.setting:
            case "yaml", "tested":
                (folder / "sky.yaml").write_text(block.text)
            case "sh", "tested" if block.text.startswith("lamina serve"):
                command = [str(lamina), *shlex.split(block.text)[1:], "--port", "0"]
                server = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True))
                stack.callback(server.terminate)
                assert server.stdout is not None
                output = server.stdout.readline()
                address = re.findall(r"127\.0\.0\.1:\d+", output)[0]
            case "sh", "tested":
                script = "export no_proxy=127.0.0.1\n" + block.text.replace("127.0.0.1:8501", address)
                output = run(script, folder, lamina)
            case "text", "tested":
                # A small probability may have an exponent.
                printed = without_figures(re.sub(r"(\d)e-\d+", r"\1", output))
                for part in block.text.split("…"):
                    assert without_figures(part) in printed, f"{block.place}: it printed\n{output}"
                shown += 1
    assert shown >= 3, shown
