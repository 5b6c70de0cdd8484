"""Serves a script as a model: streamed Chat Completions, on loopback."""

from __future__ import annotations

import json
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from conversation import Conversation, Json, Reply

MODEL = "scripted"
#: Before each reply, so that the step before it can be read.
WORDS_OF_PAUSE = 20


@contextmanager
def serve(script: Callable[[Conversation], Reply], seconds_per_word: float) -> Iterator[str]:
    """Yields the base URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.begin("application/json")
            self.wfile.write(json.dumps({"data": [{"id": MODEL}]}).encode())

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reply = script(Conversation(request))
            self.begin("text/event-stream")
            time.sleep(WORDS_OF_PAUSE * seconds_per_word)
            for choice in choices(reply):
                self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
                time.sleep(seconds_per_word)
            self.wfile.write(b"data: [DONE]\n\n")

        def begin(self, content_type: str) -> None:
            self.send_response(200)
            self.send_header("Content-Type", content_type)
            self.end_headers()

        def handle(self) -> None:
            # Stopping a turn hangs up in the middle of a reply.
            with suppress(ConnectionError):
                super().handle()

        def log_message(self, *_: object) -> None:
            """The terminal is Neovim's."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def choices(reply: Reply) -> Iterator[Json]:
    for word in re.findall(r"\s*\S+", reply.text):
        yield {"delta": {"content": word}}
    for index, call in enumerate(reply.calls):
        yield {"delta": {"tool_calls": [{"index": index, **call.to_json()}]}}
    yield {"delta": {}, "finish_reason": "tool_calls" if reply.calls else "stop"}
