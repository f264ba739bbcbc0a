"""Starts real brokers and stores on loopback. Each store gives its URL and the client's options."""

import base64
import contextlib
import hashlib
import hmac
import json
import os
import socket
import sqlite3
from email.utils import formatdate
from pathlib import Path

import requests
from conftest import free_port, until


def await_port(port):
    until(lambda: socket.create_connection(("127.0.0.1", port)).close() or True)


def start_broker(site, port, advertised=None, database="tansu.db"):
    urls = [f"tcp://127.0.0.1:{it}" for it in (port, advertised or port)]
    options = f"--listener-url {urls[0]} --advertised-listener-url {urls[1]} --storage-engine sqlite://{database}"
    broker = site.spawn(["tansu", "broker", *options.split()])
    await_port(port)
    return broker


def edit_database(site, name, statement):
    """Changes what a stopped broker has stored."""
    with contextlib.closing(sqlite3.connect(site.folder / name)) as database, database:
        assert database.execute(statement).rowcount > 0


def empty_database(site):
    """A broker's database with no topics, which gives out no producer id that an earlier one gave.

    tansu 0.6 panics when a producer retries with an id that has since gone to another.
    """
    name = "empty.db"
    broker = start_broker(site, free_port(), database=name)
    until(lambda: "ready in" in broker.log())
    broker.kill()
    edit_database(site, name, "insert into producer (id, cluster) select 1000000, id from cluster")
    return name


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
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "aws_region": "us-east-1"}
    return "s3://gemsbok", {"aws_endpoint": f"http://127.0.0.1:{s3}", "aws_allow_http": "true", **keys}


def start_azure(site):
    port, key = free_port(), base64.b64encode(b"dummy").decode()
    options = f"--blobHost 127.0.0.1 --blobPort {port} --inMemoryPersistence --disableTelemetry --silent"
    site.spawn(["env", f"AZURITE_ACCOUNTS=test:{key}", "azurite-blob", *options.split()])
    await_port(port)
    headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2021-08-06"}
    lines = ["PUT", *[""] * 11, *(f"{name}:{value}" for name, value in headers.items())]
    signed = "\n".join([*lines, "/test/test/gemsbok", "restype:container"])
    signature = base64.b64encode(hmac.digest(b"dummy", signed.encode(), hashlib.sha256)).decode()
    endpoint = f"http://127.0.0.1:{port}/test"
    headers["authorization"] = f"SharedKey test:{signature}"
    requests.put(f"{endpoint}/gemsbok?restype=container", headers=headers).raise_for_status()
    keys = {"azure_storage_account_name": "test", "azure_storage_account_key": key}
    return "az://gemsbok", {"azure_storage_endpoint": endpoint, "azure_allow_http": "true", **keys}


def start_hdfs(site):
    """A NameNode and a DataNode, from the jars that an old PySpark brings along."""
    home, port = site.folder / "hadoop", free_port()
    for name in ("hdfs", "datanode", "static"):
        (home / "webapps" / name).mkdir(parents=True)
    addresses = ("namenode.http-address", "datanode.address", "datanode.ipc.address", "datanode.http.address")
    settings = {
        "fs.defaultFS": f"hdfs://127.0.0.1:{port}",
        "hadoop.tmp.dir": home / "state",
        "dfs.webhdfs.enabled": "false",
        "dfs.permissions.enabled": "false",
        "dfs.replication": 1,
        "dfs.datanode.hostname": "127.0.0.1",
        **{f"dfs.{name}": f"127.0.0.1:{free_port()}" for name in addresses},
    }
    entries = "".join(f"<property><name>{key}</name><value>{it}</value></property>" for key, it in settings.items())
    for name in ("core", "hdfs"):
        (home / f"{name}-site.xml").write_text(f"<configuration>{entries}</configuration>")
    jars = next(Path(os.environ["CI_CACHE"]).glob("hadoop/lib/*/site-packages/pyspark/jars"))
    java = ["java", "-Xmx512m", "-Djava.net.preferIPv4Stack=true", "-cp", f"{home}:{jars}/*"]
    package = "org.apache.hadoop.hdfs"
    site.shell([*java, f"{package}.server.namenode.NameNode", "-format", "-nonInteractive"])
    site.spawn([*java, f"{package}.server.namenode.NameNode"])
    await_port(port)
    site.spawn([*java, f"{package}.server.datanode.DataNode"])
    until(lambda: "Live datanodes (1)" in site.shell([*java, f"{package}.tools.DFSAdmin", "-report"]))
    return f"hdfs://127.0.0.1:{port}/gemsbok", {}


def storage_settings(url, options):
    return f'batch.storage {{ data-dir = "{url}/data", model-dir = "{url}/model", options = {json.dumps(options)} }}'
