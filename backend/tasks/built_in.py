"""The task set that ships with Rollbook."""

from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.sources import HeldTasks
from rollbook.db.jsontext import digest, snapshot
from rollbook.db.library.tasks import TaskSet

SHOP = "shop"
SHOP_TOOLS = "rollbook.backend.envs.shop.tools"
SHOP_STEPS = 20


def shop_tasks() -> tuple[HeldTasks, TaskPlan]:
    from rollbook.backend.envs.shop.tasks import generate

    tasks = generate()
    task_set = TaskSet(digest(snapshot(tasks), size=16), SHOP, len(tasks))
    plan = TaskPlan(**task_set._asdict(), graders=["number"], tools=SHOP_TOOLS, max_steps=SHOP_STEPS)
    return HeldTasks(task_set, tasks), plan
