"""Native Windows, simulated by `sys.platform` in a new interpreter, gets one error."""

import json
import subprocess
import sys

import pytest

MESSAGE = "Council supports Linux, macOS and WSL, but not native Windows."
ENTRY_POINTS = {
    "script": "from council.cli import main; sys.exit(main())",
    "module": "import runpy; runpy.run_module('council', run_name='__main__')",
}


def run_on_windows(code, directory, *arguments):
    command = [sys.executable, "-c", f"import sys; sys.platform = 'win32'\n{code}", *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_cli_prints_the_error_and_exits_with_status_2(entry_point, tmp_path):
    result = run_on_windows(ENTRY_POINTS[entry_point], tmp_path, "status")
    assert (result.returncode, result.stdout) == (2, "")
    error_line, next_line = result.stderr.splitlines()
    assert error_line == f"error: {MESSAGE}"
    assert next_line.startswith("Next: Install WSL")


def test_cli_prints_the_error_as_json(tmp_path):
    result = run_on_windows(ENTRY_POINTS["script"], tmp_path, "status", "--json")
    assert (result.returncode, result.stderr) == (2, "")
    error = json.loads(result.stdout)["error"]
    assert error.keys() == {"code", "message", "next"}
    assert (error["code"], error["message"]) == ("unsupported-platform", MESSAGE)


@pytest.mark.parametrize("name", ["Council", "consult"])
def test_python_api_raises_council_error_before_loading(name, tmp_path):
    code = f"""
from council import CouncilError
try:
    from council import {name}
except CouncilError as error:
    print(error.code, "council.api" in sys.modules)
"""
    result = run_on_windows(code, tmp_path)
    assert result.stdout == "unsupported-platform False\n", result.stderr
