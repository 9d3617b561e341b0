"""Makes one forecast for the web process that started it, with pickles on the standard streams."""

import asyncio
import os
import pickle
import sys

import msgspec

from ...infra.errors import OntickError
from ...infra.logs import configure_logging
from ..simulator.forecast import forecast_org
from .forecasts import Made
from .timeline import timeline_of


def main() -> None:
    settings, org, hours = pickle.load(sys.stdin.buffer)
    configure_logging(settings)
    # A lower priority keeps a forecast from slowing the web role or the scheduler.
    os.nice(5)
    try:
        forecast = asyncio.run(forecast_org(settings, org, hours))
        pickle.dump(Made(msgspec.json.encode(forecast), timeline_of(forecast)), sys.stdout.buffer)
    except OntickError as error:
        pickle.dump(str(error), sys.stdout.buffer)


if __name__ == "__main__":
    main()
