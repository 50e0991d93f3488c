"""An S3 server on loopback, behind a relay: MinIO if it is installed, and else moto.

Clients get that endpoint and dummy keys, and nothing else.
"""

import os
import shutil
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest

from relay import Relay, await_port, environment, free_port


@pytest.fixture(scope="package", autouse=True)
def server(tmp_path_factory):
    port, quiet = free_port(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_"))]:
            patch.delenv(name)
        for name, value in environment(port).items():
            patch.setenv(name, value)
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
        if minio := shutil.which("minio"):
            command = [minio, "server", "--address", f"127.0.0.1:{port}", tmp_path_factory.mktemp("minio")]
            keys = {"ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"], "ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"]}
            for name, value in {**keys, "UPDATE": "off", "BROWSER": "off"}.items():
                patch.setenv(f"MINIO_{name}", value)
        process = subprocess.Popen(command, **quiet)
        relay = Relay(port).start()
        try:
            await_port(port, process)
            patch.setenv("AWS_ENDPOINT_URL", environment(relay.port)["AWS_ENDPOINT_URL"])
            yield relay, boto3.client("s3", endpoint_url=environment(port)["AWS_ENDPOINT_URL"])
        finally:
            relay.stop()
            process.kill()
            process.wait()


@pytest.fixture
def relay(server):
    server[0].reset()
    yield server[0]
    server[0].reset()


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PIXMILL_CACHE", str(tmp_path / "cache"))


class Bucket:
    """Reached past the relay, and by another client than ours."""

    def __init__(self, client):
        self._client, self.name = client, f"b{uuid.uuid4().hex[:8]}"
        client.create_bucket(Bucket=self.name)

    def __truediv__(self, key):
        return f"s3://{self.name}/{key}"

    def put(self, files):
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda key: self._client.put_object(Bucket=self.name, Key=key, Body=files[key]), files))

    def copy_in(self, folder, prefix):
        paths = (path for path in folder.rglob("*") if path.is_file())
        self.put({f"{prefix}/{path.relative_to(folder).as_posix()}": path.read_bytes() for path in paths})
        return self / prefix

    def get(self, key):
        return self._client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def delete(self, key):
        self._client.delete_object(Bucket=self.name, Key=key)

    def keys(self):
        return [each["Key"] for each in self._client.list_objects_v2(Bucket=self.name).get("Contents", [])]


@pytest.fixture
def bucket(server):
    return Bucket(server[1])


@pytest.fixture(scope="module")
def lasting_bucket(server):
    return Bucket(server[1])
