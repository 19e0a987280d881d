import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Whoever runs the tests may have a real database, endpoint and key in their shell.
for variable in (
    "ROLLBOOK_DB",
    "ROLLBOOK_TOKEN",
    "ROLLBOOK_ALLOWED_URLS",
    "OPENAI_BASE_URL",
    "OPENAI_API_KEY",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_API_KEY",
    "ROLLBOOK_ENV_URL",
    "ROLLBOOK_ENV_TOKEN",
):
    os.environ.pop(variable, None)

# Hugging Face's libraries would report each file that is loaded and each trainer that is made.
os.environ.update(HF_UPDATE_DOWNLOAD_COUNTS="0", HF_HUB_DISABLE_TELEMETRY="1")


@pytest.fixture
def samples():
    """The folder of real files from other tools, which is not part of the repository."""
    folder = os.environ.get("ROLLBOOK_SAMPLES")
    if not folder:
        pytest.skip("ROLLBOOK_SAMPLES does not name a folder of sample files")
    return Path(folder)


@pytest.fixture
def db(tmp_path):
    from rollbook.db.database import Database

    with Database(tmp_path / "rollbook.db") as database:
        yield database
