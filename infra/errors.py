"""Failures that a person can act on."""


class OntickError(Exception):
    """Shown as one message, with no traceback."""


class Unreachable(OntickError):
    """Kafka or PostgreSQL did not answer."""
