"""Starting MinIO, where only loopback can be reached, and making requests of it."""

import contextlib
import fcntl
import hashlib
import hmac
import http.client
import http.server
import os
import socket
import struct
import subprocess
import threading
import time
import urllib.parse

HOST, REGION = "127.0.0.1:9000", "eu-test-1"
KEY_ID, SECRET = "ringfeed-test", "made/up+for=the:test"
ROLE = f"arn:minio:iam:{REGION}::role/idmp-reader"


def send(method, path, body=b"", service="s3", keys=None, **more):
    """One signed request, made with none of the code under test."""
    key_id, secret = KEY_ID, SECRET
    if keys:
        key_id, secret = keys["AccessKeyId"], keys["SecretAccessKey"]
        more["x_amz_security_token"] = keys["SessionToken"]
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    scope = [now[:8], REGION, service, "aws4_request"]
    digest = "UNSIGNED-PAYLOAD" if service == "s3" else hashlib.sha256(body).hexdigest()
    headers = {"host": HOST, "x-amz-content-sha256": digest, "x-amz-date": now}
    headers = dict(sorted((headers | {name.replace("_", "-"): value for name, value in more.items()}).items()))
    path, names = urllib.parse.quote(path), ";".join(headers)
    canonical = "\n".join([method, path, "", *(f"{k}:{v}" for k, v in headers.items()), "", names, digest])
    text = "\n".join(["AWS4-HMAC-SHA256", now, "/".join(scope), hashlib.sha256(canonical.encode()).hexdigest()])
    key = f"AWS4{secret}".encode()
    for part in [*scope, text]:
        key = hmac.digest(key, part.encode(), "sha256")
    signature = f"AWS4-HMAC-SHA256 Credential={key_id}/{'/'.join(scope)}, SignedHeaders={names}, Signature={key.hex()}"

    connection = http.client.HTTPConnection(HOST)
    connection.request(method, path, body, headers | {"authorization": signature})
    response = connection.getresponse()
    answer = response.read().decode()
    connection.close()
    if response.status != 200:
        raise ConnectionError(answer)
    return answer


def raise_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this must run in a network namespace of its own"
    with socket.socket() as control:
        fcntl.ioctl(control, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP


def make_bucket(process):
    while True:
        assert process.poll() is None, "MinIO has ended"
        try:
            return send("PUT", "/bucket")
        except ConnectionError:
            time.sleep(0.05)


class IdentityPlugin(http.server.BaseHTTPRequestHandler):
    """MinIO asks it who may have temporary keys for ROLE. Anyone may."""

    def do_POST(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"user": "reader", "maxValiditySeconds": 900, "claims": {}}')

    do_HEAD = do_POST

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def identity_plugin():
    with http.server.HTTPServer(("127.0.0.1", 0), IdentityPlugin) as server:
        threading.Thread(target=server.serve_forever, args=[0.1]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@contextlib.contextmanager
def minio(home):
    """It has one empty bucket, named `bucket`."""
    raise_loopback()
    settings = {"ROOT_USER": KEY_ID, "ROOT_PASSWORD": SECRET, "SITE_REGION": REGION}
    settings |= {"UPDATE": "off", "BROWSER": "off", "CALLHOME_ENABLE": "off"}
    settings |= {"IDENTITY_PLUGIN_ROLE_POLICY": "readwrite", "IDENTITY_PLUGIN_ROLE_ID": "reader"}
    environment = {f"MINIO_{name}": value for name, value in settings.items()}
    environment |= {"HOME": str(home), "PATH": os.environ["PATH"]}
    command = ["minio", "server", "--quiet", "--address", HOST, home / "data"]
    with (
        identity_plugin() as url,
        subprocess.Popen(command, env=environment | {"MINIO_IDENTITY_PLUGIN_URL": url}) as process,
    ):
        try:
            make_bucket(process)
            yield
        finally:
            process.kill()
