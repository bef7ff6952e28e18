"""Downloads from a mock hub on loopback, into the cache that Python shares: downloads.py FETCH."""

import fcntl
import random
import shutil
import socket
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
from mock_hub import COMMIT, Answer, Fault, MockHub, Request, Server, etag_of
from published import safetensors_bytes

from harness import PROGRAM, ProgramTest, main

MODEL = "hf://owner/name"
NAME = "model.safetensors"
WEIGHTS = random.Random(0).randbytes(300_000)
FILES = {"config.json": b"{}", NAME: WEIGHTS, "1_Pooling/a b#.json": b"[]", "empty.txt": b""}
ETAG = etag_of(NAME, WEIGHTS)


def always(answer: Answer) -> Fault:
    return lambda *_: answer


def at_first(*answers: Answer) -> Fault:
    left = list(answers)
    return lambda _, usual: left.pop(0) if left else usual


def with_headers(headers: dict[str, str]) -> Fault:
    return lambda _, usual: replace(usual, headers=usual.headers | headers)


class HubTest(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.start(MockHub(dict(FILES)))
        self.cache = self.folder / ".cache/huggingface/hub"
        self.repository = self.cache / "models--owner--name"
        self.blob = self.repository / "blobs" / ETAG
        self.partial = self.blob.with_suffix(".incomplete")

    def start(self, hub: MockHub) -> None:
        self.hub = hub
        self.addCleanup(hub.close)

    def begin(self, *words: str, **variables: str) -> subprocess.Popen[str]:
        environment = self.hub.environment(self.folder) | variables
        pipe = subprocess.PIPE
        return subprocess.Popen([PROGRAM, *words], env=environment, stdout=pipe, stderr=pipe, text=True)

    def finish(self, process: subprocess.Popen[str], status: int = 0) -> list[str]:
        output, self.messages = process.communicate()
        self.assertEqual(process.returncode, status, self.messages)
        return output.splitlines()

    def fetch(self, *words: str, **variables: str) -> list[str]:
        return self.finish(self.begin(*words, **variables))

    def fails(self, words: list[str], status: int, cause: str, **variables: str) -> None:
        self.finish(self.begin(*words, **variables), status)
        self.assertIn(cause, self.messages)

    def check_weights(self, source: str = MODEL, **variables: str) -> None:
        self.assertEqual(Path(self.fetch(source, NAME, **variables)[1]).read_bytes(), WEIGHTS)
        self.assertFalse(self.partial.exists())

    def leave_partial(self, content: bytes) -> None:
        self.partial.parent.mkdir(parents=True, exist_ok=True)
        self.partial.write_bytes(content)


class Cache(HubTest):
    def test_files_take_the_hubs_layout(self) -> None:
        commit, *paths = self.fetch(MODEL, *FILES, "a/missing.json")
        self.assertEqual((commit, paths.pop()), (COMMIT, "absent"))
        for (name, content), path in zip(FILES.items(), map(Path, paths), strict=True):
            self.assertEqual(path, self.repository / "snapshots" / COMMIT / name)
            self.assertEqual(str(path.readlink()), "../" * (2 + name.count("/")) + "blobs/" + etag_of(name, content))
            self.assertEqual(path.read_bytes(), content)
        self.assertEqual((self.repository / "refs/main").read_text(), COMMIT)
        self.assertTrue((self.repository / ".no_exist" / COMMIT / "a/missing.json").is_file())
        self.assertIn("Downloading hf://owner/name/model.safetensors: ", self.messages)

    def test_a_second_run_asks_only_for_the_commit_and_a_pinned_one_for_nothing(self) -> None:
        first = self.fetch(MODEL, *FILES, "missing.json")
        self.hub.front.requests.clear()
        self.assertEqual(self.fetch(f"{MODEL}@{COMMIT}", *FILES, "missing.json"), first)
        self.assertEqual(self.hub.front.requests, [])
        self.assertEqual(self.fetch(MODEL, *FILES, "missing.json"), first)
        self.assertEqual([request.method for request in self.hub.front.requests], ["HEAD"])
        self.assertEqual(self.messages, "")

    def test_a_new_commit_downloads_only_what_has_changed(self) -> None:
        self.fetch(MODEL, "config.json", NAME)
        self.hub.commits["2" * 40] = FILES | {"config.json": b"{ }"}
        self.hub.refs = {"main": "2" * 40, "refs/pr/1": COMMIT}
        self.assertEqual(Path(self.fetch(MODEL, "config.json", NAME)[1]).read_bytes(), b"{ }")
        self.assertEqual(len(self.hub.storage.downloads()), 1)
        self.assertEqual((self.repository / "refs/main").read_text(), "2" * 40)
        self.assertEqual(self.fetch(MODEL + "@refs/pr/1"), [COMMIT])
        self.assertEqual((self.repository / "refs/refs/pr/1").read_text(), COMMIT)

    def test_a_branch_that_moves_midway_does_not_mix_versions(self) -> None:
        self.hub.commits["2" * 40] = {NAME: b"newer"}

        def move(_: Request, usual: Answer) -> Answer:
            self.hub.refs["main"] = "2" * 40
            return usual

        self.hub.front.fault = move
        self.check_weights()

    def test_variables_choose_the_folder(self) -> None:
        variables = {}
        for key, below in [("XDG_CACHE_HOME", "/huggingface/hub"), ("HF_HOME", "/hub"), ("HF_HUB_CACHE", "")]:
            variables[key] = f"~/{key}"
            path = self.fetch(MODEL, "config.json", **variables)[1]
            self.assertEqual(path, f"{self.folder}/{key}{below}/models--owner--name/snapshots/{COMMIT}/config.json")

    def test_a_deleted_blob_is_downloaded_again(self) -> None:
        self.check_weights()
        self.blob.unlink()
        self.check_weights()

    def test_processes_share_one_download(self) -> None:
        for process in [self.begin(MODEL, *FILES) for _ in range(4)]:
            self.assertEqual(Path(self.finish(process)[2]).read_bytes(), WEIGHTS)
        self.assertEqual(len(self.hub.storage.downloads()), 1)

    def test_pythons_lock_is_waited_for(self) -> None:
        path = self.cache / f".locks/models--owner--name/{ETAG}.lock"
        path.parent.mkdir(parents=True)
        with path.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            process = self.begin(MODEL, NAME)
            assert process.stderr
            self.assertIn("waiting for another process", process.stderr.readline())
            self.blob.write_bytes(WEIGHTS)
        self.assertEqual(Path(self.finish(process)[1]).read_bytes(), WEIGHTS)
        self.assertEqual(self.hub.storage.requests, [])

    def test_shards_are_downloaded_and_other_formats_are_not(self) -> None:
        shards = {f"{key}.safetensors": safetensors_bytes({key: np.zeros(2, "f4")}) for key in "ab"}
        index = b'{"weight_map": {"a": "a.safetensors", "b": "b.safetensors"}}'
        self.hub.commits["2" * 40] = {"config.json": b"{}", "model.safetensors.index.json": index} | shards
        self.assertEqual(self.fetch(f"{MODEL}@{'2' * 40}", "--weights", "config.json")[1], "2")
        shutil.rmtree(self.repository / ".no_exist")
        self.assertEqual(self.fetch(f"{MODEL}@{'2' * 40}", "--weights", HF_HUB_OFFLINE="1")[1], "2")
        self.hub.commits[COMMIT] = {"config.json": b"{}", "pytorch_model.bin": b"pickle"}
        self.hub.front.requests.clear()
        self.fails([MODEL, "--weights"], 2, "its weights are in pytorch_model.bin, but lamina reads only safetensors")
        self.assertEqual(self.hub.front.downloads(), [])


class Offline(HubTest):
    def test_offline_uses_only_the_cache(self) -> None:
        self.fails([MODEL], 2, "this model is not in the cache", HF_HUB_OFFLINE="1")
        first = self.fetch(MODEL, "config.json", "missing.json")
        self.hub.front.requests.clear()
        self.assertEqual(self.fetch(MODEL, "config.json", "missing.json", HF_HUB_OFFLINE="True"), first)
        self.assertEqual(self.messages, "")
        self.fails([MODEL, "--weights"], 2, "model.safetensors: this file is not in the cache", HF_HUB_OFFLINE="1")
        self.assertNotIn("warning", self.messages)
        self.assertEqual(self.hub.front.requests, [])

    def test_a_file_that_was_never_asked_for_is_refused_unless_pythons_list_lacks_it(self) -> None:
        self.fetch(MODEL, "config.json")
        self.fails([MODEL, "modules.json"], 2, f"Run `lamina summary {MODEL}` once with the hub", HF_HUB_OFFLINE="1")
        self.hub.front.fault = always(Answer(503))
        self.fails([MODEL, "modules.json"], 2, "modules.json: this file is not in the cache")
        (self.repository / "trees").mkdir()
        (self.repository / f"trees/{COMMIT}.json").write_text('{"format_version": 1, "files": {"empty.txt": {}}}')
        self.assertEqual((self.fetch(MODEL, "modules.json", HF_HUB_OFFLINE="1")[1], self.messages), ("absent", ""))
        self.fails([MODEL, "empty.txt"], 2, "empty.txt: this file is not in the cache", HF_HUB_OFFLINE="1")

    def test_a_hub_that_fails_leaves_the_cache_usable(self) -> None:
        self.fetch(MODEL, *FILES)
        for answer in [Answer(503), Answer(429), Answer(401), Answer(404), Answer(200, {}, b"a hotel's login page")]:
            self.hub.front.fault = always(answer)
            self.check_weights()
            self.assertIn(f"Using the cached commit {COMMIT}", self.messages)

    def test_a_network_that_is_down_leaves_the_cache_usable(self) -> None:
        self.fetch(MODEL, *FILES)
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            url = f"http://127.0.0.1:{closed.getsockname()[1]}"
            self.check_weights(HF_ENDPOINT=url)
            self.fails([MODEL + "@other"], 1, f"the connection to {url} failed", HF_ENDPOINT=url)
        self.assertNotIn("Trying again", self.messages)

    def test_a_failure_midway_is_not_taken_for_a_missing_file(self) -> None:
        self.fetch(MODEL, "config.json")
        busy = Answer(503, {"Retry-After": "0"})
        self.hub.front.fault = lambda request, usual: busy if NAME in request.path else usual
        self.fails([MODEL, NAME], 1, "answered with HTTP 503")

    def test_a_mirrors_plain_404_counts_only_offline(self) -> None:
        self.hub.front.fault = lambda request, usual: Answer(404) if NAME in request.path else usual
        self.assertEqual(self.fetch(MODEL, "config.json", NAME)[2], "absent")
        self.assertFalse((self.repository / ".no_exist").exists())
        self.assertEqual((self.fetch(MODEL, NAME, HF_HUB_OFFLINE="1")[1], self.messages), ("absent", ""))
        self.hub.front.fault = at_first()
        self.check_weights()


class Access(HubTest):
    def tokens_at(self, server: Server) -> set[str | None]:
        return {request.headers.get("authorization") for request in server.requests}

    def test_the_token_goes_to_the_endpoint_alone(self) -> None:
        self.fetch(MODEL, *FILES, HF_TOKEN="secret")
        self.assertEqual(self.tokens_at(self.hub.front), {"Bearer secret"})
        self.assertEqual(self.tokens_at(self.hub.storage), {None})

    def test_a_mirror_may_redirect_everything(self) -> None:
        mirror = Server(lambda request: Answer(308, {"Location": self.hub.front.url + request.path}))
        self.addCleanup(mirror.close)
        self.check_weights(HF_ENDPOINT=mirror.url + "/", HF_TOKEN="secret")
        self.assertEqual(self.tokens_at(mirror), {"Bearer secret"})
        self.assertEqual(self.tokens_at(self.hub.front) | self.tokens_at(self.hub.storage), {None})

    def test_the_token_file_comes_second(self) -> None:
        self.cache.mkdir(parents=True)
        (self.cache.parent / "token").write_text("stored\r\n")
        cases = [
            ({}, "Bearer stored"),
            ({"HF_TOKEN": "set"}, "Bearer set"),
            ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, None),
        ]
        for variables, expected in cases:
            self.hub.front.requests.clear()
            self.fetch(MODEL, **variables)
            self.assertEqual(self.tokens_at(self.hub.front), {expected})

    def test_refusals_say_what_to_do_and_leave_nothing(self) -> None:
        self.fails(["hf://owner/private"], 2, "(HTTP 401). Check the name. If the model is private, set HF_TOKEN")
        self.fails(["hf://owner/private"], 2, "check that your token may read it", HF_TOKEN="secret")
        self.assertNotIn("secret", self.messages)
        self.fails([MODEL + "@v9"], 2, "hf://owner/name@v9: the model has no such revision")
        self.hub.front.fault = always(Answer(403, {"X-Error-Code": "GatedRepo"}))
        self.fails([MODEL], 2, "this model is gated")
        self.hub.front.fault = always(Answer(404))
        self.fails([MODEL], 2, "has no such model, or it lacks config.json (HTTP 404)")
        self.assertFalse(self.cache.exists())

    def test_a_proxy_is_used(self) -> None:
        proxy = Server(lambda request: (self.hub.resolve if "/resolve/" in request.path else self.hub.stored)(request))
        self.addCleanup(proxy.close)
        self.check_weights(http_proxy=proxy.url)
        self.assertEqual(self.hub.front.requests + self.hub.storage.requests, [])

    def test_https_needs_a_trusted_certificate_and_stays_https(self) -> None:
        pem, plain = self.folder / "server.pem", self.hub.storage
        command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        pem.write_bytes(subprocess.run([*command.split(), "-keyout", "-"], capture_output=True, check=True).stdout)
        self.start(MockHub(FILES, pem))
        self.fails([MODEL], 1, "certificate")
        for key in ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]:
            self.check_weights(**{key: str(pem), "HF_HOME": f"~/{key}"})
        self.hub.storage.url = plain.url
        self.fails([MODEL, NAME], 1, "redirects to an address that is not one of HTTPS", SSL_CERT_FILE=str(pem))
        self.assertEqual(plain.requests, [])


class Names(HubTest):
    def test_a_users_names_are_checked_before_any_request(self) -> None:
        for name in ["", "a/b/c", "../name", "owner/", "a--b/c", "owner/na me", "owner/name?x"]:
            self.fails(["hf://" + name], 2, "expected hf://OWNER/NAME")
        for revision in ["", "..", "../../x", "/x", "a\nb"]:
            self.fails([f"{MODEL}@{revision}"], 2, "is not the name of a branch, a tag or a commit")
        self.fails([MODEL], 2, "HF_ENDPOINT: expected a URL", HF_ENDPOINT=self.folder.as_uri())
        self.assertEqual(self.hub.front.requests, [])
        for name in ["../x", "a/../../x", str(self.folder / "x"), "a\\b"]:
            self.fails([MODEL, name], 2, "inside the model's folder")

    def test_a_servers_names_lead_nowhere(self) -> None:
        for header, shown in [("X-Repo-Commit", "X-Repo-Commit"), ("X-Linked-Etag", "ETag")]:
            for name in ["../../../x", str(self.folder / "x"), "..", ""]:
                self.hub.front.fault = with_headers({header: name})
                self.fails([MODEL, "config.json"], 1, "no valid " + shown)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_another_commit_than_the_pinned_one_is_refused(self) -> None:
        self.hub.front.fault = with_headers({"X-Repo-Commit": "2" * 40})
        self.fails([f"{MODEL}@{COMMIT}", NAME], 1, "answers with the commit 2222")

    def test_redirects_end_and_stay_on_the_web(self) -> None:
        self.hub.front.fault = always(Answer(302, {"Location": "/owner/name/resolve/main/config.json"}))
        self.fails([MODEL], 1, "redirects more than 10 times")
        self.hub.front.fault = always(Answer(302, {"Location": (self.folder / self.write("x", "{}")).as_uri()}))
        self.fails([MODEL], 1, "not one of HTTPS")


class Transfers(HubTest):
    def ranges(self) -> list[str | None]:
        return [request.headers.get("range") for request in self.hub.storage.requests]

    def test_a_connection_that_keeps_breaking_is_resumed(self) -> None:
        self.hub.storage.fault = lambda _, usual: replace(usual, cut_after=40_000)
        self.check_weights()
        self.assertEqual(self.ranges(), [None, *(f"bytes={first}-" for first in range(40_000, 300_000, 40_000))])

    def test_the_next_process_goes_on_with_a_download(self) -> None:
        self.hub.storage.fault = at_first(Answer(200, {}, WEIGHTS, cut_after=1000), Answer(403))
        self.fails([MODEL, NAME], 1, "answered with HTTP 403")
        self.assertEqual(self.partial.read_bytes(), WEIGHTS[:1000])
        self.assertEqual(list((self.repository / "snapshots" / COMMIT).iterdir()), [])
        self.check_weights()
        self.assertEqual(self.ranges(), [None, "bytes=1000-", "bytes=1000-"])

    def test_a_server_that_cannot_resume_sends_it_all(self) -> None:
        self.leave_partial(WEIGHTS[:1000])
        self.hub.storage.fault = always(Answer(200, {}, WEIGHTS))
        self.check_weights()
        self.assertEqual(self.ranges(), ["bytes=1000-"])

    def test_a_damaged_beginning_is_downloaded_again(self) -> None:
        for content in [b"wrong", WEIGHTS + b"more"]:
            self.leave_partial(content)
            self.check_weights()
            self.blob.unlink()

    def test_a_whole_file_that_lacks_only_its_name_is_kept(self) -> None:
        for name in ["config.json", NAME]:
            (self.repository / "blobs").mkdir(parents=True, exist_ok=True)
            (self.repository / f"blobs/{etag_of(name, FILES[name])}.incomplete").write_bytes(FILES[name])
            self.assertEqual(Path(self.fetch(MODEL, name)[1]).read_bytes(), FILES[name])
            self.assertEqual(self.messages, "")

    def test_wrong_bytes_never_get_a_name(self) -> None:
        self.hub.storage.fault = always(Answer(200, {}, WEIGHTS[::-1]))
        self.fails([MODEL, NAME], 1, "does not have the file's checksum")
        self.hub.front.fault = lambda _, usual: replace(usual, body=b"[]")
        self.fails([MODEL, "config.json"], 1, "does not have the file's checksum")
        self.assertEqual(list(self.blob.parent.iterdir()), [])
        self.hub.storage.fault = always(Answer(200, {}, WEIGHTS * 2))
        self.fails([MODEL, NAME], 1, "sends more than the 300000 bytes")
        self.assertFalse(self.blob.exists())

    def test_a_mirror_without_hashes_gets_a_warning(self) -> None:
        self.hub.front.fault = with_headers({"X-Linked-Etag": 'W/"5f3a-493e0"'})
        self.check_weights()
        self.assertIn("gives no hash of model.safetensors", self.messages)

    def test_a_busy_server_is_asked_again(self) -> None:
        busy = [Answer(429, {"Retry-After": "0"}), Answer(429, {"RateLimit": '"resolvers";r=0;t=0'})]
        self.hub.front.fault, self.hub.storage.fault = at_first(*busy), at_first(*busy)
        self.check_weights()
        self.assertEqual(self.messages.count("HTTP 429. Trying again in 0 s."), 4)

    def test_a_server_that_stays_busy_is_given_up(self) -> None:
        self.hub.front.fault = always(Answer(429, {"Retry-After": "0"}))
        self.fails([MODEL], 1, "too many requests (HTTP 429). Try again later, or set HF_TOKEN")
        self.assertEqual(len(self.hub.front.requests), 5)
        self.hub.front.fault = always(Answer(429, {"Retry-After": "3600"}))
        self.fails([MODEL], 1, "Try again in 3600 s")
        self.assertEqual(len(self.hub.front.requests), 6)


if __name__ == "__main__":
    main()
