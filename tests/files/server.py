"""The protocol of `lamina serve`, its limits, and many clients at once: server.py PROGRAM."""

import gzip
import json
import math
import resource
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

from data_harness import is_sanitized
from server_harness import MODEL, PATIENCE, PREDICT, ServerTest, answer_on, head_of

from harness import main

SUM = {"Dense": {"units": 1, "kernel_initializer": "ones", "name": "sum"}}
ONE_ROW = json.dumps({"instances": [[1, 2, 3]]}).encode()


class SumTest(ServerTest):
    def serve_sums(self, *flags):
        self.serve(self.untrained([SUM], inputs={"x": {"shape": [3]}}), *flags)


class ProtocolTest(SumTest):
    def test_status_and_metadata_are_those_of_tensorflow_serving(self):
        self.serve_sums("--name", "sums")
        state = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
        for path in ("/v1/models/sums", "/v1/models/sums/versions/1"):
            self.assertEqual(self.answer(path=path, method="GET"), {"model_version_status": [state]})
        metadata = self.answer(path="/v1/models/sums/metadata", method="GET")
        self.assertEqual(metadata["model_spec"], {"name": "sums", "signature_name": "", "version": "1"})
        signature = metadata["metadata"]["signature_def"]["signature_def"]["serving_default"]
        shape = {"dim": [{"size": "-1", "name": ""}, {"size": "3", "name": ""}], "unknown_rank": False}
        self.assertEqual(signature["inputs"], {"x": {"dtype": "DT_FLOAT", "tensor_shape": shape, "name": "x:0"}})
        self.assertEqual(list(signature["outputs"]), ["sum"])
        self.assertEqual(self.answer(ONE_ROW, "/v1/models/sums/versions/1:predict"), {"predictions": [[6]]})
        self.check_error(self.send(ONE_ROW), 404, "no model 'model'")
        self.check_error(self.send(ONE_ROW, "/v1/models/sums/versions/2:predict"), 404, "no version '2'")
        self.check_error(self.send(ONE_ROW, "/v1/models/sums:classify"), 400, "Use :predict")
        self.check_error(self.send(path="/v1/models/sums:predict", method="GET"), 400, "POST for :predict")
        self.check_error(self.send(path="/" + "a" * 8000, method="GET"), 404, "/v1/models/sums")

    def test_rows_and_columns_with_and_without_names(self):
        self.serve_sums()
        rows = [[1, 2, 3], [0.5, 1e1, -20]]
        for request in ({"instances": rows}, {"instances": [{"x": row} for row in rows], "signature_name": ""}):
            self.assertEqual(self.answer(request), {"predictions": [[6], [-9.5]]})
        for request in ({"inputs": rows}, {"inputs": {"x": rows}, "signature_name": "serving_default"}):
            self.assertEqual(self.answer(request), {"outputs": [[6], [-9.5]]})
        self.assertIsInstance(self.ask([1, 2, 3])[0][0], float)
        self.assertEqual(self.ask(*([i, i, 1] for i in range(1000))), [[2 * i + 1] for i in range(1000)])

    def test_several_inputs_and_outputs_go_by_name(self):
        layers = [{"Add": {"inputs": ["a", "b"], "name": "s"}}, {"Subtract": {"inputs": ["a", "b"], "name": "d"}}]
        self.serve(self.untrained(layers, inputs={"a": {"shape": [1]}, "b": {"shape": [1]}}, outputs=["s", "d"]))
        self.assertEqual(
            self.ask({"a": [5], "b": [3]}, {"b": 1, "a": 0}), [{"s": [8], "d": [2]}, {"s": [1], "d": [-1]}]
        )
        self.assertEqual(
            self.answer({"inputs": {"a": [5, 0], "b": [3, 1]}})["outputs"], {"s": [[8], [1]], "d": [[2], [-1]]}
        )
        self.rejects({"a": [1]}, "lacks the input 'b'")
        self.rejects({"a": [1], "b": [1], "c": [1]}, "no input 'c'")
        self.rejects([1], "an object with the inputs 'a', 'b'")
        self.check_error(self.send({"inputs": {"a": [1, 2], "b": [1]}}), 400, "'a' has 2 rows")

    def test_numbers_that_are_not_finite(self):
        layers = [{"Masking": {"mask_value": 7}}, {"ops.Log": {}}]
        self.serve(self.untrained(layers, input={"shape": [2]}))
        low, undefined = self.ask([0, -1])[0]
        self.assertTrue(low == -math.inf and math.isnan(undefined))
        self.check_error(
            self.send({"instances": [[1, 1], [1, math.nan]]}), 400, "instance 2: the input 'input' holds nan"
        )
        self.rejects([math.inf, 1], "holds inf")

    def test_whole_numbers_stay_exact(self):
        self.serve(self.untrained(["Identity"], input={"shape": [2], "dtype": "int64"}))
        self.assertEqual(self.ask([2**63 - 1, -(2**53) - 1], [2.0, 0]), [[2**63 - 1, -(2**53) - 1], [2, 0]])
        for number in (2**63, 1.5, 1e17, True, None):
            self.rejects([number, 1], "a whole number that int64 holds")

    def test_a_bad_request_is_told_its_cause(self):
        self.serve_sums()
        for body, cause in [
            (b"", "empty"),
            (b'{"instances": [[1, 2, 3]', "not valid JSON"),
            (b'{"instances": [[1, 2, 3]]} x', "not valid JSON"),
            (b"\xff\xfe\x00", "not valid JSON"),
            (b"[" * 100_000, "nested more than"),
            (b"[[1, 2, 3]]", "must be an object"),
            ({"instance": []}, "neither"),
            ({"instances": []}, "not empty"),
            ({"instances": [[1, 2, 3]], "inputs": [[1, 2, 3]]}, "only one of"),
            ({"instances": [[1, 2, 3]], "signature_name": "other"}, "no signature 'other'"),
            ({"instances": [[1, 2, 3], [1, 2]]}, "instance 2: expected the shape (3"),
            ({"instances": [[1, 2, "3"]]}, "expected a number, got the text '3'"),
            ({"instances": [[1, 2, [3]]]}, "expected a number, got a list"),
            ({"instances": [[]]}, "empty"),
            ({"instances": [{"b64": "AAAA"}]}, "no picture"),
        ]:
            self.check_error(self.send(body), 400, cause)
        self.check_error(self.send("a,b,c\n1,2,3\n", Content_Type="text/csv"), 400, "Send JSON")
        self.assertEqual(self.ask([1, 1, 1]), [[3]])


class HttpTest(SumTest):
    def test_bodies_as_clients_send_them(self):
        self.serve_sums()
        long = json.dumps({"instances": [[1, 2, 3]] * 2000}).encode()
        for body, headers in [
            (long, {"Content_Type": "application/x-www-form-urlencoded"}),
            (b"\xef\xbb\xbf" + long, {"Content_Type": "Text/Plain;charset=UTF-8"}),
            (iter([long[:5], long[5:]]), {}),
            (gzip.compress(long), {"Content_Encoding": "gzip"}),
            (long, {"Range": "bytes=" + "0-1," * 2000 + "0-1", "Accept_Encoding": "gzip, br"}),
        ]:
            self.assertEqual(self.answer(body, **headers), {"predictions": [[6]] * 2000})
        self.check_error(self.send(long, Content_Encoding="zstd"), 415, "'zstd'")
        self.check_error(self.send(long, Content_Encoding="gzip"), 400, "not encoded as")

    def test_a_connection_serves_requests_that_are_sent_ahead(self):
        self.serve_sums()
        connection = self.connect()
        hidden = b"GET /hidden HTTP/1.1\r\n\r\n"
        status = f"GET {MODEL} HTTP/1.1\r\nContent-Length: {len(hidden)}\r\n\r\n".encode() + hidden
        last = head_of(len(ONE_ROW), "Connection: close") + ONE_ROW
        connection.sendall((head_of(len(ONE_ROW)) + ONE_ROW + head_of(1) + b"{" + status) * 10 + last)
        answers = connection.makefile("rb").read()
        counts = [answers.count(part) for part in (b"HTTP/1.1 ", b"[[6.0]]", b"HTTP/1.1 400", b"AVAILABLE")]
        self.assertEqual(counts, [31, 11, 10, 10])

    def test_what_is_no_http_ends_its_connection(self):
        self.serve_sums()
        for request, status in [
            (b"hello\r\n\r\n", 400),
            (f"GET {MODEL} HTTP/1.1\n\n".encode(), 400),
            (head_of(1, "Content-Length: 2") + b"{}", 400),
            (head_of(-1), 400),
            (head_of(2, "Transfer-Encoding: chunked") + b"{}", 400),
            (head_of(2, *["A: b"] * 100_000), 431),
        ]:
            connection = self.connect()
            connection.sendall(request)
            self.check_error(answer_on(connection), status, "")
            self.assertEqual(connection.recv(1), b"")

    def test_idle_and_slow_clients_hold_up_no_other(self):
        self.serve_sums("--timeout", str(10 * PATIENCE), "--max-queue", "2")
        connections = [self.connect() for _ in range(150)]
        for connection in connections[::2]:
            connection.sendall(head_of(len(ONE_ROW)) + ONE_ROW[:5])
        self.assertEqual(self.ask([1, 1, 1]), [[3]])
        for connection in connections:
            connection.close()

    def test_a_signal_lets_a_request_finish(self):
        for number in (signal.SIGTERM, signal.SIGINT):
            self.serve_sums("--timeout", str(PATIENCE))
            idle, busy = self.connect(), self.connect()
            busy.sendall(head_of(len(ONE_ROW), "Expect: 100-continue"))
            self.assertEqual(busy.recv(100), b"HTTP/1.1 100 Continue\r\n\r\n")
            self.server.send_signal(number)
            self.assertEqual(idle.recv(1), b"")
            busy.sendall(ONE_ROW)
            self.assertEqual(answer_on(busy), (200, {"predictions": [[6]]}))
            self.assertEqual(self.server.wait(PATIENCE), 0)

    def test_the_server_outlives_a_lack_of_descriptors(self):
        self.serve_sums()
        resource.prlimit(self.server.pid, resource.RLIMIT_NOFILE, (64, 64))
        connections = [self.connect() for _ in range(100)]
        for connection in connections:
            connection.sendall(head_of(len(ONE_ROW)) + ONE_ROW)
        for connection in connections:
            self.assertEqual(answer_on(connection), (200, {"predictions": [[6]]}))
            connection.close()

    def test_the_server_outlives_a_lack_of_memory_for_a_connection(self):
        if is_sanitized():
            self.skipTest("a sanitizer cannot run under a memory cap")
        self.serve_sums()
        # This leaves no room for more threads' stacks. With no room at all, glibc itself may abort.
        with open(f"/proc/{self.server.pid}/statm") as statm:
            cap = int(statm.read().split()[0]) * resource.getpagesize() + (1 << 20)
        usual = resource.getrlimit(resource.RLIMIT_AS)
        resource.prlimit(self.server.pid, resource.RLIMIT_AS, (cap, usual[1]))
        # The first few may get the stacks of threads that have ended.
        connections = [self.connect() for _ in range(32)]
        self.assertEqual(answer_on(connections[-1])[0], 503)
        resource.prlimit(self.server.pid, resource.RLIMIT_AS, usual)
        self.assertEqual(self.ask([1, 1, 1]), [[3]])

    def test_what_cannot_be_served_is_refused_at_the_start(self):
        self.serve_sums()
        self.refuses(["serve", "m.keras", "--port", str(self.port)], f"port {self.port} of 127.0.0.1", "in use")
        for flag, value, cause in [("--name", "a/b", "'a/b'"), ("--timeout", "nan", "timeout"), ("--host", "", "host")]:
            self.refuses(["serve", "m.keras", "--port", "0", flag, value], cause)
        model = self.untrained([{"GRU": {"units": 2, "stateful": True}}], input={"shape": [3, 1], "batch_size": 1})
        self.refuses(["serve", model, "--port", "0"], "one client's requests would change")
        self.refuses(
            ["serve", self.untrained([{"ops.Mean": {"axis": 0}}], input={"shape": [3]}), "--port", "0"], "each row"
        )


class LimitTest(SumTest):
    def test_size(self):
        self.serve_sums("--max-request-mib", "0.5", "--max-rows", "10")
        large = ONE_ROW + b" " * (4 << 20)
        self.check_error(self.send(large), 413, "0.5 MiB")
        self.check_error(self.send(iter([large])), 413, "0.5 MiB")
        self.check_error(self.send(gzip.compress(large), Content_Encoding="gzip"), 413, "0.5 MiB")
        for request in (
            head_of(10**30, "Expect: 100-continue"),
            head_of(0).replace(b"Content-Length: 0", b"Transfer-Encoding: chunked") + b"0" * (4 << 20),
        ):
            connection = self.connect()
            connection.sendall(request)
            self.assertEqual(connection.recv(12, socket.MSG_WAITALL), b"HTTP/1.1 413")
        self.check_error(self.send({"instances": [[1, 2, 3]] * 11}), 413, "limit of 10")
        self.assertEqual(self.answer(large[: 1 << 19]), {"predictions": [[6]]})

    def test_answers_and_working_memory(self):
        self.serve(self.untrained([{"RepeatVector": {"n": 100_000}}], input={"shape": [1]}))
        self.check_error(self.send({"instances": [1] * 1000}), 413, "its answer")
        layers = [{"Dot": {"axes": 2, "inputs": ["input", "input"]}}, {"ops.Sum": {"axis": [1, 2]}}]
        self.serve(self.untrained(layers, input={"shape": [None, 1]}))
        self.rejects([[1]] * 20_000, "too much memory", 413)
        self.assertEqual(self.ask([[1], [2]], [[1]], [[3], [4]]), [9, 1, 49])

    def test_what_would_outlast_the_timeout_holds_up_no_other(self):
        ones = {"kernel_initializer": "ones", "inputs": ["input"] * 2}
        layers = [{"MultiHeadAttention": {"num_heads": 1, "key_dim": 1, **ones}}]
        self.serve(self.untrained(layers, input={"shape": [None, 1]}), "--timeout", "2")
        self.rejects([[1]] * 40_000, "too much time", 413)
        self.check(self.ask([[1]] * 100), [[[1]] * 100])

    def test_one_row_of_a_fixed_shape_is_tried_under_any_timeout(self):
        layers = [{"RepeatVector": {"n": 20_000}}, {"SimpleRNN": {"units": 512}}]
        self.serve(self.untrained(layers, input={"shape": [1]}), "--timeout", "0.2")
        self.assertIn(self.send({"instances": [1]})[0], (200, 408))

    def test_a_request_that_does_not_arrive_in_time(self):
        self.serve_sums("--timeout", "0.2")
        for start in (b"POST /v1", head_of(len(ONE_ROW)) + ONE_ROW[:5]):
            connection = self.connect()
            connection.sendall(start)
            self.check_error(answer_on(connection), 408, "did not arrive")

    def test_a_full_queue_and_an_answer_that_comes_too_late(self):
        # The long request would take minutes.
        layers = [{"RepeatVector": {"n": 5000}}, {"SimpleRNN": {"units": 256}}, SUM]
        self.serve(
            self.untrained(layers, input={"shape": [1]}), "--timeout", "1", "--max-queue", "1", "--batch-size", "1"
        )
        with ThreadPoolExecutor(2) as pool:
            replies = list(pool.map(self.send, [{"instances": [1] * 10_000}] * 2))
        late, refused = sorted(replies, key=lambda reply: reply[0])
        self.check_error(late, 408, "not answered")
        self.check_error(refused, 503, "queue")


class BatchTest(ServerTest):
    def together(self, requests):
        with ThreadPoolExecutor(32) as pool:
            return list(pool.map(lambda rows: self.send({"instances": rows}, PREDICT), requests))

    def test_a_row_that_fails_in_the_model_harms_no_other(self):
        # The recurrence takes long enough for requests to gather.
        ones = {"kernel_initializer": "ones", "recurrent_initializer": "identity", "activation": "linear"}
        layers = [
            {"Embedding": {"input_dim": 10, "output_dim": 1, "embeddings_initializer": "ones", "inputs": ["id"]}},
            {"Flatten": {"name": "one"}},
            {"Multiply": {"inputs": ["one", "x"]}},
            {"RepeatVector": {"n": 2000}},
            {"SimpleRNN": {"units": 2, **ones}},
        ]
        self.serve(self.untrained(layers, inputs={"id": {"shape": [1], "dtype": "int32"}, "x": {"shape": [1]}}))
        requests = [[{"id": 1, "x": i + j} for j in range(1 + i % 5)] for i in range(300)]
        for i in range(0, 300, 7):
            requests[i][-1] |= {"id": 10} if i % 2 else {"x": math.nan}
        for i, reply in enumerate(self.together(requests)):
            if i % 7 == 0:
                self.check_error(reply, 400, f"instance {1 + i % 5}: ")
            else:
                self.assertEqual(reply, (200, {"predictions": [[2000 * row["x"]] * 2 for row in requests[i]]}))

    def test_rows_that_depend_on_each_other_stay_with_their_request(self):
        mean = {"ops.Mean": {"axis": 0, "keepdims": True, "name": "mean"}}
        layers = [mean, {"ops.Subtract": {"inputs": ["input", "mean"]}}]
        self.serve(self.untrained(layers, input={"shape": [1]}), "--batch-size", "2")
        for reply in self.together([[i, i + 1, i + 2, i + 5, i + 2] for i in range(200)]):
            self.check(reply[1]["predictions"], [[-2], [-1], [0], [3], [0]])

    def test_a_fixed_batch_size_is_filled_up(self):
        self.serve(self.untrained([SUM], input={"shape": [2], "batch_size": 4}))
        requests = [[[i, j] for j in range(1 + i % 9)] for i in range(50)]
        for rows, reply in zip(requests, self.together(requests), strict=True):
            self.assertEqual(reply, (200, {"predictions": [[sum(row)] for row in rows]}))


if __name__ == "__main__":
    main()
