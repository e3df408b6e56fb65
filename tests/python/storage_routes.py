"""The hub, redirects, rate limits and listings. test_storage_routes.py runs it, where only loopback can be reached."""

import bisect
import errno
import gzip
import itertools
import json
import pickle
import signal
import subprocess
import sys
import threading
import time
import urllib.parse

import pytest
from storage_data import Runner, assert_same, lines_of
from storage_hub import Cdn, Hub, Server, part_of, refusal

import ringfeed

REPO = "hf://datasets/o/n"
LONG = lines_of(350, width=10000).encode()  # of several requests
CLONE = {
    ".gitattributes": b"*.gz filter=lfs\n",
    "README.md": b"---\nlicense: mit\n---\n",
    "load.py": b"pass\n",
    "data/a/k=1/0.jsonl": lines_of(5, 100).encode(),
    "data/a/k=2/é +&%20#?@.jsonl": lines_of(1, 200).encode(),
    "data/a-1/1.jsonl": lines_of(4, 300).encode(),
    "data/b[1].jsonl": lines_of(1, 400).encode(),
    "data/b1.jsonl": lines_of(6, 500).encode(),
    "data/c.jsonl.gz": gzip.compress(lines_of(9, 600).encode()),
    "data/empty.jsonl": b"",
}


@pytest.fixture
def run(build, tmp_path):
    return Runner(build, tmp_path)


@pytest.fixture
def cdn():
    with Cdn() as server:
        yield server


@pytest.fixture
def hub(cdn, run):
    with Hub(cdn) as server:
        server.push(CLONE)
        run.environment["HF_ENDPOINT"] = server.url
        yield server


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def ids(output):
    return [json.loads(line)["id"] for line in output.splitlines()]


def one_file(number):
    return {"d/x.jsonl": b'{"id": %d}\n' % number}


# ---- The hub


def test_the_mock_serves_the_real_client(hub, tmp_path, monkeypatch):
    for name, value in {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}.items():
        monkeypatch.setenv(name, value)
    from huggingface_hub import HfApi, HfFileSystem, errors

    hub.page_size = 3
    commit = hub.push(CLONE, "refs/pr/7")
    api, files = HfApi(endpoint=hub.url), HfFileSystem(endpoint=hub.url)
    root = "datasets/o/n@refs/pr/7/"
    assert {path.removeprefix(root): files.cat_file(path) for path in files.find(f"hf://{root}")} == CLONE
    assert api.dataset_info("o/n", revision="refs/pr/7", expand=["sha"]).sha == commit
    with pytest.raises(errors.RepositoryNotFoundError):
        api.dataset_info("o/none", token="hf_OTHER")
    with pytest.raises(errors.RevisionNotFoundError):
        api.dataset_info("o/n", revision="none")
    with pytest.raises(errors.EntryNotFoundError):
        list(api.list_repo_tree("o/n", "none", repo_type="dataset"))
    hub.access = "gated"
    with pytest.raises(errors.GatedRepoError):
        api.hf_hub_download("o/n", "load.py", repo_type="dataset", cache_dir=tmp_path)


@pytest.mark.parametrize(
    "name",
    ["", "/", "/data/a", "/data/b1.jsonl", "/data/b[1].jsonl", "/data/*.gz", "/*/a*/", "/d*/a/*/*", "/data/{b1,c}.js*"],
)
def test_the_hub_gives_the_samples_of_a_clone(hub, run, tmp_path, name):
    hub.page_size = 2
    expected = run("cat", f"{write(tmp_path / 'clone', CLONE)}{name}")
    assert_same(run("cat", REPO + name, "--workers", 2), expected)


def test_two_stars_match_at_any_depth(hub, run):
    names = ["0.jsonl", "a/1.jsonl", "a/b/c/2.jsonl", "a/b/3.txt", "a/.git/4.jsonl", "a/_temporary/5.jsonl"]
    hub.push({name: b'{"id": %d}\n' % number for number, name in enumerate(names)})
    assert ids(run("cat", f"{REPO}/**/*.jsonl")) == [0, 1, 2]
    assert ids(run("cat", f"{REPO}/a/**/c/*", f"{REPO}/*/b/c/**")) == [2, 2]
    assert "matches it as a glob" in run.refusal(f"{REPO}/**/*.csv")
    assert "as a whole name" in run.refusal(f"{REPO}/**.jsonl")


def test_splits_and_configurations_are_refused_as_in_a_clone(hub, run):
    hub.push({"train.jsonl": b"1\n", "test.jsonl": b"2\n"})
    assert f'"{REPO}/train' in run.refusal(REPO)
    card = b"---\nconfigs:\n- config_name: en\n- config_name: fr\n---\n"
    hub.push({".gitattributes": b"", "README.md": card, "en/a.jsonl": b"1\n", "fr/a.jsonl": b"2\n"})
    assert "lists several configurations" in run.refusal(REPO)


def test_a_revision_is_spelt_as_in_huggingface_hub(hub, run):
    spellings = {"v1.0": "v1.0", "refs/pr/12": "refs/pr/12", "refs/convert/parquet": "refs/convert/parquet"}
    spellings |= {"my/branch": "my%2Fbranch", "refs/pr/3": "refs%2Fpr%2F3"}
    commits = [hub.push(one_file(number), ref) for number, ref in enumerate(spellings)]
    names = [f"{REPO}@{revision}/d" for revision in [*spellings.values(), commits[1]]]
    assert ids(run("cat", *names)) == [0, 1, 2, 3, 4, 1]


def test_a_push_changes_neither_an_open_source_nor_a_manifest(hub, run, tmp_path):
    files = {f"d/{number}.jsonl": lines_of(70, 1000 * number).encode() for number in range(4)}
    commit = hub.push(files)
    run("snapshot", f"{REPO}/d", "--to", tmp_path / "m.json", cache_dir=str(tmp_path / "other"))
    manifest = (tmp_path / "m.json").read_bytes()
    assert commit in json.loads(manifest)["hub"]
    with run.drive(write(tmp_path / "clone", files) / "d", 2) as local, run.drive(f"{REPO}/d", 2) as caller:
        caller("open")
        hub.push(dict.fromkeys(files, b'{"id": -1}\n') | {"d/m.json": manifest})
        assert caller("start", "epoch") == local("open", "start", "epoch")

    expected = run("cat", tmp_path / "clone" / "d")
    hub.requests.clear()
    assert_same(run("cat", tmp_path / "m.json"), expected)
    assert not hub.asked_for("tree") + hub.asked_for("revision")
    assert_same(run("cat", f"{REPO}/d/m.json"), expected)

    hub.requests.clear()
    (tmp_path / "clone" / "d" / "m.json").write_bytes(manifest)
    assert_same(run("cat", tmp_path / "clone" / "d" / "m.json"), expected)
    assert not hub.requests
    assert "changed since the snapshot" in run.refusal(tmp_path / "m.json", base=f"{REPO}/d")


def test_a_manifest_on_the_hub_and_its_files_are_of_one_commit(hub, run, tmp_path):
    run("snapshot", write(tmp_path, one_file(1)) / "d")
    hub.push(one_file(1) | {"d/_manifest.json": (tmp_path / "d" / "_manifest.json").read_bytes()})
    hub.fault = lambda asked: "_manifest" in asked.path and hub.push(one_file(2)) and None
    assert ids(run("cat", f"{REPO}/d/_manifest.json")) == [1]


def test_a_pickled_source_keeps_its_commits(hub, tmp_path, monkeypatch):
    """That is how a spawned worker gets it."""
    monkeypatch.setenv("RINGFEED_CACHE", str(tmp_path))
    hub.push({"t.jsonl": b'{"id": "a"}\n', "a": b"old", "b": b"other"})
    source = ringfeed.open(f"{REPO}/t.jsonl", endpoint=hub.url).read_files("id", root=REPO, endpoint=hub.url)
    hub.push({"t.jsonl": b'{"id": "b"}\n', "a": b"new", "b": b"other"})
    (batch,) = ringfeed.DataLoader(pickle.loads(pickle.dumps(source)), batch_size=1)
    assert list(map(bytes, batch["id"])) == [b"old"]


@pytest.mark.parametrize("name", ["d", "d/*.jsonl", "d/{0..9}.jsonl"])
def test_a_second_opening_asks_for_no_file_even_after_a_push(hub, run, name):
    files = {f"d/{number}.jsonl": lines_of(3, number).encode() for number in range(10)}
    hub.push(files)
    first = run("cat", f"{REPO}/{name}", "--workers", 2)
    assert len(hub.asked_for("resolve")) == 10
    hub.push(files | {"README.md": b"new"})
    hub.requests.clear()
    assert_same(run("cat", f"{REPO}/{name}"), first)
    assert len(hub.requests) <= 3


def test_read_files_takes_a_root_on_the_hub(hub, run, tmp_path):
    hub.push({"p/a.txt": b"abc", "p/b c.txt": b"abc" * 2000})
    table = write(tmp_path, {"t.jsonl": b'{"id": "a"}\n{"id": "b c"}\n'}) / "t.jsonl"
    stage = 'read_files {"fields": ["id"], "pattern": "{}.txt", "root": "%s"}'
    assert ids(run("cat", table, "--stage", stage % f"{REPO}/p", "--workers", 2)) == ["YWJj", "YWJj" * 2000]
    assert "no folder has this name" in run.refusal(table, "--stage", stage % f"{REPO}/q")


@pytest.mark.parametrize(
    ("variables", "file"),
    [
        ({"HF_TOKEN": " hf_SECRET\n", "HUGGING_FACE_HUB_TOKEN": "hf_OTHER"}, None),
        ({"HF_TOKEN": "", "HUGGING_FACE_HUB_TOKEN": "hf_SECRET"}, None),
        ({}, ".cache/huggingface/token"),
        ({"XDG_CACHE_HOME": "~/x"}, "x/huggingface/token"),
        ({"HF_HOME": "${HOME}/h", "XDG_CACHE_HOME": "~/x"}, "h/token"),
        ({"HF_TOKEN_PATH": "$HOME/t", "HF_HOME": "~/h"}, "t"),
    ],
)
def test_the_token_is_found_and_goes_only_to_the_hub(hub, cdn, run, tmp_path, variables, file):
    hub.access = "private"
    run.environment |= variables
    write(tmp_path, {file: b"hf_SECRET\n"} if file else {})
    assert ids(run("cat", f"{REPO}/data/b1.jsonl")) == list(range(500, 506))
    assert cdn.requests
    assert "SECRET" not in repr(cdn.requests)
    assert not any(b"SIGNED" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_next_page_is_asked_of_the_endpoint_whatever_host_its_link_names(hub, cdn, run):
    hub.page_size, hub.url = 1, cdn.url
    assert ids(run("cat", f"{REPO}/data/b?.jsonl")) == list(range(500, 506))
    assert not any("/tree/" in asked.path for asked in cdn.requests)


def test_what_the_hub_refuses_is_explained(hub, run):
    assert "no such dataset, or it is private: set HF_TOKEN" in run.refusal("hf://datasets/o/none")
    assert "no such branch, tag or commit" in run.refusal(f"{REPO}@none/data")
    assert "no such branch, tag or commit" in run.refusal(f"{REPO}@{'0' * 40}/data")
    assert "/data/x/y: no object or folder has this name" in run.refusal(f"{REPO}/data/x/y")
    with run.drive(f"{REPO}@none") as caller:
        assert caller("open").endswith(f"(errno {errno.ENOENT})")
    hub.access = "gated"
    assert "gated: ask for access on its page, and set HF_TOKEN" in run.refusal(f"{REPO}/data/a")
    run.environment["HF_TOKEN"] = "hf_OTHER"
    assert "let the token read gated" in run.refusal(f"{REPO}/data/a")
    assert "the token may not read it" in run.refusal("hf://datasets/o/none")
    run.environment["HF_TOKEN"] = "hf_WRONG"
    assert "the token is not valid" in run.refusal(REPO)
    run.environment["HF_HUB_DISABLE_IMPLICIT_TOKEN"] = "1"
    assert "gated: ask for access on its page, and set HF_TOKEN" in run.refusal(f"{REPO}/data/a")
    hub.fault = lambda asked: "/tree/" in asked.path and (200, {}, b'[{"type": "file", "path": "../x"}]')
    assert "not a listing of files" in run.refusal(REPO)


def test_a_bad_name_and_the_offline_mode_cost_no_request(hub, run):
    for name in ("o/n/x", "datasets/o", "datasets/o/*/x", "datasets/../n", "u:SECRET@datasets/o/n"):
        message = run.refusal(f"hf://{name}")
        assert "must be hf://datasets/OWNER/NAME/PATH" in message
        assert "SECRET" not in message
    assert "must follow the @" in run.refusal(f"{REPO}@/data")
    assert "cannot hold" in run.refusal(f"{REPO}/../m/x")
    run.environment["HF_HUB_OFFLINE"] = "True"
    assert "HF_HUB_OFFLINE forbids" in run.refusal(REPO)
    assert not hub.requests


# ---- Redirects and rate limits


@pytest.fixture(params=["hub", "hub_by_http", "web"])
def resolver(request, hub, cdn):
    """The URL of LONG, and the requests that have asked where it is."""
    hub.push({"a.jsonl": LONG})
    if request.param != "web":
        url = f"{REPO}/a.jsonl" if request.param == "hub" else f"{hub.url}/datasets/o/n/resolve/main/a.jsonl"
        return url, lambda: hub.asked_for("resolve")
    hub.answer = lambda asked: (302, {"Location": cdn.sign(LONG)}, b"")
    return f"{hub.url}/a.jsonl", lambda: hub.requests


def test_a_redirect_is_followed_once_for_all_ranges_and_workers(resolver, cdn, run):
    url, resolved = resolver
    assert ids(run("cat", url, "--workers", 3, fields=["id"])) == list(range(350))
    assert len(resolved()) == 1
    assert len(cdn.requests) > 3


@pytest.mark.parametrize("resolver", ["hub"], indirect=True)
def test_a_signed_url_that_expires_is_replaced_once(resolver, cdn, run):
    url, resolved = resolver
    turns = itertools.count()

    def expire(_):
        if next(turns) == 1:
            cdn.generation += 1

    cdn.fault = expire
    assert ids(run("cat", url, "--workers", 3, fields=["id"])) == list(range(350))
    assert len(resolved()) == 2


def test_a_url_that_is_signed_for_one_range_serves(cdn, run):
    with Server(lambda asked: (302, {"Location": cdn.sign(LONG, asked.headers["range"])}, b"")) as server:
        assert ids(run("cat", f"{server.url}/a.jsonl", "--workers", 2, fields=["id"])) == list(range(350))


def test_a_resolver_that_sends_the_data_itself_is_asked_for_ranges(run):
    with Server(lambda asked: part_of(LONG, asked, "tag")) as server:
        assert ids(run("cat", f"{server.url}/resolve/a.jsonl", "--workers", 2, fields=["id"])) == list(range(350))
    assert sum("range" not in asked.headers for asked in server.requests) == 1


def test_a_rate_limit_is_waited_out_by_every_request(hub, run):
    hub.push({f"{number:02}.jsonl": lines_of(3, 3 * number).encode() for number in range(12)})
    times = []

    def limit(asked):
        if "/resolve/" not in asked.path:
            return None
        times.append(time.monotonic())
        return len(times) == 3 and (429, {"RateLimit": '"api";r=5;t=900, "resolvers";r=0;t=0'}, b"")

    hub.fault = limit
    assert ids(run("cat", REPO, fields=["id"], connections=1)) == list(range(36))
    assert len(times) == 13
    assert sum(later < times[2] + 1 for later in times[3:]) <= 1  # which was under way already


def test_ctrl_c_ends_the_wait_for_a_rate_limit(hub, run):
    asked = threading.Event()
    hub.fault = lambda _: asked.set() or (429, {"RateLimit": '"api";r=0;t=200'}, b"")
    command = [sys.executable, "-c", f"import ringfeed; ringfeed.open({REPO!r})"]
    with subprocess.Popen(command, env=run.environment, stderr=subprocess.PIPE) as process:
        assert asked.wait(60)
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
    assert len(hub.requests) == 1


def test_a_rate_limit_that_outlasts_the_tries_is_named(hub, run):
    hub.fault = lambda asked: (429, {"RateLimit": '"resolvers";r=0;t=200'}, b"")
    message = run.refusal(REPO, tries=1)
    assert "more requests with a token" in message
    assert "no request for 201 s; gave up after 1 try" in message


# ---- S3


class Bucket(Server):
    """s3://b, with ListObjectsV2. An object is a line with its own key."""

    def __init__(self, run, keys):
        super().__init__()
        self.keys = sorted(keys)
        self.page_size = 1000
        self.ignored = set()  # parameters
        run.environment |= {"AWS_ENDPOINT_URL": self.url, "AWS_ACCESS_KEY_ID": "ID", "AWS_SECRET_ACCESS_KEY": "KEY"}

    @property
    def listings(self):
        return [asked.query for asked in self.requests if "list-type" in asked.query]

    def answer(self, asked):
        key = urllib.parse.unquote(asked.path.removeprefix("/b/"))
        if "list-type" in asked.query:
            return 200, {}, self.page({name: value for name, value in asked.query.items() if name not in self.ignored})
        return part_of(line_of(key), asked, "tag") if key in self.keys else (404, {}, b"")

    def entries(self, prefix, after, delimiter):
        index = max(bisect.bisect_left(self.keys, prefix), bisect.bisect_right(self.keys, after))
        while index < len(self.keys) and self.keys[index].startswith(prefix):
            key = self.keys[index]
            if end := delimiter and key.find("/", len(prefix)) + 1:
                index = bisect.bisect_left(self.keys, key[:end] + "\x7f")
                yield self.keys[index - 1], f"<CommonPrefixes><Prefix>{key[:end]}</Prefix></CommonPrefixes>"
            else:
                index += 1
                yield key, f"<Contents><Key>{key}</Key><Size>{len(line_of(key))}</Size><ETag>tag</ETag></Contents>"

    def page(self, query):
        after = query.get("continuation-token", query.get("start-after", ""))
        entries = self.entries(query.get("prefix", ""), after, query.get("delimiter"))
        taken = list(itertools.islice(entries, self.page_size))
        text = "".join(sorted((xml for _, xml in taken), key=lambda xml: xml.startswith("<Common")))
        if next(entries, None):
            text += f"<IsTruncated>true</IsTruncated><NextContinuationToken>{taken[-1][0]}</NextContinuationToken>"
        return f"<ListBucketResult>{text}</ListBucketResult>".encode()


def line_of(key):
    return json.dumps({"id": key}).encode() + b"\n"


def test_a_glob_lists_no_folder_that_it_cannot_match(run):
    images = [f"{folder}images/{number}.jpg" for folder in ("", "a/", "b/x/") for number in range(20000)]
    with Bucket(run, [*images, "m.jsonl", "a/m.jsonl", "b/m.jsonl", "b/x/m.jsonl", "c/n.jsonl"]) as bucket:
        assert ids(run("cat", "s3://b/*.jsonl")) == ["m.jsonl"]
        assert len(bucket.requests) == 2
        bucket.requests.clear()
        assert ids(run("cat", "s3://b/[ab]/*.jsonl")) == ["a/m.jsonl", "b/m.jsonl"]
        assert sorted(query.get("prefix", "") for query in bucket.listings) == ["", "a/", "b/"]
        bucket.requests.clear()
        assert ids(run("cat", "s3://b/*/x/m.jsonl")) == ["b/x/m.jsonl"]
        assert len(bucket.listings) == 5


@pytest.mark.parametrize(("images", "most"), [(0, 2), (50, 1 + 3 + 100)])
def test_many_folders_are_listed_as_one_if_they_are_small(run, images, most):
    keys = [f"{folder:03}/i/{number}.jpg" for folder in range(100) for number in range(images)]
    keys += [f"{folder:03}/n.txt" for folder in range(100)]
    with Bucket(run, [*keys, "000/m.jsonl", "099/m.jsonl"]) as bucket:
        assert ids(run("cat", "s3://b/*/*.jsonl")) == ["000/m.jsonl", "099/m.jsonl"]
        assert len(bucket.listings) <= most


NUMBERED = [f"{number:04}" for number in range(1000)] + ["01", "05", "z"]  # two are where it is cut
HASHED = [f"{number * 2654435761 % 2**32:08x}" for number in range(1000)]


@pytest.mark.parametrize(
    ("keys", "fault"), [(NUMBERED, None), (HASHED, None), (NUMBERED, "ignored"), (HASHED, "refused")], ids=range(4)
)
def test_a_long_listing_is_cut_into_ranges_and_loses_nothing(run, keys, fault):
    together = threading.Barrier(2)
    ranges = itertools.count()

    def meet(asked):
        if "start-after" not in asked.query:
            return None
        if next(ranges) < 2:
            together.wait(20)
        return fault == "refused" and refusal(400, None)

    with Bucket(run, keys) as bucket:
        bucket.page_size = 10
        bucket.fault = meet
        bucket.ignored = {"start-after"} if fault == "ignored" else set()
        with run.drive("s3://b/", format="files") as caller:
            found = caller("open")
        assert len(bucket.listings) < 1.5 * len(keys) / 10
        bucket.page_size = 2000
        with run.drive("s3://b/", format="files") as caller:
            assert found == caller("open")
    assert "error" not in found
    assert next(ranges) > 2


def test_a_request_timeout_is_tried_again(run):
    with Bucket(run, ["a.jsonl"]) as bucket:
        bucket.fault = lambda _: len(bucket.requests) == 1 and (400, {}, b"<Error><Code>RequestTimeout</Code></Error>")
        assert ids(run("cat", "s3://b/*.jsonl")) == ["a.jsonl"]


@pytest.mark.parametrize(
    "answer",
    [
        (301, {"x-amz-bucket-region": "eu-west-1"}, b"<Error><Code>PermanentRedirect</Code></Error>"),
        (307, {"x-amz-bucket-region": "eu-west-1", "Location": "OTHER"}, b""),
        (400, {}, b"<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region></Error>"),
    ],
)
def test_a_bucket_in_another_region_is_asked_there_from_then_on(run, cdn, answer):
    status, headers, body = answer
    headers = {name: value.replace("OTHER", cdn.url) for name, value in headers.items()}

    def is_right(asked):
        return "/eu-west-1/s3/" in asked.headers["authorization"]

    with Bucket(run, ["a.jsonl", "b.jsonl"]) as bucket:
        bucket.fault = lambda asked: not is_right(asked) and (status, headers, body)
        assert ids(run("cat", "s3://b/*.jsonl", "--workers", 2)) == bucket.keys
    assert [is_right(asked) for asked in bucket.requests] == [False, True, True, True]
    assert not cdn.requests
