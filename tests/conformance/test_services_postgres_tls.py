"""Which certificates Growler accepts from PostgreSQL, and when it talks in plain text."""

import subprocess
from urllib.parse import urlsplit

import pytest

from peers.growler import GrowlerError
from peers.proxies import PostgresTls


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")

    def make(name, options):
        command = (
            "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 "
            f"-subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)

    here = "-addext subjectAltName=IP:127.0.0.1"
    signed = "-CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE"
    make("authority", "")
    make("stranger", "")
    make("self-signed", here)
    make("signed", f"{signed} {here}")
    make("misnamed", f"{signed} -addext subjectAltName=DNS:elsewhere.invalid")
    return folder


@pytest.mark.parametrize(
    ("certificate", "query", "variables", "expected"),
    [
        ("signed", "", "", "refused"),
        ("self-signed", "", "", "refused"),
        ("signed", "sslmode=prefer", "", "refused"),
        ("signed", "sslmode=require", "", "refused"),
        ("signed", "sslrootcert=stranger.pem", "", "refused"),
        ("self-signed", "sslrootcert=stranger.pem&sslmode=verify-ca", "", "refused"),
        ("signed", "sslrootcert=authority.pem", "", "tls"),
        ("signed", "sslmode=verify-full&connect_timeout=9&sslrootcert=authority%2Epem", "", "tls"),
        ("self-signed", "sslrootcert=self-signed.pem", "", "tls"),
        ("misnamed", "sslrootcert=authority.pem&sslmode=verify-full", "", "refused"),
        ("misnamed", "sslrootcert=authority.pem&sslmode=verify-ca", "", "tls"),
        ("signed", "sslrootcert=system", "SSL_CERT_FILE=authority.pem", "tls"),
        ("misnamed", "sslmode=verify-ca", "SSL_CERT_FILE=authority.pem", "refused"),
        ("signed", "sslmode=disable", "", "plain"),
        ("signed", "", "PGSSLMODE=disable", "plain"),
        ("signed", "", "PGSSLROOTCERT=authority.pem", "tls"),
        ("misnamed", "", "PGSSLROOTCERT=authority.pem PGSSLMODE=verify-ca", "tls"),
        ("signed", "sslmode=require", "PGSSLMODE=disable", "refused"),
        ("signed", "sslrootcert=stranger.pem", "PGSSLROOTCERT=authority.pem", "refused"),
    ],
)
def test_a_server_that_offers_tls_is_verified_or_refused(
    certificate, query, variables, expected, certificates, services, growler, monkeypatch
):
    monkeypatch.chdir(certificates)
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    port = urlsplit(services.postgres).port
    files = (certificates / f"{certificate}.{ending}" for ending in ("pem", "key"))
    with PostgresTls(port, *files) as server:
        uri = services.postgres.replace(f":{port}/", f":{server.port}/") + f"?{query}"
        if expected == "refused":
            with pytest.raises(GrowlerError, match=r"sslrootcert=FILE.*sslmode=disable"):
                growler.run("list", catalog=uri)
            assert server.sessions == []
        else:
            growler.run("list", catalog=uri)
            assert server.sessions == [expected]


@pytest.mark.parametrize("mode", ["require", "verify-ca", "verify-full"])
def test_a_mode_that_needs_tls_refuses_a_server_without_it(mode, services, growler, monkeypatch):
    growler.run("list", catalog=services.postgres)
    refusal = growler.refusal("list", catalog=services.postgres, option=f"sslmode={mode}")
    assert "does not support TLS" in refusal
    monkeypatch.setenv("PGSSLMODE", mode)
    assert "does not support TLS" in growler.refusal("list", catalog=services.postgres)


def test_bad_tls_settings_are_named(services, growler, tmp_path):
    (tmp_path / "empty.pem").touch()
    for query, words in [
        ("sslmode=verify", "verify-full"),
        (f"sslrootcert={tmp_path}/absent.pem", "cannot be read"),
        (f"sslrootcert={tmp_path}/empty.pem", "PEM"),
    ]:
        assert words in growler.refusal("list", catalog=f"{services.postgres}?{query}")


def test_a_client_certificate_is_shown(certificates, services, growler, monkeypatch):
    monkeypatch.chdir(certificates)
    port = urlsplit(services.postgres).port
    files = (certificates / name for name in ("signed.pem", "signed.key", "authority.pem"))
    with PostgresTls(port, *files) as server:
        uri = services.postgres.replace(f":{port}/", f":{server.port}/")
        uri += "?sslrootcert=authority.pem"
        growler.refusal("list", catalog=uri)
        assert "private key" in growler.refusal("list", catalog=f"{uri}&sslcert=misnamed.pem")
        growler.run("list", catalog=f"{uri}&sslcert=misnamed.pem&sslkey=misnamed.key")
        assert server.sessions == ["tls"]
