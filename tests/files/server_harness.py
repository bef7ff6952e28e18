"""Starts `lamina serve` on a free port of this machine, and talks to it."""

import base64
import http.client
import io
import json
import re
import signal
import socket
import subprocess
from typing import Any

import numpy as np
from data_harness import DataTest
from PIL import Image

from harness import PROGRAM, Json

MODEL = "/v1/models/model"
PREDICT = MODEL + ":predict"
# Only a server that hangs takes so long.
PATIENCE = 120


def png(pixels: Any, mode: str | None = None) -> bytes:
    file = io.BytesIO()
    picture = Image.fromarray(np.asarray(pixels, "u1"))
    (picture.convert(mode) if mode else picture).save(file, "PNG")
    return file.getvalue()


def b64(content: bytes) -> Json:
    return {"b64": base64.b64encode(content).decode()}


def head_of(length: int, *lines: str) -> bytes:
    return "\r\n".join([f"POST {PREDICT} HTTP/1.1", "Host: h", f"Content-Length: {length}", *lines, "", ""]).encode()


def answer_on(connection: socket.socket) -> tuple[int, Json]:
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


class ServerTest(DataTest):
    def untrained(self, layers: Json, name: str = "m.keras", **model: Any) -> str:
        config = self.save("m.yaml", json.dumps({"seed": 1, "model": {**model, "layers": layers}}))
        self.lamina("convert", config, name, "--force")
        return name

    def serve(self, model: str, *flags: str) -> None:
        """At the test's end, the server must still run, stop at SIGTERM, and have had nothing to say."""
        command = [PROGRAM, "serve", self.folder / model, "--port", "0", "--threads", "1", "--quiet", *flags]
        self.server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.addCleanup(self.stop, self.server)
        assert self.server.stdout is not None
        found = re.fullmatch(r"Serving at http://127\.0\.0\.1:(\d+)/v1/models/\S+\n", self.server.stdout.readline())
        assert found, "the server has not started"
        self.port = int(found[1])

    def stop(self, server: subprocess.Popen[str]) -> None:
        server.send_signal(signal.SIGTERM)
        try:
            self.assertEqual((server.communicate(timeout=PATIENCE)[1], server.returncode), ("", 0))
        finally:
            server.kill()

    def connect(self) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        self.addCleanup(connection.close)
        return connection

    def send(self, body: Any = None, path: str = PREDICT, method: str = "POST", **headers: str) -> tuple[int, Json]:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            content = json.dumps(body) if isinstance(body, dict) else body
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, path, content.encode() if isinstance(content, str) else content, named)
            response = connection.getresponse()
            self.assertEqual(response.getheader("Content-Type"), "application/json")
            return response.status, json.loads(response.read())
        finally:
            connection.close()

    def answer(self, *request: Any, **more: Any) -> Json:
        status, answer = self.send(*request, **more)
        self.assertEqual(status, 200, answer)
        return answer

    def ask(self, *instances: Json) -> Json:
        return self.answer({"instances": instances})["predictions"]

    def check_error(self, reply: tuple[int, Json], status: int, cause: str) -> None:
        self.assertEqual((reply[0], list(reply[1])), (status, ["error"]), reply)
        self.assertIn(cause, reply[1]["error"])
        self.assertNotIn(self.folder.name, reply[1]["error"])

    def rejects(self, instance: Json, cause: str, status: int = 400) -> None:
        self.check_error(self.send({"instances": [instance]}), status, cause)

    def written(self, model: str, source: str) -> Any:
        """What `lamina predict` gives."""
        self.lamina("predict", model, "--x", source, "--output", "out.npy")
        return np.load(self.folder / "out.npy")

    def check(self, found: Json, wanted: Any) -> None:
        self.assertEqual(np.shape(found), np.shape(wanted))
        np.testing.assert_allclose(found, wanted, rtol=2e-5, atol=2e-5)
