"""Plays seeds of the hostile world: `PYTHONPATH=tests python -m scheduling_rules 0 20000`."""

import argparse
import sys
import traceback
from collections import Counter

from support.chaos import STEPS, Chaos


def main():
    parser = argparse.ArgumentParser(prog="python -m scheduling_rules", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1, help="how many (default: 1)")
    parser.add_argument("--steps", type=int, default=STEPS, help=f"in each (default: {STEPS})")
    args = parser.parse_args()
    seen, failed = Counter(), []
    for done, seed in enumerate(range(args.first, args.first + args.count), 1):
        try:
            seen += Chaos(seed, args.steps).play().seen
        except Exception:
            failed.append(seed)
            print(f"seed {seed} failed:\n{traceback.format_exc()}", flush=True)
        if done % 500 == 0 or done == args.count:
            print(f"{done:,} seeds, {seen['RunCreated']:,} runs, {len(failed)} failed", flush=True)
    return 1 if failed else 0


sys.exit(main())
