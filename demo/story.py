"""What the scripted model says.

A reply depends only on the conversation so far, so the story keeps its place through steering, stops and restarts.
"""

from __future__ import annotations

from dataclasses import dataclass

from conversation import Call, Conversation, Json, Reply

PASSED = "exited with code 0"
FIX = {"oldText": "return ordered[mid]", "newText": "return mean([ordered[~mid], ordered[mid]])"}
CHANGELOG = "# Changes\n\n- Fix `median` for an even number of values.\n- Add `mean`, `median` and `spread`.\n"
COMMIT_MESSAGE = "Fix the median of an even number of values\n\nIt took the upper middle value, not the mean of both."
BOARD_HINT = "`:AgentBoard` shows us all. There, `a` on a child lets you watch and steer it."
INVITATION = """## Your turn

1. `gd` or `:AgentReview` shows what changed: `dp` keeps a hunk, `do` reverts it, and `gq` closes.
2. `:AgentGit` opens the status: `s` on Unstaged stages all.
3. `cc` starts a commit, `ga` drafts its message, `:wq` ends it.
4. `:qa!` leaves, and removes all that the demo made."""


@dataclass(frozen=True)
class Child:
    name: str
    task: str
    job: str
    seconds: int

    @property
    def role(self) -> str:
        return f"You are the demo's {self.name}."

    @property
    def spec(self) -> Json:
        return {"name": self.name, "task": self.task, "systemPrompt": self.role}


CHILDREN = (
    Child("fuzzer", "Compare median with the standard library's.", "fuzz", 45),
    Child("timer", "Time median on a long list.", "bench", 50),
)


def reply(conversation: Conversation, ci_seconds: float) -> Reply:
    if not conversation.has_tools:
        wants_commit = "commit message" in conversation.system
        return Reply(COMMIT_MESSAGE if wants_commit else "A scripted demo was fixing `median` in stats.py.")
    for child in CHILDREN:
        if child.role in conversation.system:
            return as_child(child, conversation)
    step = as_parent(conversation, ci_seconds)
    if not conversation.remark:
        return step
    return Reply(f"{acknowledge(conversation.remark)}\n\n{step.text}", step.calls)


def acknowledge(remark: str) -> str:
    if remark.startswith(":"):
        return "That looks like a command for Neovim: press `Esc` first, then type it."
    return f"I read “{' '.join(remark.split())[:60]}”, but a script can only go on with its story."


def as_parent(conversation: Conversation, ci_seconds: float) -> Reply:
    results = conversation.results
    if "test" not in results:
        return Reply(
            "I am a **scripted model**, but all that I drive is real. First, the tests.",
            (
                Call("test", "bash", {"command": "python3 -m unittest", "name": "tests"}),
                Call("read", "read", {"path": "stats.py"}),
            ),
        )
    if "fix" not in results and PASSED not in results["test"]:
        return Reply(
            "With an even count, `median` must average the middle two.",
            (Call("fix", "edit", {"path": "stats.py", "edits": [FIX]}),),
        )
    if "ci" not in results:
        command = f"python3 slow.py ci {ci_seconds:g}"
        return Reply("", (Call("ci", "background_monitor", {"command": command, "name": "ci"}),))
    ci = ending(conversation, "ci")
    if not ci:
        return Reply("CI will wake me. You can keep talking: `i`, type, `Ctrl-S`.")
    if "children" not in results:
        verdict = "CI passed." if PASSED in ci else "CI did not pass, but the script goes on."
        return Reply(
            f"{verdict} Two children will check the fix.\n{BOARD_HINT}",
            (Call("children", "spawn_agents", {"agents": [child.spec for child in CHILDREN]}),),
        )
    for child in CHILDREN:
        # A message from the user sends the children to the background, from where they answer by notice.
        if f'Agent "{child.name}"' in results["children"] and not conversation.notice(f"### [{child.name}]"):
            return Reply(f"The {child.name} is still at work.\n`:AgentAttach {child.name}` lets you steer it.")
    # A change at the very end leaves something to review, however lately the user spoke.
    if "history" not in results:
        return Reply("Both have reported. Last, the changelog.", (Call("history", "read", {"path": "CHANGELOG.md"}),))
    if "changelog" not in results:
        return Reply("", (Call("changelog", "write", {"path": "CHANGELOG.md", "content": CHANGELOG}),))
    return Reply(INVITATION)


def as_child(child: Child, conversation: Conversation) -> Reply:
    results = conversation.results
    if child.job not in results:
        command = f"python3 slow.py {child.job} {child.seconds}"
        return Reply("", (Call(child.job, "background_monitor", {"command": command, "name": child.job}),))
    report = results.get("stop") or ending(conversation, child.job)
    if report:
        return Reply(f"My last reading: {report.splitlines()[-1]}")
    if "finish" in conversation.remark.lower():
        return Reply("Finishing early.", (Call("stop", "kill", {"id": child.job}),))
    offer = "Type anything to steer me, or `finish` to have me report now."
    if conversation.remark:
        return Reply(f"{acknowledge(conversation.remark)} {offer}")
    return Reply(f"This takes {child.seconds} seconds. {offer}")


def ending(conversation: Conversation, job: str) -> str:
    """How a job ended, or why it never started. Empty while it runs."""
    start = conversation.results[job]
    return conversation.notice(f'Job "{job}"') if start.startswith(f'Job "{job}"') else start
