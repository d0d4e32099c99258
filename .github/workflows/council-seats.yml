# Runs the seats: they review, vote, adopt pull requests and auto-merge. It runs from the default
# branch, the only one that can enter the environment with their keys, and runs nothing from a
# proposal. `council github setup --seats` creates that environment and sets the variable COUNCIL_SEATS.
name: Council seats

on: # zizmor: ignore[dangerous-triggers] no code, artifact or text of the signal's run is used
  workflow_run:
    workflows: [Council signal]
    types: [completed]
  workflow_dispatch:
  schedule:
    - cron: "7 */6 * * *" # Failed tasks and standing convenes have no event.

permissions: {}

env:
  # git+https://HOST/OWNER/REPO@COMMIT, or https://HOST/NAME.whl#sha256=HASH
  COUNCIL_SOURCE: ""
  # Git 3.0 defaults to reftable and SHA-256, which Council cannot read.
  GIT_DEFAULT_REF_FORMAT: files
  GIT_DEFAULT_HASH: sha1

defaults:
  run:
    shell: bash

jobs:
  # One job runs all seats, because each job is billed by the whole minute. A skipped job is free.
  attend:
    name: Run every seat
    if: >-
      vars.COUNCIL_SEATS == 'true' &&
      github.event.workflow_run.display_title != 'No verdict changes' && (
        github.event_name != 'workflow_run' ||
        github.event.workflow_run.event == 'pull_request' ||
        (github.event.workflow_run.event == 'push' && github.event.workflow_run.head_branch == 'council')
      )
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # One at a time, so that no review is paid for twice. A burst of events leaves one run waiting.
    concurrency: council-seats
    environment: council-seats
    permissions:
      contents: write # the seats' entries, the dispatch that starts the gate, and auto-merge
      pull-requests: write # the pull requests to adopt, and to add to a merge queue
      statuses: read # council/gate, before a merge
    steps:
      # setup-python has Linux builds for Ubuntu; another runner can provide python3.15 itself.
      - name: Detect Python 3.15
        id: python
        run: if python3.15 -I -c 'import ensurepip' 2>/dev/null; then echo found=true >>"$GITHUB_OUTPUT"; fi

      - name: Install Python 3.15
        if: steps.python.outputs.found != 'true'
        timeout-minutes: 5
        uses: actions/setup-python@6d4fd22b20465ccc0f7354476588e8df7c9ca0e0 # v7.1.0
        with:
          python-version: "3.15"

      # pip is the runner's, or else Python's bundled copy. All other packages are wheels whose
      # hashes are in the lock files of COUNCIL_SOURCE itself.
      - name: Install Council
        timeout-minutes: 5
        working-directory: ${{ runner.temp }}
        run: |
          fail() { echo "::error::$*"; exit 1; }
          pip_install() { "${pip[@]}" install --quiet --disable-pip-version-check --no-compile --no-deps "$@"; }
          install_locked() {
            [[ -f "$1" ]] || fail "COUNCIL_SOURCE has no lock file $1. Use a version of Council later than 0.1.0."
            pip_install --require-hashes --only-binary :all: --requirement "$1"
          }
          python3.15 -I -m venv --without-pip council
          pip=(python3.15 -I -m pip --python council/bin/python)
          if ! python3.15 -I -c 'import pip' 2>/dev/null; then
            council/bin/python -I -m ensurepip >/dev/null
            pip=(council/bin/python -I -m pip)
          fi
          if [[ "$COUNCIL_SOURCE" =~ ^git\+([a-z]+://[^/]*/[^@#]+)(@([^#]+))?$ ]]; then
            url=${BASH_REMATCH[1]} revision=${BASH_REMATCH[3]:-HEAD} package=./source
            git clone --quiet --bare -- "$url" source.git
            git --git-dir source.git cat-file -e "$revision^{commit}" 2>/dev/null ||
              git --git-dir source.git fetch --quiet -- origin "$revision"
            git --git-dir source.git worktree add --quiet --detach -- source "$revision^{commit}"
            install_locked source/council/locks/build.txt
          elif [[ "${COUNCIL_SOURCE%%#*}" == */*.whl ]]; then
            package=$COUNCIL_SOURCE
          else
            fail "Set COUNCIL_SOURCE in this workflow to git+https://HOST/OWNER/REPO@COMMIT or" \
              "https://HOST/NAME.whl#sha256=HASH, got '$COUNCIL_SOURCE'."
          fi
          pip_install --no-index --no-build-isolation -- "$package"
          install_locked council/lib/python3.15/site-packages/council/locks/runtime.txt

      # A step of its own, so that no harness inherits the archive in its environment.
      - name: Unpack the keys and settings
        env:
          ARCHIVE: ${{ secrets.COUNCIL_HOME_ARCHIVE }}
        run: |
          if [[ -z "$ARCHIVE" ]]; then
            echo "::error::Store the secret COUNCIL_HOME_ARCHIVE in the environment council-seats."
            exit 1
          fi
          mkdir --mode 700 "$RUNNER_TEMP/home"
          base64 --decode <<<"$ARCHIVE" | tar --extract --gzip --no-same-owner --directory "$RUNNER_TEMP/home"

      - name: Attend
        env:
          COUNCIL_HOME: ${{ runner.temp }}/home
          COUNCIL_TOKEN: ${{ github.token }}
          # What `key_env` in settings.yaml may name.
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
        run: |
          # shellcheck disable=SC2016 # git expands the token, which so stays off the disk
          git clone --quiet --no-checkout "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$RUNNER_TEMP/clone" --config \
            credential.helper='!printf "username=x-access-token\npassword=%s\n" "$COUNCIL_TOKEN" #'
          cd "$RUNNER_TEMP/clone"
          "$RUNNER_TEMP/council/bin/council" attend --all --once --stay

      - name: Delete the keys
        if: always()
        run: rm -rf "$RUNNER_TEMP/home"
