"""Attacks as k-means' anomalies: python benches/anomalies.py kddcup.data_10_percent.gz [ROWS] [K]

Half of the normal connections of KDD Cup 1999 train the model, with no labels. The other half and all attacks are
scored. ROWS samples the file first, and K is 10 by default. It prints one line of JSON.
"""

import json
import sys
import tempfile

import pandas as pd
from harness import run
from sklearn.metrics import roc_auc_score

LABEL = 41
THRESHOLD = 99


def main(path: str, rows: str = "all", k: str = "10") -> None:
    table = pd.read_csv(path, header=None)
    table = table.sample(len(table) if rows == "all" else int(rows), random_state=1)
    training = table[table[LABEL] == "normal."].iloc[::2]
    test = table.drop(training.index)
    with tempfile.TemporaryDirectory() as scratch:
        for name, part in (("training", training), ("test", test)):
            part.drop(columns=LABEL).to_csv(f"{scratch}/{name}.csv", header=False, index=False)
        settings = f"--categorical 1-3 -D oryx.kmeans.standardize=true -D oryx.kmeans.hyperparams.k={k}"
        built = json.loads(run(f"kmeans {scratch}/training.csv --dir {scratch}/d {settings} --json"))
        answers = run(f"predict {scratch}/test.csv --dir {scratch}/d --percentile --json").splitlines()
    test["percentile"] = [json.loads(answer)["percentile"] for answer in answers]
    is_attack, is_flagged = test[LABEL] != "normal.", test["percentile"] >= THRESHOLD
    by_kind = is_flagged[is_attack].groupby(test[LABEL]).agg(["size", "mean"]).sort_values("size", ascending=False)
    figures = {
        "k": built["clusters"],
        "training": len(training),
        "normal": int((~is_attack).sum()),
        "attacks": int(is_attack.sum()),
        "auc": roc_auc_score(is_attack, test["percentile"]),
        "caught": is_flagged[is_attack].mean(),
        "false_alarms": is_flagged[~is_attack].mean(),
        "caught_by_kind": {kind: [int(size), round(share, 3)] for kind, (size, share) in by_kind.iterrows()},
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
