"""A server on loopback that answers as the Hugging Face hub does, and fails as a test tells it to."""

import contextlib
import hashlib
import os
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

COMMIT = "1" * 40


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]


@dataclass
class Answer:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    cut_after: int | None = None


Fault = Callable[[Request, Answer], Answer]


def etag_of(name: str, content: bytes) -> str:
    if name.endswith(".safetensors"):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def ranged(request: Request, content: bytes, headers: dict[str, str]) -> Answer:
    if "range" not in request.headers:
        return Answer(200, headers, content)
    first = int(request.headers["range"].removeprefix("bytes=").removesuffix("-"))
    if first >= len(content):
        return Answer(416)
    return Answer(206, headers | {"Content-Range": f"bytes {first}-{len(content) - 1}/{len(content)}"}, content[first:])


class Server:
    """Keeps its requests. `fault` may change each answer."""

    def __init__(self, answer: Callable[[Request], Answer], certificate: Path | None = None) -> None:
        self.requests: list[Request] = []
        self.fault: Fault = lambda _, usual: usual
        server = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self) -> None:
                with contextlib.suppress(OSError):
                    super().handle()

            def do_GET(self) -> None:
                request = Request(self.command, self.path, {key.lower(): text for key, text in self.headers.items()})
                server.requests.append(request)
                given = server.fault(request, answer(request))
                self.send_response(given.status)
                for key, text in ({"Content-Length": str(len(given.body))} | given.headers).items():
                    self.send_header(key, text)
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(given.body[: given.cut_after])
                    self.close_connection = given.cut_after is not None

            def do_HEAD(self) -> None:
                self.do_GET()

            def log_message(self, *_: object) -> None:
                pass

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.http.socket = context.wrap_socket(self.http.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.http.server_port}"
        threading.Thread(target=self.http.serve_forever, args=[0.01], daemon=True).start()

    def downloads(self) -> list[Request]:
        return [request for request in self.requests if request.method == "GET"]

    def close(self) -> None:
        self.http.shutdown()
        self.http.server_close()


class MockHub:
    """Serves the model owner/name. As on the hub, weights are redirected to another server, `storage`."""

    def __init__(self, files: dict[str, bytes], certificate: Path | None = None) -> None:
        self.commits = {COMMIT: files}
        self.refs = {"main": COMMIT}
        self.front = Server(self.resolve, certificate)
        self.storage = Server(self.stored, certificate)

    def resolve(self, request: Request) -> Answer:
        path = urlsplit(request.path).path
        is_second_step = path.startswith("/api/resolve-cache/")
        owner, model, _, revision, name = map(unquote, path.removeprefix("/api/resolve-cache").split("/", 5)[1:])
        if (owner, model) != ("owner", "name"):
            return Answer(401, {"X-Error-Code": "RepoNotFound"})
        commit = self.refs.get(revision, revision)
        if commit not in self.commits:
            return Answer(404, {"X-Error-Code": "RevisionNotFound"})
        headers = {"X-Repo-Commit": commit}
        if name not in self.commits[commit]:
            return Answer(404, headers | {"X-Error-Code": "EntryNotFound"})
        content = self.commits[commit][name]
        etag = f'"{etag_of(name, content)}"'
        if is_second_step:
            return ranged(request, content, headers | {"ETag": etag})
        headers["X-Linked-Etag"] = etag
        if not name.endswith(".safetensors"):
            return Answer(307, headers | {"Location": "/api/resolve-cache" + path}, b"Redirecting")
        headers |= {"Location": f"{self.storage.url}/{commit}/{name}", "X-Linked-Size": str(len(content))}
        return Answer(302, headers, b"Found")

    def stored(self, request: Request) -> Answer:
        commit, name = urlsplit(request.path).path.split("/", 2)[1:]
        return ranged(request, self.commits[commit][name], {"ETag": '"the-storage-has-its-own"'})

    def environment(self, home: Path) -> dict[str, str]:
        """Has none of the user's tokens, caches or proxies."""
        prefixes = ("HF_", "HUGGING", "TRANSFORMERS_", "XDG_", "SSL_CERT", "CURL_CA", "REQUESTS_CA")
        kept = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith(prefixes) and not key.lower().endswith("_proxy")
        }
        return kept | {"HOME": str(home), "HF_ENDPOINT": self.front.url}

    def close(self) -> None:
        self.front.close()
        self.storage.close()
