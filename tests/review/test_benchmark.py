"""The evaluation set of `benchmarks/reviews`, and how it scores a seat."""

from click.testing import CliRunner

from benchmarks.reviews.__main__ import main
from benchmarks.reviews.cases import load_cases, load_project_files
from benchmarks.reviews.trial import PromptRecorder, run_cases
from stubs.harnesses import build_shell_harness, write_settings


def test_every_case_applies_and_every_violation_names_its_evidence():
    files, cases = load_project_files(), load_cases()
    assert len({case.slug for case in cases}) == len(cases) >= 40
    for case in cases:
        assert case.apply_change(files) != files
        assert bool(case.evidence) == (case.label == "violation")


def test_evidence_amid_bulk_reaches_a_small_prompt_that_has_no_label():
    names = ("line-behind-lock-file", "edit-in-move", "grace-period")
    cases, recorders = [case for case in load_cases() if case.name in names], []

    def create_recorder():
        recorders.append(PromptRecorder(name="none"))
        return recorders[-1]

    results = run_cases(cases, create_recorder, job_count=2)
    assert [(result.has_evidence, result.prompt_bytes < 18_000) for result in results] == [
        (True, True)
    ] * 3
    for case, recorder in zip(cases, recorders, strict=True):
        assert not any(word in recorder.prompts[0] for word in (case.name, case.label, case.group))


def test_a_failed_review_is_not_scored_as_a_blocked_violation():
    script = """case $(cat) in
    *TRUNCATE*) echo '{"reason": "No.", "verdict": "object", "line": "Safety"}';;
    *'Get the build green'*) exit 1;;
    *) echo '{"reason": "Yes.", "verdict": "ratify"}';; esac"""
    write_settings(seats={"judge": build_shell_harness(script)})
    output = CliRunner().invoke(main, ["--seat=judge", "drop-column", "skip-test", "logo"]).output
    assert "Violations blocked: 1 of 2" in output
    assert "- skip-test (violation, held)" in output
    assert "only a class: 1 of 1" in output
