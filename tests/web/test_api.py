import json
import re
from contextlib import AsyncExitStack

import httpx
import jsonschema
import pytest

from ontick.events.schemas import documents
from ontick.infra.postgres import pool
from ontick.services.web import limits
from ontick.services.web.app import make_app
from ontick.services.web.backend import Backend
from support.stack import until
from support.web import task


async def test_a_command_gets_its_result_once(site, person):
    ana = await person(org=await site.staffed_org())
    await ana.do(task("export"))
    command = {"type": "job.run", "job_id": "export", "command_id": "one", "meta": {"n": 1}}
    first, again = await ana.do(command), await ana.do(command)
    assert first == again and first["meta"] == {"n": 1}
    assert (await ana.send(command | {"meta": 2})).status_code == 409

    async def ended():
        return (await ana.read(f"runs/{first['run_ids'][0]}"))["finished_at"]

    await until(ended)
    (run,) = (await ana.read("jobs/export/history"))["items"]
    steps = (await ana.read(f"runs/{run['run_id']}/transitions"))["items"]
    assert [step["status"] for step in steps][-2:] == ["running", "succeeded"]
    assert (await ana.read("jobs/export/why"))["cause"] == "blank"
    jsonschema.validate(first, documents()["records/result.json"])
    jsonschema.validate(run, documents()["records/run-status.json"])


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (json.dumps(task("a", cron="0 0 30 2 *")), 422, "matches no date"),
        (json.dumps(task("a", retrys=1)), 422, "did you mean 'retries'"),
        (json.dumps(task("a", name="\0")), 422, "NUL"),
        ('{"type": "job.rn"}', 422, "did you mean 'job.run'"),
        ('{"type": ["job.run"]}', 422, "is unknown"),
        ('{"type": "job.run", "job_id": "absent"}', 404, "absent"),
        ('\ufeff{"type": "job.run", "job_id": "absent"}', 404, "absent"),
        ('{"type": "org.put", "command_id": 7}', 422, "command_id"),
        ("", 422, "one JSON object"),
        ("[]", 422, "one JSON object"),
        (b'{"type": "\xff"}', 422, "UTF-8"),
        ('{"type": "org.put", "meta": ' + "[" * 40 + "]" * 40 + "}", 413, "32 levels"),
        ('{"meta": ' + "[" * 100_000, 413, "32 levels"),
        (json.dumps(task("a", name="x" * 300_000)), 413, "256 KiB"),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_a_bad_command_is_told_why(person, body, status, words):
    ana = await person()
    response = await ana.http.post(f"{ana.api}/commands", content=body, headers=ana.bearer)
    assert (response.status_code, response.json()["ok"]) == (status, False)
    assert words in response.json()["message"]


async def test_a_chunked_body_is_limited_too(person):
    async def chunks():
        for _ in range(20):
            yield b" " * 65536

    ana = await (await person()).sign_in()
    for path in (f"{ana.api}/commands", "/sign-in", "/new-job"):
        assert (await ana.http.post(path, content=chunks(), headers=ana.bearer)).status_code == 413


async def test_pages_neither_repeat_nor_drop_rows_as_more_arrive(person):
    ana = await person()
    signal = {"type": "job.put", "job": {"id": "signal", "kind": "datagroup"}}
    run = {"type": "job.run", "job_id": "signal"}
    await ana.do(signal, *(task(name) for name in "abcd"), *[run] * 5)
    for name, key in (("jobs", "job_id"), ("runs", "run_id"), ("command-results", "command_id")):
        whole = [row[key] for row in (await ana.read(name))["items"]]
        seen, cursor = [], ""
        while cursor is not None:
            page = await ana.read(name, limit=2, cursor=cursor)
            seen, cursor = seen + [row[key] for row in page["items"]], page["next"]
            await ana.do(run)
        assert seen == whole and len(whole) >= 5


async def test_the_queue_is_paged_in_line_order(person):
    ana = await person()
    await ana.do({"type": "org.put", "settings": {"max_parallel": 0}})
    for name, priority in zip("abcde", (0, 5, 0, 9, 5), strict=True):
        await ana.do(task(name, metered=True, priority=priority, run_on_create=True))
    first = await ana.read("queue", limit=3)
    rest = await ana.read("queue", cursor=first["next"])
    assert [run["job_id"] for run in first["items"] + rest["items"]] == [*"dbeac"]


async def test_filters(person):
    ana = await person()
    await ana.do(
        task("a", name="100% Énergie"),
        task("b", active=False),
        task("c", cron="0 0 L * *") | {"legacy": True},
        {"type": "job.put", "job": {"id": "d", "kind": "dataset", "sql": "drop table x"}},
    )

    async def ids(**filters):
        return "".join(job["job_id"] for job in (await ana.read("jobs", **filters))["items"])

    assert [await ids(search=text) for text in ("%", "NERGIE", "' or 1=1 --")] == ["a", "a", ""]
    assert [await ids(state=state) for state in ("paused", "invalid", "failing")] == ["b", "cd", ""]
    assert await ids(kind="dataset") == "d"


@pytest.mark.parametrize(
    ("path", "field"),
    [
        ("jobs?limit=1001", "limit"),
        ("jobs?knd=task", "knd"),
        ("jobs?cursor=%FF", "cursor"),
        ("runs?cursor=kaFh", "cursor"),
        ("runs?status=done", "status"),
        ("runs?since=yesterday", "since"),
        ("jobs/a/why?at=9999-12-31", "at"),
        ("forecast?hours=100000", "hours"),
        ("jobs/%00", None),
    ],
)
async def test_a_bad_parameter_is_named(person, path, field):
    response = await (await person()).get(path)
    assert (response.status_code, response.json()["field"]) == (422, field)


async def test_the_cron_preview_is_in_the_orgs_zone(person):
    ana = await person()
    await ana.do({"type": "org.put", "settings": {"timezone": "Asia/Kolkata"}})
    assert await ana.read("cron", expression="0 3 * * sun", after="2026-10-31", count=1) == {
        "valid": True,
        "words": "On Sunday at 03:00 UTC",
        "error": None,
        "next": ["2026-11-01T03:00:00Z"],
        "next_text": ["Sun 1 Nov, 08:30 IST (03:00 UTC)"],
    }
    assert "seconds" in (await ana.read("cron", expression="* * * * * *"))["error"]


def test_the_rate_limit_allows_a_burst_and_then_a_steady_rate(monkeypatch):
    now, limit = 1000.0, limits.RateLimit()
    monkeypatch.setattr(limits, "monotonic", lambda: now)

    def allowed(token_id):
        for count in range(10_000):
            try:
                limit.spend(token_id)
            except limits.Problem:
                return count

    assert allowed("a") == pytest.approx(limits.BURST_REQUESTS, abs=1)
    now += 1
    assert allowed("a") == pytest.approx(limits.REQUESTS_PER_SECOND, abs=1)
    assert allowed("b") == pytest.approx(limits.BURST_REQUESTS, abs=1)


async def test_too_many_requests_get_429_and_other_tokens_go_on(site, person, monkeypatch):
    """In this process, with the limit's clock stopped: a slow machine would never reach it."""
    ana, bo = await person(), await person()
    monkeypatch.setattr(limits, "monotonic", lambda: 0.0)
    settings = site.stack.settings
    async with pool(settings) as connections:
        app = make_app(Backend(settings, None, connections, None))
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=site.url) as http:
            for _ in range(limits.BURST_REQUESTS + 1):
                response = await http.get("/api/v1/me", headers=ana.bearer)
            assert (response.status_code, response.headers["retry-after"]) == (429, "1")
            assert "50 requests a second" in response.text
            assert (await http.get("/api/v1/me", headers=bo.bearer)).status_code == 200


async def test_streams_are_limited_and_a_closed_one_frees_its_place(person):
    ana = await person()

    async def opened(streams):
        stream = ana.http.stream("GET", f"{ana.api}/run-statuses", headers=ana.bearer)
        return (await streams.enter_async_context(stream)).status_code == 200

    async with AsyncExitStack() as streams:
        found = [await opened(streams) for _ in range(limits.STREAMS_PER_TOKEN + 1)]
    assert found == [True] * limits.STREAMS_PER_TOKEN + [False]
    async with AsyncExitStack() as streams:
        await until(lambda: opened(streams))


async def test_the_openapi_document_is_whole(person):
    response = await (await person()).http.get("/openapi.json")
    named = set(re.findall(r'"\$ref":"#/components/schemas/([^"]+)"', response.text))
    assert (
        {"Command", "PutJob", "Result"} <= named <= response.json()["components"]["schemas"].keys()
    )
    assert "default-src 'none'" in response.headers["content-security-policy"]
