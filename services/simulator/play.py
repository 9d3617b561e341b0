"""Plays a scenario, and sums up what came of it."""

from functools import partial
from pathlib import Path
from typing import Any

from msgspec import json

from ...events.next_run import next_run_text
from ..manifest import load
from .scenario import Behave, Scenario, ScenarioStep
from .workers import Behaviour, WorkerSpec
from .world import World


def play(scenario: Scenario, folder: Path = Path()) -> World:
    """`folder` is where the paths of `apply` steps start."""
    files = {step.apply: load(folder / step.apply) for step in scenario.steps if step.apply}
    world = World(
        scenario.start,
        [WorkerSpec(**dict(worker)) for worker in scenario.workers],
        {agent: time for agent, time in scenario.boot_seconds.items() if time is not None},
    )
    for step in sorted(scenario.steps, key=lambda step: step.at or scenario.start):
        at = step.at or scenario.start
        if at > scenario.end:
            break
        world.advance(at)
        _take(world, step)
        for command in files.get(step.apply or "", ()):
            world.send(command)
    world.run_until(scenario.end)
    return world


def _take(world: World, step: ScenarioStep) -> None:
    if step.command is not None:
        world.send(step.command)
    elif step.behave:
        world.behave(step.behave.job_id, _behaviour(step.behave))
    elif step.outage_until:
        world.outage_until(step.outage_until)
    elif step.worker_stop:
        world.stop_worker(step.worker_stop)
    elif step.worker_crash:
        world.crash_worker(step.worker_crash)
    elif step.worker_start:
        world.start_worker(step.worker_start)


def _behaviour(given: Behave) -> Behaviour:
    value = given.value
    text = value if value is None or isinstance(value, str) else json.encode(value).decode()
    return Behaviour(
        given.seconds,
        given.delivery_seconds,
        given.error,
        given.row_count,
        text,
        given.output,
        given.no_file,
    )


def outcome(world: World) -> dict[str, list[Any]]:
    """What `ontick simulate --json` prints."""
    journal = world.journal
    return {
        "runs": journal.runs,
        "statuses": journal.statuses,
        "skips": journal.skips,
        "notifications": journal.notifications,
        "results": journal.results,
        "jobs": jobs_of(world),
        "agent_uptime": journal.agent_uptime,
    }


def jobs_of(world: World) -> list[dict[str, Any]]:
    jobs = []
    for org in world.core.orgs.values():
        zone = org.facts.settings.timezone
        for job in org.jobs.values():
            text = partial(
                next_run_text, active=job.active, draft=job.draft, timezone=zone, now=world.now
            )
            jobs.append(
                {
                    "org": org.id,
                    "job_id": job.id,
                    "owner": job.owner,
                    "active": job.active,
                    "failing": job.failing,
                    "validation_error": job.validation_error,
                    "next_run_text": text(job.policy.cron, job.policy.calendar),
                    "next_full_run_text": text(job.policy.full_cron, job.policy.calendar),
                }
            )
    return sorted(jobs, key=lambda job: (job["job_id"], job["org"]))
