# Wakes the gate. A pull request or a push runs its own copy of this file, so it is given no
# permissions and decides nothing. Keep it the same on the default branch and on `council`.
name: Council signal

# The gate skips its check on this title: for a tag, which is only audited; for a merge, whose push
# is checked; and for an edit of the title or the description.
run-name: >-
  ${{ (
  github.ref_type == 'tag' ||
  (github.event.action == 'closed' && github.event.pull_request.merged) ||
  ((github.event.changes.title || github.event.changes.body) && !github.event.changes.base)
  ) && 'No verdict changes' || 'Council signal' }}

on:
  push:
    branches: ["council", "main"]
    tags: ["**"]
  pull_request:
    # `edited` covers a change of target; `closed` frees a head that two pull requests shared.
    types: [opened, reopened, synchronize, edited, closed, ready_for_review]
  pull_request_review:
    types: [submitted, dismissed]
  merge_group:

permissions: {}

jobs:
  signal:
    name: Wake the gate
    # On GitHub, a skipped job is not billed, and its run still triggers the gate. Gitea runs it.
    if: endsWith(github.api_url, '/api/v1')
    runs-on: ubuntu-latest
    timeout-minutes: 1
    steps:
      - run: echo "The gate runs next, from the default branch."
