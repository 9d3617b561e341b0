"""Pipelines, reruns and the deletion of an org, through the API and the console."""

from support.stack import until
from support.web import task


async def test_a_pipeline_is_run_explained_rerun_and_backfilled(site, person):
    ana = await (await person(org=await site.staffed_org())).sign_in()

    async def ended(run_id):
        async def probe():
            run = await ana.read(f"runs/{run_id}")
            return run["finished_at"] and run

        return await until(probe)

    async def steps_of(run_id, **params):
        await ended(run_id)
        page = await ana.read(f"runs/{run_id}/steps", **params)
        return [(step["job_id"], step["status"]) for step in page["items"]]

    pipeline = {"id": "nightly", "kind": "pipeline", "steps": ["load", "check", "mail"]}
    await ana.do(
        task("load"),
        task("check", handler="absent", needs="load"),
        task("mail", needs=["check"]),
        task("both", after_all=["load", "mail"]),
        {"type": "job.put", "job": pipeline},
    )
    command = {"type": "job.run", "job_id": "nightly", "run_date": "2026-01-05"}
    first = (await ana.do(command))["run_ids"][0]
    assert await steps_of(first) == [
        ("load", "succeeded"),
        ("check", "failed"),
        ("mail", "skipped"),
    ]
    assert await steps_of(first, status="failed") == [("check", "failed")]
    (mail,) = (await ana.read("runs", pipeline_run_id=first, job_id="mail"))["items"]
    why = await ana.read(f"runs/{mail['run_id']}/why")
    assert why["cause"] == "upstream_failed" and "The step check" in " ".join(why["details"])

    assert f'id="run-{mail["run_id"]}"' in (await ana.get(f"/runs/{first}")).text
    assert "After all of load, mail" in (await ana.get("/jobs")).text
    pages = ["/runs?trigger=step", f"/runs/{mail['run_id']}", "/queue", "/inbox", "/jobs/mail"]
    pages += ["/jobs/both", "/jobs/nightly", "/jobs/nightly/edit", "/new-job?kind=pipeline"]
    assert [page for page in pages if (await ana.get(page)).status_code != 200] == []

    await ana.do(task("check", needs="load"))
    again = {"type": "job.run", "rerun_of": first, "steps": ["check", "mail"]}
    second = (await ana.do(again))["run_ids"][0]
    assert await steps_of(second) == [("check", "succeeded"), ("mail", "succeeded")]
    await ana.post("/actions", action="rerun", target=first, back="/jobs")

    async def reruns():
        runs = (await ana.read("runs", job_id="nightly"))["items"]
        return len(runs) == 3 and [(run["rerun_of"], run["run_date"]) for run in runs[:2]]

    assert await until(reruns) == [(first, "2026-01-05T00:00:00Z")] * 2
    assert (await ana.send(again | {"job_id": "load"})).status_code == 422
    assert (await ana.send(again | {"rerun_of": "absent"})).status_code == 404
    for path in ("runs/absent/why", "runs/absent/steps"):
        assert (await ana.get(path)).status_code == 404

    days = {"from": "2026-01-01", "to": "2026-01-02", "parallel": 2}
    backfill = await ana.do({"type": "job.backfill", "job_id": "load"} | days)
    assert [(await ended(run_id))["status"] for run_id in backfill["run_ids"]] == ["succeeded"] * 2


async def test_only_an_admin_deletes_an_org_and_its_tokens_end_with_it(person):
    admin, editor, other = await person(), await person("editor"), await person(org="bystander")
    await admin.do(task("old"))
    assert (await editor.send({"type": "org.delete"})).status_code == 403
    deleted = await admin.send({"type": "org.delete", "org": other.org})
    assert (deleted.status_code, deleted.json()["org"]) == (200, admin.org)
    statuses = [(await each.get("jobs")).status_code for each in (admin, editor, other)]
    assert statuses == [401, 401, 200]
    successor = await person()
    await successor.do(task("new"))
    assert [job["job_id"] for job in (await successor.read("jobs"))["items"]] == ["new"]
