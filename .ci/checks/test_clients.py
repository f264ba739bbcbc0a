"""What other people's clients and tools make of the server."""

import io
import os
import re
import subprocess
import urllib.request
import zipfile
import zlib
from pathlib import Path

import pytest
import requests
from conftest import GEMSBOK, ROOT, free_port, until
from hdrh.histogram import HdrHistogram
from hdrh.log import HistogramLogReader
from requests.auth import HTTPDigestAuth

API = "-D oryx.serving.api"


def test_digest_works_with_curl_urllib_and_requests(site):
    server = site.start(f"wordcount --serve {API}.user-name=ana {API}.password=s3cret")
    auth = HTTPDigestAuth("ana", "s3cret")
    until(lambda: requests.get(f"{server.url}/ready", auth=auth).ok)
    assert server.post("/add?wait=true", "a b", auth=auth).status_code == 204
    assert site.shell(["curl", "-sf", "--digest", "-u", "ana:s3cret", f"{server.url}/distinct/a"]) == "1\n"
    handler = urllib.request.HTTPDigestAuthHandler()
    handler.add_password("Oryx", server.url, "ana", "s3cret")
    assert urllib.request.build_opener(handler).open(f"{server.url}/distinct/a").read() == b"1\n"
    for wrong in (None, ("ana", "s3cret"), HTTPDigestAuth("ana", "guess")):
        assert requests.get(f"{server.url}/ready", auth=wrong).status_code == 401
    batch = requests.get(f"{server.url}/admin/status", auth=auth).json()["layers"]["batch"]["pid"]
    assert "s3cret" not in Path(f"/proc/{batch}/cmdline").read_text() + server.log()


def test_digest_without_md5_works_with_curl(site):
    server = site.start(f"wordcount --serve {API}.user-name=ana {API}.password=s3cret {API}.digest-algorithms=SHA-256")
    assert "MD5" not in requests.get(f"{server.url}/health").headers["www-authenticate"]
    site.shell(["curl", "-sf", "--digest", "-u", "ana:s3cret", f"{server.url}/health"])


@pytest.mark.parametrize(
    "form", ["certificate-file=cert.pem {}.key-file=key.pem", "keystore-file=k.p12 {}.keystore-password=pw"]
)
def test_tls_serves_http2(site, form):
    subject = "-subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    site.shell(f"openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem {subject}".split())
    site.shell(
        ["openssl", "pkcs12", "-export", "-in", "cert.pem", "-inkey", "key.pem", "-out", "k.p12", "-passout", "pass:pw"]
    )
    server = site.start(f"wordcount --serve {API}.{form.format(API)}")
    assert server.url.startswith("https:")
    assert site.shell(["curl", "-sf", "--cacert", "cert.pem", "-w", "%{http_version}", f"{server.url}/health"]) == "2"


def test_a_jks_file_gets_the_command_that_converts_it(site):
    options = "-genkeypair -keyalg RSA -storetype JKS -keystore k.jks -storepass secret -keypass secret -dname CN=x"
    site.shell(["keytool", *options.split()])
    refusal = site.start(f"wordcount --serve {API}.keystore-file=k.jks {API}.keystore-password=secret")
    assert refusal.child.wait() == 2
    site.shell(re.search("keytool .*", refusal.log())[0] + " -srcstorepass secret -deststorepass secret", shell=True)
    assert site.start(f"wordcount --serve {API}.keystore-file=keystore.p12 {API}.keystore-password=secret").url


def test_zip_parts_deflate_and_plain_http2(site):
    server, archive = site.serve("wordcount"), io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as files:
        files.writestr("one.txt", "a b")
        files.writestr("folder/two.txt", "a c")
    assert server.post("/add", None, files={"file": ("x.zip", archive.getvalue(), "application/zip")}).ok
    assert server.post("/add?wait=true", zlib.compress(b"a d"), headers={"content-encoding": "deflate"}).ok
    assert site.shell(["curl", "-sf", "--http2-prior-knowledge", f"{server.url}/distinct/a"]) == "3\n"


@pytest.mark.parametrize("app", ["recommend", "wordcount", "als", "kmeans", "rdf"])
def test_the_server_keeps_to_its_openapi_document_and_its_metrics_pass_promtool(site, app):
    server = site.start(f"{app} --sample --serve {API}.wait-timeout-sec=2")
    url = until(lambda: re.search(r"serving at (\S+)/", server.log()))[1]
    until(lambda: requests.get(f"{url}/ready").ok)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = f"--url {url} --checks {checks} --max-examples 8 --phases fuzzing --seed 1 --suppress-health-check all"
    site.shell(["schemathesis", "run", f"{url}/openapi.json", *options.split()])
    site.shell(["promtool", "check", "metrics"], input=requests.get(f"{url}/metrics").text)


def test_the_standard_reader_takes_a_benchmarks_log(site):
    site.run("bench wordcount --rate 100 --duration 1 --writes 0")
    reader = HistogramLogReader(str(site.folder / "bench.hlog"), HdrHistogram(1, 1 << 36, 3))
    assert reader.get_next_interval_histogram().get_total_count() == 100


def test_the_shop_walk_through_prints_what_the_manual_says(site):
    page = (ROOT / "docs/shop.md").read_text().replace("8080", str(free_port()))
    script = "\n".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    environment = os.environ | {"PATH": f"{Path(GEMSBOK).parent}:{os.environ['PATH']}"}
    guarded = f"trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{script}"
    printed = site.shell(["bash", "-euc", guarded], env=environment, stdin=subprocess.DEVNULL)
    expected = re.findall(r"^# → (.*)", script, re.MULTILINE)
    assert len(expected) > 4
    assert re.search(".*".join(map(re.escape, expected)), printed, re.DOTALL), printed
