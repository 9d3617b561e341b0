"""What a dbt run reports of each model, test, seed and snapshot."""

import re
from typing import Annotated

from msgspec import Meta, Struct

_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
# dbt ends a generic test's id with a hash of its arguments.
_TEST_HASH = re.compile(r"\.[0-9a-f]{10}$")


class DbtResult(Struct, frozen=True, omit_defaults=True, gc=False):
    # dbt's own id: the type of resource, the package and the name, with dots between.
    unique_id: Annotated[str, Meta(max_length=2000)]
    # dbt's own word, such as success, error, pass, warn, fail or skipped.
    status: Annotated[str, Meta(max_length=40)]
    seconds: Annotated[float, Meta(ge=0)] = 0
    # How many rows were written, if the database says.
    row_count: _Count | None = None
    # How many rows broke a test.
    failures: _Count | None = None
    message: str | None = None

    @property
    def resource_type(self) -> str:
        return self.unique_id.partition(".")[0]

    @property
    def name(self) -> str:
        name = self.unique_id.split(".", 2)[-1]
        return _TEST_HASH.sub("", name) if self.resource_type == "test" else name

    @property
    def failed(self) -> bool:
        return self.status in ("error", "fail")
