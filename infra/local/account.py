"""PostgreSQL refuses to run as root, so root runs it as `nobody`."""

import os
import pwd
import stat
from pathlib import Path
from typing import Any


def is_root() -> bool:
    return os.geteuid() == 0


def unprivileged() -> dict[str, Any]:
    """Popen's options for a process that must not be root."""
    if not is_root():
        return {}
    account = pwd.getpwnam("nobody")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


def hand_over(folder: Path) -> None:
    """Makes the unprivileged account the owner of a folder and of all in it."""
    account = unprivileged()
    if account and folder.stat().st_uid != account["user"]:
        for path in [*folder.rglob("*"), folder]:
            os.chown(path, account["user"], account["group"], follow_symlinks=False)


def reachable(path: Path) -> bool:
    """Whether the unprivileged account can get to the path. Under a 0700 home it cannot."""
    path = path.resolve()
    steps = [step for step in (path, *path.parents) if step.exists()]
    return not is_root() or all(step.stat().st_mode & stat.S_IXOTH for step in steps)
