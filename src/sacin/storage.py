"""Files and folders by `s3://` address. boto3's own variables give the endpoint and credentials."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from sacin.errors import SacinError, require_extra
from sacin.files import cached, sha256

SCHEME = "s3://"


def is_remote(address: str | Path) -> bool:
    if isinstance(address, Path):  # which keeps only one of the scheme's slashes
        return address.parts[:1] == ("s3:",)
    return address.startswith(SCHEME)


def join(address: str, *names: str) -> str:
    return "/".join([address.rstrip("/"), *names])


@contextmanager
def _s3(address: str) -> Iterator[tuple[Any, str, str]]:
    """Yield a client, the bucket and the key, and turn boto3's errors into ours."""
    require_extra("remote", f"The address {address}")
    import boto3
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, _, key = address.removeprefix(SCHEME).partition("/")
    try:
        yield boto3.Session().client("s3"), bucket, key
    except (Boto3Error, BotoCoreError, ClientError) as error:
        raise SacinError(f"cannot use {address}: {error}") from None


def listing(address: str) -> dict[str, str]:
    """Map each object in a folder to its ETag, by relative name. A single object is named ""."""
    with _s3(address) as (client, bucket, key):
        if key and not key.endswith("/"):
            # Keys come in order, so the object itself is first. Neighbours can be millions.
            first = client.list_objects_v2(Bucket=bucket, Prefix=key, MaxKeys=1).get("Contents")
            if first and first[0]["Key"] == key:
                return {"": first[0]["ETag"]}
        folder = f"{key.rstrip('/')}/".lstrip("/")
        pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=folder)
        tags = {item["Key"]: item["ETag"] for page in pages for item in page.get("Contents", [])}
    return {key.removeprefix(folder): tags[key] for key in sorted(tags) if not key.endswith("/")}


def version(address: str | Path) -> str:
    """Return a hash that changes when the file or folder does, here or in S3."""
    if is_remote(address):
        tags = listing(str(address))
    else:
        tags = {name: sha256(path) for name, path in _files(Path(address)).items()}
    return _digest(tags)


def local_copy(address: str | Path) -> Path:
    """Return a local path for an address. An S3 download is cached until its source changes."""
    if not is_remote(address):
        return Path(address).expanduser()
    source = str(address).rstrip("/")
    tags = listing(source)
    if not tags:
        raise SacinError(f"there is nothing at {source}")

    def fetch(target: Path) -> None:
        for name in tags:
            if ".." in PurePosixPath(name).parts or not (target / name).is_relative_to(target):
                raise SacinError(f"{source} has an object whose name leads out of it: {name}")
        with _s3(source) as (client, bucket, key):  # a client takes longer than a small object
            for name in tags:
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                client.download_file(bucket, join(key, name).strip("/"), str(target / name))
        if listing(source) != tags:
            raise SacinError(f"{source} changed while it was being read: try again")

    return cached(f"s3/{_digest([source, tags])}/{PurePosixPath(source).name}", fetch)


def download(address: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with _s3(address) as (client, bucket, key):
        client.download_file(bucket, key, str(target))


def upload(source: Path, address: str) -> None:
    """Upload a file or a folder. Each object appears whole, or not at all."""
    with _s3(address) as (client, bucket, key):
        for name, path in _files(source).items():
            client.upload_file(str(path), bucket, join(key, name).strip("/"))


def delete(address: str) -> None:
    with _s3(address) as (client, bucket, key):
        client.delete_object(Bucket=bucket, Key=key)


def _files(path: Path) -> dict[str, Path]:
    if not path.is_dir():
        return {"": path}
    files = {file.relative_to(path): file for file in sorted(path.rglob("*")) if file.is_file()}
    # A hidden folder, such as .git, is no part of the data and can hold credentials.
    return {n.as_posix(): f for n, f in files.items() if not any(p[0] == "." for p in n.parts)}


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]
