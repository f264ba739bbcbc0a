"""The layers started apart, on a real Kafka broker and a real S3 server, and Hadoop's own files."""

import json
import socket
import sys

import pyarrow.parquet
import requests
from confluent_kafka import Producer
from conftest import UNSCORED, free_port, until


def await_port(port):
    until(lambda: socket.create_connection(("127.0.0.1", port)).close() or True)


def start_broker(site, port):
    url = f"tcp://127.0.0.1:{port}"
    options = f"--listener-url {url} --advertised-listener-url {url} --storage-engine sqlite://tansu.db"
    broker = site.spawn(["tansu", "broker", *options.split()])
    await_port(port)
    return broker


def start_s3(site):
    master, volume, filer, s3 = (free_port() for _ in range(4))
    (site.folder / "weed").mkdir()
    options = f"""-dir=weed -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.port={master} -volume.port={volume}
        -filer.port={filer} -s3 -s3.port={s3} -master.telemetry=false -s3.port.iceberg=0 -master.volumeSizeLimitMB=64 -volume.max=32 -s3.config=s3.json"""
    identity = {"name": "test", "credentials": [{"accessKey": "dummy", "secretKey": "dummy"}], "actions": ["Admin"]}
    (site.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    site.spawn(["weed", "server", *options.split()])
    await_port(s3)
    until(lambda: requests.post(f"http://127.0.0.1:{filer}/buckets/gemsbok/probe", files={"file": "x"}).ok)
    return s3


def test_nothing_is_lost_or_doubled_when_layers_and_the_broker_are_killed(site):
    port, s3 = free_port(), start_s3(site)
    broker = start_broker(site, port)
    (site.folder / "k.conf").write_text(f"""oryx {{
      app = als, als.hyperparams.features = 4
      input-topic.broker = "127.0.0.1:{port}", update-topic.broker = "127.0.0.1:{port}"
      batch.storage {{
        data-dir = "s3://gemsbok/data", model-dir = "s3://gemsbok/model"
        options {{ aws_endpoint = "http://127.0.0.1:{s3}", aws_allow_http = true, aws_region = us-east-1
                   aws_access_key_id = dummy, aws_secret_access_key = dummy }}
      }}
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
        until(lambda replica=replica: replica.json("/admin/status")["records"] == events)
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
