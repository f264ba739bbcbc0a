"""A real Prometheus scrapes real servers, for the shipped alerts and dashboard."""

import json
import os
import re
import signal

import requests
import yaml
from conftest import ROOT, SAMPLES, free_port, until

ALERTS = (ROOT / "packaging/alerts.yml").read_text()
RULES = [rule for group in yaml.safe_load(ALERTS)["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((ROOT / "packaging/dashboard.json").read_text())
VARIABLES = {"$job": "gemsbok", "$instance": ".+", "$__rate_interval": "1m"}
GROUPING = r"\b(?:by|without|on|ignoring) \(([^)]*)\)"
KEYWORDS = {"and", "or", "unless", "offset", "group_left"}
OPTIONS = "-w 1 -D oryx.speed.quality.sample-rate=1 -D oryx.supervisor.silence-timeout-sec=600"
FOREST = "-D oryx.rdf.num-trees=2"


def selectors(query):
    """Each selector, and one for each alternative in it: `a|b` would hide a misspelt `b`."""
    found = re.findall(r"(?<![\w.$])([a-zA-Z_][\w:]*+)(?! *\()(\{[^}]*\})?", re.sub(GROUPING, "", query))
    for name, matchers in found:
        choices = re.search(r'=~"([^"]*\|[^"]*)"', matchers)
        if choices:
            yield from (name + matchers.replace(choices[1], choice) for choice in choices[1].split("|"))
        elif name not in KEYWORDS:
            yield name + matchers


class Prometheus:
    def __init__(self, site, servers):
        self.url = f"http://127.0.0.1:{free_port()}"
        (site.folder / "alerts.yml").write_text(re.sub(r"(?m)^( +for:) \w+$", r"\1 1s", ALERTS))
        targets = [server.url.removeprefix("http://") for server in servers]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
            "rule_files": ["alerts.yml"],
            "scrape_configs": [{"job_name": "gemsbok", "static_configs": [{"targets": targets}]}],
        }
        (site.folder / "prometheus.yml").write_text(yaml.dump(config))
        address = self.url.removeprefix("http://")
        site.spawn(
            f"prometheus --config.file=prometheus.yml --storage.tsdb.path=tsdb --web.listen-address={address}".split()
        )
        until(lambda: requests.get(f"{self.url}/-/ready").ok)

    def series(self, query):
        for name, value in VARIABLES.items():
            query = query.replace(name, value)
        answer = requests.get(f"{self.url}/api/v1/query", params={"query": query}).json()
        assert answer["status"] == "success", (query, answer)
        return [result["metric"] for result in answer["data"]["result"]]

    def firing(self, name):
        alerts = requests.get(f"{self.url}/api/v1/alerts").json()["data"]["alerts"]
        firing = [alert for alert in alerts if alert["state"] == "firing" and alert["labels"]["alertname"] == name]
        return [alert["annotations"]["summary"] for alert in firing]

    def check(self, query, text):
        """Each selector finds series, and these have the labels that the query groups by and the text shows."""
        labels = set()
        for selector in selectors(query):
            series = self.series(selector)
            assert series, f"{selector} finds nothing, in {query}"
            labels.update(*series)
        named = re.findall(r"\w+", " ".join(re.findall(GROUPING, query)))
        named += re.findall(r"\{\{ ?(?:\$labels\.)?(\w+) ?\}\}", text)
        assert labels and set(named) <= labels, (query, text)


def start_servers(site):
    """One for each kind of live quality, which has scored some rows."""
    apps = [
        ("als", "", "/ingest"),
        ("kmeans", "-D oryx.kmeans.hyperparams.k=4", "/add"),
        ("rdf", f"--target species {FOREST}", "/train"),
        ("rdf", f"--target 0 {FOREST}", "/train"),
    ]
    servers = [
        site.start(f"{app} {SAMPLES[app]} {options} {OPTIONS} --serve", f"d{at}")
        for at, (app, options, _) in enumerate(apps)
    ]
    prometheus = Prometheus(site, servers)
    for server, (app, _, route) in zip(servers, apps, strict=True):
        header, *rows = SAMPLES[app].read_text().splitlines()
        if app == "als":
            # Only a pair that is new is scored.
            rows = [f"{row.split(',')[0]},{rows[-at].split(',')[1]}" for at, row in enumerate(rows)]
            header = "user,item"
        assert server.ready().post(f"{route}?wait=true", "\n".join([header, *rows[:100]])).ok
    return servers, prometheus


def test_every_query_finds_its_series_and_a_stopped_layer_fires_its_alert(site):
    servers, prometheus = start_servers(site)
    until(lambda: len(prometheus.series("instance:gemsbok_live_quality:mean7d")) == len(servers))
    until(lambda: len(prometheus.series("rate(gemsbok_records_total[1m])")) == len(servers))

    for rule in RULES:
        prometheus.check(rule["expr"], rule.get("annotations", {}).get("summary", ""))
    groups = requests.get(f"{prometheus.url}/api/v1/rules").json()["data"]["groups"]
    assert [rule["health"] for group in groups for rule in group["rules"]] == ["ok"] * len(RULES)
    for panel in DASHBOARD["panels"]:
        for target in [] if panel["type"] == "row" else panel["targets"]:
            prometheus.check(target["expr"], target["legendFormat"])
            assert prometheus.series(target["expr"]), panel["title"]
    for variable in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        prometheus.check(selector, "{{" + label + "}}")

    until(lambda: not prometheus.firing("GemsbokLayerDown") and not prometheus.firing("GemsbokServerDown"))
    first, second, gone = (server.url.removeprefix("http://") for server in servers[:3])
    speed = servers[0].json("/admin/status")["layers"]["speed"]["pid"]
    batch = servers[1].json("/admin/status")["layers"]["batch"]["pid"]
    for layer in (speed, batch):
        os.kill(layer, signal.SIGSTOP)
    servers[2].kill()
    stopped = [
        f"The speed layer of {first} has stopped reporting.",
        f"The batch layer of {second} has stopped reporting.",
    ]
    until(lambda: set(prometheus.firing("GemsbokLayerDown")) == set(stopped))
    until(lambda: prometheus.firing("GemsbokServerDown") == [f"{gone} does not answer, or refuses Prometheus's key."])
    os.kill(speed, signal.SIGCONT)
    until(lambda: prometheus.firing("GemsbokLayerDown") == stopped[1:])


def test_the_manual_explains_each_alert():
    explained = re.findall(r"`(Gemsbok[A-Z]\w+)`", (ROOT / "docs/monitoring.md").read_text())
    assert set(explained) == {rule["alert"] for rule in RULES if "alert" in rule}
