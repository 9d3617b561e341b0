"""The shapes of a pipeline, for ontick and its peers. Each gives the steps that each step needs."""


def deep(names: list[str]) -> dict[str, list[str]]:
    """A chain."""
    return dict(zip(names, [[], *([name] for name in names[:-1])], strict=True))


def wide(names: list[str]) -> dict[str, list[str]]:
    """One step, then the rest side by side, then one."""
    return {names[0]: [], **dict.fromkeys(names[1:-1], names[:1]), names[-1]: names[1:-1]}
