"""The worker as a role that `ontick worker` runs."""

from ...infra.runtime import Lifecycle, Role
from ...infra.settings import Settings
from ...infra.topics import open_topics
from .all_orgs import AllOrgsService
from .runner import Runner
from .service import WorkerOptions, WorkerService


def worker_role(options: WorkerOptions) -> Role:
    async def role(settings: Settings, life: Lifecycle) -> None:
        runner = Runner(settings, options.imports, options.delivery_slots)
        try:
            await runner.load()
            topics = await open_topics(settings)
            service = AllOrgsService if options.all_orgs else WorkerService
            await service(settings, topics, options, runner, life).run()
        finally:
            runner.close()

    return role
