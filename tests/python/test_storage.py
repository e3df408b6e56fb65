"""URLs give the batches of local files, whatever the server does, or an error that says why not."""

import base64
import collections
import errno
import gzip
import itertools
import os
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from storage_data import FOLDERS, FORMATS, SHUFFLED, STREAMS, Runner, assert_same, lines_of, read_formats, write_formats
from storage_server import Server

LINES = lines_of(2500)


@pytest.fixture(scope="module")
def formats(build, tmp_path_factory):
    """The folder, and what each format gives from it."""
    root = tmp_path_factory.mktemp("formats")
    run = Runner(build, tmp_path_factory.mktemp("home"))
    write_formats(root / "bucket", run)
    return root, read_formats(run, root / "bucket", FORMATS | FOLDERS)


@pytest.fixture
def run(build, tmp_path):
    return Runner(build, tmp_path)


@pytest.fixture
def server(tmp_path, run):
    (tmp_path / "root" / "b").mkdir(parents=True)
    (tmp_path / "root" / "b" / "a.jsonl").write_text(LINES)
    with Server(tmp_path / "root") as started:
        run.environment["AWS_ENDPOINT_URL"] = started.url
        yield started


def answering(**how):
    return lambda request: vars(request).update(how)


def in_turn(*ways):
    """The first requests for data of each object are answered in these ways."""
    seen = collections.defaultdict(itertools.count)

    def fault(request):
        turn = next(seen[request.path]) if request.is_data else len(ways)
        if turn < len(ways):
            vars(request).update(ways[turn])

    return fault


def at_first(**how):
    """The first request of each sort for each name, listings and questions for the size included."""
    seen = set()

    def fault(request):
        if (request.path, request.is_data, request.last) not in seen:
            seen.add((request.path, request.is_data, request.last))
            vars(request).update(how)

    return fault


def moved(request):
    if request.query != "moved":
        answering(status=307, extra={"Location": "?moved"})(request)


FAULTS = {
    "none": lambda: in_turn(),
    "reset_503_503_stall": lambda: in_turn(
        {"cut": 0.4}, {"status": 503}, {"status": 503}, {"cut": 0.5, "ending": "stall"}
    ),
    "always_cut_short": lambda: lambda r: r.is_data and r.last - r.first > 99999 and answering(cut=0.6)(r),
    "closed_early": lambda: at_first(cut=0.4, ending="close", extra={"Content-Length": None}),
    "429": lambda: at_first(status=429),
    "range_ignored": lambda: answering(ranges=False),
    "range_ignored_at_times": lambda: in_turn({}, {"ranges": False, "cut": 0.7}, {"ranges": False}),
    "no_length_or_tag": lambda: answering(
        ranges=False, extra={"Content-Length": None, "ETag": None, "Last-Modified": None}
    ),
    "redirected": lambda: moved,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_every_format_gives_the_batches_of_its_local_files(formats, build, tmp_path, fault):
    root, expected = formats

    def compare(name):
        run, (path, options) = Runner(build, tmp_path / name), FORMATS[name]
        with Server(root) as server:
            server.fault = FAULTS[fault]()
            patience = {"stall_seconds": 0.15, "tries": 100} if "stall" in fault else {}
            found = read_formats(run, f"{server.url}/bucket", {name: (path, options | patience)})
        assert_same(found[name], expected[name], name)

    with ThreadPoolExecutor(6) as pool:  # most of the time goes on pauses between tries
        list(pool.map(compare, FORMATS))


@pytest.mark.parametrize("name", [name for name in FORMATS if name in STREAMS])
def test_a_shuffled_stream_has_the_samples_of_its_local_files(formats, run, name):
    (root, expected), (path, options) = formats, FORMATS[name]
    with Server(root) as server:
        server.fault = at_first(cut=0.5)
        found = run("cat", f"{server.url}/bucket/{path}", *SHUFFLED, **options).splitlines()
    assert_same(sorted(found), sorted(expected[name].splitlines()), name)
    assert found[:20] != expected[name].splitlines()[:20]


@pytest.mark.parametrize("name", ["a.jsonl.gz", "lines/2.jsonl", "a.csv", "a.npy", "a.tar", "a-idx2-ubyte"])
def test_a_pipe_gives_the_samples_of_its_file(formats, tool, name):
    path, how = formats[0] / "bucket" / name, ["--workers", 2, "-o", "mode=iterable"]
    piped = tool("cat", "-", *how, input=path.read_bytes()).stdout
    assert_same(sorted(piped.splitlines()), sorted(tool("cat", path, *how).stdout.splitlines()))


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_folders_and_globs_are_listed_page_by_page_through_faults(formats, run, scheme):
    root, expected = formats
    with Server(root) as server:
        server.page_size = 2
        server.fault = at_first(cut=0.5) if scheme == "s3" else at_first(status=500)
        chosen = {name: (path, options | {"endpoint": server.url}) for name, (path, options) in FOLDERS.items()}
        for name, found in read_formats(run, f"{scheme}://bucket", chosen).items():
            assert_same(found, expected[name], name)


@pytest.mark.parametrize("name", ["d", "d/", "d/*", "d/a*/", "d/*/?.jsonl", "d/a[1].jsonl", "{d/a-1,d/a/*}"])
def test_a_bucket_is_read_in_the_order_of_a_disk(server, run, name):
    files = ["a/1", "a/c/2", "a/_tmp/3", "a-1/4", "a.5", "a[1]", "a1", "a/.6", "B", "é +&%20"]
    for number, file in enumerate(files):
        path = server.root / "b" / "d" / f"{file}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number}\n")
    (server.root / "b" / "d" / "a" / "_SUCCESS").touch()
    server.page_size = 3
    assert run("cat", f"s3://b/{name}") == run("cat", f"{server.root}/b/{name}") != b""


def test_a_retry_carries_on_from_the_byte_reached(server, run):
    server.fault = in_turn({"cut": 0.4, "ending": "close"})
    assert_same(run("cat", f"{server.url}/b/a.jsonl"), run("cat", server.root / "b" / "a.jsonl"))
    assert server.data_sent == len(LINES)


@pytest.mark.parametrize(
    "how",
    [
        {"raw": b"HTTP/1.1 206 Partial Content\r\nServer: x\r\n"},
        {"raw": b""},
        {"raw": b"HTTP/1.1 206 OK\r\nContent-Range: bytes 0-0/*\r\nContent-Length: 1\r\n\r\n{"},
    ],
    ids=["head_cut_short", "nothing", "size_withheld"],
)
def test_an_odd_first_answer_is_got_over(server, run, how):
    server.fault = lambda request: len(server.requests) == 1 and answering(**how)(request)
    assert_same(run("cat", f"{server.url}/b/a.jsonl"), run("cat", server.root / "b" / "a.jsonl"))


def test_a_part_that_is_sent_as_200_is_not_taken_for_the_whole(server, run):
    server.fault = answering(code=200)
    assert_same(run("cat", f"{server.url}/b/a.jsonl"), run("cat", server.root / "b" / "a.jsonl"))


def test_a_part_that_is_sent_as_200_needs_neither_a_length_nor_a_size(server, run):
    def fault(request):
        if request.is_data:
            request.code = 200
            request.cut = 0.25 if request.first == 0 else None  # so that the next try begins within the object
            request.ending = "close"
            request.extra = {"Content-Length": None, "Content-Range": f"bytes {request.first}-{request.last}/*"}

    server.fault = fault
    assert_same(run("cat", f"{server.url}/b/a.jsonl"), run("cat", server.root / "b" / "a.jsonl"))


def test_only_an_empty_object_is_taken_for_empty(server, run):
    def odd(status, extent):
        return lambda r: r.path == "/b/b.jsonl" and answering(status=status, extra={"Content-Range": extent})(r)

    both = f"{server.url}/b/{{a,b}}.jsonl"
    server.fault = odd(416, "bytes */5")
    assert "b.jsonl: the server answers 416 for the first of 5 bytes" in run.refusal(both)
    server.fault = odd(206, "bytes 0-0/0")
    assert run("cat", both, tries=1, fields=["id"]).count(b"\n") == 2500


def test_a_size_that_was_counted_short_is_found_out(server, run):
    def close_early_once(request):
        answering(ranges=False, extra={"Content-Length": None})(request)
        if len(server.requests) == 1:
            answering(cut=(LINES.index("\n", 99999) + 1.5) / len(LINES), ending="close")(request)

    server.fault = close_early_once
    assert "a.jsonl: the object is longer than" in run.refusal(f"{server.url}/b/a.jsonl")


def test_what_a_front_end_may_rewrite_is_neither_signed_nor_unpacked(server, run):
    """Google's adds to Accept-Encoding before the signature is checked."""
    (server.root / "b" / "z.jsonl").write_bytes(gzip.compress(b"7\n"))
    run.environment |= {"GS_ACCESS_KEY_ID": "id", "GS_SECRET_ACCESS_KEY": "secret"}
    server.fault = answering(extra={"Content-Encoding": "gzip"})
    assert run("cat", "gs://b/z.jsonl", endpoint=server.url) == b'{"data":7}\n'
    assert server.requests[-1].headers["accept-encoding"] == "gzip"
    signed = {request.headers["authorization"].split(", ")[1] for request in server.requests}
    assert signed == {"SignedHeaders=host;x-amz-content-sha256;x-amz-date"}


def test_another_range_than_was_asked_for_is_never_taken_for_it(server, run):
    expected = run("cat", server.root / "b" / "a.jsonl")
    server.fault = lambda r: r.is_data and answering(first=max(r.first - 7, 0), last=r.first + 999999)(r)
    assert_same(run("cat", f"{server.url}/b/a.jsonl"), expected)
    shutil.rmtree(run.cache)
    server.fault = lambda r: r.is_data and answering(first=r.first + 1)(r)
    assert "asked for byte 0 and sends another part" in run.refusal(f"{server.url}/b/a.jsonl")


def test_tries_are_bounded_and_wait_as_long_as_the_server_asks(server, run):
    times = []
    server.fault = lambda r: times.append(time.monotonic()) or answering(status=503, extra={"Retry-After": 1})(r)
    message = run.refusal(f"{server.url}/b/a.jsonl", tries=2)
    assert "/b/a.jsonl: the server answers 503; gave up after 2 tries" in message
    assert len(times) == 2
    assert times[1] - times[0] >= 1


def test_a_server_that_is_silent_or_not_there_is_an_error(run):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.jsonl"
        assert "connect to server; gave up after 3 tries" in run.refusal(url)
        listener.listen()
        assert "has sent nothing for 0.1 s" in run.refusal(url, stall_seconds=0.1, tries=1)
        for wrong in (0, 20000, "5"):
            assert "must be a number from 0.1 to 3600" in run.refusal(url, stall_seconds=wrong)


@pytest.mark.parametrize("status", [403, 404])
@pytest.mark.parametrize("late", [False, True])
def test_a_refusal_is_not_tried_again(server, run, status, late):
    server.fault = lambda request: (request.is_data or not late) and answering(status=status)(request)
    assert f"/b/a.jsonl: the server answers {status}" in run.refusal(f"{server.url}/b/a.jsonl")
    assert len(server.requests) == 1 + late


def test_what_is_not_there_is_named(server, run):
    for url in ("s3://b/x", f"{server.url}/b/x"):
        with run.drive(url) as caller:
            assert caller("open").endswith(f"(errno {errno.ENOENT})")
    assert "s3://b/x: no object or folder has this name" in run.refusal("s3://b/x")
    assert "or matches it as a glob" in run.refusal("s3://b/*.csv")
    assert "name the files with braces" in run.refusal(f"{server.url}/b/*.jsonl")
    assert "/b/b.jsonl: the server answers 404" in run.refusal(f"{server.url}/b/{{a..z}}.jsonl")
    (server.root / "b" / "info.csv").touch()
    assert "several kinds" in run.refusal("s3://b")
    server.fault = answering(status=301, extra={"x-amz-bucket-region": "eu-west-1"})
    assert "the bucket is in eu-west-1" in run.refusal("s3://b/a.jsonl")
    server.fault = answering(status=200, body=b"<html>")
    assert "not a listing" in run.refusal("s3://b/")


@pytest.mark.parametrize("how", ["rewritten", "shrunk", "dated"])
def test_an_object_that_changes_is_an_error(server, run, how):
    path = server.root / "b" / "a.jsonl"
    if how == "dated":
        server.fault = answering(extra={"ETag": None})
    with run.drive(f"{server.url}/b/a.jsonl", workers=2) as caller:
        caller("open")
        shutil.rmtree(run.cache)  # what opening has fetched is of the right version, and would be served
        path.write_text(LINES[:5000] if how == "shrunk" else LINES.replace("a", "b"))
        os.utime(path, (1, 1))
        assert "/b/a.jsonl: the object has changed since it was opened" in caller("start", "epoch")


def test_a_manifest_opens_without_its_files_and_a_rank_fetches_only_its_own(server, run):
    folder = server.root / "b" / "many"
    folder.mkdir()
    for i in range(200):
        (folder / f"{i}.jsonl").write_text(lines_of(1, i, 1))
    run("snapshot", folder, infer_bytes=1)
    rank = ("--rank", 1, "--world-size", 4, "--workers", 2)
    assert_same(run("cat", f"{server.url}/b/many/_manifest.json", *rank), run("cat", folder / "_manifest.json", *rank))
    assert len({request.path for request in server.requests}) < 100


@pytest.mark.parametrize("taken", ["from_disk", "by_url"])
@pytest.mark.parametrize(("lines", "place"), [(LINES, 2000000), (LINES * 2, -10)], ids=["middle", "end_of_large"])
def test_an_object_that_differs_from_its_manifest_is_named(server, run, taken, lines, place):
    path, manifest = server.root / "b" / "a.jsonl", server.root / "b" / "m.json"
    path.write_text(lines)
    run("snapshot", path if taken == "from_disk" else "s3://b/a.jsonl", "--to", manifest)
    url = "s3://b/m.json"
    assert_same(run("cat", url, fields=["id"]), run("cat", path, fields=["id"]))

    path.write_text(lines[:place] + "x" + lines[place + 1 :])
    assert "s3://b/a.jsonl: the file has changed since the snapshot;" in run.refusal(url)
    path.write_text(lines[:100])
    assert f"s3://b/a.jsonl: the file has changed since the snapshot, from {len(lines)} bytes" in run.refusal(url)
    path.unlink()
    assert "s3://b/a.jsonl: the file has gone" in run.refusal(url)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", path, "-out", path]
    subprocess.run(command, check=True, capture_output=True)
    return path


def test_certificates_are_verified(server, run, certificate):
    with Server(server.root, certificate) as secure:
        url, trusted = f"{secure.url}/b/a.jsonl", {"ca_file": str(certificate)}
        assert "certificate is not trusted" in run.refusal(url)
        assert "not for this host" in run.refusal(url.replace("127.0.0.1", "localhost"), **trusted)
        assert secure.requests == []
        secure.fault = in_turn({"cut": 0.4})
        assert_same(run("cat", url, "--workers", 2, **trusted), run("cat", server.root / "b" / "a.jsonl"))
        secure.fault = answering(status=302, extra={"Location": f"{server.url}/b/a.jsonl"})
        assert "from https to http" in run.refusal(url, **trusted)
        assert server.requests == []


@pytest.fixture(params=["password", "token", "s3", "gs"])
def secret(request, server, run, tmp_path):
    """A URL that is read with secrets, its options, and how its Authorization header begins."""
    if request.param == "password":
        url = server.url.replace("//", "//me:SECRET%2F@") + "/b/a.jsonl?signature=SECRET"
        return url, {}, "Basic " + base64.b64encode(b"me:SECRET/").decode()
    if request.param == "token":
        (tmp_path / "token").write_text("SECRET\r\n")
        return f"{server.url}/b/a.jsonl", {"token_file": str(tmp_path / "token")}, "Bearer SECRET"
    if request.param == "gs":
        run.environment["GOOGLE_OAUTH_ACCESS_TOKEN"] = "SECRET"
        return "gs://b/a.jsonl", {"endpoint": server.url}, "Bearer SECRET"
    run.environment |= {f"AWS_{name}": "SECRET" for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")}
    return "s3://b/a.jsonl", {}, "AWS4-HMAC-SHA256 Credential=SECRET/"


def test_secrets_follow_a_redirect_within_the_host_and_no_further(server, run, secret):
    url, options, authorization = secret
    with Server(server.root) as other:

        def redirect(request):
            elsewhere = other.url.removeprefix("http:") + "/b/a.jsonl"
            if "list-type" not in request.query:
                answering(status=302, extra={"Location": elsewhere if request.path == "/next" else "/next"})(request)

        server.fault = redirect
        assert_same(run("cat", url, **options), run("cat", server.root / "b" / "a.jsonl"))
    assert "/next" in {request.path for request in server.requests}
    assert all(request.headers["authorization"].startswith(authorization) for request in server.requests)
    assert other.requests
    assert not any("authorization" in request.headers or "SECRET" in repr(request) for request in other.requests)


def test_secrets_are_in_no_message_state_manifest_or_cache(server, run, secret, tmp_path):
    url, options, _ = secret
    with run.drive(url, **options) as caller:
        texts = [caller("open", "start", "batch", "save")]
    assert "ringfeed-state" in texts[0]
    run("snapshot", url, "--to", tmp_path / "manifest.json", **options)
    texts += [(tmp_path / "manifest.json").read_text(), run("inspect", url, **options).decode()]
    texts += [run.refusal(url, **options, **wrong) for wrong in ({"fields": ["no"]}, {"format": "npy"}, {"no": 1})]
    texts += [path.name + path.read_text("latin-1") for path in run.cache.iterdir()]
    for status in (403, 500, 302):
        body = b"<Error><Code>Denied</Code><Message>SECRET</Message></Error>"
        server.fault = answering(status=status, body=body, extra={"Location": "/loop?SECRET"})
        texts.append(run.refusal(url, **options, tries=1))
    assert "403 Denied" in texts[-3]
    assert "redirects more than 10 times" in texts[-1]
    assert not any("SECRET" in text for text in texts)


def test_a_redirect_leads_only_to_the_web(server, run):
    server.fault = answering(status=302, extra={"Location": f"file://{server.root}/b/a.jsonl"})
    assert "other than http or https" in run.refusal(f"{server.url}/b/a.jsonl")


def test_a_token_that_is_renewed_is_taken_up(server, run, tmp_path):
    (tmp_path / "token").write_text("old")
    with run.drive(f"{server.url}/b/a.jsonl", token_file=str(tmp_path / "token")) as caller:
        caller("open")
        shutil.rmtree(run.cache)
        (tmp_path / "token").write_text("new")
        assert caller("start", "epoch").startswith("2500 ")
    assert server.requests[-1].headers["authorization"] == "Bearer new"


def test_a_token_file_that_is_being_rewritten_is_waited_for(server, run, tmp_path):
    token = tmp_path / "token"
    token.write_text("old")
    with run.drive(f"{server.url}/b/a.jsonl", token_file=str(token)) as caller:
        caller("open")
        shutil.rmtree(run.cache)
        token.write_text("")  # as `command > token` leaves it while the command runs
        threading.Timer(0.2, token.write_text, ["new"]).start()
        assert caller("start", "epoch").startswith("2500 ")
    token.write_text("")
    assert "the token file is empty\n" in run.refusal(f"{server.url}/b/a.jsonl", token_file=str(token))


def test_keys_that_are_renewed_by_moving_a_link_are_taken_up(server, run, tmp_path):
    """Kubernetes mounts secrets so."""
    link = tmp_path / "credentials"
    for name in ("old", "new"):
        (tmp_path / name).write_text(f"[default]\naws_access_key_id = {name}\naws_secret_access_key = x\n")
    link.symlink_to("old")
    run.environment["AWS_SHARED_CREDENTIALS_FILE"] = str(link)
    with run.drive("s3://b/a.jsonl") as caller:
        caller("open")
        shutil.rmtree(run.cache)
        link.unlink()
        link.symlink_to("new")
        assert caller("start", "epoch").startswith("2500 ")
    assert "Credential=new/" in server.requests[-1].headers["authorization"]


def test_no_transfer_runs_on_while_the_process_exits(server, run, certificate):
    """It would crash, since OpenSSL frees its tables then."""
    (server.root / "b" / "a.jsonl.gz").write_bytes(gzip.compress(LINES.encode(), 0))
    stalled = threading.Event()
    with Server(server.root, certificate) as secure:
        secure.fault = lambda r: r.first == 2**21 and (answering(cut=0.5, ending="stall")(r) or stalled.set())
        with run.drive(f"{secure.url}/b/a.jsonl.gz", infer_bytes=1, ca_file=str(certificate)) as caller:
            sockets = caller("census").split()[1]
            caller("open", "start", "batch")
            assert stalled.wait(120)
            assert caller("census").split()[1] != sockets == caller("exit").split()[1]


@pytest.mark.parametrize("workers", [0, 2])
def test_the_caller_is_left_with_no_thread_or_connection(server, run, workers):
    with run.drive(f"{server.url}/b/a.jsonl", workers) as caller:
        before = caller("census")
        assert caller("open", "census") == before
        assert caller("start", "batch", "close", "census") == before


def test_a_fork_in_the_midst_of_transfers_spoils_neither_side(server, run, certificate):
    with run.drive(str(server.root / "b" / "a.jsonl")) as caller:
        first, rest = caller("open", "start", "batch"), caller("epoch")
        whole = caller("epoch")
    with Server(server.root, certificate) as secure:
        secure.fault = lambda request: time.sleep(0.05)
        with run.drive(f"{secure.url}/b/a.jsonl", ca_file=str(certificate)) as caller:
            caller("open")
            shutil.rmtree(run.cache)
            assert caller("start", "batch") == first
            assert caller("fork", "epoch") == whole
            assert caller("back", "epoch") == rest
