"""Chooses a job's id from its command. No other part of a command reaches a topic."""

import re
from pathlib import PurePosixPath

_ASSIGNMENT = re.compile(r"""\b\w+=("[^"]*"|'[^']*'|[^\s;]*)""")
# A command that starts with one of these only prepares for the next.
_PREPARATIONS = re.compile(r"cd|test|\[\[?|\.|source|sleep|export|set|umask|command|if|fi|mkdir")
# Each of these runs the program that is named after it.
_LAUNCHERS = re.compile(
    r"(ba|da|z)?sh|(python|php|perl|ruby|node)[\d.]*|rscript|java"
    r"|env|exec|then|time|timeout|nice|ionice|nohup|flock|chronic|sudo"
)


def name_for(command: str) -> str:
    """The name of the program or script that does the work, without its extension."""
    for simple in re.split(r"&&|[;|]", _ASSIGNMENT.sub("", command)):
        words = re.findall(r"""[^\s"'(){}]+""", simple)
        if not words or _PREPARATIONS.fullmatch(words[0]):
            continue
        for word in words:
            path = PurePosixPath(word.lower())
            is_setting = word.startswith("-") or re.fullmatch(r"[\d.]+[smhd]?|.*\.lock", word)
            name = re.sub(r"[^a-z0-9_]+", "-", path.stem).strip("-")[:60]
            if name and not is_setting and not _LAUNCHERS.fullmatch(path.name):
                return name
    return "cron"
