"""Holds a round's evidence to the promises. It knows the public contract, and none of the code."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import pairwise

ENDED = ("succeeded", "failed", "canceled", "skipped")
MINUTE = timedelta(minutes=1)
# The steps of the load's pipeline, each with those that must succeed before it starts.
PLAN = {"top": [], "left": ["top"], "right": ["top"], "bottom": ["left", "right"]}


def check(evidence):
    """Every violation, each after the name of the check that found it."""
    runs = defaultdict(list)
    for record in evidence.topics["run-status"]:
        runs[record["run_id"]].append(record)
    checks = (occurrences, attempts, commands, histories, notifications, log, database)
    checks += (pipelines, partitions)
    return [f"{each.__name__}: {found}" for each in checks for found in each(evidence, runs)]


def occurrences(evidence, runs):
    """Each is exactly one run, or was covered by one, or has one recorded reason for none."""
    accounts, created = defaultdict(list), {}
    for first, *_ in runs.values():
        if first["trigger"] == "schedule":
            accounts[first["org"], first["job_id"], _time(first["scheduled_for"])].append("run")
    for org, at, event in _events(evidence):
        job = org, event.get("job_id")
        if event["type"] == "job.put" and event["definition"].get("cron"):
            created.setdefault(job, _time(at))
        elif event["type"] == "job.occurrence_skipped" and event.get("scheduled_for"):
            last = _time(event["scheduled_for"])
            for minute in _minutes(_time(event.get("since")) or last, last):
                accounts[*job, minute].append(event["reason"])
        elif event["type"] == "job.floor_raised" and event.get("since"):
            for minute in _minutes(_time(event["since"]), _time(event["floor"])):
                accounts[*job, minute].append(event["cause"])
                if event["cause"] == "covered" and not _covers(runs.get(event["run_id"]), minute):
                    yield f"{job} at {minute} is not covered by {event['run_id']}, as is claimed"
    if not created:
        yield "there is no job to check"
    for job, at in created.items():
        for minute in _minutes(at, evidence.cutoff):
            found = accounts.get((*job, minute))
            if not found:
                yield f"{job} at {minute} is lost"
            elif job[1].startswith("every-") and "run" not in found:
                yield f"{job} at {minute} had to run, and was {found}"
    for place, found in accounts.items():
        if len(found) > 1:
            yield f"{place} is doubled: {found}"


def attempts(evidence, runs):
    """An attempt executes at most once, where it was granted, and a success is of an execution."""
    executions = defaultdict(list)
    for run_id, attempt, pid, token in evidence.marks:
        executions[run_id, attempt].append(token)
        grants = [
            record["worker"]
            for record in runs.get(run_id, ())
            if (record["status"], record["attempt"]) == ("running", attempt)
        ]
        if len(grants) != 1 or f"-{pid}-" not in grants[0]:
            yield f"{run_id}/{attempt} executed in worker {pid}, and was granted to {grants}"
    for attempt, tokens in executions.items():
        if len(tokens) > 1:
            yield f"{attempt} executed {len(tokens)} times"
    for run_id, (*_, last) in runs.items():
        tokens = executions.get((run_id, last["attempt"]), [])
        executed = last["row_count"] in tokens or last["kind"] == "pipeline"
        if last["status"] == "succeeded" and not executed:
            yield f"{run_id} succeeded with no execution to match"


def commands(evidence, runs):
    """Each record that the broker took has one answer, and each command one effect."""
    results, made = defaultdict(list), defaultdict(list)
    for result in evidence.topics["results"]:
        results[result["command_id"]].append(result)
    for run_id, (first, *_) in runs.items():
        if first["trigger"] == "manual":
            made[first["command_id"]].append(run_id)
    answers = {name: len(found) for name, found in results.items()}
    answers["garbage"] = len(evidence.topics["dead-letters"])
    for name in answers.keys() | evidence.sent.keys():
        least, most = evidence.acknowledged[name], evidence.sent[name]
        if not least <= answers.get(name, 0) <= most:
            yield f"{name} has {answers.get(name, 0)} answers: sent {most}, acknowledged {least}"
    for name, (first, *repeats) in results.items():
        if any(repeat != first for repeat in repeats):
            yield f"{name} has answers that differ"
        if first["ok"] != (first["job_id"] != "absent"):
            yield f"{name} got {first['code']}: {first['message']}"
        wanted = 1 if first["type"] == "job.run" and first["ok"] else 0
        ran = made.pop(name, [])
        if len(ran) != wanted or (wanted and ran != first["run_ids"]):
            yield f"{name} made the runs {ran}, and its result says {first['run_ids']}"
    for name, ran in made.items():
        yield f"{name} made {ran}, and has no result"


def histories(evidence, runs):
    """Every run ended, once, with no gap or repeat in its records."""
    for run_id, records in runs.items():
        numbers = [record["seq"] for record in records]
        if numbers != list(range(1, len(records) + 1)):
            yield f"{run_id} has seq {numbers}"
        if records[-1]["status"] not in ENDED:
            yield f"{run_id} never ended: {records[-1]['status']}, {records[-1]['wait_reason']}"
        if any(record["status"] in ENDED for record in records[:-1]):
            yield f"{run_id} changed after its end"


def notifications(evidence, runs):
    kinds = defaultdict(lambda: ["recovery"])
    for note in evidence.topics["notifications"]:
        kinds[note["org"], note["job_id"]].append(note["kind"])
    for job, sequence in kinds.items():
        if any(before == after for before, after in pairwise(sequence)):
            yield f"{job} does not alternate: {sequence[1:]}"


def log(evidence, runs):
    """The events tell the same story, from one writer that never went back or gave up."""
    positions, counts = defaultdict(list), defaultdict(Counter)
    for entry in evidence.topics["events"]:
        if entry["type"] == "position":
            positions[entry["_partition"]].append(entry["next_offset"])
        elif entry["type"] == "commands_lost":
            yield f"commands were lost: {entry}"
    for partition, offsets in positions.items():
        if offsets != sorted(offsets):
            yield f"the position of partition {partition} went back"
    for org, _, event in _events(evidence):
        counts[event["type"]][event.get("run_id")] += 1
        if event["type"] == "quarantine.imposed":
            yield f"the core raised in {org}: {event}"
    for kind in ("run.created", "run.ended"):
        for run_id in counts[kind].keys() | runs.keys():
            if counts[kind][run_id] != 1 or run_id not in runs:
                yield f"{run_id} has {counts[kind][run_id]} {kind}, and statuses: {run_id in runs}"


def database(evidence, runs):
    """The views agree with the topics, and with views made again from nothing."""
    live, statuses = evidence.live, evidence.topics["run-status"]
    last = [records[-1] for records in runs.values()]
    run_columns = [column for column in statuses[0] if column not in ("v", "_partition")]
    for view, records, columns in (
        ("runs", last, run_columns),
        ("run_transitions", statuses, ["run_id", "seq", "status", "wait_reason"]),
        ("notifications", evidence.topics["notifications"], ["notification_id", "kind", "at"]),
    ):
        rows = [{column: row[column] for column in columns} for row in live[view]]
        told = [{column: _typed(column, each[column]) for column in columns} for each in records]
        yield from _differences(f"{view} and its topic", rows, told)
    answered = {result["command_id"] for result in evidence.topics["results"]}
    if answered != {row["command_id"] for row in live["command_results"]}:
        yield "command_results and its topic differ"
    for view in live.keys() | evidence.rebuilt.keys():
        rebuilt = evidence.rebuilt.get(view, [])
        yield from _differences(f"{view}, live and rebuilt,", live.get(view, []), rebuilt)


def pipelines(evidence, runs):
    """Each step is one run, after what it needs. The pipeline ends after them, and as they did."""
    steps, executions = defaultdict(list), defaultdict(list)
    for history in runs.values():
        if (last := history[-1])["trigger"] == "step":
            # A retry clears the start, so the last record of a canceled step may have none.
            first_start = next(filter(None, (each["started_at"] for each in history)), None)
            steps[last["pipeline_run_id"]].append(last | {"started_at": first_start})
    for place, (run_id, attempt, *_) in enumerate(evidence.marks):
        executions[run_id].append((place, attempt))
    whole = [last for *_, last in runs.values() if last["kind"] == "pipeline"]
    if not any(pipeline["status"] == "succeeded" for pipeline in whole):
        yield "no pipeline succeeded"
    for pipeline in whole:
        name, own = pipeline["run_id"], steps.pop(pipeline["run_id"], [])
        if sorted(step["job_id"] for step in own) != sorted(PLAN if pipeline["started_at"] else ()):
            yield f"{name} has the steps {[step['job_id'] for step in own]}"
            continue
        yield from _order({step["job_id"]: step for step in own}, executions)
        if pipeline["status"] == "canceled":
            continue
        wanted = "succeeded" if all(step["status"] == "succeeded" for step in own) else "failed"
        if pipeline["status"] != wanted:
            yield f"{name} is {pipeline['status']}, and its steps say {wanted}"
        elif not all(_ended_by(step, pipeline["finished_at"]) for step in own):
            yield f"{name} ended before its steps"
    for name in steps:
        yield f"{name} has steps, and is no pipeline's run"


def _order(steps, executions):
    """By the scheduler's own records, and by the order in which the handlers really began."""
    for job_id, step in steps.items():
        needed, own = [steps[each] for each in PLAN[job_id]], executions[step["run_id"]]
        ready = all(each["status"] == "succeeded" for each in needed)
        if step["status"] == "skipped" and ready:
            yield f"{step['run_id']} was skipped for nothing"
        if not (step["started_at"] or own):
            continue
        # An attempt that was given up for lost may still begin late, so only the last one counts.
        earlier = [
            execution
            for each in needed
            for execution in executions[each["run_id"]]
            if execution[1] == each["attempt"]
        ]
        if not (
            ready
            and all(_ended_by(each, step["started_at"]) for each in needed)
            and all(execution < own[0] for execution in earlier if own)
        ):
            yield f"{step['run_id']} started before what it needs"


def _ended_by(run, moment):
    return run["finished_at"] and moment and _time(run["finished_at"]) <= _time(moment)


def partitions(evidence, runs):
    """After the faults each can be read to its end, and has taken a run from command to success."""
    working = {
        last["_partition"]
        for *_, last in runs.values()
        if (last["job_id"], last["status"]) == ("gate", "succeeded")
    }
    for (topic, number), blocked in evidence.blocked.items():
        if blocked:
            yield f"a transaction hangs on partition {number} of {topic}"
        if topic == "events" and number not in working:
            yield f"partition {number} ran nothing after the faults"


def _differences(what, ours, theirs):
    left, right = (Counter(map(str, map(_plain, rows))) for rows in (ours, theirs))
    if left != right:
        only = [list(side)[:1] for side in (left - right, right - left)]
        yield f"{what} differ in {(left - right).total()} and {(right - left).total()} rows: {only}"


def _plain(row):
    return {k: v.timestamp() if isinstance(v, datetime) else v for k, v in row.items()}


def _typed(column, value):
    dated = column.endswith("_at") or column in ("at", "scheduled_for", "run_date", "run_date_end")
    return _time(value) if dated else value


def _events(evidence):
    for entry in evidence.topics["events"]:
        for event in entry.get("events", ()):
            yield entry["org"], entry["at"], event


def _covers(records, minute):
    last = records[-1] if records else {}
    return last.get("status") == "succeeded" and _time(last["started_at"]) >= minute


def _time(text):
    return text and datetime.fromisoformat(text)


def _minutes(first, last):
    """Every job's cron is `* * * * *`, and the look-back fires the minute of its creation."""
    minute = first.replace(second=0, microsecond=0)
    while minute <= last:
        yield minute
        minute += MINUTE
