"""The first page, a pipeline's pages and a run's log, in real Chromium."""

import re
from pathlib import Path

import pytest
from playwright.async_api import expect

from ontick.services.web import tokens
from support.stack import until
from support.web import MARKUP, PHONE, enter, fits, press, task, toasted


def say(job_id, params=None, **fields):
    return task(job_id, handler="say", params=params or {}, **fields)


def pipeline(*steps, **fields):
    job = {"id": "nightly", "kind": "pipeline", "steps": steps} | fields
    return {"type": "job.put", "job": job}


async def ended(person, run_id):
    async def probe():
        run = await person.read(f"runs/{run_id}")
        return run["finished_at"] and run

    return await until(probe)


def step(page, job_id):
    return page.locator(f'.graph a[aria-label^="{job_id}:"]')


async def test_what_broke_why_and_finishing_it_takes_two_clicks(site, person, page, tmp_path):
    ana = await person(org=await site.staffed_org())
    rates, gate = tmp_path / "rates.csv", tmp_path / "gate"
    await ana.do(
        {"type": "job.put", "job": {"id": "signal", "kind": "datagroup"}},
        say("load"),
        say("check", {"lines": [MARKUP], "needs": str(rates)}, needs="load"),
        say("mail", {"gate": str(gate)}, needs="check"),
        pipeline("load", "check", "mail", after_any="signal"),
        {"type": "job.run", "job_id": "signal"},
    )
    await page.goto(tokens.sign_in_link(site.url, ana.secret))
    await page.locator("#failing").get_by_role("link", name="Step check failed").click()
    await expect(step(page, "check")).to_have_attribute("data-status", "failed")
    await expect(step(page, "mail")).to_have_attribute("data-status", "skipped")
    await expect(page.locator("#log h2")).to_have_text("Log of check")
    await expect(page.locator(".log li").first).to_have_text(MARKUP)
    await expect(page.locator(".log li").last).to_contain_text("FileNotFoundError")
    failed = page.url

    rates.touch()
    await press(page, "Finish: run the 2 steps left")
    await toasted(page, "Queued what is left of nightly.")
    finishing = page.url.rpartition("/")[2]
    await expect(step(page, "mail")).to_have_attribute("data-status", "running")
    await expect(page.locator(".log")).to_contain_text(
        "[check] attempt 1 was given {'load': {'from': 'load'}}"
    )
    (entry,) = (await ana.read("attention"))["failing"]["items"]
    assert entry["rerun_id"] == finishing
    await ana.sign_in()
    twice = await ana.post("/actions", action="finish", target=entry["run_id"], back="/")
    assert (twice.status_code, "rerun already" in twice.text) == (409, True)
    gate.touch()
    await expect(step(page, "mail")).to_have_attribute("data-status", "succeeded")

    # The graph is one tab stop, and the arrows follow its links.
    await page.locator('.graph [tabindex="0"]').focus()
    for key, job_id in (("ArrowRight", "mail"), ("ArrowLeft", "check")):
        await page.keyboard.press(key)
        await expect(step(page, job_id)).to_be_focused()

    await press(page, "Rerun")
    await page.wait_for_url(lambda url: not url.endswith(finishing))
    await expect(page.locator("#steps tbody .name")).to_have_text(["check", "mail"])

    await page.goto(failed)
    await expect(page.locator("main")).to_contain_text(f"has been rerun, as {finishing}: Success")
    await expect(page.get_by_role("button", name="Finish")).to_have_count(0)
    await page.goto("/")
    await expect(page.locator("#recovered")).to_contain_text("nightly")
    await expect(page.locator("#failing")).to_have_count(0)
    await page.goto("/jobs/nightly")
    await expect(page.locator("#recovering")).to_contain_text("until a run succeeds that no one")
    await expect(page.locator(".graph [data-status=succeeded]")).to_have_count(3)
    await page.goto("/jobs/check")
    await expect(page.locator("#upstream .name")).to_have_text(["load"])
    await expect(page.locator("#downstream .name")).to_have_text(["nightly", "mail"])

    await page.set_viewport_size(PHONE)
    await page.goto("/inbox")
    await page.get_by_text("The last lines of its log").click()
    await expect(page.locator(".tail pre")).to_contain_text(MARKUP)
    await fits(page, "td")
    await page.get_by_role("link", name="See the run").click()
    await page.wait_for_url(failed)
    await fits(page, "#steps td, .heading button")
    await expect(page.locator("#planted")).to_have_count(0)


@pytest.mark.soak
async def test_a_chain_of_a_thousand_steps_is_drawn_and_searched(site, person, page):
    ana = await person()
    names = [f"step-{number}" for number in range(1000)]
    jobs = [task(name, needs=names[max(0, n - 1) : n]) for n, name in enumerate(names)]
    async with site.stack.client(org=ana.org) as client:
        await client.send_all(jobs)
    await ana.do(pipeline(*names))
    await enter(page, ana, "/jobs/nightly")
    await expect(page.locator(".graph a")).to_have_count(1000)
    await expect(step(page, "step-777")).not_to_be_in_viewport()
    await page.get_by_label("Find a step").fill("777")
    await expect(step(page, "step-777")).to_be_in_viewport()


async def test_a_log_is_followed_searched_and_downloaded_by_attempt(site, person, page, tmp_path):
    ana = await person(org=await site.staffed_org())
    gate = tmp_path / "gate"
    lines = ["cost (EUR)", *(f"row {number}" for number in range(2500))]
    params = {"lines": lines, "gate": str(gate), "needs": "absent"}
    await ana.do(say("export", params, retries=1, retry_delay_seconds=0))
    (run_id,) = (await ana.do({"type": "job.run", "job_id": "export"}))["run_ids"]
    await enter(page, ana, f"/runs/{run_id}")
    rows = page.locator(".log li")
    await expect(page.locator("#log .tools")).to_contain_text("2,501 lines · Following…")
    await expect(rows.last).to_be_in_viewport()
    await press(page, "Show earlier lines")
    await expect(rows.first).to_have_text("cost (EUR)")

    await page.keyboard.press("/")
    await page.keyboard.type("T (eur")
    gate.touch()
    await expect(rows).to_have_text(["cost (EUR)", "[attempt 2] cost (EUR)"])
    await expect(page.locator(".log mark").first).to_have_text("t (EUR")
    await expect(page.locator("#log .tools")).not_to_contain_text("Following")
    assert await page.evaluate("window.sameDocument")

    await page.get_by_role("link", name="Attempt 2").click()
    await page.wait_for_url(re.compile("attempt=2"))
    await expect(rows.last).to_contain_text("FileNotFoundError")
    async with page.expect_download() as saving:
        await page.get_by_role("link", name="Download").click()
    saved = Path(await (await saving.value).path()).read_text().splitlines()
    assert saved[:2502] == [*lines, "attempt 2 was given {}"]


async def test_parameters_a_backfill_and_its_grid(site, person, page):
    ana = await person(org=await site.staffed_org())
    await ana.do(
        {"type": "org.put", "settings": {"local_schedules": True}},
        say("load", {"region": "eu", "least": 5}),
        task("check", handler="absent", needs="load"),
        pipeline(
            "load", "check", cron="0 2 1 1,7 *", timezone="Asia/Tokyo", time_slice={"days": 1}
        ),
    )
    await enter(page, ana, "/jobs/nightly")
    await expect(page.locator("#overview")).to_contain_text("at 02:00 Asia/Tokyo time")
    await page.get_by_role("link", name="Run with…").click()
    await expect(page.get_by_label("region")).to_have_attribute("placeholder", "eu")
    await page.get_by_label("least").fill("1.10")
    await page.get_by_label("Other parameters").fill('zip=00123\n\n ids = [1, 2]\nnote="5"')
    await page.get_by_label("Only these steps").fill("load")
    await press(page, "Run")
    await expect(page.get_by_role("alert")).to_contain_text("least: as a number, write 1.10 as 1.1")
    await page.get_by_label("least").fill("7")
    await page.keyboard.press("Enter")
    await toasted(page, "Queued a run of nightly.")
    run = await ended(ana, page.url.rpartition("/")[2])
    assert run["params"] == {"least": 7, "zip": "00123", "ids": [1, 2], "note": "5"}
    await page.locator("#steps").get_by_role("link", name="load").click()
    await expect(page.locator("#values")).to_contain_text(re.compile(r'Output\s*{"from": "load"}'))

    await page.goto("/jobs/nightly/backfill?from=2024-02-01&to=2024-02-02")
    await expect(page.get_by_role("alert")).to_contain_text("nightly has no occurrence")
    await page.locator("#to").fill("2025-01-01")
    await page.keyboard.press("Enter")
    shown = ["2024-06-30 → 2024-07-01", "2024-12-31 → 2025-01-01"]
    await expect(page.locator("#dates td.name")).to_have_text(shown)
    await press(page, "Start 2 runs")
    await expect(page.locator("#backfill")).to_contain_text("0 of 2 dates succeeded, 2 failed.")
    await expect(page.locator("#grid thead th")).to_have_text(["2024-06-30", "2024-12-31"])
    preview = await ana.read(
        "jobs/nightly/backfill-dates", **{"from": "2024-02-01", "to": "2025-01-01"}
    )
    made = (await ana.read("runs", trigger="backfill"))["items"][::-1]
    assert preview["dates"] == [{name: run[name] for name in preview["dates"][0]} for run in made]

    await page.locator(".dates").focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowLeft", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator("#heading")).to_contain_text(re.compile("of check.*2024-06-30", re.S))

    # Finishing one date fills in its column, and leaves the other date failing.
    await ana.do(task("check", needs="load"))
    await press(page, "Finish nightly")
    await toasted(page, "Queued what is left")
    await ended(ana, page.url.rpartition("/")[2])
    grid = await ana.read("jobs/nightly/grid", until="2025-06-01")
    assert [[cell["status"] for cell in date["steps"].values()] for date in grid["dates"]] == [
        ["succeeded", "succeeded"],
        ["succeeded", "failed"],
    ]
    (entry,) = (await ana.read("attention"))["failing"]["items"]
    assert (entry["run_id"], entry["failures"]) == (made[1]["run_id"], 1)
    assert (await ana.read("jobs/nightly/lineage"))["plan"] == {"load": [], "check": ["load"]}
    timeline = await ana.read(f"runs/{entry['run_id']}/timeline")
    assert [each["critical"] for each in timeline["steps"]] == [True, True]


async def test_times_are_in_the_orgs_zone_and_why_takes_them_back(person, page):
    ana = await person()
    now = (await ana.do({"type": "org.put", "settings": {"timezone": "Asia/Tokyo"}}))["at"]
    hour = (int(now[11:13]) + 6) % 24
    window = {"start": f"{hour:02}:00", "end": f"{hour:02}:30"}
    await ana.do(
        {"type": "org.put", "settings": {"build_window": window, "large_run_seconds": 0}},
        {"type": "job.put", "job": {"id": "signal", "kind": "datagroup"}},
        task("big", metered=True, after_any="signal", cron="0 3 29 2 *"),
        {"type": "job.run", "job_id": "signal"},
    )
    opens = re.compile(rf"opens \w+ \d+ \w+, {(hour + 9) % 24:02}:00 JST")
    await page.set_viewport_size(PHONE)
    await enter(page, ana, "/")
    await expect(page.locator("#waiting")).to_contain_text(opens)
    (run,) = (await ana.read("queue"))["items"]
    for path in ("/queue", "/runs", f"/runs/{run['run_id']}", "/jobs/big"):
        await page.goto(path)
        await expect(page.locator("main")).to_contain_text(opens)
        await expect(page.locator("main .status.pending").first).to_have_text("Queued")
        await fits(page, "td, main button")
    await expect(page.locator("#why")).to_contain_text(f"opens {hour:02}:00 UTC")

    for typed, answer in (
        ("29 Feb 2024, 12:00:00", "2024-02-29 03:00"),
        ("29 Feb 2024, 11:59:59", "2020-02-29 03:00"),
        ("yesterday", "is not a time"),
    ):
        await page.locator("#at").fill(typed)
        await page.keyboard.press("Enter")
        await expect(page.locator("#why .body > :first-child")).to_contain_text(answer)
    await expect(page.locator("#why .body p")).to_have_count(1)


async def test_a_removed_job_says_so_and_keeps_its_runs_to_itself(person, page):
    ana = await person()
    await ana.do({"type": "org.put", "settings": {"max_parallel": 0}}, task("a", metered=True))
    (run_id,) = (await ana.do({"type": "job.run", "job_id": "a"}))["run_ids"]
    await ana.do({"type": "job.delete", "job_id": "a"})
    await enter(page, ana, "/jobs/a")
    await expect(page.locator("main")).to_contain_text("ana removed this job on")
    await ana.do({"type": "job.put", "job": {"id": "a", "kind": "model", "sql": "select 1"}})
    await page.goto("/jobs/a")
    await expect(page.locator("#history")).to_contain_text("Never run")
    await expect(page.locator("#why")).not_to_contain_text(re.compile(r"`|\bput\b"))
    await page.goto(f"/runs/{run_id}")
    await expect(page.locator("#removed")).to_be_visible()
    await expect(page.get_by_role("button", name="Rerun")).to_have_count(0)


async def test_the_first_page_has_what_is_late_what_cannot_run_and_what_runs_next(person, page):
    ana = await person()
    invalid = {"id": "invalid", "kind": "dataset", "sql": "select 1; select 2"}
    await ana.do(
        {"type": "org.put", "settings": {"max_parallel": 0}},
        task("slow", metered=True, cron="* * * * *", late_after_seconds="1"),
        task("patient", metered=True, cron="* * * * *", late_after_seconds=3600),
        task("yearly", cron="0 0 1 1 *"),
        task("paused", cron="* * * * *", active=False),
        {"type": "job.put", "job": invalid},
    )
    await enter(page, ana, "/")
    await expect(page.locator("#late tr").first).to_contain_text(re.compile("slow.*limit", re.S))
    await expect(page.locator("#late")).not_to_contain_text("patient")
    await expect(page.locator("#broken .name")).to_have_text(["invalid"])
    await expect(page.locator("#upcoming .name")).to_have_text(["patient", "slow", "yearly"])


async def test_dbts_failures_come_first_and_a_failed_check_has_its_rows(site, person, page):
    ana = await person(org=await site.staffed_org())
    rules = [{"type": "row_count", "min": 2}]
    check = {"id": "check", "kind": "quality", "sql": "select 1", "rules": rules}
    dbt = {"id": "shop", "kind": "dbt", "project": "absent"}
    await ana.do(*({"type": "job.put", "job": job} for job in (check, dbt)))
    (run_id,) = (await ana.do({"type": "job.run", "job_id": "shop"}))["run_ids"]
    # tests/programs has dbt itself fill this table, which takes far longer.
    await site.stack.sql(
        "insert into ontick_data.dbt_results values "
        "($1, 'shop', 1, now(), $2, 1, 1, 'model', 'orders', 'a', 'success', 1.5, 7, null, null), "
        "($1, 'shop', 1, now(), $2, 1, 2, 'test', 'unique_id', 'b', 'fail', 2, null, 3, $3)",
        *(ana.org, run_id, MARKUP),
    )
    await enter(page, ana, f"/runs/{run_id}")
    await expect(page.locator("#dbt tbody td")).to_have_text(
        [
            *("Fail", "unique_id", "test", "3 failing", "2 s", MARKUP),
            *("Success", "orders", "model", "7", "1.5 s", ""),
        ]
    )
    await page.goto("/jobs/check")
    await expect(page.locator("#history .status")).to_have_text("Failed")
    await expect(page.locator("#history [data-label=Rows]")).to_have_text("1")
    await expect(page.locator("#profile svg > text").first).to_have_text("1 row")


async def test_long_lists_are_counted_and_paged_both_ways(site, person, page):
    ana = await person()
    signal = {"type": "job.put", "job": {"id": "signal", "kind": "datagroup"}}
    names = [f"job-{number:03}" for number in range(105)]
    jobs = [task(name, name="Sales by day", after_any="signal", metered=True) for name in names]
    async with site.stack.client(org=ana.org, actor="ana") as client:
        # With no worker, each fails and notifies. Their next runs are then held.
        await client.send_all([signal, *jobs, {"type": "job.run", "job_id": "signal"}])
        await until(lambda: _has(ana, "notifications", 105))
        await client.send({"type": "org.put", "settings": {"max_parallel": 0}})
        await client.send_all([{"type": "job.run", "job_id": name} for name in names])
        await until(lambda: _has(ana, "queue", 105))

    await enter(page, ana)
    rows = page.locator("tbody a.name")
    await page.route("**/queue/forecast", lambda route: route.abort())
    for path in ("/inbox", "/jobs?search=day++SALES", "/queue"):
        await page.goto(path)
        seen = []
        for link in ("Next", "Next", "Previous", "Previous", None):
            seen.append(await rows.all_inner_texts())
            if link:
                async with page.expect_navigation():
                    await page.get_by_role("link", name=f"{link} page").click()
        assert sorted(seen[0] + seen[1] + seen[2]) == names
        assert seen[3:] == [seen[1], seen[0]]

    await page.goto("/jobs")
    await page.locator("#search").fill("job-10 sales")
    await page.keyboard.press("Enter")
    await expect(page.locator("#heading")).to_contain_text("5 matches · 106 in all")
    await page.go_back()
    await expect(page.locator("#search")).to_have_value("")
    await expect(rows).to_have_count(50)


async def _has(person, path, count):
    return len((await person.read(path, limit=1000))["items"]) == count


async def test_canceling_a_run_takes_it_off_the_forecast_and_moves_no_button(person, page):
    ana = await person()
    await ana.do({"type": "org.put", "settings": {"max_parallel": 0}}, task("held", metered=True))
    await enter(page, ana, "/jobs/held")
    buttons = page.locator("#heading .row > * >> visible=true")

    async def places():
        return [await button.bounding_box() for button in await buttons.all()]

    before = await places()
    for button, toast in (("Run", "Queued"), ("Pause", "Paused")):
        await press(page, button)
        await toasted(page, toast)
    assert await places() == before

    await page.goto("/queue")
    await expect(page.locator("#forecast")).to_contain_text("held")
    await press(page, "Cancel")
    await expect(page.locator("#forecast")).to_contain_text("Nothing is due", timeout=25_000)
