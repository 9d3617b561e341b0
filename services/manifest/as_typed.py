"""Guards the places where parsing a file would change what its author meant."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from .documents import ParsedDocument
from .items import Diagnostic, Item
from .syntax import Steps

FOLDED_COMMENT = (
    "YAML joins the next line to this -- comment, which would hide it from the database; "
    "write the SQL as a | block, which keeps its lines"
)
_SQL_FIELDS = ("sql", "nodes_sql", "edges_sql", "condition")
# Quotes and block comments are matched only so that a `--` inside them is passed over. Dollar
# quotes are not, because they mostly hold a function's body, which has comments of its own.
_QUOTE_OR_COMMENT = re.compile(
    r"""\b[eE]'(?:[^'\\]|\\.)*+'|'[^']*+'|"[^"]*+"|/\*.*?\*/|--[^\n]*""", re.DOTALL
)


def folded_comments(item: Item) -> Iterator[Diagnostic]:
    """A mistake for each piece of the item's SQL in which a comment has swallowed later lines."""
    texts: dict[Steps, Any] = {
        (name,): item.body[name] for name in _SQL_FIELDS if name in item.body
    }
    texts |= {("rules", index, "sql"): rule.get("sql") for index, rule in _rules(item.body)}
    for path, sql in texts.items():
        if line := folded_comment_line(item.document, (*item.path, *path), sql):
            yield item.diagnostic(path, FOLDED_COMMENT, line=line)


def folded_comment_line(document: ParsedDocument, path: Steps, sql: Any) -> int | None:
    """The line of the first `--` comment that has more words in `sql` than on its own line."""
    written = isinstance(sql, str) and "--" in sql and document.written(path)
    if not written:
        return None
    # The dashes in the value are paired with those in the file from the end, because only the
    # file has the anchor or the YAML comment that may come first.
    in_value, in_file = (
        [match.start() for match in re.finditer("--+", text)][::-1] for text in (sql, written.text)
    )
    places = dict(zip(in_value, in_file, strict=False))
    for match in _QUOTE_OR_COMMENT.finditer(sql):
        start = match.start()
        while start in places:
            own_line = written.text[places[start] :].partition("\n")[0]
            own_words = len(own_line.replace("\\t", " ").removesuffix("\\").split())
            swallowed = sql[start : match.end()].split(maxsplit=own_words)[own_words:]
            if not swallowed:
                break
            if not swallowed[0].startswith("--"):
                return written.line + written.text.count("\n", 0, places[start])
            # The next line is a comment too, so nothing is lost yet.
            start = match.end() - len(swallowed[0])
    return None


def with_rule_values_as_typed(item: Item) -> dict[str, Any]:
    """The item's body, with text in place of each rule's number that JSON would respell.

    `0.30` and `007` may be values of a text column, where `0.3` and `7` are others. A bound is
    compared as a number, so it becomes text only if it has more digits than a float holds.
    """
    body: dict[str, Any] = item.body
    for index, rule in _rules(body):
        path, typed = (*item.path, "rules", index), dict(rule)
        if "values" in rule:
            typed["values"] = spelt_as_typed(item.document, (*path, "values"), rule["values"])
        for bound in ("min", "max"):
            if rule.get("type") == "range" and isinstance(rule.get(bound), float):
                written = item.document.written((*path, bound))
                if written and Decimal(written.text) != Decimal(repr(rule[bound])):
                    typed[bound] = written.text
        if typed != rule:
            body = body | {"rules": [*body["rules"][:index], typed, *body["rules"][index + 1 :]]}
    return body


def with_zeros_in_params(item: Item) -> dict[str, Any]:
    """The item's body, in which a parameter such as `00123` is text and not the number 123.

    A task's are left alone, because its handler may rely on getting numbers.
    """

    def kept(path: Steps, value: Any) -> Any:
        if isinstance(value, list):
            return [kept((*path, index), each) for index, each in enumerate(value)]
        written = isinstance(value, int) and item.document.written(path)
        return written.text if written and re.fullmatch(r"0\d+", written.text) else value

    body: dict[str, Any] = item.body
    if body.get("kind") == "task" or not isinstance(body.get("params"), dict):
        return body
    params = body["params"].items()
    return body | {"params": {key: kept((*item.path, "params", key), each) for key, each in params}}


def spelt_as_typed(document: ParsedDocument, path: Steps, value: Any) -> Any:
    """A value or a list of them, with text in place of each number that JSON would respell."""
    if isinstance(value, list):
        return [spelt_as_typed(document, (*path, index), each) for index, each in enumerate(value)]
    written = isinstance(value, int | float) and document.written(path)
    return written.text if written and written.text != str(value).lower() else value


def _rules(body: dict[str, Any]) -> list[tuple[int, dict[str, Any]]]:
    rules = body.get("rules")
    listed = rules if isinstance(rules, list) else []
    return [(index, rule) for index, rule in enumerate(listed) if isinstance(rule, dict)]
