//! A plain timely program that counts and clusters the points of each epoch.
//!
//! `cargo run -p operators --example plain_timely -- 2` runs 2 workers. With `2 0 3`, `2 1 3` and
//! `2 2 3`, it runs as three processes on loopback.

use std::error::Error;

use operators::collectives::Collectives;
use operators::kmeans::{FitKMeans, Seeding, Settings};
use operators::random::Random;
use operators::timely::dataflow::operators::Inspect;
use operators::timely::dataflow::operators::vec::{Input, Map};
use operators::timely::{self, CommunicationConfig, Config};

const SETTINGS: Settings =
    Settings { k: 2, iterations: 20, seeding: Seeding::Parallel { runs: 1 }, seed: 7 };

fn main() -> Result<(), Box<dyn Error>> {
    let workers = timely::execute(config()?, |worker| {
        let (index, peers) = (worker.index(), worker.peers());
        let mut input = worker.dataflow::<u64, _, _>(|scope| {
            let (input, batches) = scope.new_input::<Vec<(u64, Vec<f64>)>>();
            let counts = batches.clone().map(|batch| batch.len());
            counts.all_reduce(|sum, count| *sum += count).inspect(move |total| {
                if index == 0 {
                    println!("read {total} points");
                }
            });
            let fits = batches.flat_map(|batch| batch).fit_kmeans(1, SETTINGS);
            fits.kernel("Print", move |epoch, fit| match fit {
                _ if index > 0 => {}
                Ok(fit) => println!("epoch {epoch}: centres at {:.1?}", fit.centres.values()),
                Err(error) => eprintln!("epoch {epoch}: {error}"),
            });
            input
        });
        for epoch in 0..3 {
            input.advance_to(epoch);
            let ids = (index as u64..10_000).step_by(peers);
            input.send(Vec::from_iter(ids.map(|id| point(id, epoch))));
        }
    })?;
    Ok(workers.join().into_iter().collect::<Result<(), _>>()?)
}

/// A point near 0, or near a second centre that moves away with each epoch.
fn point(id: u64, epoch: u64) -> (u64, Vec<f64>) {
    let centre = id % 2 * 10 * (epoch + 1);
    (id, vec![centre as f64 + Random::new(epoch).at(id).normal()])
}

fn config() -> Result<Config, Box<dyn Error>> {
    let numbers: Vec<usize> =
        std::env::args().skip(1).map(|number| number.parse()).collect::<Result<_, _>>()?;
    match numbers[..] {
        [] => Ok(Config::thread()),
        [threads] if threads > 0 => Ok(Config::process(threads)),
        [threads, process, processes] if threads > 0 && process < processes => {
            let addresses = (0..processes).map(|it| format!("127.0.0.1:{}", 2401 + it)).collect();
            let (report, zerocopy) = (false, false);
            let communication =
                CommunicationConfig::Cluster { threads, process, addresses, report, zerocopy };
            Ok(Config { communication, ..Config::thread() })
        }
        _ => Err("give WORKERS, or WORKERS PROCESS PROCESSES with PROCESS from 0".into()),
    }
}
