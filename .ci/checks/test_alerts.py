"""Each alert fires when it should and not otherwise, on made-up series and with its real durations."""

import yaml
from conftest import ROOT

ALERTS = ROOT / "packaging/alerts.yml"
GIB = 2**30


def quality(metric, before, after, samples):
    """A generation that is scored for four hours, and then the next."""
    return {
        f'live_quality{{metric="{metric}",generation="1"}}': f"{before}x239 stale",
        f'live_quality_samples{{metric="{metric}",generation="1"}}': f"{samples}x239 stale",
        f'live_quality{{metric="{metric}",generation="2"}}': f"_x240 {after}x60",
        f'live_quality_samples{{metric="{metric}",generation="2"}}': f"_x240 {samples}x60",
    }


def lag(layer, behind, records, ready=1):
    return {f'lag_records{{layer="{layer}"}}': behind, "records_total": records, "ready": f"{ready}x20"}


def stale(age, waiting):
    return {"newest_generation_age_seconds": f"{age}+60x70", 'lag_records{layer="batch"}': waiting}


def disk(free):
    return {'disk_free_bytes{folder="dir"}': free, 'disk_free_bytes{folder="data-dir"}': f"{900 * GIB}x120"}


# The alert; series with a value for each minute; the minutes at which it alone fires, and those at which none does.
CASES = [
    ("ServerDown", {"up": "1 0 1 1 0 0 0 1"}, [5, 6], [1, 2, 4, 7]),
    ("LayerDown", {'layer_healthy{layer="speed"}': "1 0 1 1 0 0 0 1"}, [5, 6], [1, 2, 4, 7]),
    ("LayerRestarting", {'layer_restarts_total{layer="batch"}': "0x20 1x20 2 3 4x20"}, [45], [25, 62]),
    ("NotReady", {"ready": "0x35 1"}, [35], [25, 36]),
    ("LayerErrors", {'layer_errors{layer="batch"}': "0 1x7 0"}, [7], [0, 3, 9]),
    ("Problems", {"problems": "0 2x20 0"}, [20], [0, 10, 22]),
    ("Lag", lag("speed", "0+1x15 0", "0+1x20"), [10], [4, 16]),
    ("Lag", lag("serving", "300000x20", "0+100000x20"), [10], [3]),
    ("Lag", lag("serving", "50000x20", "0+100000x20"), [], [10]),
    ("Lag", lag("speed", "0x20", "5x20"), [], [10]),
    ("Lag", lag("batch", "5x20", "5x20"), [], [10]),
    ("Lag", lag("speed", "5x20", "5x20", ready=0), [], [10]),
    ("RecordsLost", {"lost_records_total": "7x5 9x70"}, [6, 60], [5, 70]),
    ("TopicRewound", {'topic_rewinds_total{topic="input"}': "1x5 2x70"}, [6, 60], [5, 70]),
    ("RecordsRejected", {"rejected_records_total": "3x40 4x40", "ready": "1x81"}, [55], [40, 80]),
    ("RecordsRejected", {"rejected_records_total": "3x40 0x14 3x50", "ready": "1x40 0x14 1x50"}, [], [55, 72, 83]),
    ("DiskLow", disk(f"{GIB // 2}x10 {2 * GIB}x10"), [10], [3, 15]),
    ("DiskFilling", disk(f"{100 * GIB}-{GIB // 10}x120"), [70], [30]),
    ("DiskFilling", disk(f"{100 * GIB}-{GIB // 100}x120"), [], [70, 120]),
    ("BuildFailed", {"last_build_failed": "0 1 1 0 1x15 0"}, [16], [2, 10, 20]),
    ("ModelStale", stale(90_000, "5x65 0x5"), [65], [30, 66]),
    ("ModelStale", stale(90_000, "0x70"), [], [65]),
    ("ModelStale", stale(20_000, "5x70"), [], [65]),
    ("RollbackHeld", {"generation_held": "1x1441 0"}, [1441], [1400, 1442]),
    ("LiveQualityFalling", quality("accuracy", 0.9, 0.7, 500), [280], [239, 260]),
    ("LiveQualityFalling", quality("accuracy", 0.7, 0.9, 500), [], [280]),
    ("LiveQualityFalling", quality("accuracy", 0.9, 0.87, 50_000), [], [280]),
    ("LiveQualityFalling", quality("hit_rate_at_10", 0.05, 0.035, 50_000), [280], [239]),
    ("LiveQualityFalling", quality("hit_rate_at_10", 0.05, 0.035, 200), [], [280]),
    ("LiveQualityFalling", quality("mean_absolute_error", 10, 15, 500), [280], [239]),
    ("LiveQualityFalling", quality("mean_absolute_error", 10, 5, 500), [], [280]),
    ("LiveQualityFalling", quality("distance", 0.4, 0.8, 500), [280], [239]),
    ("LiveQualityFalling", quality("distance", 0.4, 0.8, 20), [], [280]),
    ("ScoreFalling", {"generation_score": "0.2x200 0.1x30"}, [220], [200]),
    ("ScoreFalling", {"generation_score": "0.2x200 0.18x30"}, [], [220]),
    ("ScoreFalling", {"generation_score": "-10x200 -20x30"}, [220], [200]),
    ("ScoreFalling", {"generation_score": "-10x200 -5x30"}, [], [220]),
    ("Drift", {'drift_warning{column="age"}': "0 1x35 0"}, [35], [0, 20, 37]),
]


def as_test(alert, series, firing, quiet):
    def named(selector):
        name, _, labels = selector.removesuffix("}").partition("{")
        return f'{name if name == "up" else "gemsbok_" + name}{{job="gemsbok-shop",instance="a",{labels}}}'

    def expect(minute):
        samples = [{"labels": f'{{alertname="Gemsbok{alert}"}}', "value": 1}] if minute in firing else []
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {"expr": query, "eval_time": f"{minute}m", "exp_samples": samples}

    return {
        "name": f"{alert} {series}",
        "interval": "1m",
        "input_series": [{"series": named(selector), "values": values} for selector, values in series.items()],
        "promql_expr_test": [expect(minute) for minute in firing + quiet],
    }


def test_each_alert_fires_and_stays_quiet_when_it_should(site):
    alerts = {rule.get("alert") for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]}
    assert alerts - {None} == {f"Gemsbok{alert}" for alert, _, firing, quiet in CASES if firing and quiet}
    tests = {"rule_files": [str(ALERTS)], "evaluation_interval": "1m", "tests": [as_test(*case) for case in CASES]}
    (site.folder / "tests.yml").write_text(yaml.dump(tests))
    site.shell(["promtool", "check", "rules", "--lint-fatal", ALERTS])
    site.shell(["promtool", "test", "rules", "tests.yml"])
