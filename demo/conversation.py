"""What the scripted model reads and writes, and their Chat Completions form."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

NOTICE = re.compile(r"<notice>\n(.*?)\n</notice>", re.DOTALL)


@dataclass(frozen=True)
class Call:
    #: Unique in a conversation. The story finds its place by the ids that have a result.
    id: str
    tool: str
    arguments: Json

    def to_json(self) -> Json:
        function = {"name": self.tool, "arguments": json.dumps(self.arguments)}
        return {"id": self.id, "type": "function", "function": function}


@dataclass(frozen=True)
class Reply:
    text: str
    calls: tuple[Call, ...] = ()


class Conversation:
    def __init__(self, request: Json) -> None:
        self.has_tools = bool(request.get("tools"))
        self.system = ""
        self.has_replied = False
        self.notices: list[str] = []
        #: By call id.
        self.results: dict[str, str] = {}
        #: What a person typed after the model's last reply, other than the opening message.
        self.remark = ""
        for message in request["messages"]:
            self._read(message)

    def _read(self, message: Json) -> None:
        role, text = message["role"], text_of(message)
        if role == "system":
            self.system = text
        elif role == "assistant":
            self.has_replied = True
            self.remark = ""
        elif role == "tool":
            self.results[message["tool_call_id"]] = text
        elif text.startswith("<notice>"):
            self.notices += NOTICE.findall(text)
        elif self.has_replied:
            self.remark = text.strip()

    def notice(self, beginning: str) -> str:
        """The latest notice that begins so, or an empty string."""
        return next((text for text in reversed(self.notices) if text.startswith(beginning)), "")


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
