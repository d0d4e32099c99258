"""A scenario whose remote is on a forge."""

from contextlib import contextmanager

from stubs.github_server import GitHubStubServer
from tests.support.gitea_server import GiteaRepository
from tests.support.scenario import Scenario, run_git

INSTALL_SOURCE = f"git+https://example.invalid/council@{'0' * 40}"


class HostedScenario(Scenario):
    """Runs the check whenever a member waits for the gate workflow, unless `is_workflow_paused`."""

    github: GitHubStubServer  # The fixture sets one of these two.
    gitea: GiteaRepository

    def __init__(self, root, remote, api_url, tokens, monkeypatch, **options):
        self.tokens, self._monkeypatch, self.is_workflow_paused = tokens, monkeypatch, False
        run_git(root, "config", "--global", "council.forge", api_url)
        monkeypatch.setenv("COUNCIL_TOKEN", tokens["builder"])
        super().__init__(root / "team", remote=remote, **options)
        with self.open_council(None, self.path) as reader:
            other_branches = reader.get_state().governed_branches[1:]
        for branch in other_branches:
            run_git(self.path, "push", "--quiet", "origin", f"main:refs/heads/{branch}")

    def open_council(self, name, path=None, **options):
        return super().open_council(name, path, progress=self._on_progress, **options)

    @contextmanager
    def use_token(self, token):
        """Set COUNCIL_TOKEN to the token of the role `token`, or else to `token` itself."""
        with self._monkeypatch.context() as patch:
            patch.setenv("COUNCIL_TOKEN", self.tokens.get(token, token))
            yield

    def set_up_forge(self, **options):
        with self.use_token("owner"):
            return self.owner.github_setup(**options)

    def run_check(self):
        """Run `github check` as the workflow does, and return its result."""
        with self.use_token("gate"), self.open_council(None) as workflow:
            return workflow.github_check()

    def check_states(self):
        """Run the check, and return the status state of each open pull request."""
        return [pull.state for pull in self.run_check().pulls]

    def _on_progress(self, label, done, total):
        if label.startswith("Waiting") and not self.is_workflow_paused:
            self.run_check()
