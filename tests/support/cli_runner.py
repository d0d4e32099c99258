"""Runs the CLI in process, as the members of a `Scenario`."""

import json
import shlex

from click.testing import CliRunner

from council.cli import main


class CouncilShell:
    """Runs command lines in process, each in the clone of the member who acts."""

    def __init__(self, team):
        self.team = team

    def run_command(self, member, command_line, expected_status=0, stdin=None):
        """Return click's `Result`, after asserting the exit status. `member` may be None."""
        identity = ["--as", member] if member else []
        identity += ["--key", str(self.team.owner_key)] if member == "owner" else []
        arguments = [
            "-C",
            str(self.team.get_clone_path(member or "reader")),
            *shlex.split(command_line),
            *identity,
        ]
        result = CliRunner().invoke(main, arguments, input=stdin)
        assert result.exit_code == expected_status, result.output
        return result

    def get_stdout(self, member, command_line, expected_status=0, stdin=None):
        return self.run_command(member, command_line, expected_status, stdin).stdout

    def get_json(self, member, command_line, expected_status=0, stdin=None):
        return json.loads(self.get_stdout(member, f"{command_line} --json", expected_status, stdin))

    def write_entry(self, member, command_line):
        """Run a command that writes an entry, and return the entry's abbreviated id."""
        return self.get_json(member, command_line)["id"][:10]
