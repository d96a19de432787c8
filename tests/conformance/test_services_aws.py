"""Signing in to AWS in each of its ways, against mocks of STS, SSO and the metadata services."""

import hashlib
import json
import re
from datetime import UTC, datetime, timedelta
from itertools import count
from urllib.parse import parse_qs

import pytest

from peers.proxies import HttpProxy, Response

ROLE = "arn:aws:iam::123456789012:role/"
SECRET = "hunter2hunter2"


class Issuer:
    """Gives keys whose id says how they were asked for."""

    def __init__(self):
        self.lifetime, self.serial = timedelta(hours=1), count()

    def keys(self, origin):
        expiry = (datetime.now(UTC) + self.lifetime).strftime("%Y-%m-%dT%H:%M:%SZ")
        keys = {"AccessKeyId": f"{origin}-{next(self.serial)}", "SecretAccessKey": SECRET}
        return keys | {"SessionToken": SECRET, "Token": SECRET, "Expiration": expiry}

    def __call__(self, request):
        if request.method == "POST":
            form = {key: it[0] for key, it in parse_qs(request.body.decode()).items()}
            caller = form.get("WebIdentityToken") or signer_of(request)
            origin = "-".join(
                filter(None, [form["RoleArn"].removeprefix(ROLE), form.get("ExternalId"), caller])
            )
            fields = "".join(f"<{key}>{it}</{key}>" for key, it in self.keys(origin).items())
            action = form["Action"]
            result = f"<{action}Result><Credentials>{fields}</Credentials></{action}Result>"
            return Response(200, f"<{action}Response>{result}</{action}Response>".encode())
        if request.path.startswith("/federation"):
            keys = {"accessKeyId": f"sso-{request.headers['x-amz-sso_bearer_token']}-0"}
            rest = {"secretAccessKey": SECRET, "sessionToken": SECRET, "expiration": 4 * 10**12}
            return Response.of({"roleCredentials": keys | rest})
        if request.path.endswith("/api/token"):
            return Response(200, b"token", {"x-aws-ec2-metadata-token-ttl-seconds": "600"})
        if request.path.endswith("/security-credentials/"):
            return Response(200, b"machine")
        return Response.of(self.keys(request.path.rsplit("/")[-1]) | {"Code": "Success"})


def signer_of(request):
    return re.search(r"Credential=([^/]+)/", request.headers["authorization"])[1]


@pytest.fixture
def issuer(services, s3_proxy, tmp_path, monkeypatch):
    with HttpProxy(services.s3) as proxy:
        proxy.handler = Issuer()
        for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
            monkeypatch.delenv(name)
        for name in "ENDPOINT_URL_STS", "ENDPOINT_URL_SSO", "EC2_METADATA_SERVICE_ENDPOINT":
            monkeypatch.setenv(f"AWS_{name}", proxy.url)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")
        monkeypatch.setenv("HOME", str(tmp_path))
        write_profiles(tmp_path)
        yield proxy


def write_profiles(home):
    cache = home / ".aws/sso/cache"
    cache.mkdir(parents=True)
    token = {"accessToken": "bearer", "expiresAt": "2099-01-01T00:00:00Z"}
    (cache / f"{hashlib.sha1(b'work').hexdigest()}.json").write_text(json.dumps(token))
    (home / "token").write_text("web")
    keys = {"Version": 1, "AccessKeyId": "process-0", "SecretAccessKey": SECRET}
    (home / "keys.json").write_text(json.dumps(keys))
    (home / ".aws/config").write_text(f"""
[profile base]
aws_access_key_id = base
aws_secret_access_key = {SECRET}
[profile role]
role_arn = {ROLE}admin
source_profile = base
[profile process]
credential_process = cat {home}/keys.json
[profile sso]
sso_session = work
sso_account_id = 123456789012
sso_role_name = reader
[sso-session work]
sso_region = us-east-1
sso_start_url = https://127.0.0.1/start
[profile broken]
credential_process = false --password {SECRET}
[profile orphan]
role_arn = {ROLE}admin
source_profile = absent
[profile empty]
region = us-east-1
""")


CONTAINER_OPTIONS = (
    "aws_container_credentials_full_uri={url}/container"
    " aws_container_authorization_token_file={home}/token"
)


@pytest.mark.parametrize(
    ("variables", "options", "expected"),
    [
        ("AWS_PROFILE=role", "", "admin-base"),
        ("AWS_PROFILE=process", "", "process"),
        ("AWS_PROFILE=base", "s3.profile-name=sso", "sso-bearer"),
        (f"AWS_ROLE_ARN={ROLE}pod AWS_WEB_IDENTITY_TOKEN_FILE={{home}}/token", "", "pod-web"),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI={url}/container", "", "container"),
        ("", "", "machine"),
        ("", CONTAINER_OPTIONS, "container"),
        ("", f"{CONTAINER_OPTIONS} s3.role-arn={ROLE}x", "x-container-0"),
        ("", f"{CONTAINER_OPTIONS} s3.profile-name=process", "process"),
        ("AWS_PROFILE=base", f"s3.role-arn={ROLE}x client.assume-role.external-id=id", "x-id-base"),
    ],
)
def test_each_source_of_credentials_signs(
    variables, options, expected, issuer, services, s3_proxy, growler, tmp_path, monkeypatch
):
    for variable in variables.format(home=tmp_path, url=issuer.url).split():
        monkeypatch.setenv(*variable.split("="))
    given = [
        f"--option={option}" for option in options.format(home=tmp_path, url=issuer.url).split()
    ]
    refusal = growler.refusal("scan", services.folder, "-vvv", *given)
    assert "no Iceberg table" in refusal
    assert SECRET not in refusal
    (signer,) = {signer_of(request) for request in s3_proxy.requests}
    assert signer.rpartition("-")[0] == expected


@pytest.mark.parametrize(
    "variable",
    [f"AWS_PROFILE={name}" for name in ("broken", "orphan", "empty", "absent")]
    + ["AWS_EC2_METADATA_DISABLED=true"],
)
def test_a_source_that_fails_is_not_replaced_by_the_machines_role(
    variable, issuer, services, s3_proxy, growler, monkeypatch
):
    monkeypatch.setenv(*variable.split("="))
    refusal = growler.refusal("scan", services.folder, "-vvv")
    assert "AWS" in refusal
    assert SECRET not in refusal
    assert issuer.requests == s3_proxy.requests == []


def test_credentials_are_renewed_during_a_job(
    issuer, services, s3_proxy, growler, ids_file, monkeypatch
):
    monkeypatch.setenv("AWS_PROFILE", "role")
    issuer.handler.lifetime = timedelta(seconds=0)
    growler.run("append", services.folder, ids_file(1), create=True)
    assert len({signer_of(request) for request in s3_proxy.requests}) > 3


def test_a_buckets_region_is_found(services, s3_proxy, growler, ids_file, monkeypatch):
    def in_stockholm(request):
        if "/eu-north-1/s3/" not in request.headers["authorization"]:
            return Response(301, headers={"x-amz-bucket-region": "eu-north-1"})
        return request.forward()

    s3_proxy.handler = in_stockholm
    monkeypatch.delenv("AWS_REGION")
    growler.run("append", services.folder, ids_file(1), create=True)
    assert growler.ids(services.folder) == [1]
    regions = [it.headers["authorization"].split("/")[2] for it in s3_proxy.requests]
    assert regions.count("us-east-1") < len(regions) / 4
