"""Rebuilding a site from a fresh clone, over an earlier build, after tampering."""

import json
import re
import shutil
import sys

import pytest
from playwright.sync_api import expect
from ruamel.yaml import YAML

from council import Council
from council.forge.remote_config import ForgeConfig
from council.protocol.record_paths import get_entry_path
from tests.support import act
from tests.support.git_http_server import serve_repositories
from tests.support.record import expect_error, write_dangling_commit
from tests.support.scenario import Scenario, run_git
from tests.support.sites import read_files
from tests.web.conftest import isolate_session

ASSURANCE = re.compile(
    r"Record verified|checks out|holds it back|Nothing waits|>Clear<|\bgood\"", re.IGNORECASE
)
TAMPERINGS = (
    *("unsigned", "stray-change", "wrong-key", "merge-commit", "altered-view", "edited-entry"),
    *("cut-short", "diverged", "unsigned-genesis", "deleted", "other-council"),
)


def create_tampered_heads(team, other):
    """Return a head for each of `TAMPERINGS`. The earlier build was made at `team.built_head`."""
    observation = team.builder.observe("After the build.")
    repo, trees, base = team.builder.repo, team.builder.record.trees, team.built_head
    tree, blob = repo.get_tree_id(observation.commit), trees.write_blob(b"Other.\n")
    genesis = team.init_result

    def sign_changes(changes, parents=(base,), by="builder"):
        return write_dangling_commit(
            team, list(parents), trees.update_tree(tree, changes), by, True
        )

    team.skeptic.sync()
    run_git(repo.root, "fetch", "--quiet", other.path, "council")
    wrong_key = sign_changes({}, by="skeptic")
    run_git(team.skeptic.repo.root, "push", "--quiet", "origin", f"{wrong_key}:refs/test/wrong-key")
    run_git(repo.root, "fetch", "--quiet", "origin", "refs/test/wrong-key")
    return {
        "unsigned": write_dangling_commit(team, [base], tree),
        "stray-change": sign_changes({"charter.md": blob}),
        "wrong-key": wrong_key,
        "merge-commit": sign_changes({}, [base, genesis.commit]),
        "altered-view": sign_changes({"state/roster.md": blob}),
        "edited-entry": sign_changes({get_entry_path(0, genesis.id, "genesis"): blob}),
        "cut-short": team.proposal_head,
        "diverged": write_dangling_commit(
            team, [team.proposal_head], repo.get_tree_id(base), signed=True
        ),
        "unsigned-genesis": write_dangling_commit(team, [], repo.get_tree_id(genesis.commit)),
        "deleted": "",
        "other-council": other.init_result.commit,
    }


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    """A council with a clear proposal, its `site`, and `heads` to force its record to."""
    root = tmp_path_factory.mktemp("rebuild")
    with isolate_session(tmp_path_factory):
        team = Scenario(root / "team", remote=True, settings="window: 0s")
        team.proposal_head = team.propose("change").commit
        team.reviewer.ratify("change")  # An unread change would wait for the overseer.
        team.built_head = team.builder.observe("Before the build.").commit
        team.site = root / "site"
        team.builder.site(team.site)
        team.heads = create_tampered_heads(team, Scenario(root / "other"))
    yield team
    team.close_councils()


def rebuild_site(hosted, head, directory):
    """Force the record to `head`, and build `directory/site` from a fresh clone."""
    hosted.set_branch("council", head)
    shutil.rmtree(directory / "clone", ignore_errors=True)
    run_git(directory, "clone", "--quiet", hosted.remote, "clone")
    with Council.open(directory / "clone") as reader:
        return reader.site(directory / "site")


def assert_only_warnings(site):
    pages = {path: text.decode() for path, text in read_files(site).items() if ".html" in path}
    assert "index.html" in pages
    for path, text in pages.items():
        assert not ASSURANCE.findall(text), path
        assert re.search("failed verification|has a breach", text), path


def test_the_earlier_build_gives_the_assurances_that_a_rebuild_must_remove(hosted):
    matches = set(ASSURANCE.findall((hosted.site / "index.html").read_text()))
    assert matches >= {"Record verified", "checks out", "holds it back", "Nothing waits", ">Clear<"}


@pytest.mark.parametrize("tampering", TAMPERINGS)
def test_no_page_says_verified_or_clear_after_tampering(hosted, tampering, tmp_path, page):
    shutil.copytree(hosted.site, tmp_path / "site")
    assert not rebuild_site(hosted, hosted.heads[tampering], tmp_path).sound
    assert_only_warnings(tmp_path / "site")
    page.goto((tmp_path / "site/index.html").as_uri())
    expect(page.get_by_role("alert")).to_be_visible()


def test_an_altered_view_leaves_nothing_green(hosted, tmp_path, page):
    count_green = """() => [...document.querySelectorAll("body *")].filter((element) => {
        const [red, green, blue] = getComputedStyle(element).color.match(/[\\d.]+/g).map(Number);
        return green > red + 30 && green > blue + 30;
    }).length"""
    rebuild_site(hosted, hosted.heads["altered-view"], tmp_path)
    for path in ("index.html", "proposals.html", "proposals/change.html"):
        page.goto((hosted.site / path).as_uri())
        assert page.evaluate(count_green) > 0
        page.goto((tmp_path / "site" / path).as_uri())
        assert page.evaluate(count_green) == 0


def test_a_shorter_record_is_reported_by_every_rebuild_until_it_is_restored(hosted, tmp_path):
    shutil.copytree(hosted.site, tmp_path / "site")
    for _ in range(2):
        (problem,) = rebuild_site(hosted, hosted.heads["cut-short"], tmp_path).problems
        assert "It had 4 entries then, and has 2." in problem
    assert rebuild_site(hosted, hosted.built_head, tmp_path).sound


def test_a_restored_record_removes_the_failure_pages(hosted, tmp_path):
    assert not rebuild_site(hosted, "", tmp_path).sound
    assert rebuild_site(hosted, hosted.built_head, tmp_path).sound
    assert not (tmp_path / "site/404.html").exists()


def test_a_damaged_checkpoint_is_reported(hosted, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/checkpoint.json").write_text("<html>")
    assert "cannot be read" in rebuild_site(hosted, hosted.built_head, tmp_path).problems[0]


def test_a_repository_that_never_had_a_council_gets_no_site(tmp_path):
    run_git(tmp_path, "init", "--quiet", "project")
    with Council.open(tmp_path / "project") as reader, expect_error("no-council"):
        reader.site(tmp_path / "site")
    assert not (tmp_path / "site").exists()


@pytest.mark.parametrize("tampering", ["cut-short", "unsigned-genesis", "deleted"])
def test_the_pages_workflow_deploys_the_warning(hosted, tampering, tmp_path, monkeypatch):
    deployed, artifact = tmp_path / "pages", tmp_path / "artifact"
    shutil.copytree(hosted.site, deployed)
    hosted.set_branch("council", hosted.heads[tampering])
    shutil.copytree(hosted.remote, tmp_path / "acme/widgets.git")
    upload = ("path", f'cp -r "$INPUT" "{artifact}"')
    deploy = ("unused", f'rm -r "{deployed}" && mv "{artifact}" "{deployed}"')
    monkeypatch.setitem(act.ACTION_DOUBLES, "actions/upload-pages-artifact", upload)
    monkeypatch.setitem(act.ACTION_DOUBLES, "actions/deploy-pages", deploy)
    # The forge tests run the installation step. Here it links to this environment instead.
    yaml, workflow_path = YAML(), tmp_path / "workflow.yml"
    workflow = yaml.load(act.PAGES_WORKFLOW)
    (install,) = (s for s in workflow["jobs"]["build"]["steps"] if s["name"] == "Install Council")
    install["run"] = f'ln -s "{sys.prefix}" council'
    yaml.width = 1000
    yaml.dump(workflow, workflow_path)
    with serve_repositories(tmp_path) as host:
        api_file = tmp_path / "api/v3/repos/acme/widgets/pages"
        api_file.parent.mkdir(parents=True)
        api_file.write_text(json.dumps({"html_url": f"{host.url}/pages/", "public": True}))
        config = ForgeConfig(f"{host.url}/api/v3", "acme/widgets", "token")
        event, option = act.build_signal_event(), "--var=COUNCIL_PAGES=true"
        result = act.run_workflow(
            workflow_path.read_text(), config, event, option, python="preinstalled"
        )
    assert result.returncode == 0, result.stdout
    assert_only_warnings(deployed)
    checkpoint = json.loads((deployed / "checkpoint.json").read_text())
    assert checkpoint["head"] == hosted.built_head
