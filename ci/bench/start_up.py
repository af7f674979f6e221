"""Start-up time of the commands.

Wall-clock time from launch to exit, the median of several runs, beside a bare interpreter and `import torch`.
"""

import shlex
import statistics
import subprocess
import sys
import time
from pathlib import Path

from _table import print_table

RUNS = 5
COMMANDS = (
    "python -c pass",
    "python -c 'import torch'",
    "fxproof --help",
    "fxproof prove 'i//A//B == i//(A*B)' --assume 'A >= 1' --assume 'B >= 1'",
    "fxproof simplify 'i//A*A + i%A' --assume 'A >= 1'",
    "fxproof audit",
)


def seconds(command: str) -> float:
    program, *args = shlex.split(command)
    start = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name(program), *args], check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    medians = ((command, statistics.median(seconds(command) for _ in range(RUNS))) for command in COMMANDS)
    print_table(["command", "seconds"], ([f"`{command}`", f"{median:.2f}"] for command, median in medians))
