"""How each field of a job is shown in the form. The models say which kinds have which."""

from typing import Literal, NamedTuple

Widget = Literal[
    "text", "number", "sql", "json", "list", "choice", "toggle", "cron", "query", "agent", "slice"
]


class Input(NamedTuple):
    label: str
    widget: Widget = "text"
    hint: str = ""


_BY_KIND = "By default, as suits the kind."

# In the order shown. The form leaves alone any field that is not listed here.
SECTIONS: dict[str, dict[str, Input]] = {
    "Job": {
        "id": Input("Id", hint="Letters, digits and _ . - only. It cannot be changed later."),
        "name": Input("Name"),
    },
    "Work": {
        "steps": Input("Steps", "list", "Jobs' ids, separated by commas."),
        "query": Input("Saved query", "query", "Choose one, or write SQL below."),
        "handler": Input("Handler", hint="A function registered on the worker, such as noop."),
        "params": Input("Parameters", "json", "A JSON object, passed to the handler."),
        "sql": Input("SQL", "sql"),
        "nodes_sql": Input("Nodes SQL", "sql"),
        "edges_sql": Input("Edges SQL", "sql"),
        "source": Input("Source connection"),
        "source_table": Input("Source table"),
        "date_field": Input("Date column"),
        "keep_days": Input("Days to keep", "number"),
        "key": Input("Key column"),
        "deleted_column": Input("Deleted-at column"),
        "condition": Input("Condition", "sql", "Only rows that meet it are archived."),
        "connection": Input("Connection", hint="A name in the worker's settings."),
        "transaction": Input(
            "In one transaction", "toggle", "Turn it off for statements such as VACUUM."
        ),
        "agent": Input("Agent", "agent", "Where it runs."),
        "table": Input("Table", hint="By default, the job's id."),
        "built_on": Input("Built on", hint="A model's id."),
        "rules": Input("Rules", "json", "A JSON list of rules."),
    },
    "Refresh": {
        "refresh": Input("Refresh", "choice"),
        "time_column": Input("Time column", hint="For an incremental refresh."),
        "period": Input("Period", "choice"),
        "periods": Input("Periods", "number"),
        "window_days": Input("Window, in days", "number"),
        "cascade": Input("Rebuild what is built on it", "toggle"),
    },
    "Delivery": {
        "destination": Input("Destination", hint="A name in the worker's settings."),
        "format": Input("Format", "choice"),
        "to": Input("To", "list", "Separated by commas."),
        "subject": Input("Subject"),
        "limit": Input("Row limit", "number", "Write “none” for no limit."),
        "chart": Input("Chart", "json", 'Such as {"type": "line", "x": "day", "y": "total"}.'),
    },
    "Schedule": {
        "cron": Input("Cron", "cron"),
        "full_cron": Input("Full reload cron", "cron"),
        "after_any": Input("Also run after", "list", "Jobs' ids, separated by commas."),
        "after_all": Input("Also run after all of", "list", "Runs once all have succeeded."),
        "needs": Input("Needs", "list", "In a pipeline, it waits for these jobs."),
        "notify": Input("Notify", "list", "Email addresses, besides the owner's."),
        "active": Input("Active", "toggle", "An inactive job runs only by hand."),
        "published": Input("Published", "toggle", "A draft's schedule does not fire."),
    },
    "Run dates": {
        "time_slice": Input("Time slice", "slice", "Such as 1 day or 6 hours."),
        "back_runs": Input("Back runs", "number"),
        "run_date": Input("First run date", hint="Such as 2026-11-02."),
        "run_date_end": Input("First run's end"),
    },
    "Policy": {
        "missed": Input("Missed occurrences", "choice", _BY_KIND),
        "overlap": Input("Overlap", "choice", _BY_KIND),
        "priority": Input("Priority", "number", "Higher goes first."),
        "metered": Input("Counts against capacity", "choice", _BY_KIND),
        "retries": Input("Retries", "number"),
        "retry_delay_seconds": Input("Retry delay, in seconds", "number"),
        "timeout_seconds": Input("Time-out, in seconds", "number"),
        "late_after_seconds": Input("Late after, in seconds", "number"),
        "run_on_create": Input("Run when created", "choice", _BY_KIND),
    },
}
FOLDED = ("Run dates", "Policy")

KINDS = {
    "query": "Runs SQL on a schedule.",
    "dataset": "Keeps a table filled from a query.",
    "model": "Builds a table that datasets and graphs are built on.",
    "graph": "Builds tables of nodes and edges.",
    "archive": "Copies old rows elsewhere, verifies them, then retires them.",
    "report": "Delivers a query's result as a file.",
    "quality": "Profiles data and checks it against rules.",
    "datagroup": "Watches a value, and triggers other jobs when it changes.",
    "task": "Calls a Python function on a worker.",
    "pipeline": "Runs a set of jobs once, in order, for one date.",
}
