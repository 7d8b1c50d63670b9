import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python(script, folder=ROOT, **environment):
    """What the script prints, in a fresh interpreter."""
    return subprocess.check_output(
        [sys.executable, "-c", script], cwd=folder, env=os.environ | environment, text=True
    )
