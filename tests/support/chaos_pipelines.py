"""The auditor's checks of pipelines and `after_all`, made without the core's own counts."""

from collections import defaultdict

from ontick.events import events as e


def ancestors(org, job_id):
    found, todo = set(), [job_id]
    while todo:
        if job := org.jobs.get(todo.pop()):
            policy = job.policy
            named = {*policy.after_any, *policy.after_all, *policy.needs, policy.built_on}
            todo += named - found
            found |= named
    return found


class PipelineAuditor:
    def __init__(self):
        # By a pipeline's run: its steps in order, each with all the steps that come before it.
        self.plans = {}
        self.created = defaultdict(list)
        # By a pipeline's run and a step's job: whether the step did its work.
        self.ended = {}

    def judge(self, org, event, run):
        """Call it with the state from before the event."""
        pipeline_id = run and run.record.pipeline_run_id
        match event:
            case e.RunStarted() if run.record.kind == "pipeline":
                steps = run.steps or org.job_of(run).policy.steps
                self.plans[event.run_id] = {
                    step: ancestors(org, step) & set(steps) for step in steps
                }
            case e.RunCreated(trigger="step"):
                self.created[event.pipeline_run_id].append(event.job_id)
                record = org.runs[event.pipeline_run_id].record
                for name in ("run_date", "run_date_end", "full_refresh", "run_as"):
                    assert getattr(event, name) == getattr(record, name)
            case e.RunAdmitted() if pipeline_id:
                assert all(self._before(run)), "a step started before what it needs"
            case e.RunEnded() if pipeline_id:
                if event.error_code == "upstream_failed":
                    assert False in self._before(run), "a step was skipped for no failure"
                assert not event.covers, "a step covered an occurrence"
                done = event.status == "succeeded" or event.duplicate_of is not None
                self.ended[pipeline_id, run.record.job_id] = done
            case e.RunEnded() if event.run_id in self.plans:
                steps = list(self.plans[event.run_id])
                assert self.created[event.run_id] == steps, "not one run for each step, in order"
                all_done = all([self.ended[event.run_id, step] for step in steps])  # noqa: C419
                assert (event.status == "succeeded") == all_done
            case e.RunCreated(trigger="backfill", awaits_turn=False) | e.RunJoined():
                self._judge_turn(org, event, run)
            case e.OccurrenceSkipped(run_id=str()):
                assert run.record.trigger != "step", "a step absorbed an occurrence"
            case e.Notified(notification=note):
                assert not any(note.run_id == each.record.run_id for each in _steps(org))
            case e.AfterAllFired():
                job = org.jobs[event.job_id]
                assert set(job.after_all_succeeded) == set(job.policy.after_all)

    def _before(self, step):
        pipeline_id = step.record.pipeline_run_id
        earlier = self.plans[pipeline_id][step.record.job_id]
        return [self.ended.get((pipeline_id, job_id)) for job_id in earlier]

    def _judge_turn(self, org, event, run):
        job_id, parallel = (
            (run.record.job_id, run.parallel) if run else (event.job_id, event.parallel)
        )
        if run is None or run.record.trigger != "step":
            serial = org.backlogs[job_id].serial.values() if job_id in org.backlogs else ()
            assert sum(not each.awaits_turn for each in serial) < parallel, "too many at once"

    def check_settled(self, org):
        for step in _steps(org):
            before = self._before(step)
            assert False not in before, "a step outlived the failure of one that it needs"
            assert step.awaits_turn == (None in before), "a ready step was not let go"
            assert not step.awaits_turn or step.record.wait_reason == "upstream"
        under_way = {step.record.pipeline_run_id for step in _steps(org)}
        for run_id, run in org.runs.items():
            if run.record.kind == "pipeline" and run.record.status != "pending":
                assert run_id in under_way, "a pipeline outlived its steps"


def _steps(org):
    return [run for run in org.runs.values() if run.record.trigger == "step"]
