"""What an org will do next: the real core, run forward from the org's present state."""

from .live import forecast_org
from .predict import MAX_HOURS, predict
from .records import Forecast, ForecastRun

__all__ = ["MAX_HOURS", "Forecast", "ForecastRun", "forecast_org", "predict"]
