"""Hugging Face's hub on loopback, as its API is documented and as huggingface_hub uses it, and the CDN behind it."""

import contextlib
import dataclasses
import hashlib
import json
import re
import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LARGE = 5000  # from this size on a file is in LFS, and comes from the CDN


@dataclasses.dataclass
class Asked:
    path: str
    query: dict
    headers: dict


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self):
        path, _, query = self.path.partition("?")
        asked = Asked(path, dict(urllib.parse.parse_qsl(query)), {k.lower(): v for k, v in self.headers.items()})
        self.server.requests.append(asked)
        status, headers, body = self.server.fault(asked) or self.server.answer(asked)
        self.send_response_only(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


class Server(ThreadingHTTPServer):
    """`answer` and `fault` give a status, headers and a body. A fault that gives nothing lets the request pass."""

    request_queue_size = 1024

    def __init__(self, answer=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.fault = lambda asked: None
        if answer:
            self.answer = answer

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def part_of(data, asked, tag):
    found = re.fullmatch(r"bytes=(\d+)-(\d*)", asked.headers.get("range", ""))
    if not found:
        return 200, {"ETag": f'"{tag}"'}, data
    first = int(found[1])
    body = data[first : int(found[2] or len(data)) + 1]
    if not body:
        return 416, {"Content-Range": f"bytes */{len(data)}"}, b""
    return 206, {"ETag": f'"{tag}"', "Content-Range": f"bytes {first}-{first + len(body) - 1}/{len(data)}"}, body


def blob_id(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def refusal(status, code, message="No"):
    return status, {"X-Error-Message": message} | ({"X-Error-Code": code} if code else {}), b'{"error": "No"}'


class Cdn(Server):
    """A URL serves until `generation` changes. One that was signed for a range serves no other."""

    def __init__(self):
        super().__init__()
        self.blobs = {}
        self.generation = 0

    def sign(self, data, only_range=None):
        name = hashlib.md5(data).hexdigest()
        self.blobs[name] = data
        query = {"Signature": f"SIGNED{self.generation}"} | ({"range": only_range} if only_range else {})
        return f"{self.url}/{name}?{urllib.parse.urlencode(query)}"

    def answer(self, asked):
        wanted = asked.headers.get("range")
        if asked.query["Signature"] != f"SIGNED{self.generation}" or asked.query.get("range", wanted) != wanted:
            return 403, {}, b"Auth failed"
        return part_of(self.blobs[asked.path[1:]], asked, asked.path[1:])


class Hub(Server):
    """Has the dataset "o/n"."""

    def __init__(self, cdn):
        super().__init__()
        self.cdn = cdn
        self.commits = {}
        self.refs = {}
        self.page_size = 1000
        self.access = "public"  # or "private" or "gated"
        self.tokens = {"hf_SECRET": True, "hf_OTHER": False}  # those that are valid, and whether they have access

    def push(self, files, ref="main"):
        commit = hashlib.sha1(b"%d" % len(self.commits)).hexdigest()
        self.commits[commit] = dict(files)
        self.refs[ref] = self.refs[commit] = commit
        return commit

    def asked_for(self, word):
        return [asked for asked in self.requests if f"/{word}/" in asked.path]

    def deny(self, asked, repository, verb):
        token = asked.headers.get("authorization", "").removeprefix("Bearer ")
        if token and token not in self.tokens:
            return refusal(401, None, "Invalid credentials in Authorization header")
        if repository != "o/n" or (self.access == "private" and not self.tokens.get(token)):
            return refusal(404, "RepoNotFound") if token else refusal(401, None, "Invalid username or password.")
        if self.access == "gated" and verb == "resolve" and not self.tokens.get(token):
            return refusal(403 if token else 401, "GatedRepo")
        return None

    def answer(self, asked):
        found = re.fullmatch(
            r"(?:/api)?(/resolve-cache)?/datasets/([^/]+/[^/]+)(?:/(revision|tree|resolve))?(?:/([^/]+))?(?:/(.+))?",
            asked.path,
        )
        if not found:
            return 404, {}, b""
        cached, repository, verb = found.group(1, 2, 3)
        if denial := self.deny(asked, repository, verb):
            return denial
        commit = self.refs.get(urllib.parse.unquote(found[4] or "main"))
        path = urllib.parse.unquote(found[5] or "")
        if not commit:
            return refusal(404, "RevisionNotFound")
        if cached:
            status, headers, body = part_of(self.commits[commit][path], asked, blob_id(self.commits[commit][path]))
            return status, headers | {"X-Repo-Commit": commit}, body
        if verb == "resolve":
            return self.resolve(asked, commit, path)
        if verb == "tree":
            return self.tree(asked, commit, path)
        return 200, {}, json.dumps({"id": repository, "sha": commit}).encode()

    def resolve(self, asked, commit, path):
        data = self.commits[commit].get(path)
        if data is None:
            return refusal(404, "EntryNotFound")
        if len(data) < LARGE:
            place = f"/api/resolve-cache/datasets/o/n/{commit}/{urllib.parse.quote(path, safe='')}"
            return 307, {"Location": place, "X-Repo-Commit": commit, "X-Linked-Etag": f'"{blob_id(data)}"'}, b""
        headers = {"X-Linked-Etag": f'"{hashlib.sha256(data).hexdigest()}"', "X-Linked-Size": len(data)}
        return (
            302,
            headers | {"Location": self.cdn.sign(data, asked.headers.get("range")), "X-Repo-Commit": commit},
            b"",
        )

    def tree(self, asked, commit, folder):
        files = self.commits[commit]
        prefix = f"{folder}/" if folder else ""
        paths = {path[: found.end()] for path in files for found in re.finditer("/|$", path) if path.startswith(prefix)}
        paths = sorted((path for path in paths if len(path) > len(prefix)), key=lambda path: (path in files, path))
        if not paths:
            return refusal(404, "EntryNotFound")
        if asked.query.get("recursive", "").lower() != "true":
            paths = [path for path in paths if "/" not in path[len(prefix) : -1]]
        start = int(asked.query.get("cursor", "+/=0")[3:])
        end = start + self.page_size
        query = urllib.parse.urlencode(asked.query | {"cursor": f"+/={end}"})
        headers = {"Link": f'<{self.url}{asked.path}?{query}>; rel="next"'} if end < len(paths) else {}
        return 200, headers, json.dumps([entry_of(path, files.get(path)) for path in paths[start:end]]).encode()


def entry_of(path, data):
    if data is None:
        return {"type": "directory", "oid": "0" * 40, "size": 0, "path": path[:-1]}
    entry = {"type": "file", "oid": blob_id(data), "size": len(data), "path": path}
    if len(data) < LARGE:
        return entry
    lfs = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
    return entry | {"oid": blob_id(lfs["oid"].encode()), "lfs": lfs}
