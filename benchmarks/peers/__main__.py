"""`python -m benchmarks.peers NAME --n N` times one peer."""

import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ontick.infra.local.database import Postgres

from . import PEERS, PeerFailed, measure


@contextmanager
def _server(url: str | None) -> Iterator[str]:
    if url:
        yield url
        return
    with tempfile.TemporaryDirectory(prefix="ontick-peers-") as folder:
        postgres = Postgres(Path(folder) / "postgres")
        try:
            postgres.start()
            yield postgres.url
        finally:
            postgres.stop()


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.peers", description="Times one peer.")
    parser.add_argument("name", choices=PEERS)
    parser.add_argument("--n", type=int, default=10_000, help="schedules (default: 10000)")
    parser.add_argument("--slots", type=int, default=0, help="synchronous handlers at once")
    parser.add_argument(
        "--database-url", help="a server on which to create a database (default: start one)"
    )
    args = parser.parse_args()
    try:
        with _server(args.database_url) as url:
            seconds = measure(args.name, url, args.n, args.slots)
    except PeerFailed as error:
        sys.exit(str(error))
    rate = args.n / seconds
    print(f"{PEERS[args.name].title}: {args.n:,} runs in {seconds:.2f} s, {rate:,.0f} a second")


if __name__ == "__main__":
    main()
