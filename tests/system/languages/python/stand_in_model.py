"""A model behind OpenAI's API. It bills the worst case: a token a byte, and all that it may write.

A prompt's words steer it: `fail` answers 500, `pause` waits for `go` (a stream, after three tokens), `break`
cuts a stream there, `think` waits before a stream's first token, `brief` writes five tokens, `silent`
reports no usage, and `partial` only the prompt's.
"""

import http.server
import json
import threading
from typing import Any

from rig import PATIENCE


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "StandInModel"

    def do_GET(self) -> None:
        if self.path == "/v1/models":
            self.answer(200, {"object": "list", "data": []})
        else:
            self.send_error(404)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.close_connection = True
        prompts = request.get("prompt") or request.get("input") or str(request["messages"][-1]["content"])
        prompts = [prompts] if isinstance(prompts, str) else prompts
        words = prompts[0].split()
        limit = request.get("max_completion_tokens") or request.get("max_tokens") or 100_000
        length = 0 if "input" in request else 5 if "brief" in words else limit
        choices = range(request.get("n", 1) * len(prompts))
        usage = {"prompt_tokens": len("".join(prompts).encode()), "completion_tokens": length * len(choices)}
        usage["total_tokens"] = sum(usage.values())
        if "silent" in words:
            usage = {}
        if "partial" in words:
            del usage["completion_tokens"]
        head = {"id": "a", "created": 1, "model": request["model"]}
        try:
            if "fail" in words:
                self.answer(500, {"error": {"message": "the model failed"}})
            elif request.get("stream"):
                self.stream(request, words, head, choices, length, usage)
            else:
                if "pause" in words:
                    self.server.go.wait(PATIENCE)
                self.answer(200, head | {"usage": usage or None} | self.content(choices, " word" * length))
        except ConnectionError:
            pass

    def content(self, choices: range, text: str) -> dict[str, Any]:
        if self.path.endswith("/embeddings"):
            return {"data": [{"object": "embedding", "index": i, "embedding": [0.5]} for i in choices]}
        return {"choices": [{"index": i, "finish_reason": "stop", "text": text, "logprobs": None,
                             "message": {"role": "assistant", "content": text}} for i in choices]}

    def answer(self, code: int, body: object) -> None:
        self.start(code, "application/json")
        self.write(json.dumps(body))
        self.write("")

    def stream(self, request: Any, words: list[str], head: dict[str, Any], choices: range, length: int,
               usage: dict[str, int]) -> None:
        def event(**fields: object) -> None:
            self.write(f"data: {json.dumps(head | fields)}\n\n")

        def write_each(text: str, finish_reason: str | None) -> None:
            for index in choices:
                event(choices=[{"index": index, "finish_reason": finish_reason, "text": text}
                               if "prompt" in request else
                               {"index": index, "finish_reason": finish_reason, "delta": {"content": text}}])

        self.start(200, "text/event-stream")
        for written in range(length):
            if written == 3 and "pause" in words or written == 0 and "think" in words:
                self.server.go.wait(PATIENCE)
            if written == 3 and "break" in words:
                return
            write_each((" word", " more")[written % 2], None)  # LiteLLM stops a stream that repeats itself.
        write_each("", "stop")
        if request.get("stream_options", {}).get("include_usage") and usage:
            event(choices=[], usage=usage)
        self.write("data: [DONE]\n\n")
        self.write("")

    def start(self, code: int, kind: str) -> None:
        self.send_response(code)
        self.send_header("Content-Type", kind)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()

    def write(self, text: str) -> None:
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())

    def log_error(self, *arguments: object) -> None:
        self.server.strays.append(self.requestline)

    def log_message(self, *arguments: object) -> None:
        pass


class StandInModel(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Any] = []
        self.strays: list[str] = []
        self.go = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        self.go.set()
        self.shutdown()
        self.server_close()
