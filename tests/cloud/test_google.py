"""Google's buckets make a write conditional on an object's generation. A stand-in serves that much of the XML API."""

import itertools
import json
from http.server import BaseHTTPRequestHandler
from typing import ClassVar
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

import pixmill
from cloud.servers import serving
from making import sums
from pixmill.cloud.bucket import Bucket, Changed


class Google(BaseHTTPRequestHandler):
    objects: ClassVar = {}
    generations = itertools.count(1)

    @property
    def key(self):
        return unquote(urlsplit(self.path).path).partition("/bucket")[2].lstrip("/")

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in {**dict(headers), "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def do_PUT(self):
        body, wanted = self.rfile.read(int(self.headers["Content-Length"])), self.headers["x-goog-if-generation-match"]
        if wanted not in (None, self.objects[self.key][1]["x-goog-generation"] if self.key in self.objects else "0"):
            return self.answer(412)
        number = next(self.generations)
        headers = {name: value for name, value in self.headers.items() if name.startswith("x-goog-meta-")}
        headers |= {"ETag": f'"tag{number}"', "x-goog-generation": str(number)}
        self.objects[self.key] = body, headers | {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        return self.answer(200, headers=headers)

    def do_GET(self):
        if not self.key:
            return self.list(parse_qs(urlsplit(self.path).query).get("prefix", [""])[0])
        if self.key not in self.objects:
            return self.answer(404)
        body, headers = self.objects[self.key]
        if not self.headers["Range"]:
            return self.answer(200, body, headers)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        span = {"Content-Range": f"bytes {first}-{last}/{len(body)}"}
        return self.answer(206, body[first : last + 1], headers | span)

    do_HEAD = do_GET

    def do_DELETE(self):
        self.answer(204 if self.objects.pop(self.key, None) else 404)

    def list(self, prefix):
        records = (
            f"<Contents><Key>{key}</Key><Size>{len(body)}</Size><ETag>{headers['ETag']}</ETag>"
            "<LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
            for key, (body, headers) in sorted(self.objects.items())
            if key.startswith(prefix)
        )
        self.answer(200, f"<ListBucketResult>{''.join(records)}</ListBucketResult>".encode())


@pytest.fixture(autouse=True)
def google(monkeypatch):
    with serving(Google) as endpoint:
        account = dict.fromkeys(["client_email", "private_key", "private_key_id"], "")
        account |= {"gcs_base_url": endpoint, "disable_oauth": True}
        monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT_KEY", json.dumps(account))
        monkeypatch.setenv("PIXMILL_PATIENCE", "0.5")
        yield


def test_a_dataset_can_be_written_again(own_copy, tmp_path):
    pixmill.push(own_copy, "gs://bucket/set")
    pixmill.edit(own_copy, rename={"cat": "lynx"})
    pixmill.push(own_copy, "gs://bucket/set")
    pixmill.pull("gs://bucket/set", tmp_path / "back")
    assert sums(tmp_path / "back") == sums(own_copy)


def test_a_write_over_a_later_generation_is_refused():
    bucket = Bucket("gs", "bucket")
    bucket.write_if("object", b"1", "1", None)
    first = bucket.entry("object")
    bucket.write_if("object", b"2", "2", first)
    for expected in (None, first):
        with pytest.raises(Changed):
            bucket.write_if("object", b"3", "3", expected)
