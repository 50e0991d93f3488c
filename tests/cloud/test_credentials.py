"""A profile's keys are renewed in time, and its endpoint is used. Only servers on loopback get a request."""

import json
import sys
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler

import pytest

import pixmill
from cloud.servers import serving
from pixmill.cloud import bucket as buckets
from pixmill.cloud.clients import make_client
from relay import free_port

KEYS = "aws_access_key_id = {}\naws_secret_access_key = dummy-secret\n"


@pytest.fixture
def profile(tmp_path, monkeypatch):
    """Writes the only profile that there is."""
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("AWS_PROFILE", "lab")
    return lambda text: (tmp_path / "config").write_text(f"[profile lab]\n{text}")


@pytest.mark.parametrize(
    ("text", "environment", "port"),
    [
        ("endpoint_url = http://127.0.0.1:1\n", {}, 1),
        ("endpoint_url = http://127.0.0.1:1\n", {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret"}, 1),
        ("endpoint_url = http://127.0.0.1:1\n", {"AWS_SKIP_SIGNATURE": "true"}, 1),
        ("services = own\n[services own]\ns3 =\n  endpoint_url = http://127.0.0.1:2\n", {}, 2),
        ("endpoint_url = http://127.0.0.1:1\n", {"AWS_ENDPOINT_URL": "http://127.0.0.1:3"}, 3),
    ],
)
def test_a_client_takes_the_endpoint_and_region_of_its_profile(profile, monkeypatch, text, environment, port):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    profile(KEYS.format("key") + "region = auto\n" + text)
    config = make_client("s3", "bucket").config  # Making a client sends no request.
    assert (config.get("endpoint"), config.get("region")) == (f"http://127.0.0.1:{port}", "auto")


@pytest.mark.parametrize("minutes", [2, 20])
def test_temporary_keys_are_not_claimed_to_outlive_their_expiry(profile, tmp_path, minutes):
    expiry = datetime.now(timezone.utc) + timedelta(minutes=minutes)
    keys = {"Version": 1, "AccessKeyId": "key", "SecretAccessKey": "secret", "Expiration": expiry.isoformat()}
    (tmp_path / "keys.py").write_text(f"print({json.dumps(keys)!r})")
    profile(f'credential_process = "{sys.executable}" "{tmp_path / "keys.py"}"\n')
    assert make_client("s3", "bucket").credential_provider()["expires_at"] <= expiry


@pytest.mark.parametrize("request_kind", ["read", "entry"])
def test_expired_keys_are_read_again(profile, monkeypatch, request_kind):
    renewed = []

    class Expiring(BaseHTTPRequestHandler):
        def do_GET(self):
            is_fresh = "Credential=fresh/" in self.headers["Authorization"]
            body = b"ok" if is_fresh else b"<Error><Code>ExpiredToken</Code></Error>"
            for key in renewed:
                profile(KEYS.format(key))
            self.send_response(200 if is_fresh else 400)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    profile(KEYS.format("stale"))
    monkeypatch.setattr(buckets, "_RENEWAL_PAUSE", 0, raising=False)
    monkeypatch.setenv("PIXMILL_PATIENCE", "0.05")
    with serving(Expiring) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        request = getattr(buckets.Bucket("s3", "bucket"), request_kind)
        with pytest.raises(pixmill.StorageError, match="the credentials have expired"):
            request("key")
        renewed.append("fresh")
        monkeypatch.setenv("PIXMILL_PATIENCE", "30")
        assert request("key").size == 2
