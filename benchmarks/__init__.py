"""Benchmarks, on real Kafka and PostgreSQL. docs/performance.md has their methods and figures."""

import sys
from pathlib import Path

# They start their stacks as the tests do.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
