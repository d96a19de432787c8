"""The REST client, with a proxy in front of Java's server for faults, tokens and signatures."""

import os
import re
import time
from email.utils import formatdate
from itertools import count
from urllib.parse import parse_qs, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from pyarrow.fs import FileSelector

from peers.proxies import HttpProxy, Request, Response

SECRET = "hunter2/hunter2*~"


class Rest:
    """Runs commands on one table, which starts with the id 1, through the proxy."""

    def __init__(self, services, proxy, growler, ids_file):
        self.proxy, self.table = proxy, services.table
        self._services, self._growler, self._ids_file = services, growler, ids_file
        self.directly("append", ids_file(1), create=True)
        self.configure({})

    def configure(self, settings):
        self._services.configure(self.proxy.url, settings)

    def run(self, command, *arguments, **options):
        return self._growler.run(command, self.table, *arguments, catalog="shared", **options)

    def refusal(self, command, *arguments, **options):
        return self._growler.refusal(command, self.table, *arguments, catalog="shared", **options)

    def directly(self, command, *arguments, **options):
        uri = self._services.rest
        return self._growler.run(command, self.table, *arguments, catalog=uri, **options)

    def append(self, number):
        return self.run("append", self._ids_file(number))

    def ids(self):
        return self._growler.ids(self.table, catalog=self._services.rest)

    def loaded(self):
        return self._services.pyiceberg("rest").load_table(self.table)


@pytest.fixture
def rest(services, growler, ids_file):
    with HttpProxy(services.rest) as proxy:
        yield Rest(services, proxy, growler, ids_file)


def is_commit(request):
    return request.method == "POST" and b'"requirements"' in request.body


def is_load(request):
    return request.method == "GET" and re.search(r"/tables/[^/]+$", request.path)


def with_config(request, **fields):
    return Response.of(request.forward().json() | fields)


UNCLEAR = {"cut": None, "garbled": Response(200, b"{")} | {
    str(status): Response.error(status, retry_after="0") for status in (500, 502, 503, 504)
}


@pytest.mark.parametrize("reply", [*UNCLEAR, "timeout", "resent"])
def test_a_commit_that_landed_is_found_and_not_sent_again(reply, rest, ids_file):
    def land(request):
        request.forward()
        rest.directly("append", ids_file(3))
        if reply == "resent":
            return request.forward()
        return time.sleep(4) if reply == "timeout" else UNCLEAR[reply]

    rest.configure({"rest.client.socket-timeout-ms": 3000} if reply == "timeout" else {})
    rest.proxy.once(is_commit, land)
    rest.append(2)
    assert rest.ids() == [1, 2, 3]
    assert sum(map(is_commit, rest.proxy.requests)) == 1


@pytest.mark.parametrize("then", ["nothing", "rival", "lands before the resend", "lands last"])
def test_a_commit_cut_on_its_way_lands_once(then, rest, ids_file):
    held = []

    def hold(request):
        held.append(request)
        if then == "rival":
            rest.directly("append", ids_file(3))

    def resend(request):
        if then == "lands before the resend":
            assert held[0].forward().status == 200
        return request.forward()

    rest.proxy.once(is_commit, hold, resend)
    rest.append(2)
    if then == "lands last":
        assert held[0].forward().status == 409
    assert rest.ids() == ([1, 2, 3] if then == "rival" else [1, 2])
    assert is_load(rest.proxy.requests[rest.proxy.requests.index(held[0]) + 1])


def test_a_commit_that_cannot_be_looked_up_deletes_nothing(rest, ids_file):
    def land_and_go_down(request):
        rest.proxy.handler = lambda _: None
        request.forward()

    rest.configure({"rest.client.max-retries": 1})
    rest.proxy.once(is_commit, land_and_go_down)
    assert "CommitUnknown" in rest.refusal("append", ids_file(2), json=True)
    assert rest.ids() == [1, 2]


@pytest.mark.parametrize("status", [403, 422, 499])
def test_a_commit_that_landed_keeps_its_files_whatever_the_reply(status, rest):
    def refuse(request):
        request.forward()
        return Response.error(status)

    rest.proxy.once(is_commit, refuse)
    rest.append(2)
    assert rest.ids() == [1, 2]


def test_a_refused_commit_leaves_no_file(rest, services, ids_file):
    before = services.listing(rest.loaded().location())
    rest.proxy.once(is_commit, lambda _: Response.error(403, "read-only role"))
    assert "read-only role" in rest.refusal("append", ids_file(2))
    assert services.listing(rest.loaded().location()) == before


@pytest.mark.parametrize("lands", [True, False])
def test_cuts_in_other_commits(lands, rest, ids_file):
    def cut(request):
        if lands:
            request.forward()

    rest.table += "2"
    for command in (
        ["append", ids_file(1), "--create"],
        ["alter", "--add=x int"],
        ["overwrite", ids_file(2), "--where=true"],
        ["expire", "--older-than=0s"],
        ["tag", "kept"],
    ):
        rest.proxy.requests.clear()
        rest.proxy.once(is_commit, cut)
        rest.run(*command)
        assert sum(map(is_commit, rest.proxy.requests)) == (1 if lands else 2)
    table = rest.loaded()
    assert (rest.ids(), len(table.snapshots()), len(table.schemas())) == ([2], 1, 2)
    assert set(table.refs()) == {"main", "kept"}


@pytest.mark.parametrize("rival", ["rollback", "branch"])
def test_an_expiry_keeps_what_a_rival_has_just_come_to_need(rival, rest, ids_file):
    first = rest.loaded().current_snapshot().snapshot_id
    rest.directly("overwrite", ids_file(2), where="true")

    def come_first(request):
        if rival == "rollback":
            rest.directly("rollback", snapshot=first)
        else:
            rest.directly("branch", "late", snapshot=first)
            rest.directly("append", ids_file(3), branch="late")
        return request.forward()

    rest.proxy.once(is_commit, come_first)
    rest.run("expire", older_than="0s")
    ref, expected = ("main", ["1"]) if rival == "rollback" else ("late", ["1", "3"])
    assert sorted(rest.directly("scan", ref=ref).split()[1:]) == expected


def without_log(request):
    body = request.forward().json()
    body["metadata"]["metadata-log"] = []
    return Response.of(body)


@pytest.mark.parametrize("has_log", [True, False])
@pytest.mark.parametrize("lands", [True, False])
def test_a_conflict_after_an_expiry_doubles_no_row(lands, has_log, rest, ids_file):
    def expire_and_forward(request):
        if lands:
            request.forward()
        rest.directly("append", ids_file(3))
        rest.directly("compact", all=True)
        rest.directly("expire", older_than="0s")
        if not has_log:
            rest.proxy.once(is_load, without_log)
        return request.forward()

    rest.proxy.once(is_commit, expire_and_forward)
    if has_log:
        rest.append(2)
    else:
        assert "CommitUnknown" in rest.refusal("append", ids_file(2), json=True)
    assert rest.ids() == ([1, 2, 3] if lands or has_log else [1, 3])


@pytest.mark.parametrize("has_log", [True, False])
def test_a_property_that_a_rival_has_changed_since_is_not_set_again(has_log, rest):
    def land(request):
        request.forward()
        rest.directly("alter", set="k=2")
        if not has_log:
            rest.proxy.once(is_load, without_log)
        return Response.error(504)

    rest.proxy.once(is_commit, land)
    if has_log:
        rest.run("alter", set="k=1")
    else:
        assert "CommitUnknown" in rest.refusal("alter", set="k=1", json=True)
    assert rest.loaded().properties["k"] == "2"


def test_a_new_table_that_a_rival_has_renamed_is_not_created_again(rest, ids_file):
    def land_and_cut(request):
        request.forward()
        rest.directly("rename", f"{rest.table}x")

    rest.table += "2"
    rest.proxy.once(is_commit, land_and_cut)
    assert "CommitUnknown" in rest.refusal("append", ids_file(2), create=True, json=True)
    assert "no table" in rest.refusal("scan")
    rest.table += "x"
    assert rest.ids() == [2]


def land_and_invite_a_retry(request):
    request.forward()
    return Response.error(503, retry_after="0")


def is_registration(request):
    return request.path.endswith("/register")


@pytest.fixture
def folder(rest, services, growler, ids_file):
    """A folder table with the id 5. The name in `rest` is free."""
    rest.table += "2"
    growler.run("append", f"{services.folder}/own", ids_file(5), create=True)
    return f"{services.folder}/own"


@pytest.mark.parametrize(
    "fault", [land_and_invite_a_retry, lambda it: it.forward() and it.forward()]
)
def test_a_registration_that_is_sent_twice_leaves_one_owner(fault, rest, folder, growler, ids_file):
    rest.proxy.once(is_registration, fault)
    rest.run("register", folder)
    assert rest.ids() == [5]
    assert "read-only" in growler.refusal("append", folder, ids_file(6))


@pytest.mark.parametrize("status", [403, 500])
def test_a_failed_registration_leaves_a_way_back(status, rest, folder, growler, ids_file):
    rest.proxy.once(is_registration, lambda _: Response.error(status))
    refusal = rest.refusal("register", folder)
    assert ("--unset growler.registered-as" in refusal) == (status == 500)
    if status == 500:
        growler.run("alter", folder, unset="growler.registered-as")
    growler.run("append", folder, ids_file(6))
    assert growler.ids(folder) == [5, 6]


def test_a_drop_that_is_sent_twice_succeeds(rest):
    rest.proxy.once(lambda request: request.method == "DELETE", land_and_invite_a_retry)
    assert "dropped" in rest.run("drop")
    assert "no table" in rest.refusal("scan")


def test_a_namespace_that_a_rival_has_just_created_is_used(rest, services, ids_file):
    def lose(request):
        request.forward()
        return Response.error(500)

    rest.table = f"{services.namespace}x.t"
    rest.proxy.once(is_commit, lambda _: Response.error(404))
    rest.proxy.once(lambda request: request.path.endswith("/namespaces"), lose)
    rest.run("append", ids_file(2), create=True)
    assert rest.ids() == [2]


def test_another_tables_folder_is_refused(rest, ids_file):
    taken = rest.loaded().location()
    rest.table += "2"
    assert "another table" in rest.refusal("append", ids_file(2), create=True, location=taken)
    assert "another table" in rest.refusal("create", schema="id long", location=taken)
    assert "no table" in rest.refusal("scan")


def test_a_401_without_a_token_names_the_options(rest):
    rest.proxy.handler = lambda _: Response.error(401)
    assert "`token` or `credential`" in rest.refusal("scan")


def test_names_are_escaped_and_the_config_is_obeyed(rest, growler):
    def serve(request):
        if "/config" in request.path:
            overrides = {"prefix": "lake%7C1", "header.x-over": "server"}
            defaults = {"header.x-under": "server", "header.x-default": "server"}
            return Response.of({"defaults": defaults, "overrides": overrides})
        return Response.error(404)

    rest.configure({"warehouse": "a b", "header.x-over": "ours", "header.x-under": "ours"})
    rest.proxy.handler, rest.table = serve, "a.b c.x/y"
    assert "no table a.b c.x/y" in rest.refusal("scan")
    config, load = rest.proxy.requests
    assert config.path == "/v1/config?warehouse=a%20b"
    assert load.path == "/v1/lake%7C1/namespaces/a%1Fb%20c/tables/x%2Fy"
    sent = [load.headers[f"x-{name}"] for name in ("over", "under", "default")]
    assert sent == ["server", "ours", "server"]


def test_the_servers_overrides_configure_the_client(rest):
    def serve(request):
        if "/config" in request.path:
            return Response.of({"overrides": {"token": "second", "rest.client.max-retries": "0"}})
        return Response.error(503)

    rest.configure({"token": "first"})
    rest.proxy.handler = serve
    assert "503" in rest.refusal("scan")
    tokens = [request.headers["authorization"] for request in rest.proxy.requests]
    assert tokens == ["Bearer first", "Bearer second"]


def test_pages_are_followed_to_the_end(rest, services, growler):
    pages = {"": (["a"], "x&y +"), "x&y +": ([], "3"), "3": (["b"], None)}

    def page(request):
        token = parse_qs(urlsplit(request.path).query, keep_blank_values=True)["pageToken"][0]
        names, after = pages[token]
        identifiers = [{"namespace": ["n"], "name": name} for name in names]
        return Response.of({"identifiers": identifiers, "next-page-token": after})

    rest.proxy.once(lambda request: "/tables?" in request.path, *[page] * 3)
    assert growler.json("list", services.namespace, catalog="shared")["tables"] == ["n.a", "n.b"]


def test_a_forbidden_namespace_hides_no_other(rest, services, growler):
    def serve(request):
        if "/namespaces/closed" in request.path or "parent=closed" in request.path:
            return Response.error(403)
        if urlsplit(request.path).path.endswith("/namespaces") and "parent" not in request.path:
            return Response.of({"namespaces": [[services.namespace], ["closed"]]})
        return request.forward()

    rest.proxy.handler = serve
    listed = growler.json("list", catalog="shared")
    assert (listed["tables"], listed["denied"]) == ([rest.table], ["closed"])
    assert "closed" in growler.notes("list", catalog="shared")
    assert "403" in growler.refusal("list", "closed", catalog="shared")

    rest.proxy.once(lambda request: "parent=" in request.path, lambda _: Response.error(403))
    listed = growler.json("list", services.namespace, catalog="shared")
    assert (listed["tables"], listed["denied"]) == ([rest.table], [services.namespace])


@pytest.mark.parametrize("status", [401, 419])
def test_an_expired_token_is_renewed_and_the_call_repeated(status, rest):
    issued = []

    def serve(request):
        if request.path == "/v1/oauth/tokens":
            assert parse_qs(request.body.decode()) == {
                "grant_type": ["client_credentials"],
                "client_id": ["me"],
                "client_secret": [SECRET],
                "scope": ["catalog"],
            }
            issued.append(f"token-{len(issued)}")
            return Response.of({"access_token": issued[-1], "token_type": "bearer"})
        token = request.headers["authorization"].removeprefix("Bearer ")
        expired = ["stale", "token-0"] if is_commit(request) else ["stale"]
        return Response.error(status) if token in expired else request.forward()

    rest.configure({"token": "stale", "credential": f"me:{SECRET}"})
    rest.proxy.handler = serve
    rest.append(2)
    assert (rest.ids(), len(issued)) == ([1, 2], 2)


@pytest.mark.parametrize("seconds", [1, "1"])
def test_a_token_is_renewed_before_it_expires(seconds, rest, services):
    numbers = count()
    with HttpProxy(services.rest) as issuer:
        issuer.handler = lambda _: Response.of(
            {"access_token": f"t{next(numbers)}", "expires_in": seconds}
        )
        rest.configure({"credential": "me:secret", "oauth2-server-uri": f"{issuer.url}/token"})
        rest.proxy.once(is_load, lambda request: time.sleep(0.6) or request.forward())
        rest.append(2)
    *_, load, commit = (request.headers["authorization"] for request in rest.proxy.requests)
    assert load != commit


def test_a_tables_own_token_is_used_for_it(rest):
    rest.configure({"token": "general"})
    rest.proxy.once(is_load, lambda request: with_config(request, config={"token": "own"}))
    rest.append(2)
    tokens = [request.headers["authorization"] for request in rest.proxy.requests]
    assert tokens == ["Bearer general", "Bearer general", "Bearer own"]


@pytest.mark.parametrize("source", ["storage-credentials", "config", "staged"])
def test_vended_credentials_are_renewed_during_a_write(source, rest, services, s3_proxy, tmp_path):
    expiries, used = {}, []

    def vend(request):
        reply = request.forward() if "/credentials" not in request.path else Response.of({})
        if "/config" in request.path:
            route = "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials"
            return Response.of(reply.json() | {"endpoints": [*reply.json()["endpoints"], route]})
        if reply.status != 200 or "x-iceberg-access-delegation" not in request.headers:
            return reply
        token = f"lease-{len(expiries)}"
        expiries[token] = time.time() + 3
        keys = {"s3.access-key-id": "vended", "s3.secret-access-key": "dummy"}
        keys |= {"s3.session-token": token}
        keys |= {"s3.session-token-expires-at-ms": str(int(expiries[token] * 1000))}
        decoy = keys | {"s3.session-token": "decoy"}
        grants = [{"prefix": "s3", "config": decoy}, {"prefix": "s3://warehouse/", "config": keys}]
        given = {"config": keys} if source == "config" else {"storage-credentials": grants}
        return Response.of(reply.json() | given)

    def guard(request):
        token = request.headers.get("x-amz-security-token")
        if time.time() > expiries.get(token, 0):
            return Response(403)
        used.append(token)
        if request.path.endswith("?uploads="):
            time.sleep(3)
        return services.signed_anew(request)

    blobs = [os.urandom(1 << 12) for _ in range(3 << 10)]
    pq.write_table(pa.table({"id": range(len(blobs)), "blob": blobs}), tmp_path / "large.parquet")
    rest.proxy.handler, s3_proxy.handler = vend, guard
    rest.table += "2" if source == "staged" else ""
    rest.run("append", tmp_path / "large.parquet", create=True, add_columns=True)
    assert len(set(used)) > 1
    assert rest.loaded().current_snapshot().summary["added-records"] == str(len(blobs))
    was_asked = any(it.path.endswith("/credentials") for it in rest.proxy.requests)
    assert was_asked == (source != "config")


def test_signatures_equal_botocores(rest, services, growler, ids_file):
    settings = {"rest.sigv4-enabled": True, "rest.signing-name": "glue", "token": "bearer"}
    keys = {"rest.access-key-id": "id", "rest.secret-access-key": SECRET, "rest.session-token": "s"}
    rest.configure(settings | keys | {"rest.signing-region": "eu-north-1", "warehouse": "1:a/b c"})
    rest.table = f"{services.namespace}.b c.x/y"
    rest.run("append", ids_file(2), create=True)
    growler.run("list", services.namespace, catalog="shared")
    rest.run("drop")

    signer = SigV4Auth(Credentials("id", SECRET, "s"), "glue", "eu-north-1")
    assert {request.method for request in rest.proxy.requests} == {"GET", "POST", "DELETE"}
    for request in rest.proxy.requests:
        pattern = r"SignedHeaders=(\S+), Signature=(\w+)"
        names, signature = re.search(pattern, request.headers["authorization"]).groups()
        headers = {name: request.headers[name] for name in names.split(";")}
        copy = AWSRequest(request.method, rest.proxy.url + request.path, headers, request.body)
        copy.context["timestamp"] = headers["x-amz-date"]
        text = signer.string_to_sign(copy, signer.canonical_request(copy))
        assert signature == signer.signature(text, copy)
        assert headers["x-amz-content-sha256"] == signer.payload(copy)
        assert headers["original-authorization"] == "Bearer bearer"
        assert headers["x-amz-security-token"] == "s"


@pytest.mark.parametrize(("matches", "status"), [(is_load, 503), (is_commit, 429)])
@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_is_waited_for(form, matches, status, rest):
    times = []

    def busy(_):
        times.append(time.time())
        wait = "1" if form == "seconds" else formatdate(time.time() + 2, usegmt=True)
        return Response.error(status, retry_after=wait)

    rest.proxy.once(matches, busy, lambda request: times.append(time.time()) or request.forward())
    rest.append(2)
    assert times[1] - times[0] >= 1
    assert rest.ids() == [1, 2]


@pytest.mark.parametrize("path", ["/v1/oauth/tokens", "/v1/config"])
def test_a_redirect_takes_no_secret_to_another_host(path, rest, services):
    rest.configure({"credential": f"me:{SECRET}", "header.x-api-key": SECRET})
    with HttpProxy(services.rest) as other:
        redirect = Response(307, headers={"location": other.url + path})
        rest.proxy.once(lambda request: request.path.startswith(path), lambda _: redirect)
        assert f"a redirect to {other.url}" in rest.refusal("scan")
        assert other.requests == []


def test_a_redirect_on_the_same_host_never_turns_a_commit_into_a_load(rest):
    def redirect(status):
        return lambda request: Response(status, headers={"location": request.path})

    rest.proxy.once(is_commit, redirect(307), redirect(302))
    rest.append(2)
    assert rest.ids() == [1, 2]


def test_a_servers_errors_and_the_log_show_no_secret(rest):
    def echo(request):
        return Response.error(401, f"refused {request.headers} {request.body}")

    for settings in {"token": SECRET}, {"credential": f"me:{SECRET}"}, {"header.x-key": SECRET}:
        rest.configure(settings)
        rest.proxy.handler = echo
        refusal = rest.refusal("scan", "-vvv")
        assert "refused" in refusal
        assert "status=401" in refusal
        assert "hunter2" not in refusal


def test_a_scan_is_reported_without_its_values(rest):
    replies = []
    rest.proxy.handler = lambda request: replies.append(request.forward()) or replies[-1]
    rest.run("plan", where="id IN (1, 4242) OR id > 4242 OR id IS NULL OR year(now()) = 1")

    report = rest.proxy.requests[-1].json()
    assert replies[-1].status == 204
    assert report["snapshot-id"] == rest.loaded().current_snapshot().snapshot_id
    assert (report["table-name"], report["projected-field-names"]) == (rest.table, ["id"])
    assert report["metrics"]["result-data-files"] == {"unit": "count", "value": 1}
    assert report["filter"]["type"] == "or"
    assert "4242" not in str(report["filter"])

    rest.proxy.handler = Request.forward
    rest.proxy.once(lambda request: request.path.endswith("/metrics"), lambda _: None)
    assert rest.run("scan", count=True) == "1\n"


def stored_files(rest, services):
    folder = rest.loaded().location().removeprefix("s3://")
    found = services.files.get_file_info(FileSelector(folder, recursive=True))
    return {file.path: file.size for file in found if file.is_file}


@pytest.mark.parametrize("place", ["defaults", "overrides", "config"])
def test_nothing_is_deleted_where_the_server_forbids_it(place, rest, services, ids_file):
    def forbid(request):
        is_asked = is_load(request) if place == "config" else "/v1/config" in request.path
        setting = {place: {"s3.delete-enabled": "false"}}
        return with_config(request, **setting) if is_asked else request.forward()

    rest.directly("overwrite", ids_file(2), where="true")
    before = stored_files(rest, services)
    rest.proxy.handler = forbid
    rest.run("expire", older_than="0s")
    rest.run("clean", older_than="0s")
    assert before.keys() <= stored_files(rest, services).keys()
    assert "1 data file" in rest.directly("clean", older_than="0s")


def test_the_server_deletes_the_old_versions_of_a_new_table(rest, services):
    for number in range(14):
        rest.run("alter", set=f"round={number}")
    # The server also leaves a first version from the attempt that found no namespace.
    later = r"/(?!00000)\d+-[^/]*\.metadata\.json$"
    assert sum(bool(re.search(later, path)) for path in stored_files(rest, services)) == 11
