//! Measures what encryption costs between two members of a team on loopback.
//!
//! `cargo run --release -p operators --example encryption` prints a table of medians. Both members
//! are threads of this process, so the processor time is that of sender and receiver together.

use std::error::Error;
use std::thread;
use std::time::Instant;

use operators::broadcast::{Dense, Transport};
use operators::team::{self, ClusterError, Encryption, Team, TeamConfig};
use timely::dataflow::operators::vec::Input;
use timely::dataflow::operators::{Exchange, Probe};

const RUNS: usize = 7;
const GIGABYTE: usize = 1_000_000_000;
const VARIABLES: usize = 5;
const EPOCHS: usize = 125;
const ROUND_TRIPS: usize = 20_000;

/// Seconds on the clock, and on the processors.
type Times = [f64; 2];
type Work = fn(&mut Team) -> Times;

fn main() -> Result<(), Box<dyn Error>> {
    let cases: [(&str, Transport, Work); 5] = [
        ("broadcast of 1 GB, torrent", Transport::Torrent, broadcast),
        ("broadcast of 1 GB, http", Transport::Http, broadcast),
        ("broadcast of 1 GB, direct", Transport::Direct, broadcast),
        ("exchange of 0.5 GB each way", Transport::Torrent, exchange),
        ("20,000 small exchanges in turn", Transport::Torrent, round_trips),
    ];
    println!("| Work | Clear, s | Encrypted, s | Clear, processor s | Encrypted, processor s |");
    println!("|---|---|---|---|---|");
    for (name, transport, work) in cases {
        // In turns, so that other load on the machine falls on both alike.
        let (mut clear, mut encrypted) = (Vec::new(), Vec::new());
        for _ in 0..RUNS {
            clear.push(run(transport, Encryption::Off, work)?);
            encrypted.push(run(transport, Encryption::On, work)?);
        }
        let cells =
            [0, 1].map(|of| format!("{:.2} | {:.2}", median(&clear, of), median(&encrypted, of)));
        println!("| {name} | {} |", cells.join(" | "));
    }
    Ok(())
}

fn run(transport: Transport, encryption: Encryption, work: Work) -> Result<Times, ClusterError> {
    let member = |process| {
        let hosts = vec!["127.0.0.1:2311".into(), "127.0.0.1:2312".into()];
        let mut config = TeamConfig { process, hosts, ..TeamConfig::threads(1) };
        (config.secret, config.broadcast.transport) = (Some("an example".into()), transport);
        team::execute_with(config, encryption, work)
    };
    thread::scope(|scope| {
        scope.spawn(|| member(1));
        member(0).map(|times| times[0])
    })
}

fn broadcast(team: &mut Team) -> Times {
    let words = GIGABYTE / VARIABLES / 8;
    let value = team.is_leader().then(|| Dense::build(words, |all: &mut [u64]| all.fill(7)));
    timed(team, |team| {
        for _ in 0..VARIABLES {
            let copy = team.share(value.clone()).value().expect("nobody destroys it");
            assert_eq!(copy.last(), Some(&7));
            barrier(team);
        }
    })
}

fn exchange(team: &mut Team) -> Times {
    let (mut input, probe) = team.worker().dataflow(|scope| {
        let (input, records) = scope.new_input::<u64>();
        (input, records.exchange(|&worker| worker).probe().0)
    });
    let other = 1 - team.index() as u64;
    timed(team, move |team| {
        for epoch in 0..EPOCHS {
            input.send_batch(&mut vec![other; GIGABYTE / 2 / EPOCHS / 8]);
            input.advance_to(epoch + 1);
            team.worker().step_or_park_while(None, || probe.less_equal(&epoch));
        }
    })
}

fn round_trips(team: &mut Team) -> Times {
    timed(team, |team| (0..ROUND_TRIPS).for_each(|_| barrier(team)))
}

fn barrier(team: &mut Team) {
    team.exchange(vec![(); team.peers()]);
}

fn timed(team: &mut Team, work: impl FnOnce(&mut Team)) -> Times {
    barrier(team);
    let (started, before) = (Instant::now(), processor_seconds());
    work(team);
    barrier(team);
    [started.elapsed().as_secs_f64(), processor_seconds() - before]
}

/// User and system time, which Linux gives in hundredths of a second. Elsewhere it is NaN.
fn processor_seconds() -> f64 {
    let Ok(stat) = std::fs::read_to_string("/proc/self/stat") else { return f64::NAN };
    stat.split(' ').skip(13).take(2).flat_map(str::parse::<f64>).sum::<f64>() / 100.0
}

fn median(runs: &[Times], of: usize) -> f64 {
    let mut values = Vec::from_iter(runs.iter().map(|times| times[of]));
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
