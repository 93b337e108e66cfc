import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Nothing inside can reach a network, and everything inside ends with the scenario.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]


@pytest.mark.parametrize("scenario", ["local", "two_nodes"])
def test_on_ray(scenario, npz, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("Ray is only ever tested in a network namespace, and none can be made here")
    script = Path(__file__).with_name("ray_scenarios.py")
    command = [*ISOLATED, sys.executable, script, scenario, npz, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert "scenario passed" in done.stdout, done.stderr[-3000:]
