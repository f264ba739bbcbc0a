//! Sends one large variable to several processes, and reports what each sent and held.
//!
//! `cargo run --release -p operators --example broadcast -- torrent 200 4` sends 200 MB to 4
//! processes of 2 workers. The ways are `torrent`, `http`, `direct`, and timely's own `timely`.

use std::error::Error;
use std::process::Command;
use std::time::Instant;

use operators::broadcast::{Dense, Transport};
use operators::team::{self, Team, TeamConfig};
use timely::dataflow::operators::vec::Broadcast;
use timely::dataflow::operators::{Inspect, Probe, ToStream};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [way, megabytes, processes, rest @ ..] = &arguments[..] else {
        return Err("give a way, megabytes and a number of processes".into());
    };
    let (words, processes) = (megabytes.parse::<usize>()? * 125_000, processes.parse()?);
    let process = rest.first().map_or(Ok(0), |process| process.parse())?;
    let mut others = Vec::new();
    for other in (1..processes).filter(|_| process == 0) {
        let mut command = Command::new(std::env::current_exe()?);
        others.push(command.args(&arguments).arg(other.to_string()).spawn()?);
    }

    let hosts = (0..processes).map(|process| format!("127.0.0.1:{}", 2301 + process)).collect();
    let mut config = TeamConfig { process, hosts, ..TeamConfig::threads(2) };
    config.broadcast.transport = match way.as_str() {
        "http" => Transport::Http,
        "direct" => Transport::Direct,
        _ => Transport::Torrent,
    };
    let reports = team::execute(config, |team| {
        let count = |words: &mut [u64]| words.iter_mut().zip(0..).for_each(|(word, n)| *word = n);
        let value = team.is_leader().then(|| Dense::build(words, count));
        team.exchange(vec![(); team.peers()]);
        let started = Instant::now();
        if way == "timely" {
            by_timely(team, value);
        } else {
            let value = team.share(value).value().expect("nobody destroys it");
            assert_eq!(value.last(), Some(&(words as u64 - 1)));
        }
        team.exchange(vec![(); team.peers()]);
        let sent = team.broadcasts().stats().bytes_sent().max(team.dataflow_bytes_sent());
        (started.elapsed(), sent)
    })?;

    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown");
    let (time, sent) = reports[0];
    println!("process {process}: {time:.2?}, sent {sent} bytes, peak memory {}", peak.trim());
    Ok(others.iter_mut().try_for_each(|other| other.wait().map(drop))?)
}

fn by_timely(team: &mut Team, value: Option<Dense<u64>>) {
    let probe = team.worker().dataflow::<u64, _, _>(|scope| {
        let copies = Vec::from_iter(value.map(|value| value.to_vec())).to_stream(scope).broadcast();
        copies.inspect(|copy: &Vec<u64>| assert!(!copy.is_empty())).probe().0
    });
    team.worker().step_or_park_while(None, || !probe.done());
}
