"""A small web server for a folder, with ranges, tags and S3's listing, that misbehaves on request."""

import contextlib
import dataclasses
import email.utils
import os
import re
import socket
import ssl
import struct
import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.sax.saxutils import escape


@dataclasses.dataclass
class Request:
    """What was asked for. A fault may change the second group, to say how it is answered."""

    path: str
    query: str
    headers: dict
    first: int | None
    last: int | None
    sent: int = 0

    status: int | None = None
    body: bytes = b""
    extra: dict = dataclasses.field(default_factory=dict)  # headers; None removes one
    cut: float | None = None  # the share of the body that is sent
    ending: str = "reset"  # after the cut; or "close" or "stall"
    ranges: bool = True
    code: int | None = None  # in place of a file's own status
    raw: bytes | None = None  # all that is sent

    @property
    def is_data(self):
        """Neither a listing nor the question for the size."""
        return "list-type" not in self.query and (self.first, self.last) != (0, 0)


def tag_of(path):
    status = path.stat()
    return f'"{status.st_ino:x}-{status.st_mtime_ns:x}"'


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
        found = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        ends = map(int, found.groups()) if found else (None, None)
        request = Request(urllib.parse.unquote(path), query, {k.lower(): v for k, v in self.headers.items()}, *ends)
        self.server.requests.append(request)
        self.server.fault(request)

        file = self.server.root / request.path.lstrip("/")
        if request.raw is not None:
            self.wfile.write(request.raw)
            self.close_connection = True
        elif request.status:
            self.send_bytes(request, request.status, request.body)
        elif "list-type" in query:
            self.send_bytes(request, 200, self.listing(file, dict(urllib.parse.parse_qsl(query))))
        elif file.is_file():
            self.send_file(request, file)
        else:
            self.send_bytes(request, 404, b"<Error><Code>NoSuchKey</Code></Error>")

    def send_head(self, request, status, headers):
        self.send_response_only(status)
        for name, value in ({"Date": self.date_time_string()} | headers | request.extra).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if request.extra.get("Content-Length", "") is None:
            self.close_connection = True

    def send_bytes(self, request, status, body):
        self.send_head(request, status, {"Content-Length": len(body)})
        self.wfile.write(body if request.cut is None else body[: int(len(body) * request.cut)])
        self.finish_body(request)

    def send_file(self, request, file):
        with file.open("rb") as stream:
            status = os.fstat(stream.fileno())
            first, size, code = 0, status.st_size, 200
            headers = {"ETag": tag_of(file), "Last-Modified": email.utils.formatdate(status.st_mtime, usegmt=True)}
            if request.ranges and request.first is not None:
                if request.first >= size:
                    self.send_bytes(request, 416, b"")
                    return
                first, size, code = request.first, min(request.last + 1, size) - request.first, 206
                headers["Content-Range"] = f"bytes {first}-{first + size - 1}/{status.st_size}"
            self.send_head(request, request.code or code, headers | {"Content-Length": size})
            request.sent = size if request.cut is None else int(size * request.cut)
            if request.sent:
                self.connection.sendfile(stream, first, request.sent)
        self.finish_body(request)

    def finish_body(self, request):
        if request.cut is None:
            return
        self.close_connection = True
        if request.ending == "stall":
            self.rfile.read(1)  # until the client gives up
        elif request.ending == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()

    def listing(self, bucket, query):
        keys = sorted(str(path.relative_to(bucket)) for path in bucket.rglob("*") if path.is_file())
        keys = [key for key in keys if key.startswith(query.get("prefix", ""))]
        start = int(query.get("continuation-token", "+/=0")[3:])
        end = start + self.server.page_size
        text = "".join(
            f"<Contents><Key>{urllib.parse.quote_plus(key, safe='/')}</Key><Size>{(bucket / key).stat().st_size}</Size>"
            f"<ETag>{escape(tag_of(bucket / key), {chr(34): '&quot;'})}</ETag></Contents>"
            for key in keys[start:end]
        )
        if end < len(keys):
            text += f"<IsTruncated>true</IsTruncated><NextContinuationToken>+/={end}</NextContinuationToken>"
        return f"<ListBucketResult>{text}<EncodingType>url</EncodingType></ListBucketResult>".encode()


class Server(ThreadingHTTPServer):
    """Serves `root` on loopback while it is entered. Each folder of the root is also a bucket."""

    request_queue_size = 1024

    def __init__(self, root, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root = Path(root)
        self.requests = []
        self.fault = lambda request: None
        self.page_size = 1000
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def data_sent(self):
        return sum(request.sent for request in self.requests if request.is_data)
