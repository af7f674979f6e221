import logging
import os

import pytest

# Set before torch loads, and inherited by child processes: xdist already runs one worker a core.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

import torch
from hypothesis import HealthCheck, settings

torch.set_num_threads(1)

# pytest gives a handler to each logger that does not propagate. With one here, torch prints every graph it compiles.
trace_log = logging.getLogger("torch.__trace")
trace_log.propagate = trace_log.disabled = True

settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=1000, derandomize=False)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
