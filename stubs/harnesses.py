"""Agent harnesses with scripted answers, and the settings file that selects them."""

import json

from council.config_paths import get_council_home


def write_settings(home=None, **values):
    """Write `values` to `settings.yaml` in `home`, by default the council home."""
    home = home or get_council_home()
    home.mkdir(parents=True, exist_ok=True)
    (home / "settings.yaml").write_text(json.dumps(values))


def build_shell_harness(script, **options):
    """Return the settings of a harness that runs the shell `script`."""
    return {"command": ["sh", "-c", script], **options}


def build_scripted_harness(before="", **answer):
    """Return the settings of a harness that runs the script `before`, then prints `answer`."""
    if "response" not in answer:
        answer.setdefault("reason", "I have read it.")
    return {"command": ["sh", "-c", f'{before}\nprintf %s "$0"', json.dumps(answer)]}
