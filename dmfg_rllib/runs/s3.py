"""An object on S3 with conditional writes, which PyArrow does not offer."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from dmfg_rllib.storage import RemoteFolder

# What S3 answers when the object has changed, is being changed, or has been deleted.
_CHANGED = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


def _client(uri: str, region: str) -> Any:
    """It reads the URI and the environment as PyArrow's `S3Options::FromUri` does."""
    address = urlsplit(uri)
    options = dict(parse_qsl(address.query))
    endpoint = (
        options.get("endpoint_override")
        or os.environ.get("AWS_ENDPOINT_URL_S3")
        or os.environ.get("AWS_ENDPOINT_URL")
    )
    scheme = options.get("scheme", "https")
    if endpoint and "://" not in endpoint:
        endpoint = f"{scheme}://{endpoint}"
    verify = options.get("tls_verify_certificates", "true").lower() in ("true", "1")
    return boto3.Session(
        aws_access_key_id=unquote(address.username) if address.username else None,
        aws_secret_access_key=unquote(address.password or "") if address.username else None,
        region_name=region,
    ).client(
        "s3",
        endpoint_url=endpoint or None,
        use_ssl=scheme == "https",
        verify=verify and (options.get("tls_ca_file_path") or options.get("tls_ca_dir_path")),
        config=Config(
            s3={"addressing_style": "path" if endpoint else "auto"},
            # A request that hangs must be given up well before the lease lapses.
            connect_timeout=5,
            read_timeout=5,
            retries={"mode": "standard"},
            request_checksum_calculation="when_required",  # not every store takes the newer ones
        ),
    )


@contextmanager
def _ignoring(*codes: str) -> Iterator[None]:
    """Any other failure becomes an `OSError`, as with PyArrow."""
    try:
        yield
    except ClientError as error:
        if error.response["Error"].get("Code") not in codes:
            raise OSError(str(error)) from error
    except BotoCoreError as error:
        raise OSError(str(error)) from error


class S3Object:
    """Its version is its ETag."""

    def __init__(self, folder: RemoteFolder, name: str) -> None:
        store, root = folder.store
        bucket, _, key = f"{root}/{name}".partition("/")
        self._place = {"Bucket": bucket, "Key": key}
        with _ignoring():
            self._client = _client(folder.location, store.region)

    def read(self) -> tuple[bytes, str | None]:
        with _ignoring("NoSuchKey"):
            answer = self._client.get_object(**self._place)
            return answer["Body"].read(), answer["ETag"]
        return b"", None

    def replace(self, version: str | None, data: bytes) -> None:
        condition = {"IfNoneMatch": "*"} if version is None else {"IfMatch": version}
        with _ignoring(*_CHANGED):
            self._client.put_object(Body=data, **self._place, **condition)
