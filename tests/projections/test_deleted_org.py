"""`org.delete` leaves nothing of the org in any view, and nothing to a later org of its name."""

from datetime import UTC, datetime, timedelta

import pytest

from ontick.services.web import sessions, tokens
from support.projections import Story, dump, random_story


@pytest.mark.parametrize("one_batch", [False, True])
async def test_every_view_forgets_the_org_and_keeps_the_others(db, one_batch):
    story = random_story(2, steps=40)
    story.put("kept", org="acme", cron="@hourly")
    story.put("busy")
    story.do("job.run", job_id="busy")
    if not one_batch:
        await db.take(story)
    story.do("org.delete", org="default")
    await db.take(story)
    views = await dump(db.reader)
    assert [view for view, rows in views.items() if '"org": "default"' in "".join(rows)] == []
    assert len(views["jobs"]) == len(views["orgs"]) == 1
    assert (await db.why(story, "busy")).cause == "no_such_job"

    story.put("busy", actor="cy")
    (job,) = await db.rows(story, "select * from ontick.jobs where org = 'default'")
    assert (job["owner"], job["last_status"]) == ("cy", None)
    assert await db.reader.fetch("select from ontick.runs where org = 'default'") == []


async def test_its_tokens_end_and_a_later_orgs_survive_a_rebuild(db):
    async def token(org):
        return (await tokens.make_token(db.reader, org=org, user="ana", role="admin"))[1]

    async def alive(*secrets):
        return [bool(await sessions.token_of_secret(db.reader, each)) for each in secrets]

    old, other = await token("default"), await token("acme")
    await db.reader.execute("update ontick_auth.tokens set created_at = now() - interval '1 day'")
    story = Story(datetime.now(UTC) - timedelta(hours=1))
    story.put()
    story.do("org.delete", org="default")
    await db.take(story)
    new = await token("default")
    assert await alive(old, other, new) == [False, True, True]
    await db.writer.execute("drop schema ontick, ontick_data cascade")
    await db.start()
    await db.take(story)
    assert await alive(old, other, new) == [False, True, True]
