"""The task sets that ship with Rollbook."""

from collections.abc import Callable

from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.sources import HeldTasks
from rollbook.backend.tasks.users import SCRIPTED
from rollbook.db.jsontext import digest, snapshot
from rollbook.db.library.tasks import TaskSet

SHOP = "shop"
SHOP_TOOLS = "rollbook.backend.envs.shop.tools"
SHOP_STEPS = 20
DESK = "shop-desk"
DESK_TOOLS = "rollbook.backend.envs.shop.desk.tools"
DESK_STEPS = 40
OWN_TOOLS = (SHOP_TOOLS, DESK_TOOLS)


def shop_tasks() -> tuple[HeldTasks, TaskPlan]:
    from rollbook.backend.envs.shop.tasks import generate

    tasks = generate()
    task_set = TaskSet(digest(snapshot(tasks), size=16), SHOP, len(tasks))
    plan = TaskPlan(**task_set._asdict(), graders=["number"], tools=SHOP_TOOLS, max_steps=SHOP_STEPS)
    return HeldTasks(task_set, tasks), plan


def desk_tasks() -> tuple[HeldTasks, TaskPlan]:
    from rollbook.backend.envs.shop.desk.tasks import generate

    tasks = generate()
    task_set = TaskSet(digest(snapshot(tasks), size=16), DESK, len(tasks))
    plan = TaskPlan(
        **task_set._asdict(), graders=["state"], tools=DESK_TOOLS, user=SCRIPTED, max_steps=DESK_STEPS
    )
    return HeldTasks(task_set, tasks), plan


BUILT_IN: dict[str, Callable[[], tuple[HeldTasks, TaskPlan]]] = {SHOP: shop_tasks, DESK: desk_tasks}
