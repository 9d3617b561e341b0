"""The two sorts of destination: those that store a file, and those that send one in a message."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class FileName:
    final: str
    media_type: str
    attempt: int

    # A file is written under a temporary name and then renamed. Each attempt has its own temporary
    # name, since a worker that was declared lost may still be writing the earlier attempt's file.
    @property
    def draft(self) -> str:
        return f".{self.final}.{self.attempt}.part"

    @property
    def earlier_draft(self) -> str:
        return f".{self.final}.{self.attempt - 1}.part"


@dataclass(frozen=True)
class Message:
    # It is the same on every try of a run, so that a receiver can drop repeats.
    id: str
    at: datetime
    subject: str
    text: str
    file: FileName
    # What a webhook is told about the run.
    facts: dict[str, str]
    # For an email: the text again as HTML, and whether the file goes with it.
    html: str | None = None
    attach: bool = True


class FileDestination(ABC):
    @abstractmethod
    async def put(self, name: FileName, chunks: AsyncIterator[bytes]) -> None:
        """Stores the whole file or nothing, replacing any of that name. Raises Undelivered."""


class MessageDestination(ABC):
    # Whether its readers are people, who will open a CSV file in a spreadsheet.
    for_people = True

    @abstractmethod
    async def send(self, message: Message, content: bytes) -> None:
        """Raises Undelivered. A second call skips the recipients that the first one reached."""
