"""A scripted model on loopback, which speaks Chat Completions and Responses and notes when it was spoken to.

Both clocks are `time.perf_counter()`, read at the same place for every contestant. `Exchange.arrived` is read once
the last byte of a request's body is in, and `Exchange.replied` just before the last write of a reply. Scripts run
and replies are encoded between the two, so the gap from one reply to the next request holds only the contestant's
work, one write, and the reading of a request into a buffer that is already there.
"""

import itertools
import json
import socketserver
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
NOT_FOUND = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"
DELTA_SIZE, DELTAS_PER_SECOND = 4, 2000

serial = itertools.count()


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Json


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    paced: bool = False
    """Sent in small deltas at a steady rate, and not in one write."""


Script = Callable[[bytes], Reply]
DONE = Reply("All done.")


def in_turn(replies: Iterable[Reply]) -> Script:
    """Gives each reply once, and then the final answer."""
    remaining = iter(replies)
    return lambda _: next(remaining, DONE)


@dataclass
class Exchange:
    arrived: float
    replied: float = 0


@dataclass
class Record:
    """What the model saw while it followed one script."""

    script: Script
    began: float = field(default_factory=time.perf_counter)
    exchanges: list[Exchange] = field(default_factory=list)
    last_body: bytes = b""

    def first_request(self) -> float:
        return self.exchanges[0].arrived - self.began

    def gaps(self) -> list[float]:
        """From each reply to the next request."""
        return [after.arrived - before.replied for before, after in itertools.pairwise(self.exchanges)]

    def results(self, containing: str) -> int:
        """How many tool results in the last request have that text."""
        body = json.loads(self.last_body)
        results = [each["content"] for each in body.get("messages", []) if each["role"] == "tool"]
        results += [each["output"] for each in body.get("input", []) if each.get("type") == "function_call_output"]
        return sum(containing in str(result) for result in results)


class Model(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 2048

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"
        self.record = Record(in_turn([]))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def follow(self, script: Script) -> Record:
        self.record = Record(script)
        return self.record


class Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    server: Model

    def handle(self) -> None:
        buffer = bytearray()
        try:
            while request := self.rfile.readline().split():
                length = self.read_length()
                if length > len(buffer):
                    buffer = bytearray(length)
                body = memoryview(buffer)[:length]
                if self.rfile.readinto(body) < length:
                    return
                exchange = Exchange(time.perf_counter())
                if request[0] != b"POST":
                    self.wfile.write(NOT_FOUND)
                    continue
                record = self.server.record
                record.exchanges.append(exchange)
                record.last_body = own = bytes(body)
                # A conversation grows, so room for the next request is made while no clock runs.
                if len(buffer) < length * 1.25:
                    buffer = bytearray(length * 3 // 2)
                self.answer(record.script(own), responses if request[1].endswith(b"/responses") else chat, exchange)
        except ConnectionError:
            pass

    def read_length(self) -> int:
        length = 0
        while line := self.rfile.readline().strip().lower():
            name, _, value = line.partition(b":")
            if name == b"content-length":
                length = int(value)
            elif name in (b"transfer-encoding", b"content-encoding"):
                raise NotImplementedError(f"a request with {line.decode()}")
        return length

    def answer(self, reply: Reply, encode: Callable[[Reply], Iterator[str]], exchange: Exchange) -> None:
        writes = [b"%x\r\n%b\r\n" % (len(event), event.encode("ascii")) for event in encode(reply)]
        writes = [HEAD, *writes, b"0\r\n\r\n"]
        *early, last = writes if reply.paced else [b"".join(writes)]
        began = time.perf_counter()
        for number, data in enumerate(early):
            time.sleep(max(0, began + number / DELTAS_PER_SECOND - time.perf_counter()))
            self.wfile.write(data)
        exchange.replied = time.perf_counter()
        self.wfile.write(last)


def chat(reply: Reply) -> Iterator[str]:
    def chunk(delta: Json, finish: str | None = None) -> str:
        return f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta, 'finish_reason': finish}]})}\n\n"

    size = DELTA_SIZE if reply.paced else max(len(reply.text), 1)
    for at in range(0, len(reply.text), size):
        yield chunk({"content": reply.text[at : at + size]})
    for index, call in enumerate(reply.calls):
        function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
        yield chunk(
            {"tool_calls": [{"index": index, "id": f"c{next(serial)}", "type": "function", "function": function}]}
        )
    yield chunk({}, "tool_calls" if reply.calls else "stop")
    yield "data: [DONE]\n\n"


def responses(reply: Reply) -> Iterator[str]:
    def event(kind: str, **fields: object) -> str:
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"

    text = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply.text}]}
    items: list[Json] = [text] if reply.text else []
    for call in reply.calls:
        arguments = json.dumps(call.arguments)
        items.append(
            {"type": "function_call", "call_id": f"c{next(serial)}", "name": call.tool, "arguments": arguments}
        )
    for item in items:
        yield event("response.output_item.done", item=item)
    yield event("response.completed", response={"id": f"r{next(serial)}"})
