"""The two sorts of destination: stores keep a file, and messengers carry one in a message."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class FileName:
    final: str
    media_type: str
    attempt: int

    # Each attempt writes a draft of its own, since a worker given up for lost may still be writing.
    @property
    def draft(self) -> str:
        return f".{self.final}.{self.attempt}.part"

    @property
    def earlier_draft(self) -> str:
        return f".{self.final}.{self.attempt - 1}.part"


@dataclass(frozen=True)
class Message:
    # The same on every try of a run.
    id: str
    at: datetime
    subject: str
    text: str
    file: FileName
    # For programs, as HTTP headers.
    facts: dict[str, str]


class FileDestination(ABC):
    @abstractmethod
    async def put(self, name: FileName, chunks: AsyncIterator[bytes]) -> None:
        """The file appears whole or not at all, over any of that name. Raises Undelivered."""


class MessageDestination(ABC):
    # Whether its readers are people, who will open a CSV file in a spreadsheet.
    for_people = True

    @abstractmethod
    async def send(self, message: Message, content: bytes) -> None:
        """Raises Undelivered. Called again, it leaves out those who already have the message."""
