"""Libraries that only some installations have."""

from importlib.util import find_spec

_MODULES = {"pdf": "typst", "s3": "boto3", "sftp": "asyncssh", "mysql": "pymysql"}


def missing_extra(extra: str, purpose: str) -> str | None:
    if find_spec(_MODULES[extra]):
        return None
    return f"{purpose} needs the {extra} extra on the worker: pip install 'ontick[{extra}]'"
