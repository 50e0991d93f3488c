"""A proxy on loopback for an S3 server on loopback. It delays requests, fails some, and counts what passes."""

import itertools
import random
import re
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import unquote

_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1\.1\r\n")
_FAULTS = (b"503 Slow Down", b"500 Internal Server Error", b"429 Too Many Requests", "drop", "cut")


def environment(port):
    """All that a client needs, so that it looks nowhere else."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "dummy-key",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def await_port(port, process):
    for _ in range(2400):
        assert process.poll() is None, "the server has ended"
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
    raise TimeoutError(port)


class Relay:
    def __init__(self, server_port):
        self._server, self.port, self._open = ("127.0.0.1", server_port), 0, set()
        self.reset()

    def reset(self):
        self.delay, self.failed = 0.0, 0
        self.failing = 0
        """One request in so many fails."""
        self.requests, self._down, self._up = [], [], []
        self.answer = lambda method, path: None
        """May give a status line, or "drop", in place of the server's answer."""
        self._chance, self._numbers = random.Random(0), itertools.count()

    @property
    def downloaded(self):
        return sum(self._down)

    @property
    def uploaded(self):
        return sum(self._up)

    def start(self):
        self._listener = socket.create_server(("127.0.0.1", self.port), backlog=1024)
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, args=[self._listener], daemon=True).start()
        return self

    def stop(self):
        """As when the server goes down: connections drop, and new ones are refused."""
        for each in (self._listener, *self._open):
            _end(each)
        self._listener.close()

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._forward, args=[listener.accept()[0]], daemon=True).start()

    def _forward(self, client):
        with suppress(OSError), client, socket.create_connection(self._server) as server:
            self._open.add(client)
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            cut, judging, ended = threading.Event(), threading.Lock(), threading.Event()

            def backward():
                self._backward(server, client, cut)
                with judging:  # A request that is being held back must not be sent again on another connection.
                    ended.set()
                    _end(client)

            (back := threading.Thread(target=backward, daemon=True)).start()
            try:
                while data := client.recv(1 << 17):
                    with judging:
                        if ended.is_set():
                            break
                        fault = self._judge(request) if (request := _REQUEST.match(data)) else None
                    if fault == "cut":
                        cut.set()
                    elif fault:
                        if fault != "drop":
                            client.sendall(b"HTTP/1.1 %b\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % fault)
                        break
                    self._up.append(len(data))
                    server.sendall(data)
            finally:
                _end(server)
                back.join()
                self._open.discard(client)

    def _judge(self, request):
        method, path = request[1].decode(), unquote(request[2].decode())
        self.requests.append((method, path))
        number = next(self._numbers)  # Other threads lengthen the list meanwhile.
        time.sleep(self.delay)
        if self.failing and number % self.failing == 0:
            self.failed += 1
            return self._chance.choice(_FAULTS)
        return self.answer(method, path)

    def _backward(self, server, client, cut):
        buffer = memoryview(bytearray(1 << 18))
        with suppress(OSError):
            while count := server.recv_into(buffer):
                self._down.append(count)
                client.sendall(buffer[: count // 2 if cut.is_set() else count])
                if cut.is_set():
                    break


def _end(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
