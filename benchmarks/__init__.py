"""Benchmarks, on real Kafka and PostgreSQL. docs/operations/performance.md has their figures."""

import sys
from pathlib import Path

# They start their stacks as the tests do.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
