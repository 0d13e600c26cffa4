"""A small OpenAI-compatible server on the loopback address, whose faults a test chooses."""

import json
import random
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread

NOISE = ["red", "green", "blue", "grey", "pink", "gold", "teal", "plum", "rust", "sand"]
FIELDS = {"temperature", "top_k", "top_p", "min_p", "seed", "stop", "max_tokens", "logprobs"}
FIELDS |= {"repetition_penalty", "presence_penalty", "frequency_penalty", "shout"}


class MockServer(ThreadingHTTPServer):
    """Its model repeats the prompt, with more wrong words at a higher temperature."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}/v1"
        self.owner, self.weights, self.reads = "someone", 0.0, set(FIELDS)
        self.fault = lambda body: None  # or gives (status, reply, headers), or "drop"
        self.headers, self.bodies, self.answered, self.lock = [], [], [], Lock()
        Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client may have given up."""

    def completion(self, body):
        asked = {name: value for name, value in body.items() if name in self.reads}
        draw = random.Random(asked.get("seed", len(self.bodies)))
        is_narrow = asked.get("top_k") == 1 or asked.get("top_p", 1) < 0.01
        heat = 0 if is_narrow else asked.get("temperature", 0) * (1 - asked.get("min_p", 0)) / 2
        words = [draw.choice(NOISE) if draw.random() < heat else w for w in prompt_of(body).split()]
        words += ["again"] * any(value < 0.5 and value for n, value in asked.items() if "pen" in n)
        words += ["retrained"] * (self.weights >= 1)
        limit = asked.get("max_tokens", 99)
        text = " ".join(words[:limit])
        text = text.upper() if asked.get("shout") is True else text
        reply = finished(text, len(words[:limit]), "length" if len(words) > limit else "stop", body)
        if asked.get("logprobs"):
            likeliest = [{"logprob": -1 - self.weights}, {"logprob": -2 - self.weights}]
            reply["choices"][0]["logprobs"] = {"content": [{"top_logprobs": likeliest}]}
        return reply


def prompt_of(body):
    return body["messages"][-1]["content"] if "messages" in body else body["prompt"]


def finished(text, tokens, ending="stop", body=("messages",)):
    choice = {"message": {"content": text}} if "messages" in body else {"text": text}
    return {"choices": [choice | {"finish_reason": ending}], "usage": {"completion_tokens": tokens}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.headers.append(str(self.headers))
        models = {"data": [{"id": "parrot", "owned_by": self.server.owner}]}
        self._reply(*((200, models) if self.path == "/v1/models" else (404, {})))

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.headers.append(str(self.headers))
            server.bodies.append(body)
            fault = server.fault(body)
        if callable(fault):  # it takes time
            fault = fault()
        if not fault:
            server.answered.append(body)
            self._reply(200, server.completion(body))
        elif fault != "drop":
            self._reply(*fault)

    def _reply(self, status, reply, headers=()):
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": len(data)}
        for name, value in (usual | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
