"""What only the operating system can show: syncs, a full disk and a cut link."""

import os
import re
import shlex

import requests
from conftest import ROOT, SAMPLES, UNSCORED, until


def test_data_is_synced_before_it_is_acknowledged_or_named(site):
    calls = "trace=pwrite64,write,writev,fsync,fdatasync,rename,renameat,renameat2,link,linkat"
    server = site.start("wordcount --serve", prefix=["strace", "-f", "-y", "-o", "trace", "-e", calls]).ready()
    for _ in range(5):
        assert server.post("/add", "a b").status_code == 204
    assert server.post("/admin/batch?wait=true").status_code == 204

    unsynced, unsynced_folders, acknowledged, named = set(), set(), 0, []
    for line in (site.folder / "trace").read_text().splitlines():
        if "HTTP/1.1 204" in line:
            acknowledged += 1
            assert acknowledged > 5 or not any(path.endswith("input.db-wal") for path in unsynced), line
        elif call := re.match(r"\d+ +(\w+)\(\d+<(/[^>]*)>", line):
            if "sync" in call[1]:
                unsynced.discard(call[2])
                unsynced_folders.discard(call[2])
            elif "write" in call[1]:
                unsynced.add(call[2])
        if re.match(r"\d+ +(rename|link)", line):
            source, target = re.findall(r'"([^"]+)"', line)
            assert source not in unsynced, line
            if "/register/" in target:
                assert not any("/generations/" in folder for folder in unsynced_folders), line
            unsynced_folders.add(os.path.dirname(target))
            named.append(target)
    assert acknowledged >= 5
    generations = {os.path.dirname(path): path for path in named if "/generations/" in path}
    assert generations
    assert all(last.endswith("manifest.json") for last in generations.values())


def test_on_a_full_disk_writes_are_refused_reads_go_on_and_all_resumes(site):
    disk = site.folder / "disk"
    disk.mkdir()
    site.shell(["mount", "-t", "tmpfs", "-o", "size=24m", "none", disk])
    try:
        server = site.start(f"als {SAMPLES['als']} --serve {UNSCORED}", "disk/d").ready()
        site.shell("cat /dev/zero > disk/filler; true", shell=True)
        accepted = 0
        while (answer := server.post(f"/pref/late/i{accepted}")).status_code == 204:
            accepted += 1
        assert answer.status_code == 503
        assert "full" in answer.text
        assert any("is full; free some space" in it for it in server.json("/admin/status")["problems"])
        assert requests.get(f"{server.url}/recommend/u1").ok
        (disk / "filler").unlink()
        assert server.post("/pref/late/tent?wait=true").status_code == 204
        assert server.post("/admin/batch?wait=true").status_code == 204
        assert len(server.json("/knownItems/late")) == accepted + 1
    finally:
        site.shell(["umount", "--lazy", disk])


def test_a_cut_link_is_named_within_30_seconds_and_the_layers_meet_again(site):
    spaces = [f"gemsbok-{os.getpid()}-{side}" for side in "ab"]
    try:
        for space in spaces:
            site.shell(["ip", "netns", "add", space])
        site.shell(f"ip link add wire netns {spaces[0]} type veth peer name wire netns {spaces[1]}".split())
        for number, space in enumerate(spaces, 1):
            for command in (f"addr add 10.77.0.{number}/24 dev wire", "link set wire up", "link set lo up"):
                site.shell(["ip", "-n", space, *command.split()])
        (site.folder / "hosts").write_text("10.77.0.1:2101\n10.77.0.2:2101\n")
        inside = [["ip", "netns", "exec", space] for space in spaces]
        shared = "wordcount --serve -w 1 -h hosts -D oryx.cluster.secret=known-to-both"
        site.start(f"{shared} -p 1", "unused", inside[1])
        leader = site.start(shared, "d", inside[0])

        def curl(path, *options):
            return site.shell([*inside[0], "curl", "-sf", *options, leader.url + path])

        curl("/add?wait=true", "-d", "a b")
        site.shell(["ip", "-n", spaces[1], "link", "set", "wire", "down"])
        until(lambda: "lost process 1 at 10.77.0.2" in leader.log(), seconds=30)
        assert curl("/distinct/a") == "1\n"
        site.shell(["ip", "-n", spaces[1], "link", "set", "wire", "up"])
        curl("/add?wait=true", "-d", "a c")
        assert curl("/distinct/a") == "2\n"
    finally:
        for space in spaces:
            site.shell(["ip", "netns", "delete", space])


def test_under_the_compose_files_entrypoint_a_replaced_layer_ends_without_failing(site):
    entrypoint = re.search(r"entrypoint: (.*) gemsbok\n", (ROOT / "packaging/compose.yaml").read_text())[1]
    older = site.start("speed -D oryx.app=wordcount", prefix=shlex.split(entrypoint))
    until((site.folder / "d/model/status/speed.json").exists)
    site.start("speed -D oryx.app=wordcount")
    assert older.child.wait(90) == 0
    assert "has taken over" in older.log()
