"""Users' handlers, whatever they do."""

from zoneinfo import ZoneInfo

import psutil
import pytest

import ontick
from ontick.events.work import MAX_ERROR_BYTES, Heartbeat
from support.stack import until
from support.worker import NOW, assignment, gone, started_pid, task, worker_with_handlers

BOTH = pytest.mark.parametrize("prefix", ["", "async_"])


@BOTH
async def test_a_handler_is_given_its_run_and_its_process_is_used_again(stack, scheduler, prefix):
    worker = worker_with_handlers(stack)
    work = assignment("r1", task(f"{prefix}describe", depth=[1, "é"]), scheduled_for=NOW)
    await scheduler.order(assign=[work], grant=[("r1", 1)])
    assert (await scheduler.outcome("r1")).status == "succeeded"
    expected = ontick.RunContext(
        run_id="r1", job_id="job", run_date=NOW, scheduled_for=NOW, params={"depth": [1, "é"]}
    )
    assert (stack.dir / "context").read_text() == repr(expected)
    work = assignment("local", task(f"{prefix}describe"), run_timezone="Asia/Tokyo")
    await scheduler.order(assign=[work], grant=[("local", 1)])
    assert (await scheduler.outcome("local")).status == "succeeded"
    assert repr(NOW.astimezone(ZoneInfo("Asia/Tokyo"))) in (stack.dir / "context").read_text()

    pids = set()
    for name in ("r2", "r3"):
        await scheduler.start(**{name: task(f"{prefix}pid")})
        pids.add((await scheduler.outcome(name)).row_count)
    assert len(pids) == 1 and worker.pid not in pids


@BOTH
async def test_a_bad_handler_fails_only_its_own_run(stack, scheduler, prefix):
    worker_with_handlers(stack)
    nonsense = "The handler returned {}; it must return a row count, a dict or None"
    cases = {
        "raises": (task(f"{prefix}throw"), "ValueError: bad ? row\ufffd"),
        "exits": (task(f"{prefix}leave"), "The handler called sys.exit(3)"),
        "dies": (task(f"{prefix}vanish"), "The handler's process exited with status 7"),
        "crashes": (task(f"{prefix}crash"), "The handler's process was killed by SIGSEGV"),
        "text": (task(f"{prefix}give", value="12"), nonsense.format("'12'")),
        "truth": (task(f"{prefix}give", value=True), nonsense.format("True")),
        "negative": (task(f"{prefix}give", value=-1), nonsense.format("-1")),
        "huge": (task(f"{prefix}give", value=2**63), nonsense.format(2**63)),
    }
    await scheduler.start(
        bystander=task(f"{prefix}hold", pid_file="bystander"),
        long=task(f"{prefix}throw", text="é", times=100_000),
        misspelt=task("gvie"),
        **{name: job for name, (job, _) in cases.items()},
    )
    for name, (_, error) in cases.items():
        outcome = await scheduler.outcome(name)
        assert (outcome.status, outcome.error) == ("failed", error)
    assert len((await scheduler.outcome("long")).error.encode()) <= MAX_ERROR_BYTES
    assert "did you mean 'give'?" in (await scheduler.outcome("misspelt")).error

    (stack.dir / "release").touch()
    await scheduler.start(zero=task(f"{prefix}give", value=0))
    assert (await scheduler.outcome("bystander")).row_count == 1
    assert (await scheduler.outcome("zero")).row_count == 0


async def test_no_handler_can_block_the_heartbeat_or_outlast_a_stop(stack, scheduler):
    worker_with_handlers(stack)
    names = ["spin", "async_spin", "delegate", "async_delegate", "stubborn", "polite"]
    await scheduler.start(**{name: task(name, pid_file=name) for name in names})
    pids = [await started_pid(stack, name) for name in names]
    for pid in pids:
        psutil.Process(pid).nice(19)
    await until(
        lambda: [beat for beat in scheduler.said(Heartbeat) if len(beat.holding) == len(names)]
    )

    await scheduler.order(stop=[(name, 1) for name in names])
    assert {(await scheduler.outcome(name)).status for name in names} == {"stopped"}
    await until(lambda: all(map(gone, pids)))
    assert (stack.dir / "cleaned").exists()


async def test_a_stop_ends_the_runs_programs_in_any_session_and_no_others(stack, scheduler):
    worker_with_handlers(stack)
    await scheduler.start(litter=task("litter"))
    process = psutil.Process((await scheduler.outcome("litter")).row_count)
    await until(lambda: len(process.children()) < 100)
    await scheduler.start(launch=task("detach", pid_file="left", daemon=True, seconds=0.05))
    assert (await scheduler.outcome("launch")).row_count == process.pid
    left = psutil.Process(await started_pid(stack, "left"))
    try:
        jobs = {
            "daemon": task("detach", pid_file="daemon", daemon=True, seconds=600),
            "child": task("detach", pid_file="child"),
            "async": task("async_detach", pid_file="async"),
        }
        await scheduler.start(**jobs)
        pids = [await started_pid(stack, name) for name in jobs]
        await scheduler.order(stop=[(name, 1) for name in jobs])
        assert {(await scheduler.outcome(name)).status for name in jobs} == {"stopped"}
        await until(lambda: all(map(gone, [process.pid, *pids])))
        assert not gone(left.pid), "a run that succeeded left this one on purpose"
    finally:
        left.kill()


async def test_every_slot_can_be_busy_at_once(stack, scheduler):
    worker_with_handlers(stack, "--slots", "60")
    jobs = {f"s{n}": task("hold", pid_file=f"s{n}") for n in range(20)}
    jobs |= {f"a{n}": task("polite", pid_file=f"a{n}") for n in range(40)}
    await scheduler.start(**jobs)
    for name in jobs:
        await started_pid(stack, name)

    # It shares its process with two others, which carry on.
    await scheduler.order(stop=[("a0", 1)])
    assert (await scheduler.outcome("a0")).status == "stopped"
    (stack.dir / "release").touch()
    assert {(await scheduler.outcome(name)).status for name in jobs if name != "a0"} == {
        "succeeded"
    }


async def test_handlers_die_with_a_killed_worker(stack, scheduler):
    worker = worker_with_handlers(stack)
    await scheduler.start(a=task("async_spin", pid_file="a"), b=task("delegate", pid_file="b"))
    pids = [await started_pid(stack, "a"), await started_pid(stack, "b")]
    pids += [child.pid for child in psutil.Process(worker.pid).children(recursive=True)]
    worker.kill()
    await until(lambda: all(map(gone, pids)))


async def test_the_worker_outlives_the_process_that_imported_the_handlers(stack, scheduler):
    worker = worker_with_handlers(stack)
    await scheduler.start(before=task("hold", pid_file="before"))
    handler = await started_pid(stack, "before")
    (server,) = psutil.Process(worker.pid).children()
    server.kill()
    assert "was lost" in (await scheduler.outcome("before")).error
    await until(lambda: gone(handler))
    await scheduler.start(after=task("give", value=4))
    assert (await scheduler.outcome("after")).row_count == 4


@pytest.mark.parametrize(
    ("module", "source", "reason"),
    [
        ("absent", "", "No module named 'absent'"),
        ("absent.py", "", "no such file"),
        ("mine", "x = 1\n1 / 0\n", "mine.py, line 2"),
        ("mine.py", "import ontick\n@ontick.task\ndef f(run): ...", 'write @ontick.task("name")'),
        ("mine", "import ontick\nfor f in (min, max): ontick.task('a')(f)", "already registered"),
    ],
)
def test_a_module_that_cannot_be_imported_is_named(stack, module, source, reason):
    (stack.dir / "mine.py").write_text(source)
    done = stack.cli("worker", "--import", module)
    assert done.returncode == 1
    assert f"cannot import {module}: " in done.stderr and reason in done.stderr
    assert "Traceback" not in done.stderr


def test_slots_that_the_scheduler_would_refuse_are_refused_at_once(stack):
    done = stack.cli("worker", "--slots", "10001")
    assert done.returncode == 2 and "must be from 1 to 10000" in done.stderr
