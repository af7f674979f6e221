"""Planted faults that a one-minute campaign finds.

Each fault gets a campaign on every pass, with two workers and an empty --out, until its first finding. It is cut off at
the CPU time that a minute on two cores holds, so that a busy machine shows in the seconds and not as misses. Kernel
faults are planted in the tests' simulated NPU. Arguments choose faults by a part of their name.
"""

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pytest
from _faults import FAULTS
from _table import print_table

from fxproof.corpus.outcomes import Blame, Setup
from fxproof.harness.campaign.controller import Campaign, local_gateways

SECONDS, WORKERS, MOST_MISSES = 60, 2, 1


def hunted(name: str, out: Path) -> Campaign:
    os.environ["PLANTED_FAULT"] = name
    setup = Setup("npu" if FAULTS[name].ops else "cpu", imports=("_faults",))
    campaign = Campaign(setup, out, seconds=20 * SECONDS)

    def stop_when_done() -> None:
        if campaign.findings or campaign.cpu_seconds > SECONDS * WORKERS:
            pytest.exit("done")

    campaign.run(local_gateways(setup, WORKERS), stop_when_done)
    if campaign.problem:
        raise SystemExit(campaign.problem)
    return campaign


def rows(names: list[str], tally: Counter[str]) -> Iterator[list[object]]:
    for name in names:
        with tempfile.TemporaryDirectory() as out:
            campaign = hunted(name, Path(out))
        fault, spent = FAULTS[name], [campaign.counts("total")["programs"], f"{campaign.cpu_seconds:.0f}"]
        if not campaign.findings:
            yield [fault.place, name, "MISSED", *spent, f"{campaign.elapsed:.0f}"]
            continue
        first = next(iter(campaign.findings.values()))
        if fault.ops:
            is_right = first.blame == Blame.KERNEL and first.culprits[0] in map(str, fault.ops)
        else:
            is_right = first.blame == Blame.MEANING
        tally.update(right=is_right, in_time=is_right and first.seconds <= SECONDS)
        blame = f"{'' if is_right else 'WRONGLY '}{first.blame} ({', '.join(first.culprits)})"
        yield [fault.place, name, blame, *spent, f"{first.seconds:.0f}"]


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/cases/simulated_npu"))  # workers inherit it
    chosen = [name for name in FAULTS if not sys.argv[1:] or any(part in name for part in sys.argv[1:])]
    found: Counter[str] = Counter()
    print_table(["in", "fault", "blame", "programs", "CPU seconds", "seconds"], rows(chosen, found))
    print(f"\n{found['right']} of {len(chosen)} found and blamed rightly; {found['in_time']} within {SECONDS} seconds")
    sys.exit(len(chosen) - found["right"] > MOST_MISSES)
