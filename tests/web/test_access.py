"""Every route, with no token, with each role, and with another org's token."""

import asyncio
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from ontick.events.commands import COMMAND_TYPES
from ontick.services.web.app import CONSOLE_ROUTERS, make_app
from support.stack import until
from support.web import task

API = [
    (method.upper(), path)
    for path, methods in make_app(None).openapi()["paths"].items()
    for method in methods
]
CONSOLE = [
    (method, route.path)
    for router in CONSOLE_ROUTERS
    for route in router.routes
    for method in route.methods
    if route.path != "/sign-in"
]
EDITORS_PAGES = {"/new-job", "/jobs/{name}/edit", "/new-query"}
EDITORS_PAGES |= {"/jobs/{name}/run", "/jobs/{name}/backfill"}
SECRET = "classified"
LAST_WEEK = datetime.now(UTC).date() - timedelta(days=7)


async def furnish(owner):
    """One of everything, marked so that a leak can be seen. Gives the routes' parameters."""
    await owner.do(
        {"type": "agent.put", "agent": {"id": SECRET, "kind": "elastic"}},
        {"type": "query.put", "query": {"id": SECRET, "sql": "select 1"}},
        {"type": "job.put", "job": {"id": "signal", "kind": "datagroup"}},
        task(SECRET, after_any="signal"),
        {"type": "job.run", "job_id": "signal", "command_id": SECRET},
    )

    async def notified():
        return (await owner.read("notifications"))["items"]

    # With no worker, the run that the signal sets off fails.
    (note,) = await until(notified)
    names = dict.fromkeys(("job_id", "query_id", "name"), SECRET)
    return names | {"org": owner.org, "run_id": note["run_id"], "note": note["notification_id"]}


async def call(http, method, path, headers=None):
    """The response, with its body unless it is a stream."""
    options = {"json": {"type": "job.pause", "job_id": SECRET}} if method == "POST" else {}
    required = {"cron": {"expression": "@daily"}, "backfill-dates": {"from": str(LAST_WEEK)}}
    params = required.get(path.rpartition("/")[2])
    async with http.stream(method, path, headers=headers, params=params, **options) as response:
        if response.headers.get("content-type") != "text/event-stream":
            await response.aread()
        return response


async def test_no_token_gets_401_before_anything_else(site, person):
    owner, revoked = await person(), await (await person()).sign_in()
    names = await furnish(owner)
    await revoked.revoke()
    others = [("GET", "/api/v1/nothing"), ("DELETE", "/api/v1/me"), ("GET", "/api/v1/orgs/x/jobs")]
    bad = ("", "Bearer", "Bearer x", f"Basic {owner.secret}", f"Bearer {revoked.secret}")
    answers = set()
    for method, path in API + others:
        for header in bad:
            headers = {"Authorization": header} if header else {}
            response = await call(owner.http, method, path.format(**names), headers)
            answers.add((response.status_code, response.headers["www-authenticate"], response.text))
    assert [answer[:2] for answer in answers] == [(401, "Bearer")]
    assert (await owner.http.post(f"{owner.api}/commands", content=b"x" * 10**6)).status_code == 401

    for method, path in CONSOLE:
        for http in (owner.http, revoked.http):
            response = await call(http, method, path.format(**names))
            assert (response.status_code, "Sign in" in response.text) == (401, True), path


@pytest.mark.parametrize("role", ["viewer", "editor", "admin"])
async def test_each_role_on_every_route(person, role):
    names = await furnish(await person())
    caller = await (await person(role, user="bo")).sign_in()
    allowed = role != "viewer"
    for method, path in API:
        response = await call(caller.http, method, path.format(**names), caller.bearer)
        assert response.status_code == (200 if allowed or "/commands" not in path else 403), path
    for method, path in sorted(CONSOLE, key=lambda route: route[1] == "/sign-out"):
        if method == "GET":
            expected = 200 if allowed or path not in EDITORS_PAGES else 403
            response = await caller.get(path.format(**names))
        else:
            # The editors' forms are sent unfilled.
            done = 303 if path in ("/actions", "/sign-out", "/jobs/{name}/run") else 422
            expected = done if allowed or path == "/sign-out" else 403
            fields = {"action": "pause", "target": SECRET, "kind": "task"}
            response = await caller.post(path.format(**names), **fields)
        assert response.status_code == expected, (method, path)


async def test_another_orgs_token_sees_nothing(person):
    owner = await person()
    names = await furnish(owner)
    stranger = await (await person(org=f"{owner.org}-2")).sign_in()
    await stranger.do(task("own"))

    for method, path in API:
        real, absent, own = [
            await call(stranger.http, method, path.format(**names | {"org": org}), stranger.bearer)
            for org in (owner.org, "absent", stranger.org)
        ]
        if "{org}" in path:
            assert (real.status_code, real.text) == (403, absent.text), path
        if path.count("{") > 1 or path.endswith("/commands"):
            assert own.status_code == 404, path
        elif not path.endswith("run-statuses"):
            assert own.status_code == 200, path
            # Its own refused command names the job, in the results alone.
            assert SECRET not in own.text or path.endswith("command-results"), path
            for word in (f'"{owner.org}"', "partition", "offset", "ordinal"):
                assert word not in own.text, path

    for method, path in CONSOLE:
        if "{" in path:
            send = stranger.get if method == "GET" else stranger.post
            assert (await send(path.format(**names))).status_code == 404, path
        elif method == "GET":
            assert SECRET not in (await stranger.get(path)).text, path
    assert (await stranger.post("/actions", action="rerun", target=names["run_id"])).is_client_error

    # A command's id is its org's own, and so is a notification's.
    assert (await stranger.do({"type": "job.pause", "job_id": "own", "command_id": SECRET}))["ok"]
    await stranger.send({"type": "notification.read", "notification_id": names["note"]})
    await owner.do({"type": "org.put"})
    assert (await owner.read("notifications"))["items"][0]["read_at"] is None


@pytest.mark.parametrize("role", ["viewer", "editor", "admin"])
async def test_which_commands_each_role_may_send(person, role):
    caller = await person(role)
    machinery = {"worker.join", "worker.heartbeat", "worker.report", "clock.tick", "clock.reset"}
    everything = {*COMMAND_TYPES, *machinery}
    # Deleting the org ends the token, so it is tried last.
    in_order = sorted(everything, key="org.delete".__eq__)
    refused = {kind for kind in in_order if (await caller.send({"type": kind})).status_code == 403}
    assert (
        refused
        == {
            "viewer": everything,
            "editor": machinery | {"org.put", "org.delete", "agent.put", "agent.delete"},
            "admin": machinery,
        }[role]
    )


async def test_only_its_recipient_may_mark_a_notification(person):
    names = await furnish(await person(user="ana"))
    mark = {"type": "notification.read", "notification_id": names["note"]}
    for role in ("viewer", "editor", "admin"):
        bo = await (await person(role, user="bo")).sign_in()
        assert (await bo.send(mark)).status_code == 403
        assert (await bo.post("/actions", action="read", target=names["note"])).status_code == 403
    ana = await person("viewer", user="ana")
    await ana.do(mark)
    assert (await ana.read("notifications", unread=True))["items"] == []


async def test_the_token_sets_the_actor_and_the_org(site, person):
    editor = await person("editor", user="bo")
    result = await editor.do(task("mine") | {"org": "elsewhere", "actor": "admin"})
    assert (result["org"], result["actor"]) == (editor.org, "bo")
    assert (await editor.read("jobs/mine"))["owner"] == "bo"
    assert await site.stack.sql("select from ontick.orgs where org = 'elsewhere'") == []


async def test_a_stream_is_of_one_org_and_ends_with_its_token(person):
    watcher = await person()
    neighbour = await person(org=f"{watcher.org}.x")
    signal = {"type": "job.put", "job": {"id": "signal", "kind": "datagroup"}}
    url = f"{watcher.api}/run-statuses"
    async with watcher.http.stream("GET", url, headers=watcher.bearer) as response:
        lines = (line async for line in response.aiter_lines() if line.startswith("data: "))
        await neighbour.do(signal, {"type": "job.run", "job_id": "signal"})
        result = await watcher.do(signal, {"type": "job.run", "job_id": "signal"})
        seen = [await anext(lines)]
        await watcher.revoke()
        async with asyncio.timeout(60):
            seen += [line async for line in lines]
    assert all(f'"run_id":"{result["run_ids"][0]}"' in line for line in seen)


async def test_forms_need_the_sessions_own_csrf_token_and_origin(site, person):
    ana, other = await (await person()).sign_in(), await (await person()).sign_in()
    await ana.do(task(SECRET))
    form = {"action": "remove", "target": SECRET}
    for path in (path.format(name=SECRET) for method, path in CONSOLE if method == "POST"):
        for csrf in ("", "é", other.csrf):
            assert (await ana.post(path, csrf=csrf, **form)).status_code == 403
    for headers in ({"Sec-Fetch-Site": "same-site"}, {"Origin": "https://example.com"}):
        for path in ("/actions", "/sign-in"):
            data = form | {"csrf": ana.csrf, "token": ana.secret}
            assert (await ana.http.post(path, data=data, headers=headers)).status_code == 403
    assert (await ana.http.get(f"{ana.api}/jobs")).status_code == 401, "the API takes no cookie"
    assert (await ana.get(f"jobs/{SECRET}")).status_code == 200


async def test_a_session_ends_on_signing_out_and_on_expiry(site, person):
    ana, bo = await (await person()).sign_in(), await (await person()).sign_in()
    cookies = httpx.Cookies(ana.http.cookies)
    await ana.post("/sign-out")
    ana.http.cookies = cookies
    assert [(await each.get("/jobs")).status_code for each in (ana, bo)] == [401, 200]
    await site.stack.sql(
        "update ontick_auth.sessions set expires_at = now() where token_id = $1", bo.token.token_id
    )
    assert (await bo.get("/jobs")).status_code == 401


async def test_signing_in_leads_only_to_this_server_and_logs_no_secret(site, person):
    ana = await person()
    for back in ("//example.com", "/\\example.com", "https://example.com", "/\t/example.com"):
        response = await ana.http.post("/sign-in", data={"token": ana.secret, "back": back})
        assert response.headers["location"] == "/"
    response = await ana.http.post(
        "/sign-in", data={"token": ana.secret, "back": "/runs?kind=task"}
    )
    assert response.headers["location"] == "/runs?kind=task"
    cookie = response.headers["set-cookie"]
    assert "HttpOnly" in cookie and ana.secret not in cookie
    await ana.get(f"/sign-in?token={ana.secret}")
    await ana.get(f"jobs/{ana.secret}")
    assert "route=/sign-in" in site.web.log
    assert ana.secret[-64:] not in site.web.log
