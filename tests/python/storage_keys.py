"""Keys that are renewed in mid-run. test_storage_s3.py runs it, where only loopback can be reached."""

import copy
import datetime
import gc
import itertools
import json
import os
import pickle
import re
import shutil
import threading

import boto3
import pytest
from storage_data import Runner, lines_of
from storage_minio_server import raise_loopback
from storage_server import Server

import ringfeed

COUNT = 300


class Store(Server):
    """It takes only the key or token that is `valid`."""

    def __init__(self, root):
        super().__init__(root)
        self.valid = "SECRET-1"
        self.fault = self.check

    def check(self, request):
        sent = re.search(r"SECRET-\d", request.headers.get("authorization", ""))
        if not sent or sent[0] != self.valid:
            request.status = 401 if request.headers.get("authorization", "").startswith("Bearer") else 400
            request.body = b"<Error><Code>ExpiredToken</Code></Error>"

    def keys(self):
        return {"Version": 1, "AccessKeyId": self.valid, "SecretAccessKey": "SECRET", "SessionToken": "SECRET"}

    def expire(self):
        self.valid = f"SECRET-{int(self.valid[-1]) + 1}"
        shutil.rmtree(os.environ["RINGFEED_CACHE"], ignore_errors=True)


@pytest.fixture
def run(build, tmp_path, monkeypatch):
    """This process gets the tools' environment too."""
    runner = Runner(build, tmp_path)
    runner.environment["AWS_EC2_METADATA_DISABLED"] = "true"
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in runner.environment.items():
        monkeypatch.setenv(name, value)
    return runner


@pytest.fixture
def store(run, tmp_path):
    raise_loopback()
    (tmp_path / "root" / "bucket").mkdir(parents=True)
    for part in range(3):
        (tmp_path / "root" / "bucket" / f"{part}.jsonl").write_text(lines_of(COUNT // 3, part * COUNT // 3, 10))
    with Store(tmp_path / "root") as started:
        yield started


def write_profile(home, store, name="default", **more):
    """Its program prints the file `keys`, and adds a line to the file `runs`."""
    (home / ".aws").mkdir(exist_ok=True)
    (home / "keys").write_text(json.dumps(store.keys() | more))
    (home / ".aws" / "config").write_text(
        f"[profile {name}]\nendpoint_url = {store.url}\nregion = eu-1\n"
        f"credential_process = sh -c 'echo >>\"$0/runs\"; cat \"$0/keys\"' '{home}'\n"
    )


def ids_of(source, **options):
    loader = ringfeed.DataLoader(source, batch_size=50, **options)
    return [int(each) for batch in loader for each in batch["id"]]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_program_runs_once_and_again_when_the_server_says_expired(store, run, tmp_path, workers):
    write_profile(tmp_path, store)
    with run.drive("s3://bucket/*.jsonl", workers) as caller:
        caller("open")
        shutil.rmtree(run.cache)
        expected = caller("start", "epoch")
        assert expected.startswith(f"{COUNT} ")
        assert (tmp_path / "runs").read_text() == "\n"
        store.expire()
        write_profile(tmp_path, store)
        assert caller("back", "start", "epoch") == expected
    assert 400 in {request.status for request in store.requests}


def test_keys_that_cannot_be_renewed_are_an_error_with_the_way_out(store, run, tmp_path):
    write_profile(tmp_path, store)
    with run.drive("s3://bucket/*.jsonl", tries=2) as caller:
        caller("open")
        store.expire()
        (tmp_path / "keys").unlink()
        assert "`credential_process` of the AWS profile `default` exited with status 1" in caller("start", "epoch")

    run.environment |= {"AWS_ACCESS_KEY_ID": "SECRET-1", "AWS_SECRET_ACCESS_KEY": "SECRET"}
    assert re.search("400 ExpiredToken.*`credential_process`", run.refusal("s3://bucket/0.jsonl"))


@pytest.mark.parametrize("start", [None, "fork", "spawn"])
def test_a_callable_is_asked_again_in_the_process_that_gave_it(store, start):
    askers = []

    def keys():
        askers.append(os.getpid())
        return store.keys()

    source = ringfeed.open("s3://bucket/*.jsonl", endpoint=store.url, credentials=keys)
    assert len(askers) == 1
    store.expire()
    options = {"num_workers": 2, "multiprocessing_context": start} if start else {}
    assert ids_of(source, **options) == list(range(COUNT))
    assert len(askers) > 1


def test_a_session_renews_brings_its_endpoint_and_region_and_stays_out_of_pickles(store, tmp_path):
    soon = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=5)).isoformat()  # so botocore renews them
    write_profile(tmp_path, store, "own", Expiration=soon)
    session = boto3.Session(profile_name="own")
    source = ringfeed.open("s3://bucket/", credentials=session)
    store.expire()
    write_profile(tmp_path, store, "own", Expiration=soon)
    assert ids_of(copy.deepcopy(source)) == list(range(COUNT))
    assert "/eu-1/s3/" in store.requests[-1].headers["authorization"]
    with pytest.raises(ringfeed.ArgumentError, match="may hold keys"):
        pickle.dumps(source)


def keys_that_last():
    then = datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1)
    return {"AccessKeyId": "SECRET-1", "SecretAccessKey": "SECRET", "Expiration": then}


def test_every_call_that_takes_a_url_takes_credentials_and_stores_none(store, tmp_path):
    before = set(threading.enumerate())
    options = {"endpoint": store.url, "credentials": keys_that_last}
    manifest = ringfeed.snapshot("s3://bucket/", target=tmp_path / "manifest.json", workers=1, **options)
    assert ringfeed.verify(manifest, workers=1, base="s3://bucket", **options) == COUNT

    (tmp_path / "names.csv").write_text("name\n1.jsonl\n")
    files = ringfeed.open(tmp_path / "names.csv").read_files("name", root="s3://bucket/", **options)
    pickled = pickle.dumps(files)
    assert bytes(next(iter(pickle.loads(pickled)))["name"]) == (store.root / "bucket" / "1.jsonl").read_bytes()
    stored = [pickled, *(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())]
    assert not any(b"SECRET" in each or b"credentials_socket" in each for each in stored)

    threads = [each for each in set(threading.enumerate()) - before if each.name == "ringfeed credentials"]
    del files
    gc.collect()
    assert threads
    for thread in threads:
        thread.join()


def test_a_web_server_gets_a_renewed_token_and_never_keys(store):
    url = f"{store.url}/bucket/0.jsonl"
    with pytest.raises(ringfeed.Error, match="only for s3"):
        ringfeed.open(url, credentials=store.keys)
    assert not store.requests

    source = ringfeed.open(url, credentials=lambda: store.valid)
    store.expire()
    assert ids_of(source) == list(range(COUNT // 3))


def test_a_callable_that_fails_shows_its_exception_at_first_and_only_the_type_later(store):
    def keys(calls=itertools.count()):  # noqa: B008
        if next(calls) != 1:
            raise PermissionError("SECRET")
        return store.keys()

    with pytest.raises(PermissionError):
        ringfeed.open("s3://bucket/", endpoint=store.url, credentials=keys)
    source = ringfeed.open("s3://bucket/", endpoint=store.url, credentials=keys, tries=2)
    store.expire()
    with pytest.raises(ringfeed.Error, match="`credentials` raised PermissionError; gave up"):
        ids_of(source)
    for wrong in ("keys", dict, lambda: store.keys() | {"Expiration": 5}):
        with pytest.raises(ringfeed.ArgumentError, match="`credentials`"):
            ringfeed.open("s3://bucket/", endpoint=store.url, credentials=wrong)
