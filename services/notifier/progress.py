"""How far the sending of one partition's notifications has got."""

from dataclasses import dataclass, field

from .recipients import Recipient

# Messages wait in one queue for each org and recipient, and each queue is sent in order.
QueueKey = tuple[str, Recipient]


@dataclass
class SendingProgress:
    """For each queue, the offset in the notifications topic before which it owes nothing.

    That is `next_offset` for all but the queues in `offsets`. One is behind it if its recipient is
    down. One is ahead of it if it has sent more since `next_offset` was recorded.
    """

    next_offset: int = 0
    offsets: dict[QueueKey, int] = field(default_factory=dict)

    @property
    def oldest_offset(self) -> int:
        return min([self.next_offset, *self.offsets.values()])

    def offset_of(self, queue: QueueKey) -> int:
        return self.offsets.get(queue, self.next_offset)

    def behind(self) -> dict[QueueKey, int]:
        return {queue: at for queue, at in self.offsets.items() if at < self.next_offset}

    def note_done(self, queue: QueueKey, offset: int) -> None:
        if offset >= self.offset_of(queue):
            self.offsets[queue] = offset + 1

    def merge(self, other: "SendingProgress") -> None:
        """Keeps the further of each offset, so a stale record can never cause a repeat."""
        offsets = {
            queue: max(self.offset_of(queue), other.offset_of(queue))
            for queue in self.offsets.keys() | other.offsets.keys()
        }
        self.next_offset = max(self.next_offset, other.next_offset)
        self.offsets = {queue: at for queue, at in offsets.items() if at != self.next_offset}
