from rollbook.backend.system.reading.results import LINE

TRIAGE = """\
[START] task=easy env=triage model=small
[STEP] step=1 action=open('T-1') reward=0.25 done=false error=null
[STEP] step=2 action={"label": "billing"} reward=0.50 done=true error=no such queue
[END] success=true steps=2 score=0.900 rewards=0.25,0.50
"""

RECORDS = {"step-log": [[{LINE: line} for line in TRIAGE.splitlines()]]}
