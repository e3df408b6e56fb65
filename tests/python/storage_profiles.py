"""The AWS settings, against botocore. test_storage_s3.py runs it, where only loopback can be reached.

botocore is stopped before it sends anything, and ringfeed is given a proxy that notes each request and refuses it.
"""

import datetime
import http.server
import os
import re
import threading
import urllib.parse
from unittest import mock

import botocore.auth
import botocore.awsrequest
import botocore.credentials
import botocore.exceptions
import botocore.loaders
import botocore.session
import pytest
from storage_data import Runner
from storage_minio_server import raise_loopback

KEY = "a b+é=.jsonl"
MODELS = botocore.loaders.create_loader()
KEYS = "aws_access_key_id = ID\naws_secret_access_key = secret\naws_session_token = token\n"
SERVICES = (
    "[services own]\nsts =\n  endpoint_url = http://sts.test\ns3 =\n  # ours\n  endpoint_url = http://own.test:9\n"
)
VIRTUAL = "s3 =\n  addressing_style = virtual\n"
ACCELERATE = "s3 =\n  use_accelerate_endpoint = true\n"


class Proxy(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        self.send_error(403)

    do_CONNECT = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def proxy():
    raise_loopback()
    with http.server.HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(build, tmp_path, proxy):
    runner = Runner(build, tmp_path)
    runner.environment |= dict.fromkeys(["http_proxy", "https_proxy"], f"http://127.0.0.1:{proxy.server_port}")
    proxy.requests = []
    return runner


def configure(run, config, credentials=KEYS, **variables):
    folder = run.cache.parents[1] / ".aws"
    folder.mkdir(exist_ok=True)
    (folder / "config").write_text(f"[default]\n{config}\n")
    (folder / "credentials").write_text(f"[default]\n{credentials}\n")
    run.environment |= variables


class CapturedError(Exception):
    pass


def capture(request, **details):
    raise CapturedError(request)


def request_of_botocore(run, bucket="bucket", **parameters):
    """The standard defaults are those of the AWS CLI, in which us-east-1 is a region like any other."""
    environment = run.environment | {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULTS_MODE": "standard"}
    with mock.patch.dict(os.environ, environment, clear=True):
        session = botocore.session.Session()
        session.register_component("data_loader", MODELS)
        client = session.create_client("s3", session.get_config_variable("region") or "us-east-1")
        client.meta.events.register("before-send", capture)
        with pytest.raises(CapturedError) as captured:
            client.get_object(Bucket=bucket, Key=KEY, **parameters)
    return captured.value.args[0]


def signing_of(headers):
    """All that decides the signature, but for the request's own address and time."""
    headers = botocore.awsrequest.HeadersDict({k: v if isinstance(v, str) else v.decode() for k, v in headers.items()})
    key_id, region = re.match(r"AWS4-HMAC-SHA256 Credential=(.+?)/\d+/(.+?)/s3/", headers["authorization"]).groups()
    return key_id, region, *(headers.get(f"x-amz-{n}") for n in ("security-token", "content-sha256", "request-payer"))


def assert_as_botocore(run, proxy, bucket="bucket"):
    """Of a request by TLS a proxy sees only the host, which also tells whether the bucket is in the path."""
    expected = request_of_botocore(run, bucket)
    run.refusal(f"s3://{bucket}/{KEY}", tries=1)
    found = next(request for request in proxy.requests if "list-type" not in request.path)
    if expected.url.startswith("https:"):
        assert found.path == urllib.parse.urlsplit(expected.url).netloc + ":443"
    else:
        assert found.path == expected.url
        assert signing_of(found.headers) == signing_of(expected.headers)


def case(config, bucket="bucket", **variables):
    return pytest.param(config, bucket, variables, id=re.sub(r"\W+", "-", f"{config[:60]} {bucket} {variables}"))


@pytest.mark.parametrize(
    ("config", "bucket", "variables"),
    [
        case(f"services = own\n{SERVICES}"),
        case(f"endpoint_url = http://profile.test\nservices = own\n{SERVICES}"),
        case(
            "endpoint_url = http://profile.test\nservices = own\n[services own]\nsts =\n endpoint_url = http://x.test"
        ),
        case(f"services = own\n{SERVICES}", AWS_ENDPOINT_URL="http://all.test/under/"),
        case("", AWS_ENDPOINT_URL="http://all.test", AWS_ENDPOINT_URL_S3="http://s3.test"),
        case(f"[profile 'a b']\nservices = own\n{KEYS}{SERVICES}", AWS_PROFILE="a b"),
        case(f"[profile a]\nendpoint_url = http://a.test\n{KEYS}", AWS_DEFAULT_PROFILE="a", AWS_PROFILE="default"),
        case("[DEFAULT]\nendpoint_url = http://inherited.test"),
        case("endpoint_url =\t http://home.test", AWS_CONFIG_FILE="~/.aws/config"),
        case("ignore_configured_endpoint_urls = true", AWS_ENDPOINT_URL="http://all.test"),
        case(
            "ignore_configured_endpoint_urls = true\nendpoint_url = http://a.test",
            AWS_IGNORE_CONFIGURED_ENDPOINT_URLS="no",
        ),
        case(f"{VIRTUAL}region = eu-1\nendpoint_url = http://a.test:9/under", "with.dots"),
        case(f"{VIRTUAL}endpoint_url = https://a.test"),
        case(f"{VIRTUAL}endpoint_url = https://a.test", "with.dots"),
        case(f"{VIRTUAL}endpoint_url = http://127.0.0.9:9"),
        case(f"{VIRTUAL}endpoint_url = http://a.test", "Upper_case"),
        case("s3 =\n  addressing_style = path"),
        case("", "ab"),
        case(ACCELERATE, AWS_USE_DUALSTACK_ENDPOINT="True"),
        case("endpoint_url = https://s3-accelerate.amazonaws.com"),
        case("region = cn-north-1\ns3 =\n  use_dualstack_endpoint = true"),
        case("use_fips_endpoint = true\nuse_dualstack_endpoint = true", AWS_DEFAULT_REGION="us-gov-west-1"),
        case("use_fips_endpoint = true", AWS_USE_FIPS_ENDPOINT="false"),
        case("use_fips_endpoint = true\nuse_dualstack_endpoint = true\nendpoint_url = http://a.test"),
        case("region = fips-us-west-2"),
        case("region = aws-global"),
        case("s3 =\n  us_east_1_regional_endpoint = legacy"),
        case("region = eu-west-1", AWS_S3_US_EAST_1_REGIONAL_ENDPOINT="legacy"),
        *(case(f"region = {area}-east-1") for area in ("eusc-de", "us-iso", "us-isob", "eu-isoe", "us-isof")),
        case("endpoint_url = http://a.test\nauth_scheme_preference = sigv4a, noAuth"),
        case("endpoint_url = http://a.test\ns3 =\n  signature_version = s3v4\n  payload_signing_enabled = false"),
        case(
            "endpoint_url = http://a.test", AWS_ACCESS_KEY_ID="E", AWS_SECRET_ACCESS_KEY="e", AWS_SECURITY_TOKEN="old"
        ),
    ],
)
def test_requests_go_and_are_signed_as_by_botocore(run, proxy, config, bucket, variables):
    configure(run, config, **variables)
    assert_as_botocore(run, proxy, bucket)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ("services = missing", "[services missing]"),
        (f"{ACCELERATE}endpoint_url = http://a.test", "use_accelerate_endpoint"),
        (f"{ACCELERATE}use_fips_endpoint = true", "use_accelerate_endpoint"),
        (f"{ACCELERATE}region = cn-north-1", "use_accelerate_endpoint"),
        ("use_fips_endpoint = true\nregion = cn-north-1", "use_fips_endpoint"),
    ],
)
def test_what_botocore_refuses_is_refused(run, proxy, config, named):
    configure(run, config)
    with pytest.raises(botocore.exceptions.BotoCoreError):
        request_of_botocore(run)
    assert named in run.refusal("s3://bucket/a.csv")
    assert not proxy.requests


@pytest.mark.parametrize("length", [40, 60, 61, 200])
def test_a_listing_with_a_plus_has_botocores_signature(run, proxy, length):
    """The secrets' lengths lie around that of SHA-256's block, and the prefixes' move the end of the signed text."""
    keys = botocore.credentials.Credentials("ID", "s" * length, "token")
    configure(run, "endpoint_url = http://a.test:80", KEYS.replace("= secret", f"= {keys.secret_key}"))
    run.refusal(f"s3://bucket/{'+' * length}/*.csv", tries=1, requester_pays=True)
    found = proxy.requests[-1]
    assert "%2B" in found.path
    assert found.headers["x-amz-request-payer"] == "requester"

    request = botocore.awsrequest.AWSRequest("GET", found.path, {"x-amz-request-payer": "requester"})
    then = datetime.datetime.strptime(found.headers["x-amz-date"], "%Y%m%dT%H%M%S%z")
    with mock.patch("botocore.auth.get_current_datetime", return_value=then):
        botocore.auth.S3SigV4Auth(keys, "s3", "us-east-1").add_auth(request)
    assert found.headers["authorization"] == request.headers["Authorization"]
