"""The keys, region and endpoint of an AWS profile. obstore reads the environment, but not AWS's own files."""

import importlib
import os
from datetime import datetime, timedelta, timezone
from typing import Any

_FILES = {"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials", "AWS_CONFIG_FILE": "~/.aws/config"}
_OWN_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE")
_LEASE = timedelta(minutes=6)
"""obstore asks for keys again five minutes before they expire, so with this it asks once a minute."""


class ProfileKeys:
    """obstore's credential provider for botocore's credentials, which renew themselves whenever they are asked."""

    def __init__(self, credentials: Any) -> None:
        self._credentials = credentials

    def __call__(self) -> dict[str, Any]:
        keys, lease = self._credentials.get_frozen_credentials(), datetime.now(timezone.utc) + _LEASE
        expiry = getattr(self._credentials, "_expiry_time", None) or lease  # botocore has no public name for it.
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": min(lease, expiry.astimezone(timezone.utc)),
        }


def profile_options() -> dict[str, Any]:
    """Return the keywords that make an `S3Store` follow the profile. As in AWS's tools, the environment comes first."""
    if not any(os.path.exists(os.path.expanduser(os.environ.get(*each))) for each in _FILES.items()):
        return {}
    session, options = importlib.import_module("botocore.session").Session(), {}
    if region := os.environ.get("AWS_REGION") or session.get_config_variable("region"):
        options["region"] = region
    if not (os.environ.get("AWS_ENDPOINT") or session.get_config_variable("ignore_configured_endpoint_urls")):
        endpoints = importlib.import_module("botocore.configprovider").ConfiguredEndpointProvider
        if endpoint := endpoints(session.full_config, session.get_scoped_config(), "s3").provide():
            options["endpoint"] = endpoint
    if not any(map(os.environ.get, _OWN_KEYS)):
        if (credentials := session.get_credentials()) is None:
            raise LookupError("the profile has no keys")
        options["credential_provider"] = ProfileKeys(credentials)
    return options
