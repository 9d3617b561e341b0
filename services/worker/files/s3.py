"""A place that is a bucket on S3, or a prefix in one."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from botocore.exceptions import ClientError

from ....infra.delivery_settings import FilePlace
from ..destinations.s3 import S3, explained
from ..execution import StopSignal
from .places import Place, PlaceEntry, StillChanging, matches


class S3Place(Place):
    def __init__(self, settings: FilePlace, base_dir: Path, stop: StopSignal) -> None:
        super().__init__(stop)
        store = S3(settings, base_dir)
        self._bucket, self._top = store.bucket, f"{store.prefix}/".lstrip("/")
        with explained():
            self._client = store.client()

    def entries(self, folder: str, pattern: str) -> list[PlaceEntry]:
        start, fixed = self._top + folder, re.split(r"[*?\[]", pattern)[0]
        versions: dict[str, str | None] = {}
        with explained():
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=start + fixed, Delimiter="/"
            )
            for page in pages:
                self.stop.check()
                versions |= {each["Prefix"]: None for each in page.get("CommonPrefixes", ())}
                versions |= {each["Key"]: each["ETag"] for each in page.get("Contents", ())}
        names = ((key.removeprefix(start).removesuffix("/"), key) for key in versions)
        return [
            PlaceEntry(folder + name, versions[key])
            for name, key in names
            if name and matches(name, pattern)
        ]

    @contextmanager
    def fetched(self, file: PlaceEntry, path: Path) -> Iterator[None]:
        with explained():
            try:
                reply = self._client.get_object(Bucket=self._bucket, Key=self._top + file.name)
            except ClientError as error:
                if error.response["Error"].get("Code") == "NoSuchKey":
                    raise StillChanging(file) from None
                raise
            with closing(reply["Body"]) as body, path.open("wb") as copy:
                if reply["ETag"].strip('"') != (file.version or "").strip('"'):
                    raise StillChanging(file)
                for chunk in body.iter_chunks(1 << 20):
                    self.stop.check()
                    copy.write(chunk)
        yield
