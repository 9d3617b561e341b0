"""What the job form says under its fields, as they are typed."""

from typing import Literal

from msgspec import Struct

from ..job_preview import JobPreview

_BLANK = "Blank: no schedule. Write five fields, such as 0 2 * * *"
_MOST_NAMED = 5


class FieldNote(Struct):
    text: str
    tone: Literal["hint", "warning", "mistake"] = "hint"


def notes_of(preview: JobPreview) -> dict[str, FieldNote]:
    notes = {"cron": FieldNote(""), "full_cron": FieldNote("Blank: no full reloads.")}
    for name, schedule in preview.schedules.items():
        if schedule.error:
            notes[name] = FieldNote(f"Invalid: {schedule.error}", "mistake")
            continue
        lines = [_BLANK if schedule.words == "Manual only" else f"{schedule.words}."]
        lines += (f"{'Then' if n else 'Next'}: {at}" for n, at in enumerate(schedule.next_text))
        if preview.note and name == "cron":
            lines.append(preview.note)
        notes[name] = FieldNote("\n".join(lines))
    for name, ids in preview.unknown_jobs.items():
        notes[name] = FieldNote(f"There is {no_such_jobs(ids)}.", "warning")
    return notes | {name: FieldNote(text, "mistake") for name, text in preview.mistakes.items()}


def no_such_jobs(ids: list[str]) -> str:
    more = f" or {len(ids) - _MOST_NAMED:,} more" if len(ids) > _MOST_NAMED else ""
    return f"no job {', '.join(repr(each[:128]) for each in ids[:_MOST_NAMED])}{more}"
