"""The Python client over a network that loses answers, through proxies, and with credentials."""

import contextlib
import socket
import socketserver
import threading
from urllib.parse import urlsplit

import gemsbok
import pytest
import requests
import urllib3
from conftest import GEMSBOK, free_port, until
from requests.auth import HTTPDigestAuth

pytestmark = pytest.mark.filterwarnings("ignore::gemsbok.ServerWarning")
KEY = "s3cret/with=signs"


@pytest.fixture(scope="module")
def server():
    settings = {"serving.api.context-path": "/shop/recs"}
    with gemsbok.start("als", sample=True, key=KEY, settings=settings, workers=1, binary=GEMSBOK) as server:
        yield server


class Relay(socketserver.StreamRequestHandler):
    """Passes each request to the one server, whatever host it names, and loses the answer if any loss is due."""

    def handle(self):
        proxy = self.server
        method, target, _ = self.rfile.readline().decode().split()
        lines = iter(lambda: self.rfile.readline().decode().strip(), "")
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        while headers.get("transfer-encoding") and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        proxy.seen.append((target, headers))
        passed = headers | {"host": "localhost", "connection": "close", "content-length": len(body)}
        head = "".join(f"{name}: {value}\r\n" for name, value in passed.items() if name != "transfer-encoding")
        path = urlsplit(target)._replace(scheme="", netloc="").geturl()
        with socket.create_connection(("127.0.0.1", proxy.upstream)) as upstream:
            upstream.sendall(f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + body)
            answer = upstream.makefile("rb").read()
        self.wfile.write(proxy.losses.pop(0) if proxy.losses else answer)
        self.request.shutdown(socket.SHUT_WR)
        with contextlib.suppress(OSError):
            self.rfile.read()


@pytest.fixture
def proxy(server):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads, proxy.upstream, proxy.seen, proxy.losses = True, urlsplit(server.url).port, [], []
        proxy.url = f"http://127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        yield proxy
        proxy.shutdown()


LOSSES = [b"", b"HTTP/1.1 20", b"HTTP/1.1 502 Bad Gateway\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"]


def test_a_write_whose_answers_are_lost_counts_once(server, proxy, tmp_path):
    client = gemsbok.connect(f"{proxy.url}/shop/recs/", KEY)
    (tmp_path / "events.csv").write_text("u,a\nu,b\nu,c\n")
    writes = [
        (1, lambda: client.add_event("u", "a")),
        (1, lambda: client.add_event("u", "a")),
        (2, lambda: client.add_events([{"user": "u", "item": item} for item in "ab"])),
        (3, lambda: client.add_events(tmp_path / "events.csv")),
    ]
    for records, write in writes:
        before, proxy.seen, proxy.losses = server.status()["records"], [], list(LOSSES)
        assert write() in (None, records)
        keys = [headers["idempotency-key"] for _, headers in proxy.seen]
        assert len(keys) == 4 and len(set(keys)) == 1
        assert server.status()["records"] == before + records


def test_other_changes_survive_a_lost_answer_or_are_not_repeated(server, proxy):
    client = gemsbok.connect(f"{proxy.url}/shop/recs", KEY)
    arms = [{"name": "a"}, {"name": "b", "source": "popular"}]
    for change in (
        lambda: client.set_preset("short", how_many=2),
        lambda: client.delete_preset("short"),
        lambda: client.start_experiment("test", arms),
        lambda: client.stop_experiment("test"),
        lambda: client.delete_experiment("test"),
    ):
        proxy.losses = [b""]
        change()
    assert not server.presets() and not server.experiments()
    with pytest.raises(gemsbok.NotFound):
        client.delete_preset("short")
    server.build()
    server.build()
    newest, proxy.losses = server.status()["generation"], [b""]
    with pytest.raises(gemsbok.Unreachable):
        client.roll_back()
    assert server.status()["generation"] == newest - 1


def test_retries_end(proxy):
    client = gemsbok.connect(f"{proxy.url}/shop/recs", KEY, retries=1)
    proxy.losses = [b""] * 3
    with pytest.raises(gemsbok.Unreachable, match=proxy.url):
        client.users()
    assert proxy.losses == [b""]


def test_the_environments_proxy_is_used_but_not_for_loopback(server, proxy, monkeypatch):
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:p%40ss@"))
    assert gemsbok.connect(server.url, KEY).is_ready() and not proxy.seen
    # Only the proxy is given this name, and it goes to the test's server.
    assert gemsbok.connect("http://shop.invalid/shop/recs", KEY).users() == server.users()
    target, headers = proxy.seen[-1]
    assert target == "http://shop.invalid/shop/recs/user/allIDs"
    assert headers["proxy-authorization"] == urllib3.make_headers(basic_auth="me:p@ss")["authorization"]


def test_a_wrong_key_or_address_fails_at_once_and_refusals_are_the_servers(server):
    for url, key, error, message in [
        (server.url, "wrong", gemsbok.Refused, "401"),
        (server.url.removesuffix("/recs"), KEY, gemsbok.NotFound, "/shop"),
        (f"http://127.0.0.1:{free_port()}", KEY, gemsbok.Unreachable, "refused"),
        ("localhost:8080", KEY, ValueError, "http://"),
    ]:
        with pytest.raises(error, match=message):
            gemsbok.connect(url, key)
    own = urllib3.request("POST", f"{server.url}/pref/u/a", body="much", headers={"authorization": f"Bearer {KEY}"})
    with pytest.raises(gemsbok.Refused) as refusal:
        server.add_event("u", "a", "much")
    assert (refusal.value.status, refusal.value.message) == (400, own.data.decode())
    with pytest.raises(gemsbok.NotFound, match="no route /clusters"):
        server.clusters()


def test_https_needs_a_trusted_certificate_and_a_server_with_a_password_takes_a_key(site):
    subject = "-subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    site.shell(f"openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem {subject}".split())
    certificate = site.folder / "cert.pem"
    tls = {"certificate-file": str(certificate), "key-file": str(site.folder / "key.pem"), "secure-port": 0}
    with pytest.raises(gemsbok.StartError, match="TLS"):
        gemsbok.start("wordcount", settings={f"serving.api.{name}": it for name, it in tls.items()}, binary=GEMSBOK)

    api = tls | {"user-name": "ana", "password": "secret"}
    settings = " ".join(f"-D oryx.serving.api.{name}={value}" for name, value in api.items())
    url = site.start(f"wordcount --serve -w 1 {settings}").url
    with pytest.raises(gemsbok.Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        gemsbok.connect(url)
    with pytest.raises(FileNotFoundError, match="absent.pem"):
        gemsbok.connect(url, ca_file="absent.pem")
    with pytest.raises(gemsbok.Refused, match="pass a `key`"):
        gemsbok.connect(url, ca_file=certificate)
    ana = HTTPDigestAuth("ana", "secret")
    made = requests.post(
        f"{url}/admin/keys/notebook?scope=read&scope=write",
        auth=ana,
        verify=certificate,
        headers={"accept": "application/json"},
    )
    with gemsbok.connect(url, made.json()["key"], ca_file=certificate) as client:
        client.add_line("a b", wait=False)
        until(client.is_ready)
        assert until(client.word_counts) == {"a": 1, "b": 1}
