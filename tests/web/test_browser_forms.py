"""Forms and buttons in real Chromium: they do what was asked, once, and lose nothing typed."""

import json
from datetime import UTC, datetime, timedelta

from playwright.async_api import expect

from ontick.services.web.tokens import sign_in_link
from support.stack import until
from support.tls_proxy import tls_proxy
from support.web import MARKUP, enter, press, task, toasted

PHONE = {"width": 390, "height": 800}
HELD = {"type": "org.put", "settings": {"max_parallel": 0}}


def put(job_id, kind, **fields):
    return {"type": "job.put", "job": {"id": job_id, "kind": kind} | fields}


def query(**fields):
    return {"type": "query.put", "query": {"id": "q", "sql": "select 1"} | fields}


def agent(agent_id, users=None):
    return {"type": "agent.put", "agent": {"id": agent_id, "users": users}}


async def fill(page, **texts):
    for name, text in texts.items():
        await page.locator(f"#{name}").fill(text)


async def definition(person, job_id):
    return (await person.read(f"jobs/{job_id}"))["definition"]


async def commands_sent(person):
    return [each["type"] for each in (await person.read("command-results"))["items"]][::-1]


async def double_click(page, name):
    """Two clicks in one place, as far apart as a slow hand makes them."""
    button = page.get_by_role("button", name=name, exact=True).first
    await button.hover()
    await page.mouse.down()
    await page.mouse.up()
    await page.wait_for_timeout(250)
    await page.mouse.down()
    await page.mouse.up()


async def test_a_save_changes_nothing_else(person, page):
    ana = await person()
    params = {"steps": {"extract": 1, "transform": 2, "load": 3}, "big": 1e20}
    await ana.do(
        *(task("a", params=params), agent("east"), query(), put("b", "query", query="q")),
        *(query(default_agent="east"), task("c", cron="0 0 L * *") | {"legacy": True}),
    )
    await enter(page, ana, "/jobs/a/edit")
    await fill(page, name="A")
    await press(page, "Save")
    await toasted(page, "Saved a.")
    await press(page, "Pause")
    await toasted(page, "Paused a.")
    assert json.dumps((await definition(ana, "a"))["params"]) == json.dumps(params)

    await page.goto("/jobs/b/edit")
    await expect(page.locator("#agent-note")).to_contain_text("default is now east")
    await press(page, "Save")
    await toasted(page, "Nothing was changed in b.")
    assert "agent" not in await definition(ana, "b")
    await page.goto("/jobs/b/edit")
    await fill(page, name="B")
    await press(page, "Save")
    await toasted(page, "Saved b.")
    assert (await ana.read("jobs/b"))["agent"] == "default"

    await page.goto("/jobs/c/edit")
    await fill(page, name="C")
    await press(page, "Save")
    await toasted(page, "Saved c.")
    assert (await ana.read("jobs/c"))["next_run_at"] is None


async def test_two_people_edit_one_saved_query(person, page):
    ana = await person()
    await ana.do(agent("east"), query())
    await enter(page, ana, "/queries/q")
    await page.locator("#default_agent").select_option("east")
    await ana.do(query(sql="select 2"))
    await press(page, "Save")
    await toasted(page, "Saved q.")
    saved = await ana.read("queries/q")
    assert (saved["sql"], saved["default_agent"]) == ("select 2", "east")

    await page.locator(".toast a").click()
    await fill(page, sql="select 3")
    await ana.do(query(sql=MARKUP))
    # A restored draft still knows what it was written over.
    await page.reload()
    await expect(page.locator("#sql")).to_have_value("select 3")
    await press(page, "Save")
    await expect(page.get_by_role("alert")).to_contain_text(MARKUP)
    await press(page, "Save")
    await toasted(page, "Saved q.")
    assert (await ana.read("queries/q"))["sql"] == "select 3"


async def test_someone_barred_from_an_agent_is_told_so_and_moves_nothing(person, page):
    ana, bo = await person(), await person("editor", user="bo")
    await ana.do(agent("vault", ["ana"]), query(), put("a", "query", query="q", agent="vault"))
    await enter(page, bo, "/jobs/a/edit")
    await expect(page.locator("#agent")).to_have_value("vault")
    await expect(page.locator("#barred")).to_contain_text("not among the users of vault")
    await fill(page, name="Mine")
    await press(page, "Save")
    await expect(page.get_by_role("alert")).to_contain_text("bo may not use the agent 'vault'")
    await page.goto("/queries/q")
    await fill(page, sql="select secret")
    await press(page, "Save")
    await expect(page.get_by_role("alert")).to_contain_text("where the job 'a' runs this query")


async def test_one_gesture_is_one_action(person, page):
    ana = await person()
    runs = [{"type": "job.run", "job_id": name} for name in "ab"]
    await ana.do(HELD, *(put(name, "dataset", sql="select 1") for name in "ab"), *runs)
    before = len(await commands_sent(ana))
    await enter(page, ana, "/queue")
    await expect(page.locator("#forecast")).not_to_contain_text("Working out")
    await double_click(page, "Cancel")
    await toasted(page, "Canceling a run of a.")
    await page.locator(".toast a").click()
    await expect(page.locator("main")).to_contain_text("Canceled")

    await page.goto("/jobs/a")
    for name, toast in (("Run", "Queued a run of a."), ("Pause", "Paused a.")):
        await double_click(page, name)
        await toasted(page, toast)
    await page.get_by_role("button", name="Resume").hover()
    for _ in range(2):
        await page.keyboard.press("Enter")
        await page.wait_for_timeout(250)
    await toasted(page, "Resumed a.")

    await page.goto("/new-job?kind=task")
    await fill(page, id="c", handler="noop")
    await double_click(page, "Create job")
    await toasted(page, "Saved c.")
    await ana.do({"type": "org.put"})
    expected = ["run.cancel", "job.run", "job.pause", "job.resume", "job.put", "org.put"]
    assert (await commands_sent(ana))[before:] == expected


async def test_a_button_that_has_just_moved_under_the_pointer_takes_no_click(person, page):
    ana = await person()
    runs = [{"type": "job.run", "job_id": name} for name in "ab"]
    await ana.do(HELD, *(put(name, "dataset", sql="select 1") for name in "ab"), *runs)
    await enter(page, ana, "/queue")
    await expect(page.locator("#forecast")).not_to_contain_text("Working out")
    await page.get_by_role("button", name="Cancel").first.hover()
    await ana.do({"type": "job.cancel", "job_id": "a"})
    await page.wait_for_function("() => document.documentElement.matches('.settling')")
    await expect(page.locator("#waiting tbody tr")).to_have_count(1)


async def test_typed_work_outlasts_the_kind_back_and_the_session(site, person, page):
    ana = await person()
    await enter(page, ana)
    await page.get_by_role("link", name="New job").click()
    await page.wait_for_url("**/new-job")
    await fill(page, id="kept", sql=MARKUP)
    for kind in ("task", "dataset"):
        await page.locator(f"[href$={kind}]").click()
        await expect(page.locator(f"[href$={kind}][aria-current]")).to_be_focused()
    await page.go_back()
    await page.wait_for_url("**/jobs")
    await page.go_forward()
    await expect(page.locator(".restored")).to_be_visible()

    await page.context.set_offline(True)
    await press(page, "Create job")
    await expect(page.get_by_role("alert")).to_contain_text("did not answer")
    await page.context.set_offline(False)
    ended = "delete from ontick_auth.sessions where token_id = $1"
    await site.stack.sql(ended, ana.token.token_id)
    await press(page, "Create job")
    await expect(page.locator("#kept")).to_be_visible()
    await fill(page, token=ana.secret)
    await press(page, "Sign in")
    await press(page, "Create job")
    await toasted(page, "Saved kept.")
    assert await definition(ana, "kept") == {"id": "kept", "kind": "dataset", "sql": MARKUP}
    await page.go_back()
    await expect(page.get_by_role("heading", level=1)).to_be_visible()
    await page.goto("/new-job")
    await expect(page.locator("#id")).to_have_value("")


async def test_typed_work_outlasts_its_job(person, page):
    ana = await person()
    await ana.do(task("a", retries=2))
    await enter(page, ana, "/jobs/a/edit")
    await fill(page, name="Typed")
    await ana.do({"type": "job.delete", "job_id": "a"})
    await press(page, "Save")
    await expect(page.get_by_role("alert")).to_contain_text("was removed")
    await page.reload()
    await press(page, "Create job")
    await toasted(page, "Saved a.")
    assert await definition(ana, "a") == task("a", name="Typed", retries=2)["job"]


async def test_a_pipeline_by_keyboard_alone_on_a_phone(person, page):
    async def tab_to(selector):
        while not await page.locator(selector).evaluate("it => it === document.activeElement"):
            await page.keyboard.press("Tab")

    ana = await person()
    await ana.do(task("a"))
    await page.set_viewport_size(PHONE)
    await enter(page, ana, "/new-job")
    await tab_to("[href$=pipeline]")
    await page.keyboard.press("Enter")
    await expect(page.locator("[href$=pipeline][aria-current]")).to_be_focused()
    for selector, keys in (("#id", "p"), ("#steps", "a\nlater"), ("#after_any", "tpyo")):
        await tab_to(selector)
        await page.keyboard.type(keys)
    await expect(page.locator("#after_any-note")).to_have_text("There is no job 'tpyo'.")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_be_focused()
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    for key in ("Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator("#after_any")).to_be_focused()
    for key in ("Control+a", "Delete", "Control+Enter"):
        await page.keyboard.press(key)
    await toasted(page, "Saved p.")
    assert await definition(ana, "p") == {"id": "p", "kind": "pipeline", "steps": ["a", "later"]}


async def test_behind_a_tls_proxy(site, person, browser):
    ana = await person()
    async with (
        tls_proxy(site.url) as url,
        await browser.new_context(base_url=url, ignore_https_errors=True) as context,
    ):
        page, asked = await context.new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        await page.goto(sign_in_link(url, ana.secret))
        await page.wait_for_url(lambda now: "/sign-in" not in now)
        await page.goto("/new-job/?kind=task")
        await fill(page, id="a", handler="noop")
        await press(page, "Create job")
        await press(page, "Pause")
        await toasted(page, "Paused a.")
        assert [each["secure"] for each in await context.cookies()] == [True]
        await press(page, "Sign out")
        await page.wait_for_url("**/sign-in")
    assert all(each.startswith(url) for each in asked)


async def test_the_preview_says_what_the_scheduler_then_does(person):
    ana = await person("editor")

    async def preview(**job):
        response = await ana.http.post(f"{ana.api}/job-preview", headers=ana.bearer, json=job)
        return response.raise_for_status().json()

    just_now = (datetime.now(UTC) - timedelta(seconds=5)).replace(second=0, microsecond=0)
    job = task("a", cron=f"{just_now.minute} * * * *", missed="once")["job"]
    before = (await preview(**job))["schedules"]["cron"]
    assert [text.startswith("at once") for text in before["next_text"]] == [True, False, False]
    await ana.do({"type": "job.put", "job": job})

    async def runs():
        return (await ana.read("runs"))["items"]

    assert [run["scheduled_for"] for run in await until(runs)] == before["next"][:1]
    assert (await preview(**job))["schedules"]["cron"]["next"][:2] == before["next"][1:]

    for fields, note in (
        ({"kind": "model"}, "a draft"),
        ({"kind": "query", "active": False}, "not active"),
        ({"kind": "dataset", "built_on": "a"}, "no model 'a'"),
        ({"kind": "dataset", "sql": "drop table x"}, "It is invalid"),
    ):
        answer = await preview(cron="@daily", **fields)
        assert note in answer["note"] and answer["schedules"]["cron"]["next"] == []
    assert (await preview(timezone="Asia/Tokyo"))["mistakes"].keys() == {"timezone"}
    assert (await preview(cron=5, holidays="XX"))["mistakes"].keys() == {"cron", "holidays"}
    assert (await preview(needs=["a", "b"]))["unknown_jobs"] == {"needs": ["b"]}
