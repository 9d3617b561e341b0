"""The console in real Chromium."""

import re

from playwright.async_api import expect

from support.web import MARKUP, enter, press, task, toasted


async def test_creating_a_schedule_and_meeting_a_cron_error(site, person, page):
    ana = await person("editor")
    await enter(page, ana)
    assert ana.secret not in page.url
    await page.get_by_role("link", name="New job").click()
    await page.locator("#id").fill("nightly")
    await page.get_by_role("link", name="Model").click()
    await expect(page.get_by_role("switch", name="Published")).not_to_be_checked()
    await expect(page.locator("#id")).to_have_value("nightly")
    await page.locator("#sql").fill("select 1\nas one")

    await page.locator("#cron").press_sequentially("0 0 30 2 *")
    await expect(page.locator("#cron-note")).to_contain_text("it matches no date")
    await press(page, "Create job")
    await expect(page.get_by_role("alert")).to_contain_text("it matches no date")
    await expect(page.locator("#sql")).to_have_value("select 1\nas one")

    await page.locator("#cron").fill("0 2 29 2 *")
    await expect(page.locator("#cron-note")).to_contain_text("at 02:00 UTC.\nIt is a draft")
    await page.get_by_role("switch", name="Published").check()
    await expect(page.locator("#cron-note")).to_contain_text(
        re.compile(r"(.*29 Feb 2\d{3}.*\n?){3}")
    )
    await page.locator("#cron").press("Enter")
    await toasted(page, "Saved nightly.")
    await expect(page.locator("#overview")).to_contain_text("29 Feb, 02:00 UTC")
    await page.locator("#at").fill("2024-03-01 00:00 UTC")
    await press(page, "Ask")
    await expect(page.locator("#why .lead")).to_contain_text("2024-02-29 02:00")
    assert (await ana.read("jobs/nightly"))["definition"] == {
        "id": "nightly",
        "kind": "model",
        "sql": "select 1\nas one",
        "cron": "0 2 29 2 *",
        "published": True,
    }

    await page.goto("/new-job?kind=task")
    await page.locator("#id").fill("nightly")
    await page.locator("#handler").fill("noop")
    await press(page, "Create job")
    await expect(page.locator("#id-note")).to_have_text("a job already has this id")


async def test_running_a_job_and_watching_it_finish(site, person, page):
    ana = await person(org=await site.staffed_org())
    dataset = {"id": "three", "kind": "dataset", "sql": "select * from range(3)"}
    await ana.do({"type": "job.put", "job": dataset})
    await ana.do({"type": "org.put", "settings": {"max_parallel": 0}})
    await enter(page, ana, "/jobs/three")
    rows = page.locator("#history tbody tr")

    await press(page, "Run")
    await toasted(page, "Queued a run of three.")
    await expect(rows).to_contain_text("Parallel run limit reached")
    await page.locator("#definition summary").click()
    await page.locator("#at").fill("half typ")
    await ana.do({"type": "org.put", "settings": {"max_parallel": None}})
    await expect(rows).to_contain_text("Success")
    await expect(rows.locator("td.number").first).to_have_text("3")

    await expect(page.locator("#at")).to_be_focused()
    await expect(page.locator("#at")).to_have_value("half typ")
    await expect(page.locator("#definition pre").first).to_be_visible()
    assert await page.evaluate("window.sameDocument")


async def test_each_button_of_a_job(site, person, page):
    ana = await person()
    dataset = {"id": "..", "kind": "dataset", "sql": "select 1"}
    await ana.do({"type": "org.put", "settings": {"max_parallel": 0}})
    await (await person(user="bo")).do({"type": "job.put", "job": dataset})
    await enter(page, ana)
    await page.get_by_role("link", name="..", exact=True).click()
    for button, toast, shown in (
        ("Full reload", "Queued a full reload", "Parallel run limit reached"),
        ("Cancel all", "Canceling", "Canceled by ana"),
        ("Rerun", "Queued a rerun", "Parallel run limit reached"),
        ("Take over", "You now own", re.compile(r"Owner\s*ana")),
        ("Pause", "Paused", "Paused (inactive)"),
    ):
        await press(page, button)
        await toasted(page, toast)
        await expect(page.locator("main")).to_contain_text(shown)
    await expect(page.get_by_role("button", name="Resume")).to_be_focused()
    assert [run["full_refresh"] for run in (await ana.read("runs"))["items"]] == [True, True]

    await ana.do({"type": "agent.put", "agent": {"id": "default", "users": []}})
    await press(page, "Run")
    await expect(page.locator(".toast.bad")).to_contain_text("Not done")
    await press(page, "Remove")
    await press(page, "Yes, remove it")
    await toasted(page, "Removed")
    await expect(page.locator("main")).to_contain_text("No jobs yet")


async def test_markup_stays_text(site, person, page):
    ana = await person(org=await site.staffed_org(), user=MARKUP)
    sql = "select error('{}')".format(MARKUP.replace("'", "''"))
    await ana.do(
        {"type": "query.put", "query": {"id": "q", "sql": MARKUP}},
        {"type": "job.put", "job": {"id": "signal", "kind": "datagroup"}},
        {
            "type": "job.put",
            "job": {"id": "x", "kind": "query", "name": MARKUP, "sql": sql, "after_any": "signal"},
        },
    )
    await enter(page, ana, "/jobs/x")
    await ana.do({"type": "job.run", "job_id": "signal"})
    await expect(page.locator("#history .bad")).to_contain_text(MARKUP)
    await expect(page.locator("#planted")).to_have_count(0)

    (run,) = (await ana.read("runs", job_id="x"))["items"]
    for path in ("/jobs", "/jobs/x", "/runs", f"/runs/{run['run_id']}", "/queries", "/inbox"):
        await page.goto(path)
        await expect(page.locator("main")).to_contain_text(MARKUP)
        await expect(page.locator("#planted, main img")).to_have_count(0)
    await press(page, "Mark yours as read")
    await expect(page.locator("nav .count")).to_have_count(0)
    for path, field in (
        ("/jobs/x/edit", "#name"),
        ("/queries/q", "#sql"),
        (f"/jobs?search={MARKUP}", "#search"),
    ):
        await page.goto(path)
        await expect(page.locator(field)).to_have_value(MARKUP)


async def test_an_edit_changes_only_what_was_edited(person, page):
    ana = await person()
    fields = {"active": True, "name": "Two\nlines", "params": {"a": [1.5, None]}, "retries": 2}
    await ana.do(task("a", **fields), {"type": "job.pause", "job_id": "a"})
    await enter(page, ana, "/jobs/a/edit")
    await page.locator("#priority").fill("7")
    await ana.do(task("a", **fields | {"active": False, "retries": 5}))
    await press(page, "Save")
    await toasted(page, "Saved a.")
    expected = task("a", **fields | {"active": False, "retries": 5, "priority": 7})["job"]
    assert (await ana.read("jobs/a"))["definition"] == expected


async def test_the_agent_comes_from_the_saved_query_and_only_usable_ones_are_offered(person, page):
    ana = await person()
    await ana.do(
        {"type": "agent.put", "agent": {"id": "burst", "kind": "elastic", "users": ["ana"]}},
        {"type": "agent.put", "agent": {"id": "private", "users": ["bo"]}},
    )
    await enter(page, ana, "/new-query")
    await page.locator("#id").fill("sales")
    await page.locator("#sql").fill("select 1")
    await page.locator("#default_agent").select_option("burst")
    await press(page, "Create query")
    await page.get_by_role("link", name="Schedule").click()
    await expect(page.locator("#agent")).to_have_value("burst")
    await expect(page.locator("#agent option:not([value=''])")).to_have_text(
        ["burst — elastic, stopped", "default — offline"]
    )
    await page.locator("#query").select_option("")
    await expect(page.locator("#agent")).to_have_value("burst")
    await page.locator("#agent").select_option("default")
    await page.locator("#query").select_option("sales")
    await expect(page.locator("#agent")).to_have_value("burst")
    await page.locator("#agent").select_option("default")
    await page.locator("#id").fill("daily")
    await press(page, "Create job")
    await toasted(page, "Saved daily.")
    assert (await ana.read("jobs/daily"))["agent"] == "default"


async def test_the_keyboard_keeps_its_place_as_rows_come_and_go(person, page):
    ana = await person()
    await ana.do(task("b"), task("c"), task("d", cron="0 0 L * *") | {"legacy": True})
    await enter(page, ana)
    await expect(page.locator("#job-d span.bad")).to_have_text("Invalid schedule — never runs")
    for key in "jj":
        await page.keyboard.press(key)
    await ana.do(task("a"), {"type": "job.delete", "job_id": "b"})
    await expect(page.locator("tbody a")).to_have_text(["a", "c", "d"])
    await expect(page.locator("#job-c a")).to_be_focused()
    for key in "gr":
        await page.keyboard.press(key)
    await page.wait_for_url("**/runs")
    await page.keyboard.press("/")
    await expect(page.locator("#search")).to_be_focused()

    await ana.revoke()
    await expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


async def test_the_quality_chart_and_the_forecast(site, person, page):
    ana = await person(org=await site.staffed_org())
    check = {"id": "check", "kind": "quality", "sql": "select null::int as a", "back_runs": 2}
    rules = {"rules": [{"type": "not_null", "column": "a"}]}
    await ana.do({"type": "job.put", "job": check | rules}, task("hourly", cron="@hourly"))
    await enter(page, ana, "/jobs/check")
    await expect(page.locator("#profile figure rect.failed")).to_have_count(3)
    await page.locator("#history tbody a").first.click()
    await expect(page.locator("#rules")).to_contain_text("Failed")

    await page.goto("/queue")
    await expect(page.locator("#forecast")).to_contain_text("hourly")
    assert await page.locator("#forecast .lane rect").count() >= 23
