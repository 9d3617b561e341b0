"""Why a job did or did not run, from the record."""

from .answer import Cause, Explanation
from .explanation import explain

__all__ = ["Cause", "Explanation", "explain"]
