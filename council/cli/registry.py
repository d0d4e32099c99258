"""Every command, in the order of `council --help`.

Help and completion read this table and load no command. A row is the command's name, the module
of this package that defines it under that name, and its summary.
"""

# fmt: off
SECTIONS: dict[str, list[tuple[str, str, str]]] = {
    "Start": [
        ("demo", "demo", "Run a short demo with a real record, remote and hook"),
        ("init", "init", "Create a council in this repository"),
        ("completion", "completion", "Print a shell completion script"),
    ],
    "Read": [
        ("status", "reading", "Show open proposals, and what each waits for"),
        ("inbox", "reading", "List your pending tasks, with a command for each"),
        ("show", "reading", "Show a proposal or an entry, with its thread"),
        ("log", "reading", "List the latest entries"),
        ("search", "reading", "Search entries and transcripts"),
        ("disagreements", "reading", "List open objections and recent disagreements"),
        ("roster", "reading", "List the members, keys and classes"),
        ("charter", "reading", "Show the charter in force"),
        ("insights", "web", "Show statistics on dissent and reviews"),
        ("site", "web", "Build a static web site from the record"),
        ("serve", "web", "Serve the site, its JSON API and the decision cards"),
    ],
    "Intent": [
        ("distill", "distillations", "Record a summary of the human's intent"),
        ("accept", "distillations", "Accept a distillation"),
        ("escalate", "distillations", "Report that an escalation condition is met"),
        ("waive", "distillations", "Waive an answer to a distillation (overseer)"),
        ("observe", "distillations", "Record a note or a transcript"),
    ],
    "Disagree": [
        ("disagree", "disagreements", "Record a disagreement, which blocks nothing"),
        ("position", "disagreements", "State your own position in a disagreement"),
        ("concur", "distillations", "Agree with a disagreement, objection or observation"),
        ("settle", "disagreements", "Concede or retire a position, or mark it stale"),
    ],
    "Propose and merge": [
        ("propose", "proposals", "Propose a branch, a markdown file or a pull request"),
        ("revise", "proposals", "Record the branch's head as a new revision"),
        ("withdraw", "proposals", "Close your proposal"),
        ("classify", "proposals", "Add a class to a proposal"),
        ("link", "proposals", "Link a proposal to the distillation it implements"),
        ("ratify", "proposals", "Approve a revision, or stand aside"),
        ("gate", "merge", "Check whether a proposal may merge"),
        ("merge", "merge", "Check the gate, then merge"),
    ],
    "Object": [
        ("object", "objections", "Block a proposal, citing a line of the charter"),
        ("engage", "objections", "Answer an objection"),
        ("reconsider", "objections", "Withdraw, downgrade or confirm your objection"),
        ("decide", "objections", "Decide an objection or a disagreement (overseer)"),
        ("veto", "objections", "Stop a proposal permanently (overseer)"),
        ("release", "objections", "Remove the guard on a stopped change"),
    ],
    "Vote": [
        ("convene", "votes", "Start a vote on a proposal or a question"),
        ("vote", "votes", "Cast a sealed ballot, or a rebuttal"),
        ("reveal", "votes", "Reveal your sealed ballot"),
        ("close", "votes", "End an overdue phase, and count the vote"),
        ("schedule", "votes", "Add, list or remove scheduled votes"),
        ("outcome", "votes", "Record how a decision turned out (overseer)"),
        ("amend", "votes", "Propose a new charter"),
    ],
    "Members": [
        ("key", "members", "Create, add, rotate or revoke a key"),
        ("member", "members", "Add, remove or describe a member"),
        ("promote", "votes", "Propose making a member a seat"),
        ("demote", "votes", "Propose making a seat an observer"),
        ("expel", "votes", "Propose removing a seat or an observer"),
    ],
    "Agents": [
        ("attend", "votes", "Run a seat's model on its pending tasks"),
        ("notify", "votes", "Send the overseers their new inbox items"),
        ("consult", "agents", "Ask a panel of models for advice"),
        ("mcp", "agents", "Run the MCP server for one member"),
        ("agents", "agents", "Set up Claude Code, Codex and Gemini CLI"),
    ],
    "The record and its host": [
        ("doctor", "forge", "Check the installation, and print each fix"),
        ("github", "forge", "Set up and run the gate on GitHub, Gitea or Forgejo"),
        ("sync", "maintenance", "Fetch the record, and send your unsent entries"),
        ("verify", "maintenance", "Check every signature, rule and view"),
        ("repair", "maintenance", "Repair a breach or a rewritten record (overseer)"),
        ("publish", "merge", "Copy the record's pages to the default branch"),
        ("audit", "merge", "List commits that landed without passing the gate"),
        ("acknowledge", "merge", "Acknowledge an audit finding (overseer)"),
        ("hook", "maintenance", "Enforce the gate in a bare repository"),
        ("workflows", "maintenance", "Update the record branch's workflow (overseer)"),
        ("upgrade", "maintenance", "Upgrade the record's format (overseer)"),
    ],
}
# fmt: on

COMMANDS = {name: (module, summary) for rows in SECTIONS.values() for name, module, summary in rows}
