"""A bucket on S3, or on a service that speaks its protocol."""

import asyncio
import base64
import hashlib
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote

import boto3
from botocore import exceptions
from botocore.config import Config

from ....infra.delivery_settings import Destination, split_url
from ....infra.undelivered import Undelivered, unreachable
from ....infra.webhooks import cause_of, retry_after
from .base import FileDestination, FileName

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client
    from types_boto3_s3.type_defs import CompletedPartTypeDef

T = TypeVar("T")
MAX_PARTS = 10_000
_CLEAN_UP_SECONDS = 5


class S3(FileDestination):
    def __init__(self, destination: Destination, base_dir: Path) -> None:
        self._destination, self._base_dir = destination, base_dir
        url = split_url(destination.url)
        if url.username:
            raise Undelivered("give keys as access_key_id and secret_access_key", "setup")
        self.bucket, self.prefix = url.netloc, unquote(url.path).strip("/")

    async def put(self, name: FileName, chunks: AsyncIterator[bytes]) -> None:
        # boto3 blocks. On a thread of its own, a call that hangs can be left behind by a stop.
        thread = ThreadPoolExecutor(1, thread_name_prefix="s3")

        async def call(function: Callable[[], T]) -> T:
            return await asyncio.shield(asyncio.wrap_future(thread.submit(function)))

        key = f"{self.prefix}/{name.final}".lstrip("/")
        upload = None
        try:
            with explained():
                client, part_bytes = await call(self.client), self._destination.part_mib << 20
                upload = _Upload(client, self.bucket, key, name.media_type, part_bytes)
                async for chunk in chunks:
                    upload.add(chunk)
                    while upload.has_whole_part:
                        await call(upload.send_part)
                await call(upload.finish)
        finally:
            if upload:
                with suppress(TimeoutError):
                    await asyncio.wait_for(call(upload.close), _CLEAN_UP_SECONDS)
            thread.shutdown(wait=False)

    def client(self) -> "S3Client":
        given = self._destination
        secret, endpoint = given.secret_access_key, given.endpoint_url
        client: S3Client = boto3.Session(
            aws_access_key_id=given.access_key_id,
            aws_secret_access_key=secret.get_secret_value() if secret else None,
            region_name=given.region,
        ).client(
            "s3",
            endpoint_url=endpoint.get_secret_value() if endpoint else None,
            verify=str(self._base_dir / given.ca_file) if given.ca_file else None,
            config=Config(
                connect_timeout=given.timeout_seconds,
                read_timeout=given.timeout_seconds,
                retries={"total_max_attempts": 1},
                # Many compatible services refuse AWS's newer checksums; all take Content-MD5.
                request_checksum_calculation="when_required",
            ),
        )
        return client


class _Upload:
    """One request for a small file, else a multipart upload. Either is visible only when complete.

    Every part but the last has the same size, because Cloudflare R2 refuses any other upload.
    """

    def __init__(
        self, client: "S3Client", bucket: str, key: str, media_type: str, part_bytes: int
    ) -> None:
        self._client, self._bucket, self._key, self._media_type = client, bucket, key, media_type
        self._part_bytes = part_bytes
        self._buffer = bytearray()
        self._parts: list[CompletedPartTypeDef] = []
        self._id = ""

    @property
    def has_whole_part(self) -> bool:
        return len(self._buffer) >= self._part_bytes

    def add(self, chunk: bytes) -> None:
        self._buffer += chunk

    def send_part(self) -> None:
        if len(self._parts) == MAX_PARTS:
            raise Undelivered(
                f"the file needs more than the {MAX_PARTS} parts that S3 allows: "
                f"raise the destination's part_mib from {self._part_bytes >> 20}",
                "setup",
            )
        if not self._id:
            self._id = self._client.create_multipart_upload(
                Bucket=self._bucket, Key=self._key, ContentType=self._media_type
            )["UploadId"]
        body, digest = self._take()
        number = len(self._parts) + 1
        reply = self._client.upload_part(
            Bucket=self._bucket,
            Key=self._key,
            UploadId=self._id,
            PartNumber=number,
            Body=body,
            ContentMD5=digest,
        )
        self._parts.append({"PartNumber": number, "ETag": reply["ETag"]})

    def finish(self) -> None:
        if not self._id:
            body, digest = self._take()
            self._client.put_object(
                Bucket=self._bucket,
                Key=self._key,
                ContentType=self._media_type,
                Body=body,
                ContentMD5=digest,
            )
            return
        if self._buffer:
            self.send_part()
        self._client.complete_multipart_upload(
            Bucket=self._bucket,
            Key=self._key,
            UploadId=self._id,
            MultipartUpload={"Parts": self._parts},
        )
        self._id = ""

    def close(self) -> None:
        """The parts of an unfinished upload are billed until it is aborted."""
        if self._id:
            with suppress(exceptions.ClientError, exceptions.BotoCoreError):
                self._client.abort_multipart_upload(
                    Bucket=self._bucket, Key=self._key, UploadId=self._id
                )
        self._client.close()

    def _take(self) -> tuple[bytes, str]:
        body = bytes(memoryview(self._buffer)[: self._part_bytes])
        del self._buffer[: self._part_bytes]
        return body, base64.b64encode(hashlib.md5(body, usedforsecurity=False).digest()).decode()


@contextmanager
def explained() -> Iterator[None]:
    """Turns boto3's errors into Undelivered."""
    try:
        yield
    except exceptions.ClientError as error:
        raise _answer(error) from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise unreachable("S3", error) from None
    except exceptions.BotoCoreError as error:
        raise Undelivered(f"cannot use S3: {error}", "setup") from None


def _answer(error: exceptions.ClientError) -> Undelivered:
    details, reply = error.response["Error"], error.response["ResponseMetadata"]
    code = details.get("Code", "")
    return Undelivered(
        f"S3 answered {code}: {details.get('Message', '')}",
        # S3 reports these two with a 400.
        "transient"
        if code in ("RequestTimeout", "BadDigest")
        else cause_of(reply["HTTPStatusCode"]),
        retry_after_seconds=retry_after(reply["HTTPHeaders"].get("retry-after", "")),
    )
