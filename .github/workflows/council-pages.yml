# Publishes the record as a site on GitHub Pages. It does nothing until you switch it on: in the
# repository's settings, set the source of Pages to GitHub Actions, and the variable COUNCIL_PAGES
# to true. A Pages site is public even where its repository is private, except on Enterprise Cloud.
name: Council pages

on: # zizmor: ignore[dangerous-triggers] no code, artifact or text of the signal's run is used
  workflow_run:
    workflows: [Council signal]
    types: [completed]
    branches: [council]
  workflow_dispatch:
    inputs:
      reset:
        description: Accept a record that lacks the head of the last deployment
        type: boolean
  schedule:
    - cron: "53 5 * * *" # Review windows end, and a forged commit may have sent no signal.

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

concurrency: council-pages

jobs:
  build:
    name: Build the site
    if: vars.COUNCIL_PAGES == 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read # the record, and the revisions for their diffs
      pages: read # the address of the deployed site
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

      # A fresh clone cannot tell that the record was cut short. The deployed site names its head.
      # Only a 404 means that there is none: a check that cannot be made must not look like a pass.
      - name: Download the last checkpoint
        if: ${{ !inputs.reset }}
        working-directory: ${{ runner.temp }}
        env:
          COUNCIL_TOKEN: ${{ github.token }}
        run: |
          download() {
            status=$(curl --silent --show-error --location --retry 3 --max-time 60 --write-out '%{http_code}' --output "$@")
            [[ $status == 200 || $status == 404 ]] || { echo "::error::$2 answered $status."; exit 1; }
          }
          download pages.json "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/pages" \
            --header @- <<<"Authorization: Bearer $COUNCIL_TOKEN"
          [[ $status == 200 ]] || exit 0
          # A private site needs a browser's session, so its checkpoint cannot be read.
          url=$(council/bin/python -I -c 'import json; site = json.load(open("pages.json")); print(site["html_url"] if site["public"] else "")')
          [[ -n $url ]] || { echo "::warning::The site is private, so it is not compared with the last build."; exit 0; }
          download checkpoint.json "${url%/}/checkpoint.json?run=$GITHUB_RUN_ID"
          if [[ $status == 200 ]]; then mkdir site && mv checkpoint.json site/; fi

      - name: Verify the record and draw it
        env:
          COUNCIL_TOKEN: ${{ github.token }}
        run: |
          # shellcheck disable=SC2016 # git expands the token, which so stays off the disk
          git clone --quiet "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$RUNNER_TEMP/clone" --config \
            credential.helper='!printf "username=x-access-token\npassword=%s\n" "$COUNCIL_TOKEN" #'
          cd "$RUNNER_TEMP/clone"
          "$RUNNER_TEMP/council/bin/council" site "$RUNNER_TEMP/site"

      - name: Hand it to Pages
        uses: actions/upload-pages-artifact@184611a949513b20f61dfa428290541c8711cfdf # v5.0.1
        with:
          path: ${{ runner.temp }}/site

  deploy:
    name: Deploy the site
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 15
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    permissions:
      pages: write # the deployment
      id-token: write # proves to Pages which run this is
    steps:
      - name: Deploy
        id: deploy
        uses: actions/deploy-pages@368f82528645a54fb793d4d04e342629a3f51346 # v5.0.1
