"""The Kubernetes example: a real API server takes it, and its pods' commands run as local processes."""

import os
import re
import subprocess
from pathlib import Path

import requests
import yaml
from conftest import GEMSBOK, ROOT, SAMPLES, free_port, until

MANIFEST = ROOT / "packaging/kubernetes.yaml"
OBJECTS = {(it["kind"], it["metadata"]["name"]): it for it in yaml.safe_load_all(MANIFEST.read_text())}
CLUSTER, SERVING = OBJECTS["StatefulSet", "cluster"], OBJECTS["Deployment", "serving"]
TOOLS = Path(os.environ["CI_CACHE"]) / "kubernetes/bin"
# The Secrets that docs/kubernetes.md has its reader make.
SECRETS = {
    "gemsbok": {"cluster-secret": "known-to-all-pods", "token": "known-to-clients"},
    "storage": {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_REGION": "us-east-1"},
}


def start_api_server(site):
    """Starts etcd and an API server with no nodes, and returns the kubectl command that reaches it."""
    store, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    options = f"""--listen-client-urls {store} --advertise-client-urls {store} --listen-peer-urls {peers}
        --initial-advertise-peer-urls {peers} --initial-cluster default={peers}"""
    site.spawn([TOOLS / "etcd", *options.split()])
    site.shell(["openssl", "genrsa", "-out", "accounts.key", "2048"])
    (site.folder / "tokens.csv").write_text("dummy,admin,1,system:masters\n")
    options = f"""--etcd-servers {store} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port}
        --endpoint-reconciler-type none --cert-dir certs --token-auth-file tokens.csv
        --service-cluster-ip-range 10.0.0.0/24 --service-account-issuer https://127.0.0.1
        --service-account-key-file accounts.key --service-account-signing-key-file accounts.key"""
    site.spawn([TOOLS / "kube-apiserver", *options.split()])
    url, authority = f"https://127.0.0.1:{port}", str(site.folder / "certs/apiserver.crt")
    until(lambda: requests.get(f"{url}/readyz", headers={"authorization": "Bearer dummy"}, verify=authority).ok)
    options = f"--kubeconfig /dev/null --cache-dir cache -s {url} --certificate-authority {authority} --token dummy"
    return [TOOLS / "kubectl", *options.split()]


def test_an_api_server_takes_the_example_with_no_warning(site):
    apply = [*start_api_server(site), "apply", "--validate=strict", "--warnings-as-errors", "-f"]
    assert site.shell([*apply, MANIFEST]).count(" created") == len(OBJECTS)
    for right, wrong, cause in [
        ("podManagementPolicy", "podPolicy", "unknown field"),
        ("runAsNonRoot: true", "runAsNonRoot: false", "would violate PodSecurity"),
    ]:
        (site.folder / "wrong.yaml").write_text(MANIFEST.read_text().replace(right, wrong))
        refusal = subprocess.run([*apply, "wrong.yaml"], cwd=site.folder, capture_output=True, text=True, check=False)
        assert refusal.returncode != 0
        assert cause in refusal.stderr


def test_the_names_and_ports_of_the_objects_fit_together():
    spec, files = CLUSTER["spec"], OBJECTS["ConfigMap", "gemsbok"]["data"]
    (namespace,) = {it["metadata"].get("namespace", it["metadata"]["name"]) for it in OBJECTS.values()}
    domain = f"{spec['serviceName']}.{namespace}.svc.cluster.local"
    pods = [f"{CLUSTER['metadata']['name']}-{ordinal}" for ordinal in range(spec["replicas"])]
    assert files["hosts"].split() == [f"{pod}.{domain}:2101" for pod in pods]
    for name, workload in [(spec["serviceName"], CLUSTER), ("serving", SERVING)]:
        service, template = OBJECTS["Service", name]["spec"], workload["spec"]["template"]
        assert service["selector"] == template["metadata"]["labels"]
        ports = {it["name"]: it["containerPort"] for each in containers(workload) for it in each["ports"]}
        assert {it["name"]: it["port"] for it in service["ports"]} == ports
    for layer in containers(CLUSTER):
        assert layer["livenessProbe"]["exec"]["command"][2].startswith(f":{layer['ports'][0]['containerPort']:04X} ")
    assert f'host = "0.0.0.0", port = {containers(SERVING)[0]["ports"][0]["containerPort"]},' in files["gemsbok.conf"]


def containers(workload):
    return workload["spec"]["template"]["spec"]["containers"]


def write_settings(site, broker, bucket):
    """The ConfigMap's files, with this machine's addresses in place of the cluster's."""
    files = OBJECTS["ConfigMap", "gemsbok"]["data"]
    settings = files["gemsbok.conf"]
    for old, new in [("kafka:9092", broker), ("s3://bucket", bucket), ("0.0.0.0", "127.0.0.1"), ("8080", "0")]:
        assert old in settings
        settings = settings.replace(old, new)
    (site.folder / "gemsbok.conf").write_text(settings)
    (site.folder / "hosts").write_text(re.sub(r"cluster-(\d)[^:]*", r"127.21.1.1\1", files["hosts"]))


def start_container(site, container, scratch, ordinal=None, environment=()):
    """Runs a container's command with the variables and volumes that a kubelet would give it."""
    variables = dict(environment)
    for source in container["envFrom"]:
        variables |= SECRETS[source["secretRef"]["name"]]
    for variable in container.get("env", []):
        match variable["valueFrom"]:
            case {"secretKeyRef": {"name": name, "key": key}}:
                variables[variable["name"]] = SECRETS[name][key]
            case {"fieldRef": {"fieldPath": "metadata.labels['apps.kubernetes.io/pod-index']"}}:
                variables[variable["name"]] = str(ordinal)
    mounts = {it["name"]: it["mountPath"] for it in container["volumeMounts"]}

    def local(word):
        word = re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], word)
        return (
            GEMSBOK if word == "gemsbok" else word.replace(mounts["settings"], ".").replace(mounts["scratch"], scratch)
        )

    # tini would move its child to a process group that outlives the check.
    assert container["command"][:2] == ["tini", "--"]
    command = map(local, container["command"][2:] + container["args"])
    assignments = (f"{name}={value}" for name, value in variables.items())
    return site.spawn(["env", *assignments, *command], site.folder / scratch / "serving.url")


def passes(probe, server=None):
    if "httpGet" in probe:
        return requests.get(server.url + probe["httpGet"]["path"]).ok
    return subprocess.run(probe["exec"]["command"], check=False).returncode == 0


def test_the_pods_commands_form_a_cluster_that_learns_and_passes_its_probes(site):
    # Embedded topics and a folder stand in for Kafka and S3, so all containers share one volume.
    write_settings(site, "embedded", f"file://{site.folder}/bucket")
    setup = start_container(site, *containers(OBJECTS["Job", "setup"]), "d")
    assert setup.child.wait(90) == 0
    probes = [layer[kind] for layer in containers(CLUSTER) for kind in ("startupProbe", "livenessProbe")]
    assert not any(map(passes, probes))
    for ordinal in range(CLUSTER["spec"]["replicas"]):
        for layer in containers(CLUSTER):
            start_container(site, layer, "d", ordinal)
    (serving,) = containers(SERVING)
    server = start_container(site, serving, "d")
    assert passes(serving["startupProbe"], server)
    assert passes(serving["livenessProbe"], server)
    assert not passes(serving["readinessProbe"], server)

    token = {"authorization": f"Bearer {SECRETS['gemsbok']['token']}"}
    assert server.post("/ingest", "u1,tent").status_code == 401
    assert server.post("/ingest", SAMPLES["als"].read_bytes(), headers=token).ok
    until(lambda: passes(serving["readinessProbe"], server))
    assert server.post("/pref/new/tent?wait=true", headers=token).status_code == 204
    assert requests.get(f"{server.url}/recommend/new", headers=token).text
    assert all(map(passes, probes))
