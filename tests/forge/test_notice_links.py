"""With no `public_url`, a notice links to the pull request."""

import json

from council.config_paths import get_council_home


def test_a_notice_links_to_the_pull_request(create_github_council, tmp_path):
    team = create_github_council(protect=False)
    url = team.propose("pay", class_="money").url
    command = ["sh", "-c", f'echo "$COUNCIL_LINK" > {tmp_path}/link']
    (get_council_home() / "settings.yaml").write_text(json.dumps({"notify": command}))
    team.builder.notify()
    assert url and (tmp_path / "link").read_text() == f"{url}\n"
