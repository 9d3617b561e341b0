"""What the core raises when one of its own rules has a bug."""


class Fault(Exception):
    """The core raised while deciding for this org, so the state in memory cannot be trusted."""

    def __init__(self, cause: Exception, org: str, job_id: str | None = None) -> None:
        super().__init__(f"{type(cause).__name__}: {cause}"[:500])
        self.__cause__ = cause
        self.org = org
        self.job_id = job_id
        # True if deciding the input itself raised, and false if the work that followed it did.
        self.in_input = False
