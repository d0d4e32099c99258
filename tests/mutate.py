"""Mutation testing: change each condition of the gate's rules, and expect a test to fail.

Each mutant runs in a forked process, against only the tests in which its condition takes a value
that the mutation changes. The test that killed it last time runs first, and then the fastest.
"""

import argparse
import importlib
import json
import os
import pkgutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from council.protocol import gate
from tests.support.mutants import ModuleSource

MODULES = [
    *(f"gate.{module.name}" for module in pkgutil.iter_modules(gate.__path__)),
    *("adoption", "attachments", "classes", "guards", "reviews", "status", "tally"),
]
# These tests use no git. The others are profiled and run only for the mutants that survive these.
IN_MEMORY_TESTS = "tests/protocol/rules"
TESTS = [
    "tests/protocol",
    "tests/enforcement",
    "tests/runner/test_reviews.py",
    "tests/runner/test_unusual_entries.py",
    "tests/services/test_motions.py",
    "tests/services/test_proposals.py",
]
# A hook runs in another process, which would not have the mutant. The secret tests are slow.
TEST_FILTER = "not hook and not test_secrets"
RESULTS_PATH = Path(".pytest_cache/mutants.json")
HANG_SECONDS = 30
"""A test that takes this much longer than it did unmutated counts as failed."""


class MutationRunner:
    """A pytest plugin that runs `mutants`. `killers` maps a mutant's id to a test's id, or None."""

    def __init__(self, mutants, killers, time_limit):
        self.mutants, self.killers, self.time_limit = mutants, killers, time_limit
        self.past_killers = dict(killers)
        self.sources = {mutant.source for mutant in mutants}
        self.tests_by_probe, self.durations = defaultdict(set), {}
        self.skipped_counts, self.is_complete = Counter(), False

    def pytest_runtestloop(self, session):
        if session.testsfailed or not session.items:
            print("The tests could not be collected. Run pytest to see why.")
            return True
        remaining = self.mutants
        for is_in_memory in (True, False):
            items = [
                item
                for item in session.items
                if item.nodeid.startswith(IN_MEMORY_TESTS) == is_in_memory
            ]
            if remaining and not self.profile_tests(session, items):
                return True
            for mutant in remaining:
                self.killers[mutant.id] = self.find_killer(session, mutant, items)
            remaining = [mutant for mutant in remaining if not self.killers[mutant.id]]
        self.is_complete = True
        return True

    def profile_tests(self, session, items):
        """Record the duration and probe values of each test. Return whether all of them passed."""
        probe_values = set()

        def record_value(probe_id, value):
            probe_values.add((probe_id, bool(value)))
            return value

        for source in self.sources:
            source.install_probes(record_value)
        for item in items:
            probe_values.clear()
            for source in self.sources:
                source.clear_caches()
            start_time = time.monotonic()
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
            self.durations[item] = time.monotonic() - start_time
            if session.testsfailed:
                print(item.nodeid, "fails with no mutant.")
                return False
            for probe_value in probe_values:
                self.tests_by_probe[probe_value].add(item)
        for source in self.sources:
            source.install_code()
        return True

    def select_tests(self, mutant, items):
        """Return the `items` that could kill `mutant` within the time limit, in running order."""
        reaching = set().union(
            *(self.tests_by_probe[id(mutant.probe), value] for value in mutant.truth_values)
        )
        own_killer = self.past_killers.get(mutant.id)
        function_name = mutant.id.partition(" ")[0]
        nearby_killers = {
            killer for key, killer in self.killers.items() if key.startswith(function_name)
        }
        ordered = sorted(
            reaching.intersection(items),
            key=lambda item: (
                item.nodeid != own_killer,
                item.nodeid not in nearby_killers,
                self.durations[item],
            ),
        )
        selected, total_seconds = [], 0
        for item in ordered:
            if total_seconds < self.time_limit:
                selected.append(item)
                total_seconds += self.durations[item]
        self.skipped_counts[mutant] += len(ordered) - len(selected)
        return selected

    def find_killer(self, session, mutant, items):
        """Return the id of the first of `items` that fails or hangs under `mutant`, or None."""
        if not (items := self.select_tests(mutant, items)):
            return None
        read_fd, write_fd = os.pipe()
        if not (child_pid := os.fork()):
            try:
                mutant.install_mutation()
                for item in items:
                    os.write(write_fd, b".")
                    signal.alarm(HANG_SECONDS + int(self.durations[item]))
                    item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
                    if session.testsfailed:
                        break
            except BaseException:
                sys.excepthook(*sys.exc_info())
                os._exit(2)
            os._exit(session.testsfailed and 1)
        os.close(write_fd)
        with os.fdopen(read_fd, "rb") as pipe:
            started_count = len(pipe.read())
        exit_code = os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
        if exit_code not in (0, 1, -signal.SIGALRM):
            raise RuntimeError(f"The process for {mutant.id} exited with status {exit_code}.")
        return items[started_count - 1].nodeid if exit_code else None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call):
        """Skip the formatting of tracebacks, which takes longer than an in-memory test."""
        if call.excinfo:
            call.excinfo.getrepr = lambda **_: call.excinfo.typename
        return (yield)

    def print_report(self):
        """Print each survivor and the counts per module. Return the number of survivors."""
        survivors = [mutant for mutant in self.mutants if not self.killers[mutant.id]]
        for mutant in survivors:
            skipped_count = self.skipped_counts[mutant]
            note = f" ({skipped_count} tests exceeded the time limit)" if skipped_count else ""
            print(f"Survived: {mutant.id}, line {mutant.old.lineno}{note}")
        survivor_counts = Counter(mutant.source.name for mutant in survivors)
        for name, count in Counter(mutant.source.name for mutant in self.mutants).items():
            print(f"{name}: {count - survivor_counts[name]} of {count}")
        print(f"Tests killed {len(self.mutants) - len(survivors)} of {len(self.mutants)} mutants.")
        return len(survivors)


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.mutate", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="MODULE[:LINE]", help="default: all modules")
    parser.add_argument("--survivors", action="store_true", help="skip mutants that were killed")
    parser.add_argument("--in-memory", action="store_true", help=f"run only {IN_MEMORY_TESTS}")
    parser.add_argument(
        "--time-limit",
        type=float,
        default=10,
        metavar="SECONDS",
        help="the test time for one mutant, in each of the two groups of tests (default: 10)",
    )
    arguments = parser.parse_args()
    for target in arguments.targets:
        if not list_module_names(target.partition(":")[0]):
            parser.error(f"Unknown module `{target}`. Use `gate` or one of: {', '.join(MODULES)}.")
    return arguments


def list_module_names(prefix):
    return [name for name in MODULES if prefix in (name, name.partition(".")[0])]


def list_mutants(targets):
    """Return the mutants of each `MODULE[:LINE]` in `targets`."""
    lines_by_name = defaultdict(set)
    for prefix, _, line in (target.partition(":") for target in targets):
        for name in list_module_names(prefix):
            lines_by_name[name].add(line)
    return [
        mutant
        for name, lines in lines_by_name.items()
        for mutant in ModuleSource(
            name, importlib.import_module(f"council.protocol.{name}")
        ).mutants
        if lines & {"", str(mutant.old.lineno)}
    ]


def main():
    arguments = parse_arguments()
    killers = json.loads(RESULTS_PATH.read_bytes()) if RESULTS_PATH.exists() else {}
    mutants = list_mutants(arguments.targets or MODULES)
    if arguments.survivors:
        mutants = [mutant for mutant in mutants if not killers.get(mutant.id)]
    runner = MutationRunner(mutants, killers, arguments.time_limit)
    tests = [IN_MEMORY_TESTS] if arguments.in_memory else TESTS
    with tempfile.TemporaryDirectory() as directory:
        options = ["-p", "no:terminal", "-p", "no:cacheprovider", "-s", "--basetemp", directory]
        options += [
            "-o",
            "tmp_path_retention_policy=none",
        ]  # Thousands of runs would fill the disk.
        pytest.main([*options, "-k", TEST_FILTER, *tests], plugins=[runner])
    RESULTS_PATH.parent.mkdir(exist_ok=True)
    RESULTS_PATH.write_text(json.dumps(killers, indent=1))
    if not runner.is_complete:
        return "The run did not finish."
    return bool(runner.print_report())


if __name__ == "__main__":
    sys.exit(main())
