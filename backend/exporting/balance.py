"""`--balance`: easy tasks have the most wins, and would fill the file."""

import math
from collections import defaultdict
from statistics import fmean

from rollbook.db.database import Database
from rollbook.db.statistics.grouping import by_task


def caps(db: Database, where: str) -> dict[str, int]:
    """For each environment, the mean count of episodes among those of its tasks that have fewer than the mean."""
    counts = defaultdict(list)
    for task in by_task(db, where):
        if usable := task.episodes - task.errors:
            counts[task.env].append(usable)
    found = {}
    for env, each in counts.items():
        mean = fmean(each)
        found[env] = math.ceil(fmean([count for count in each if count < mean] or each))
    return found
