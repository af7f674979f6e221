"""Planted faults that a one-minute campaign finds.

Each fault gets a campaign on every pass, with an empty --out, until its first finding. It is cut off after a minute of
CPU time for each worker, so that a busy machine shows in the seconds and not as misses. Kernel faults are planted in
the tests' simulated NPU.
"""

import argparse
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

SECONDS, MOST_MISSES = 60, 1


def hunted(name: str, out: Path, workers: int) -> Campaign:
    os.environ["PLANTED_FAULT"] = name
    setup = Setup("npu" if FAULTS[name].ops else "cpu", imports=("_faults",))
    campaign = Campaign(setup, out, seconds=20 * SECONDS)

    def stop_when_done() -> None:
        if campaign.findings or campaign.cpu_seconds > SECONDS * workers:
            pytest.exit("done")

    campaign.run(local_gateways(setup, workers), stop_when_done)
    if any(found.is_saved_case for found in campaign.findings.values()):
        raise SystemExit("a case in corpus/saved fails, and would pass for the planted fault; fix that first")
    if campaign.problem:
        raise SystemExit(campaign.problem)
    return campaign


def rows(names: list[str], workers: int, tally: Counter[str]) -> Iterator[list[object]]:
    for name in names:
        with tempfile.TemporaryDirectory() as out:
            campaign = hunted(name, Path(out), workers)
        fault, spent = FAULTS[name], [campaign.counts("total")["programs"], f"{campaign.cpu_seconds:.0f}"]
        if not campaign.findings:
            yield [fault.place, name, "MISSED", *spent, f"{campaign.elapsed:.0f}"]
            continue
        first = next(iter(campaign.findings.values()))
        if fault.ops:
            is_right = first.blame == Blame.KERNEL and first.culprits[0] in map(str, fault.ops)
        else:
            is_right = first.blame == Blame.MEANING
        tally.update(right=int(is_right), in_time=int(is_right and first.seconds <= SECONDS))
        blame = f"{'' if is_right else 'WRONGLY '}{first.blame} ({', '.join(first.culprits)})"
        yield [fault.place, name, blame, *spent, f"{first.seconds:.0f}"]


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/cases/simulated_npu"))  # workers inherit it
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[""], metavar="FAULT", help="a part of its name; all by default")
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    chosen = [name for part in given.parts for name in FAULTS if part in name]
    found: Counter[str] = Counter()
    print_table(["in", "fault", "blame", "programs", "CPU seconds", "seconds"], rows(chosen, given.workers, found))
    print(f"\n{found['right']} of {len(chosen)} found and blamed rightly; {found['in_time']} within {SECONDS} seconds")
    sys.exit(len(chosen) - found["right"] > MOST_MISSES)
