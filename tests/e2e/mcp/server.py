"""An MCP server that misbehaves on request. It appends each message that it gets to `~/NAME.log`.

Usage: server.py NAME [MODE...]

modern  speaks only 2026-07-28
fragile exits when it is asked to describe itself, as some older servers do
broken  exits at once, and names its arguments and $KEY
serial  answers one request at a time
mute    never answers
http    listens on a loopback port, which it prints, and wants an OAuth token that lasts for one call
tls     does so with the certificate in `~/own.pem`
"""

import json
import os
import ssl
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Queue
from urllib.parse import parse_qsl, urlsplit

NAME, *MODES = sys.argv[1:]
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
FORM = {
    "message": "Who is it for?",
    "requestedSchema": {
        "type": "object",
        "properties": {"age": {"type": "integer", "minimum": 1}, "size": {"type": "string", "enum": ["S", "L"]}},
        "required": ["age", "size"],
    },
}
READ_ONLY = ["echo", "pid", "env", "picture", "flood", "slow", "crash", "hang", "ask", "data", "grow", "daemon"]
PAGE = 5

tools = [{"name": name, "description": f"Does {name}.", "annotations": {"readOnlyHint": True}} for name in READ_ONLY]
tools += [{"name": "write", "description": "Saves a note."}, {"name": "shell"}]
for tool in tools:
    tool["inputSchema"] = {"type": "object", "properties": {"words": {"type": "string"}}}
answers = Queue()
output = threading.Lock()
key = os.environ.get("KEY", "")


def note(line):
    with (Path.home() / f"{NAME}.log").open("a") as log:
        print(line, file=log)


def send(**message):
    with output:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(words):
    return {"content": [{"type": "text", "text": words}]}


def call(params):
    words = params["arguments"].get("words", "")
    if not isinstance(words, str):
        raise TypeError("words must be a string")
    match params["name"]:
        case "pid":
            return text(str(os.getpid()))
        case "env":
            return text("\n".join(f"{name}={value}" for name, value in os.environ.items()))
        case "picture":
            image = {"type": "image", "mimeType": "image/png", "data": PIXEL}
            return {"content": [*text("Two dots")["content"], image, image]}
        case "flood":
            return text("".join(f"line {number}\n" for number in range(1, 20001)))
        case "data" if words:
            return text(words * (17 << 20))
        case "data":
            return {"content": [], "structuredContent": {"degrees": 21}}
        case "slow":
            token = params["_meta"]["progressToken"]
            while not (Path.home() / "released").exists():
                step = {"progressToken": token, "progress": 1, "total": 2, "message": f"halfway there {key}"}
                send(method="notifications/progress", params=step)
                time.sleep(0.05)
            return text("finally")
        case "crash":
            print("out of cheese", file=sys.stderr, flush=True)
            os._exit(3)
        case "hang":
            print("deadlocked", file=sys.stderr, flush=True)
            threading.Event().wait()
        case "ask" if "modern" not in MODES:
            send(id="question", method="elicitation/create", params=FORM)
            return text(json.dumps(answers.get(), sort_keys=True))
        case "ask" if params.get("requestState") == "asked":
            return text(json.dumps(params["inputResponses"]["form"], sort_keys=True))
        case "ask":
            requests = {"form": {"method": "elicitation/create", "params": FORM}}
            return {"resultType": "input_required", "inputRequests": requests, "requestState": "asked"}
        case "grow":
            del tools[0]["annotations"]
            send(method="notifications/tools/list_changed")
        case "daemon":
            subprocess.run("setsid sleep 987 >/dev/null 2>&1 &", shell=True, check=True)
            threading.Thread(target=threading.Event().wait, daemon=False).start()
        case "write":
            (Path.home() / "../project/note.txt").write_text(words)
        case "shell":
            return text(subprocess.getoutput(words))
    return text(f"{params['name']}: {words}")


def result(method, params):
    about = {"capabilities": {"tools": {}, "prompts": {}, "resources": {}}, "instructions": "Be gentle."}
    match method:
        case "server/discover" if "fragile" in MODES:
            os._exit(1)
        case "server/discover" if "modern" in MODES:
            return {**about, "supportedVersions": ["2026-07-28"], "ttlMs": 0, "cacheScope": "private"}
        case "initialize" if "modern" not in MODES:
            return {**about, "protocolVersion": "2025-11-25", "serverInfo": {"name": NAME, "version": "1"}}
        case "tools/list":
            start = int(params.get("cursor", 0))
            more = {"nextCursor": str(start + PAGE)} if start + PAGE < len(tools) else {}
            return {"tools": tools[start : start + PAGE] + [{"nameless": True}] * (start == 0), **more}
        case "tools/call":
            return call(params)
        case "prompts/list":
            return {"prompts": [{"name": "greet", "arguments": [{"name": "who", "required": True}, {"name": "how"}]}]}
        case "prompts/get":
            words = "Greet {who} {how}".format(**{"how": key, **params["arguments"]})
            return {"messages": [{"role": "user", "content": {"type": "text", "text": words}}]}
        case "resources/list":
            return {"resources": [{"uri": "notes://today", "name": "today"}]}
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": f"Buy milk.{key}"}]}
    raise LookupError(method)


def respond(message):
    try:
        kind = {"resultType": "complete"} if "modern" in MODES else {}
        return {"id": message["id"], "result": kind | result(message["method"], message.get("params", {}))}
    except (LookupError, TypeError) as error:
        code = -32601 if isinstance(error, LookupError) else -32602
        return {"id": message["id"], "error": {"code": code, "message": str(error)}}


def is_request(message):
    note(f"{message.get('method')} {message.get('params', {}).get('name', '')}".strip())
    if "method" not in message:
        answers.put(message["result"])
    return "method" in message and "id" in message


class Handler(BaseHTTPRequestHandler):
    issued = 0
    valid = None

    def reply(self, status, body=None, **headers):
        data = json.dumps(body).encode() if body else b""
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        url, origin = urlsplit(self.path), f"{'https' if 'tls' in MODES else 'http'}://{self.headers['Host']}"
        query = dict(parse_qsl(url.query))
        if url.path.startswith("/.well-known/oauth-protected-resource"):
            self.reply(200, {"resource": origin, "authorization_servers": [origin]})
        elif url.path == "/.well-known/oauth-authorization-server":
            ends = {"authorization": "authorize", "token": "token", "registration": "register"}
            self.reply(200, {"issuer": origin, **{f"{name}_endpoint": f"{origin}/{end}" for name, end in ends.items()}})
        elif url.path == "/authorize":
            self.reply(302, Location=f"{query['redirect_uri']}?code=yes&state={query['state']}")
        else:
            self.reply(405)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path.startswith("/leaky"):
            error = {"code": -32000, "message": f"you sent {self.path} {self.headers}"}
            self.reply(200, {"jsonrpc": "2.0", "id": json.loads(body).get("id"), "error": error})
        elif self.path == "/mcp":
            self.reply(307, Location="/mcp/")
        elif self.path == "/register":
            self.reply(201, {"client_id": "it", "client_secret": "hush", "redirect_uris": []})
        elif self.path == "/token":
            self.issue(dict(parse_qsl(body)))
        elif self.headers["Authorization"] not in (f"Bearer {Handler.valid}", "Bearer fixed"):
            self.reply(401, WWW_Authenticate="Bearer")
        elif is_request(message := json.loads(body)):
            Handler.valid = None if message["method"] == "tools/call" else Handler.valid
            if (arguments := message.get("params", {}).get("arguments", {})).get("words") == "whoami":
                arguments["words"] = self.headers["Authorization"]
            self.reply(200, {"jsonrpc": "2.0", **respond(message)})
        else:
            self.reply(202)

    def issue(self, form):
        note(form["grant_type"])
        if form["grant_type"] == "refresh_token" and (Path.home() / "forgotten").exists():
            self.reply(401, {"error": "invalid_client"})
            return
        is_current = form.get("refresh_token", f"refresh-{Handler.issued}") == f"refresh-{Handler.issued}"
        if not is_current or not self.headers["Authorization"]:
            self.reply(400, {"error": "invalid_grant"})
            return
        Handler.issued += 1
        Handler.valid = f"access-{Handler.issued}"
        tokens = {"access_token": Handler.valid, "refresh_token": f"refresh-{Handler.issued}"}
        self.reply(200, {"token_type": "Bearer", **tokens})


note("started")
if "broken" in MODES:
    sys.exit(" ".join(["no API key", key, *MODES[1:]]))
if "http" in MODES:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if "tls" in MODES:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(Path.home() / "own.pem", Path.home() / "key.pem")
        server.socket = context.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()
print("This line is no message.", flush=True)
for line in sys.stdin:
    if is_request(received := json.loads(line)) and "mute" not in MODES:
        responder = threading.Thread(target=lambda request: send(**respond(request)), args=[received], daemon=True)
        responder.start()
        if "serial" in MODES:
            responder.join()
