import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real decision logs, which are not part of the project."""
    folder = os.environ.get("ITL_GYM_TEST_DATA")
    if not folder:
        pytest.skip("ITL_GYM_TEST_DATA is not set")
    return Path(folder).resolve()
