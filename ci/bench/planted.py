"""Planted faults that a one-minute campaign finds.

Each fault gets a campaign on every pass, with an empty --out, until its first finding. It is cut off after a minute of
CPU time for each worker, so that a busy machine shows in the seconds and not as misses. A finding counts only if it
goes away with the fault. Kernel faults are planted in the tests' simulated NPU.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import pytest
from _faults import FAULTS, HELD_OUT, Fault
from _table import print_table

from fxproof.corpus.outcomes import Blame, Setup
from fxproof.corpus.reproducers import case_in
from fxproof.corpus.sandbox import Sandbox
from fxproof.harness.campaign.controller import Campaign, Found, local_gateways

SECONDS, MOST_MISSES = 60, 1
COLUMNS = ["in", "fault", "blame", "programs", "CPU seconds", "seconds"]


def hunted(setup: Setup, out: Path, workers: int, seed: int) -> Campaign:
    campaign = Campaign(setup, out, seconds=20 * SECONDS, seed=seed)

    def stop_when_done() -> None:
        if campaign.findings or campaign.cpu_seconds > SECONDS * workers:
            pytest.exit("done")

    campaign.run(local_gateways(setup, workers), stop_when_done)
    if campaign.problem:
        raise SystemExit(campaign.problem)
    return campaign


def require_fault_is_cause(found: Found, setup: Setup) -> None:
    source = found.path.read_text(encoding="utf-8")
    with Sandbox(setup, environment={"PLANTED_FAULT": ""}) as sandbox:
        if sandbox.check(case_in(source, found.path.name)).findings:
            raise SystemExit(f"{source}\nThis fails with no fault planted; fix that first.")


def is_blamed(fault: Fault, found: Found) -> bool:
    if fault.ops:
        return found.blame == Blame.KERNEL and found.culprits[0] in map(str, fault.ops)
    return found.blame == Blame.MEANING


def rows(faults: Mapping[str, Fault], workers: int, seed: int, tally: Counter[str]) -> Iterator[list[object]]:
    for name, fault in faults.items():
        os.environ["PLANTED_FAULT"] = name
        setup = Setup("npu" if fault.ops else "cpu", imports=("_faults",))
        with tempfile.TemporaryDirectory() as out:
            campaign = hunted(setup, Path(out), workers, seed)
            seconds, blame = campaign.elapsed, "MISSED"
            if first := next(iter(campaign.findings.values()), None):
                require_fault_is_cause(first, setup)
                seconds, is_right = first.seconds, is_blamed(fault, first)
                tally.update(right=int(is_right), in_time=int(is_right and seconds <= SECONDS))
                blame = f"{'' if is_right else 'WRONGLY '}{first.blame} ({', '.join(first.culprits)})"
                blame += ", by a saved case" if first.is_saved_case else ""
        spent = campaign.counts("total")["programs"], f"{campaign.cpu_seconds:.0f}", f"{seconds:.0f}"
        yield [fault.place, name, blame, *spent]


def misses(title: str, faults: Mapping[str, Fault], given: argparse.Namespace) -> int:
    """Prints the table of a group."""
    chosen = {name: fault for name, fault in faults.items() if any(part in name for part in given.parts)}
    tally: Counter[str] = Counter()
    if chosen:
        print_table(COLUMNS, rows(chosen, given.workers, given.seed, tally))
        in_time = f"{tally['in_time']} within {SECONDS} seconds"
        print(f"\n{title}: {tally['right']} of {len(chosen)} found and blamed rightly; {in_time}\n")
    return len(chosen) - tally["in_time"]


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/cases/simulated_npu"))  # workers inherit it
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[""], metavar="FAULT", help="a part of its name; all by default")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    missed = misses("Planted", FAULTS, arguments)
    misses("Held out", HELD_OUT, arguments)
    sys.exit(missed > MOST_MISSES)
