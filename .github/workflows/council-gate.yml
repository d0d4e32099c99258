# Posts the `council/gate` status on every open pull request, auto-merges, audits what landed, and
# publishes the record once a day. It runs from the default branch, and runs nothing from a proposal.
name: Council gate

on: # zizmor: ignore[dangerous-triggers] no code, artifact or text of the signal's run is used
  workflow_run:
    workflows: [Council signal]
    types: [completed]
  repository_dispatch:
    types: [council]
  issue_comment:
    types: [created, edited, deleted]
  workflow_dispatch:
  schedule:
    # Conditions below name each of these lines.
    - cron: "23 * * * *" # Review windows end with no event to say so.
    - cron: "41 4 * * *" # Publishing.
    - cron: "47 7 * * *" # The daily check, and the overseers' digest.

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
  check:
    name: Check every pull request
    # A skipped job is free. The hourly check runs only where minutes are, or with COUNCIL_HOURLY.
    if: >-
      github.event.schedule != '41 4 * * *' &&
      (
        github.event.schedule != '23 * * * *' || vars.COUNCIL_HOURLY == 'true' ||
        !github.event.repository.private || contains(github.api_url, '/api/v')
      ) &&
      github.event.workflow_run.display_title != 'No verdict changes' &&
      !(
        github.event.workflow_run.head_branch == 'council' &&
        github.event.workflow_run.event == 'push' &&
        contains(github.event.workflow_run.head_commit.message, 'Council-Verdicts: unchanged')
      ) &&
      (
        github.event_name != 'issue_comment' ||
        (
          github.event.issue.pull_request && contains(github.event.comment.body, '/council ') &&
          !startsWith(github.event.comment.body, '<!-- council/')
        )
      )
    runs-on: ubuntu-latest
    timeout-minutes: 30
    # One at a time, so that an older verdict never overwrites a newer one.
    concurrency: council-gate
    environment: ${{ vars.COUNCIL_APP_ID && 'council-gate' || '' }}
    permissions:
      contents: write # the record, the proposals, an automatic merge and the sent notices
      pull-requests: write # the comments, and lifting a draft
      statuses: write # council/gate
    steps:
      - name: Act as the GitHub App, if there is one
        id: app
        if: vars.COUNCIL_APP_ID
        uses: actions/create-github-app-token@acaece7d8da19e4b5d04e168913c70a76932682e # v3.5.0
        with:
          client-id: ${{ vars.COUNCIL_APP_ID }}
          private-key: ${{ secrets.COUNCIL_APP_KEY }}
          permission-contents: write
          permission-pull-requests: write
          permission-statuses: write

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

      - name: Post the verdicts
        id: check
        timeout-minutes: 15
        env:
          COUNCIL_TOKEN: ${{ steps.app.outputs.token || secrets.COUNCIL_TOKEN || github.token }}
        run: |
          # shellcheck disable=SC2016 # git expands the token, which so stays off the disk
          git clone --quiet "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$RUNNER_TEMP/clone" --config \
            credential.helper='!printf "username=x-access-token\npassword=%s\n" "$COUNCIL_TOKEN" #'
          cd "$RUNNER_TEMP/clone"
          "$RUNNER_TEMP/council/bin/council" github check --auto-merge

      # Council does this itself when a check breaks. This step is for when it never got to run.
      - name: Leave nothing green
        if: always() && steps.check.outcome != 'success'
        env:
          COUNCIL_TOKEN: ${{ steps.app.outputs.token || secrets.COUNCIL_TOKEN || github.token }}
        shell: python3 -I {0}
        run: |
          import itertools, json, os, sys, urllib.request

          def call(path, body=None):
              url = "{GITHUB_API_URL}/repos/{GITHUB_REPOSITORY}/".format(**os.environ) + path
              request = urllib.request.Request(url, body and json.dumps(body).encode())
              request.add_header("Content-Type", "application/json")
              request.add_unredirected_header("Authorization", "token " + os.environ["COUNCIL_TOKEN"])
              return json.load(urllib.request.urlopen(request, timeout=30))

          heads, failed = set(), False
          for page in itertools.count(1):
              if not (pulls := call(f"pulls?state=open&per_page=100&page={page}")):
                  break
              heads |= {pull["head"]["sha"] for pull in pulls}
          if not os.environ["GITHUB_API_URL"].endswith("/api/v1"):  # Gitea has no merge queue.
              heads |= {ref["object"]["sha"] for ref in call("git/matching-refs/heads/gh-readonly-queue")}
          for head in heads:
              try:
                  for status in call(f"commits/{head}/status?per_page=100")["statuses"] or []:
                      green = status.get("state", status.get("status")) == "success"
                      if green and status["context"] == "council/gate":
                          why = "The check could not finish. See the Council gate workflow."
                          call(f"statuses/{head}", {"context": "council/gate", "state": "error", "description": why})
              except OSError as error:
                  print(head, error)
                  failed = True
          sys.exit(failed)

      - name: Tell the overseers
        if: ${{ !cancelled() && steps.check.outcome != 'skipped' }}
        timeout-minutes: 5
        env:
          COUNCIL_TOKEN: ${{ steps.app.outputs.token || secrets.COUNCIL_TOKEN || github.token }}
          COUNCIL_NOTIFY_URLS: ${{ secrets.COUNCIL_NOTIFY_URLS }}
          COUNCIL_PUBLIC_URL: ${{ vars.COUNCIL_PUBLIC_URL }}
          DIGEST: ${{ github.event.schedule == '47 7 * * *' && 'true' || '' }}
        run: |
          [[ -n "$COUNCIL_NOTIFY_URLS" ]] || exit 0
          cd "$RUNNER_TEMP/clone"
          "$RUNNER_TEMP/council/bin/council" notify --shared ${DIGEST:+--digest}

  # The audit is apart from the check, where the next entry's run would take its place in the queue.
  audit:
    name: Audit, and publish daily
    if: >-
      github.event.schedule == '41 4 * * *' ||
      (github.event.workflow_run.event == 'push' && github.event.workflow_run.head_branch != 'council')
    runs-on: ubuntu-latest
    timeout-minutes: 20
    concurrency: council-audit-${{ github.event_name }}
    environment: ${{ vars.COUNCIL_APP_ID && 'council-gate' || '' }}
    permissions:
      contents: write # the branch of the pull request, and its merge
      pull-requests: write # the pull request
      statuses: write # council/gate, on that pull request alone
    steps:
      - name: Act as the GitHub App, if there is one
        id: app
        if: vars.COUNCIL_APP_ID
        uses: actions/create-github-app-token@acaece7d8da19e4b5d04e168913c70a76932682e # v3.5.0
        with:
          client-id: ${{ vars.COUNCIL_APP_ID }}
          private-key: ${{ secrets.COUNCIL_APP_KEY }}
          permission-contents: write
          permission-pull-requests: write
          permission-statuses: write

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

      - name: Clone
        id: clone
        env:
          COUNCIL_TOKEN: ${{ steps.app.outputs.token || secrets.COUNCIL_TOKEN || github.token }}
        run: |
          # shellcheck disable=SC2016 # git expands the token, which so stays off the disk
          git clone --quiet "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$RUNNER_TEMP/clone" --config \
            credential.helper='!printf "username=x-access-token\npassword=%s\n" "$COUNCIL_TOKEN" #'

      # A pull request made with the workflow's own token wakes no workflow, so this checks its
      # pull request itself, with the same gate, and then merges it under the branch's rules.
      - name: Publish the record
        if: github.event.schedule == '41 4 * * *'
        env:
          COUNCIL_TOKEN: ${{ steps.app.outputs.token || secrets.COUNCIL_TOKEN || github.token }}
        working-directory: ${{ runner.temp }}/clone
        run: ../council/bin/council github publish

      # The forge lists pushes 100 to a request, so a whole audit would exhaust the rate limit.
      - name: Audit what landed
        if: ${{ !cancelled() && steps.clone.outcome == 'success' }}
        env:
          COUNCIL_TOKEN: ${{ steps.app.outputs.token || secrets.COUNCIL_TOKEN || github.token }}
        working-directory: ${{ runner.temp }}/clone
        run: ../council/bin/council audit --days ${{ github.event_name == 'schedule' && 7 || 1 }}
