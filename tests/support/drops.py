"""A folder that files are dropped in, and a load from it."""

import os
from itertools import count

from ontick.infra.delivery_settings import FilePlace

_long_ago = count(1_000_000_000)


class Drops:
    def __init__(self, db, folder, place=None):
        self.db, self.folder = db, folder
        folder.mkdir(parents=True, exist_ok=True)
        db.settings.files["drops"] = FilePlace(**place or {"url": f"file://{folder}"})

    def put(self, name, content):
        """The file is old enough to be loaded at once."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        os.utime(path, (next(_long_ago),) * 2)
        return path

    def job(self, **fields):
        return {"kind": "load", "files": "drops", "pattern": "*"} | fields

    def load(self, run=None, **fields):
        return self.db.run(self.job(**fields), **run or {})

    def failure(self, run=None, **fields):
        return str(self.db.failure(self.job(**fields), **run or {}))
