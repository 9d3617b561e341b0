"""The job form's sections, labels and hints. The models say which kinds have which fields."""

from functools import cache
from typing import get_args

from ....events.jobs import BaseJob, Job
from .controls import Control, Input
from .wording import words

KINDS = {
    "query": "Runs SQL on a schedule.",
    "dataset": "Keeps a table filled from a query.",
    "model": "Builds a table that datasets and graphs are built on.",
    "graph": "Builds tables of nodes and edges.",
    "load": "Fills a table from another database, or from files. Fill in one of the two.",
    "archive": "Copies old rows elsewhere, verifies them, then retires them.",
    "report": "Delivers a query's result as a file.",
    "quality": "Profiles data and checks it against rules.",
    "datagroup": "Watches a value or a set of files, and triggers other jobs when it changes.",
    "task": "Calls a Python function on a worker.",
    "command": "Runs a program on a worker.",
    "dbt": "Runs dbt on a project.",
    "pipeline": "Runs a set of jobs once, in order, for one date.",
}
MODELS: dict[str, type[BaseJob]] = {
    get_args(model.model_fields["kind"].annotation)[0]: model
    for model in get_args(get_args(Job)[0])
}

_BY_KIND = "By default, as suits the kind."
_CONFIGURED = "A name in the worker's settings."
_COMMAS = "Separated by commas."
_TAKES_TURNS = Input("Connection", "Only if it opens that DuckDB connection's file.")

# In the order shown. A field that is not listed goes at the end of Work, under its own name.
_SECTIONS: dict[str, dict[str, Input]] = {
    "Job": {
        "id": Input("Id", "Letters, digits and _ . - only. It cannot be changed later."),
        "name": Input("Name"),
    },
    "Work": {
        "steps": Input("Steps", "Jobs' ids. Each waits for the steps that it needs.", "long_list"),
        "query": Input("Saved query", "Choose one, or write SQL below.", "query"),
        "handler": Input("Handler", "A function registered on the worker, such as noop."),
        "command": Input("Command", _CONFIGURED),
        "project": Input("Project", _CONFIGURED),
        "verb": Input("dbt command"),
        "select": Input("Select", "One selector on each line. By default, everything.", "lines"),
        "exclude": Input("Exclude", "One selector on each line.", "lines"),
        "sql": Input("SQL", widget="sql"),
        "nodes_sql": Input("Nodes SQL", widget="sql"),
        "edges_sql": Input("Edges SQL", widget="sql"),
        "files": Input("Place", "To watch files instead. " + _CONFIGURED),
        "pattern": Input("Pattern", "Such as orders_*.csv."),
        "source": Input("Source connection", _CONFIGURED),
        "source_table": Input("Source table"),
        "date_field": Input("Date column"),
        "keep_days": Input("Days to keep"),
        "deleted_column": Input("Deleted-at column"),
        "condition": Input("Condition", "Only rows that meet it are archived.", "sql"),
        "connection": Input("Connection", _CONFIGURED),
        "agent": Input("Agent", "Where it runs.", "agent"),
        "table": Input("Table", "By default, the job's id."),
        "built_on": Input("Built on", "A model's id."),
        "rules": Input("Rules", 'Such as [{"type": "not_null", "column": "id"}].'),
        "transaction": Input("In one transaction", "Turn it off for statements such as VACUUM."),
    },
    "From a database": {},
    "From files": {},
    "Refresh": {
        "refresh": Input("Refresh"),
        "key": Input("Key columns", "For a merge: the columns that identify a row."),
        "time_column": Input("Time column", "For an incremental refresh."),
        "period": Input("Period"),
        "periods": Input("Periods"),
        "window_days": Input("Window, in days"),
        "cascade": Input("Rebuild what is built on it"),
    },
    "Delivery": {
        "destination": Input("Destination", _CONFIGURED),
        "format": Input("Format"),
        "to": Input("To", _COMMAS),
        "subject": Input("Subject"),
        "send_if": Input("Send if", "Always, if it has rows or none, or if it has changed."),
        "limit": Input("Row limit", "Write “none” for no limit."),
        "body_rows": Input("Rows in an email's body"),
        "attach": Input("Attach the file to an email"),
        "chart": Input("Chart", 'Such as {"type": "line", "x": "day", "y": "total"}.'),
    },
    "Schedule": {
        "cron": Input("Cron", widget="cron"),
        "full_cron": Input("Full reload cron", widget="cron"),
        "timezone": Input("Time zone", "Such as Europe/Paris. By default, UTC."),
        "notify": Input("Notify", "Email addresses, besides the owner's."),
        "after_any": Input("Also run after", "Jobs' ids, separated by commas."),
        "after_all": Input("Also run after all of", "Runs once all have succeeded."),
        "needs": Input("Needs", "In a pipeline, it waits for these jobs."),
        "active": Input("Active", "An inactive job runs only by hand.", "toggle"),
        "published": Input("Published", "A draft's schedule does not fire.", "toggle"),
    },
    "Calendar": {
        "business_days": Input("Business days", "Only those, or a month's first or last."),
        "holidays": Input("Holidays", "A country's or a market's code, such as US or NYSE."),
        "starts_at": Input("Starts at", "Such as 2027-01-04 or 2027-01-04 09:00."),
        "ends_at": Input("Ends at", "A date includes that whole day."),
        "except_dates": Input("Except on", "Dates, such as 2027-12-24, separated by commas."),
        "jitter_seconds": Input("Jitter, in seconds", "Delays each run by up to this long."),
    },
    "Parameters": {
        "params": Input("Parameters", 'Its runs\' defaults, such as {"region": "eu"}.'),
    },
    "Run dates": {
        "time_slice": Input("Time slice", "Such as 1 day or 6 hours.", "slice"),
        "back_runs": Input("Back runs"),
        "run_date": Input("First run date", "Such as 2026-11-02."),
        "run_date_end": Input("First run's end"),
    },
    "Policy": {
        "missed": Input("Missed occurrences", _BY_KIND),
        "overlap": Input("Overlap", _BY_KIND),
        "priority": Input("Priority", "Higher goes first."),
        "metered": Input("Counts against capacity", _BY_KIND),
        "retries": Input("Retries"),
        "retry_delay_seconds": Input("Retry delay, in seconds"),
        "timeout_seconds": Input("Time-out, in seconds"),
        "late_after_seconds": Input("Late after, in seconds"),
        "run_on_create": Input("Run when created", _BY_KIND),
    },
}
FOLDED = ("Calendar", "Parameters", "Run dates", "Policy")

# Where a field means something else for one kind.
_OF_KIND: dict[str, dict[str, dict[str, Input]]] = {
    "archive": {"Work": {"key": Input("Key column")}},
    "command": {"Work": {"connection": _TAKES_TURNS}},
    "dbt": {"Work": {"connection": _TAKES_TURNS}},
    "task": {"Work": {"params": Input("Parameters", "A JSON object, passed to the handler.")}},
    "load": {
        "Work": {"key": Input("Key columns", "With these, rows are merged into the table.")},
        "From a database": {
            "source": Input("Source connection", _CONFIGURED),
            "source_table": Input("Source table", "Name one, or write SQL below."),
            "sql": Input("SQL", widget="sql"),
            "cursor": Input("Cursor column", "Only rows where it has grown are read."),
            "look_back_seconds": Input("Look back, in seconds"),
        },
        "From files": {
            "files": Input("Place", _CONFIGURED),
            "pattern": Input("Pattern", "Such as orders_*.csv, or orders_${rd}.csv."),
            "format": Input("Format", "By default, by the ending of each file's name."),
            "delimiter": Input("Delimiter", "One character, or “tab”.", "character"),
            "quotes": Input("Quoted values", "With no, a double quote is an ordinary character."),
            "encoding": Input("Encoding", "Such as utf-16 or cp1252."),
            "skip": Input("Lines to skip"),
            "decimal": Input("Decimal mark"),
            "date_format": Input("Date format", "Such as %d/%m/%Y."),
            "settle_seconds": Input("Settle, in seconds", "A newer file is left for later."),
            "wait_seconds": Input("Wait, in seconds", "For the file of the run's date."),
            "column_names": Input("Column names", "For files with no header line. " + _COMMAS),
            "columns": Input("Column types", 'Such as {"zip": "text"}.'),
        },
    },
}


@cache
def controls_of(kind: str) -> tuple[Control, ...]:
    fields = MODELS[kind].model_fields
    placed = {
        name: Control(name, fields[name], shown, section)
        for sections in (_SECTIONS, _OF_KIND.get(kind, {}))
        for section, inputs in sections.items()
        for name, shown in inputs.items()
        if name in fields
    }
    for name, field in fields.items():
        if name != "kind":
            placed.setdefault(name, Control(name, field, Input(words(name)), "Work"))

    def position(control: Control) -> tuple[int, int]:
        names = [*_SECTIONS[control.section], *_OF_KIND.get(kind, {}).get(control.section, ())]
        return [*_SECTIONS].index(control.section), [*names, control.name].index(control.name)

    return tuple(sorted(placed.values(), key=position))
