"""A model hub on loopback, with a second server for its large files, as the real one has."""

import contextlib
import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

COMMIT = "0123456789abcdef0123456789abcdef01234567"


class Hub:
    def __init__(self, home):
        self.home = home
        self.models = {}  # Folders, by name.
        self.token = None  # If it is set, every model is gated.
        self.faults = []  # Of the next downloads of large files: "busy", "cut" or "garbled".
        self.requests = []  # The server, the method, the path and the headers of each.
        self.urls = {}

    def environment(self, **variables):
        own = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        return {**own, "HF_ENDPOINT": self.urls["hub"], "HF_HOME": str(self.home), **variables}

    def downloads(self):
        return [headers for server, *_, headers in self.requests if server == "store"]

    def answer(self, server, path, headers):
        """The status, the headers and the body."""
        if "/resolve/" not in path:
            return 404, {}, b""
        name, rest = unquote(path[1:]).split("/resolve/")
        revision, file = rest.split("/")
        if server == "hub" and self.token and headers["Authorization"] != f"Bearer {self.token}":
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        if name not in self.models:
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if revision not in ("main", COMMIT):
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if not (self.models[name] / file).exists():
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT}, b""
        body = (self.models[name] / file).read_bytes()
        if server == "store":
            return self.large_file(body, int(headers.get("Range", "bytes=0-")[6:-1]))
        if not file.endswith(".safetensors"):
            return 200, {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()}, body
        link = {"X-Linked-Etag": hashlib.sha256(body).hexdigest(), "X-Linked-Size": len(body)}
        return 302, {"X-Repo-Commit": COMMIT, "Location": self.urls["store"] + path, **link}, b""

    def large_file(self, body, start):
        fault, rest = self.faults.pop(0) if self.faults else None, body[start:]
        if fault == "busy":
            return 503, {}, b""
        sent = {"cut": rest[:1000], "garbled": rest[::-1]}.get(fault, rest)
        return 206 if start else 200, {"Content-Length": len(rest)}, sent

    @contextlib.contextmanager
    def serving(self, server):
        hub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                hub.requests.append((server, self.command, self.path, self.headers))
                status, headers, body = hub.answer(server, self.path, self.headers)
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(body)

            def do_HEAD(self):
                self.do_GET()

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
            host = "127.0.0.1" if server == "hub" else "localhost"
            self.urls[server] = f"http://{host}:{listener.server_port}"
            threading.Thread(target=listener.serve_forever, args=[0.01]).start()
            try:
                yield
            finally:
                listener.shutdown()
