"""The top-of-the-hour benchmark for other schedulers, each in a virtual environment of its own."""

from .harness import PEERS, PeerFailed, measure

__all__ = ["PEERS", "PeerFailed", "measure"]
