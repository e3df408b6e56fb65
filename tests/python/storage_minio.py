"""Signatures and listings against MinIO. test_storage_s3.py runs it, where only loopback can be reached."""

import io
import re
import tarfile

import pytest
from storage_data import FOLDERS, FORMATS, Runner, assert_same, read_formats, write_formats
from storage_expiry import read_with_expiring_keys
from storage_minio_server import HOST, KEY_ID, REGION, SECRET, minio, send

KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
ODD_NAME = "a b+c=d&e%20f~é(1)'@,$.jsonl"


@pytest.fixture(scope="module")
def store(build, tmp_path_factory):
    """Starts MinIO, and gives the folder of which its bucket is a copy."""
    home = tmp_path_factory.mktemp("minio")
    folder = home / "bucket"
    write_formats(folder, Runner(build, home))
    (folder / "many").mkdir()
    for i in range(1010):  # a page holds 1,000
        (folder / "many" / f"{i}.jsonl").write_text(f"{i}\n")
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as members:
        for path in folder.rglob("*"):
            if path.is_file():
                members.add(path, path.relative_to(folder))

    with minio(home):
        send("PUT", "/bucket/all.tar", archive.getvalue(), x_amz_meta_snowball_auto_extract="true")
        send("PUT", f"/bucket/odd {ODD_NAME}/{ODD_NAME}", b"7\n")
        yield folder


@pytest.fixture
def run(build, tmp_path, store):
    runner = Runner(build, tmp_path)
    runner.environment |= {"AWS_ENDPOINT_URL": f"http://{HOST}", "AWS_REGION": REGION}
    return runner


def test_every_format_gives_the_batches_of_its_local_files(store, run):
    run.environment |= KEYS
    chosen = FORMATS | FOLDERS | {"pages": ("many", {})}
    expected = read_formats(run, store, chosen)
    for name, found in read_formats(run, "s3://bucket", chosen).items():
        assert_same(found, expected[name], name)


@pytest.mark.parametrize("name", [f"odd {ODD_NAME}/{ODD_NAME}", f"odd {ODD_NAME}", "odd*/*"])
def test_any_key_is_signed_and_listed_as_it_is(run, name):
    run.environment |= KEYS
    assert run("cat", f"s3://bucket/{name}", "-o", "partitioning=false") == b'{"data":7}\n'


def test_temporary_keys_in_a_profile(run, tmp_path):
    form = b"Action=AssumeRole&Version=2011-06-15"
    answer = send("POST", "/", form, "sts", content_type="application/x-www-form-urlencoded")
    names = {"AccessKeyId": "access_key_id", "SecretAccessKey": "secret_access_key", "SessionToken": "session_token"}
    lines = [f"aws_{name} = {re.search(f'<{tag}>(.*?)<', answer)[1]}\n" for tag, name in names.items()]
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws" / "credentials").write_text("[job]\n" + "".join(lines))
    assert run("cat", "s3://bucket/many/7.*", profile="job") == b'{"data":7}\n'


def test_keys_that_last_seconds_and_a_cache_a_tenth_of_the_data_give_the_local_batches(store, tmp_path):
    report = read_with_expiring_keys(tmp_path, steps=12)  # half as much again as the cache holds, in each mode
    assert report.batches == 24
    assert 4 <= report.keys <= 4 + 8 * report.seconds  # each of the two sources asks at most four times a second


def test_gs_by_its_s3_interface(run):
    run.environment |= {"GS_ACCESS_KEY_ID": KEY_ID, "GS_SECRET_ACCESS_KEY": SECRET}
    assert run("cat", "gs://bucket/many/7.*", endpoint=f"http://{HOST}", region=REGION) == b'{"data":7}\n'


def test_wrong_and_missing_keys_and_buckets_are_explained(run):
    assert "403 AccessDenied; no keys were sent" in run.refusal("s3://bucket/a.csv")
    run.environment |= KEYS
    assert "404 NoSuchBucket" in run.refusal("s3://other/a.csv")
    run.environment["AWS_SECRET_ACCESS_KEY"] = "wrong-secret"
    message = run.refusal("s3://bucket/a.csv")
    assert "403 SignatureDoesNotMatch" in message
    assert KEY_ID not in message
    assert "wrong-secret" not in message
