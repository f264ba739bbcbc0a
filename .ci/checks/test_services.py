"""A binary with every feature, on a real Kafka broker and real stores, and Hadoop's own files."""

import json
import os
import sys

import pyarrow.parquet
import pytest
import requests
from confluent_kafka import Producer
from conftest import GEMSBOK, ROOT, SAMPLES, UNSCORED, free_port, until
from services import (
    await_port,
    edit_database,
    empty_database,
    start_azure,
    start_broker,
    start_hdfs,
    start_s3,
    storage_settings,
)


def serves_all(server, records):
    """The status counts a record before it is served, so the lag must be 0 too."""
    status = server.json("/admin/status")
    return status["records"] == records and status["layers"]["serving"]["lag"] == 0


def test_nothing_is_lost_or_doubled_when_layers_and_the_broker_are_killed(site):
    port, storage = free_port(), storage_settings(*start_s3(site))
    broker = start_broker(site, port)
    (site.folder / "k.conf").write_text(f"""oryx {{
      app = als, als.hyperparams.features = 4
      input-topic.broker = "127.0.0.1:{port}", update-topic.broker = "127.0.0.1:{port}"
      {storage}
    }}""")
    assert site.run("kafka-setup --conf k.conf").count("created") == 3
    commands = {"batch": "batch", "speed": "speed", "one": "serving", "two": "serving"}
    layers = {name: site.start(f"{command} --conf k.conf -w 1", name) for name, command in commands.items()}
    producer = Producer({"bootstrap.servers": f"127.0.0.1:{port}", "enable.idempotence": True})
    events = 0
    for victim in [None, *commands, "broker"]:
        for _ in range(50):
            user, events = f"u{events % 10}", events + 1
            producer.produce("OryxInput", key=user, value=f"{user},i{events},1,{events}")
        assert producer.flush(60) == 0
        if victim == "broker":
            layers["two"].ready()
            broker.kill()
            assert layers["one"].post("/ingest", "refused,x").status_code == 503
            layers["two"].json("/recommend/u1")
            broker = start_broker(site, port)
        elif victim:
            layers[victim].kill()
            layers[victim] = site.start(f"{commands[victim]} --conf k.conf -w 1", victim)
        events += 1
        line, key = f"u1,i{events},1,{events}", {"idempotency-key": str(events)}
        until(lambda line=line, key=key: layers["one"].post("/ingest?wait=true", line, headers=key).status_code == 204)

    assert layers["two"].post("/admin/batch?wait=true").status_code == 204
    for replica in (layers["one"], layers["two"]):
        until(lambda replica=replica: serves_all(replica, events))
        assert sum(user["count"] for user in replica.json("/mostActiveUsers?howMany=99")) == events
    until(lambda: layers["one"].json("/recommend/u1") == layers["two"].json("/recommend/u1"))
    assert json.loads(site.run("models list --conf k.conf --json"))[-1]["records"] == events

    # A file of more than 8 MiB goes up in parts.
    model = site.folder / "big"
    (model / "X").mkdir(parents=True)
    (model / "Y").mkdir()
    (model / "model.pmml").write_text(
        '<PMML><Extension name="features" value="256"/><Extension name="implicit" value="true"/></PMML>'
    )
    (model / "Y/part-0").write_text(json.dumps(["only", [2] * 256]))
    (model / "X/part-0").write_text("".join(f'["{n}",[{n}{",0" * 255}]]\n' for n in range(17_000)))
    site.run("models import big --conf k.conf --dir scratch")
    for replica in (layers["one"], layers["two"]):
        until(lambda replica=replica: requests.get(f"{replica.url}/estimate/9999/only").text == "19998.0\n")


@pytest.mark.parametrize("start", [start_s3, start_azure, start_hdfs])
def test_a_store_passes_the_suite_and_keeps_a_model_through_a_kill(site, start):
    url, options = start(site)
    command = f"cargo test --manifest-path {ROOT}/Cargo.toml {os.environ['ALL_FEATURES']} --lib -- --ignored a_server"
    named = json.dumps([f"{url}/suite", options])
    assert "1 passed" in site.shell(command.split(), env={**os.environ, "GEMSBOK_TEST_STORE": named})

    (site.folder / "s.conf").write_text(f"oryx {{ {storage_settings(url, options)} }}")
    arguments = f"als {SAMPLES['als']} --conf s.conf {UNSCORED} -D oryx.batch.storage.max-generations=1"
    server = site.serve(arguments)
    assert server.post("/pref/new/tent", headers={"idempotency-key": "1"}).status_code == 204
    assert server.post("/admin/batch?wait=true").status_code == 204
    assert server.post("/pref/new/map?wait=true").status_code == 204
    before = server.json("/recommend/new")
    server.post("/admin/batch")
    until(lambda: server.json("/admin/status")["building"] or server.json("/admin/status")["generation"] > 2)
    server.kill()

    server = site.serve(arguments)
    assert server.post("/pref/new/tent", headers={"idempotency-key": "1"}).status_code == 204
    assert server.post("/admin/batch?wait=true").status_code == 204
    assert server.json("/knownItems/new") == ["map", "tent"]
    assert len(server.json("/recommend/new")) == len(before)
    until(lambda: len(server.json("/admin/models")) == 1)
    status = server.json("/admin/status")
    assert (status["records"], status["problems"]) == (len(SAMPLES["als"].read_text().splitlines()) + 1, [])


def broker_settings(site, port, more=""):
    topic = f'{{ broker = "127.0.0.1:{port}", {more} }}'
    (site.folder / "k.conf").write_text(f"oryx {{ app = wordcount, input-topic {topic}, update-topic {topic} }}")


def produce(port, numbers, **options):
    producer = Producer({"bootstrap.servers": f"127.0.0.1:{port}", "compression.type": "zstd"})
    for number in numbers:
        producer.produce("OryxInput", key=str(number), value=f"all w{number}{' all' * 20}", **options)
    assert producer.flush(60) == 0


def test_a_broker_that_comes_back_empty_loses_nothing_that_was_built_or_comes_later(site):
    port, empty = free_port(), empty_database(site)
    broker = start_broker(site, port)
    broker_settings(site, port)
    site.run("setup --conf k.conf")
    server = site.serve("wordcount --conf k.conf")
    produce(port, range(100))
    assert server.post("/admin/batch?wait=true").status_code == 204
    broker.kill()
    start_broker(site, port, database=empty)
    site.run("setup --conf k.conf")
    produce(port, range(100, 190))
    for number in range(190, 202):
        line, key = f"all w{number}", {"idempotency-key": str(number)}
        until(lambda line=line, key=key: server.post("/add?wait=true", line, headers=key).status_code == 204)
    until(lambda: server.json("/distinct/all") == 202)
    assert server.post("/admin/batch?wait=true").status_code == 204
    status = server.json("/admin/status")
    assert (server.json("/distinct/all"), status["records"]) == (202, 202)
    assert any("the input topic went back" in problem for problem in status["problems"])


def test_a_write_after_an_outage_is_stored_though_its_producers_id_has_gone_to_another(site):
    port = free_port()
    broker = start_broker(site, port)
    broker_settings(site, port)
    site.run("setup --conf k.conf -D oryx.input-topic.partitions=1")
    server = site.start("serving --conf k.conf")
    until(lambda: server.post("/add", "line before").status_code == 204)
    broker.kill()
    until(lambda: "topic OryxInput is unavailable" in server.log())
    # As if another client had got the id, and had written more.
    edit_database(site, "tansu.db", "update producer_detail set sequence = sequence + 100")
    start_broker(site, port)
    # A refused write would replace the producer too, so the first one must be taken.
    until(lambda: "unavailable" not in str(server.json("/admin/status")["problems"]))
    assert server.post("/add", "line after").status_code == 204
    assert "line after" in site.run("tail --conf k.conf --topic input --from-beginning --exit")


def test_history_starts_at_a_stated_time(site):
    port = free_port()
    start_broker(site, port)
    broker_settings(site, port)
    site.run("setup --conf k.conf")
    produce(port, range(20), timestamp=1_767_225_600_000)
    produce(port, range(20, 27), timestamp=1_767_225_720_000)
    server = site.serve("wordcount --conf k.conf -D oryx.input-topic.start=2026-01-01T00:01:00Z")
    until(lambda: server.json("/admin/status")["records"] >= 7)
    assert server.post("/admin/batch?wait=true").status_code == 204
    assert server.json("/distinct/all") == 7


def test_a_broker_behind_tls_is_trusted_by_the_systems_authorities_and_by_no_others(site):
    plain, port = free_port(), free_port()
    (site.folder / "certs").mkdir()
    subject = "-subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    certificate = site.folder / "certs/ca-certificates.crt"
    site.shell(f"openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out {certificate} {subject}".split())
    start_broker(site, plain, advertised=port)
    listener = f"OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,nodelay,verify=0,cert={certificate},key=key.pem"
    site.spawn(["socat", listener, f"TCP:127.0.0.1:{plain},nodelay"])
    await_port(port)
    broker_settings(site, port, 'client { "security.protocol" = SSL }')

    bare = ["env", "-u", "SSL_CERT_FILE", "-u", "SSL_CERT_DIR"]
    refusal = site.start("setup --conf k.conf", prefix=bare)
    assert refusal.child.wait() != 0
    assert "certificate verify failed" in refusal.log()
    # Only these processes see the test's certificate as the system's.
    trusting = [*bare, "unshare", "-m", "sh", "-c", 'mount --bind certs /etc/ssl/certs && exec "$@"', "sh"]
    site.shell([*trusting, GEMSBOK, "setup", "--conf", "k.conf"])
    server = site.start("wordcount --conf k.conf --serve", prefix=trusting).ready()
    assert server.post("/add?wait=true", "a b").status_code == 204
    assert server.json("/distinct/a") == 1


WRITER = """
from pyspark import SparkContext, SparkConf
conf = SparkConf().setMaster("local[1]").set("spark.ui.enabled", "false")
context = SparkContext(conf=conf.set("spark.driver.host", "127.0.0.1").set("spark.driver.bindAddress", "127.0.0.1"))
forms = [(None, "NONE"), ("Default", "RECORD"), ("Default", "BLOCK"), ("BZip2", "BLOCK"), ("Snappy", "BLOCK"), ("Lz4", "BLOCK")]
for number, (codec, kind) in enumerate(forms):
    prefix = "mapreduce.output.fileoutputformat.compress"
    options = {prefix: "true", f"{prefix}.type": kind, f"{prefix}.codec": f"org.apache.hadoop.io.compress.{codec}Codec"}
    rows = context.parallelize([("", f"ü{number}-{n % 50},i{n}{'x' * (n % 200)},1,{n + 1}") for n in range(3000)], 2)
    rows.saveAsNewAPIHadoopFile(
        f"data/oryx-{number}.data", "org.apache.hadoop.mapreduce.lib.output.SequenceFileOutputFormat",
        "org.apache.hadoop.io.Text", "org.apache.hadoop.io.Text", conf=options if codec else None)
"""


def test_sequence_files_that_hadoop_wrote_import_whole_and_once(site):
    site.shell(["env", "SPARK_LOCAL_IP=127.0.0.1", f"PYSPARK_PYTHON={sys.executable}", sys.executable, "-c", WRITER])
    assert "Imported 18000 records from 12 files" in site.run("import data --dir d -D oryx.app=als")
    assert "Imported 0 records" in site.run("import data --dir d -D oryx.app=als")
    history = pyarrow.parquet.read_table(site.folder / "d/data/history")["message"].to_pylist()
    expected = {f"ü{k}-{n % 50},i{n}{'x' * (n % 200)},1,{n + 1}".encode() for k in range(6) for n in range(3000)}
    assert set(history) == expected
    server = site.serve(f"als {UNSCORED} -D oryx.als.hyperparams.features=2")
    assert server.json("/admin/status")["records"] == 18_000
    assert len(server.json("/knownItems/ü5-7")) == 60
