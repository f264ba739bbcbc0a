//! From `-w`, `-n`, `-p`, `-h` and the settings to the team that runs a layer's dataflow.

use std::io::Write;
use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use operators::broadcast::{BroadcastSettings, Transport};
use operators::team::{
    ClusterError, Encryption, PEER_LOST_EXIT_CODE, Profile, Team, TeamConfig, WorkerProfile,
};
use serde::{Deserialize, Serialize};

use crate::app::{Plugin, Registered};
use crate::config::{Config, Origin};
use crate::error::{ConfigError, EXIT_PANIC, Result};
use crate::text::table;

/// The port of process 0 when there is no host list, as in timely.
const FIRST_PORT: usize = 2101;
/// How far the speed layer's port lies above the listed one, which batch takes.
const SPEED_PORT_OFFSET: u16 = 100;
const MAX_WORKERS: usize = 1024;
const MAX_PROCESSES: usize = 1024;

/// One process's place in the cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Membership {
    /// Workers in each process.
    pub workers: usize,
    pub process: usize,
    /// One `host:port` for each process; empty if there is only one.
    pub hosts: Vec<String>,
    pub profile: bool,
}

/// The layers that run on a team.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dataflow {
    Batch,
    Speed,
}

impl Membership {
    /// Without `processes`, a host list is used whole.
    pub fn new(
        workers: Option<usize>,
        processes: Option<usize>,
        process: Option<usize>,
        host_file: Option<&Path>,
        profile: bool,
    ) -> Result<Self, ConfigError> {
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        let workers = within("-w", workers.unwrap_or_else(cores), MAX_WORKERS)?;
        let mut hosts = match host_file {
            Some(path) => read_hosts(path, processes)?,
            None => loopback_hosts(processes.unwrap_or(1))?,
        };
        let (process, processes) = (process.unwrap_or(0), hosts.len());
        if process >= processes {
            return Err(ConfigError::new(format_args!(
                "there is no process {process} among {processes}; -p counts from 0 and stays below -n"
            )));
        }
        if processes == 1 {
            hosts.clear();
        }
        Ok(Self { workers, process, hosts, profile })
    }

    /// Runs `work` on every worker, with the app as process 0 configures it. An error, a panic or a
    /// lost peer ends the process at once, since another worker may be in a long kernel or blocked.
    pub fn execute(
        &self,
        config: &Config,
        app: &Registered,
        dataflow: Dataflow,
        work: impl Fn(&mut Team, &Config, &Arc<dyn Plugin>) -> Result<()> + Sync,
    ) -> Result<()> {
        let shared = OnceLock::new();
        let run = |team: &mut Team| {
            let settings =
                team.is_leader().then(|| vec![config.shaping(app.info.name); team.peers()]);
            let settings = team.scatter(settings);
            let (config, plugin) = shared.get_or_init(|| {
                let mut config = config.clone();
                if team.process() > 0 {
                    config.adopt(settings);
                }
                let plugin = (app.configure)(&config);
                (config, plugin)
            });
            let outcome = plugin.clone().map_err(Into::into).and_then(|it| work(team, config, &it));
            outcome.unwrap_or_else(|error| crate::process::exit_with(&error));
        };
        let (team_config, encryption) = self.team_config(config, dataflow)?;
        let team_config = exit_on_lost_peer(team_config);
        operators::team::execute_with(team_config, encryption, |team| exit_on_panic(team, run))?;
        Ok(())
    }

    /// What `operators::team::execute_with` needs to run `dataflow` with the other processes.
    pub fn team_config(
        &self,
        config: &Config,
        dataflow: Dataflow,
    ) -> Result<(TeamConfig, Encryption), ConfigError> {
        let (layer, offset) = match dataflow {
            Dataflow::Batch => ("batch", 0),
            Dataflow::Speed => ("speed", SPEED_PORT_OFFSET),
        };
        let moved = |listed: &String| match split_address(listed) {
            Ok((host, port)) => Ok(format!("{host}:{}", port + offset)),
            Err(fault) => Err(ConfigError::new(format_args!("the host {listed:?} {fault}"))),
        };
        let team_config = TeamConfig {
            process: self.process,
            hosts: self.hosts.iter().map(moved).collect::<Result<_, _>>()?,
            identity: identity(config, layer)?,
            secret: config.optional("cluster.secret")?.filter(|secret: &String| !secret.is_empty()),
            connect_timeout: seconds(config, "cluster.connect-timeout-sec")?,
            heartbeat_timeout: seconds(config, "cluster.heartbeat-timeout-sec")?,
            broadcast: broadcast_settings(config)?,
            profile: self.profile,
            ..TeamConfig::threads(self.workers)
        };
        Ok((team_config, encryption(config)?))
    }
}

fn exit_on_lost_peer(config: TeamConfig) -> TeamConfig {
    let report = Arc::clone(&config.on_peer_lost);
    let on_peer_lost = Arc::new(move |error: &ClusterError| {
        report(error);
        std::process::exit(PEER_LOST_EXIT_CODE)
    });
    TeamConfig { on_peer_lost, ..config }
}

fn exit_on_panic(team: &mut Team, work: impl FnOnce(&mut Team)) {
    let Err(cause) = panic::catch_unwind(AssertUnwindSafe(|| work(team))) else { return };
    let owned = cause.downcast_ref::<String>().map(String::as_str);
    let Some(message) = owned.or_else(|| cause.downcast_ref().copied()) else {
        // This is how the team stops its workers; it then returns the cause.
        panic::resume_unwind(cause)
    };
    let worker = team.index();
    // Unlike `eprintln!`, this does not panic when the stream is closed.
    _ = writeln!(std::io::stderr(), "worker {worker} panicked, so the process ends: {message}");
    std::process::exit(EXIT_PANIC.into())
}

fn within(option: &str, count: usize, most: usize) -> Result<usize, ConfigError> {
    let refuse = || ConfigError::new(format_args!("{option} is {count}; give 1 to {most}"));
    (1..=most).contains(&count).then_some(count).ok_or_else(refuse)
}

fn loopback_hosts(processes: usize) -> Result<Vec<String>, ConfigError> {
    let ports = FIRST_PORT..FIRST_PORT + within("-n", processes, SPEED_PORT_OFFSET.into())?;
    Ok(ports.map(|port| format!("127.0.0.1:{port}")).collect())
}

fn read_hosts(path: &Path, processes: Option<usize>) -> Result<Vec<String>, ConfigError> {
    let refuse = |fault| ConfigError::new(format_args!("host list {}: {fault}", path.display()));
    let bytes = std::fs::read(path).map_err(|error| refuse(error.to_string()))?;
    let mut hosts = parse_hosts(&encoding_rs::UTF_8.decode(&bytes).0).map_err(refuse)?;
    let (listed, wanted) = (hosts.len(), processes.unwrap_or(hosts.len().max(1)));
    if listed < within("-n", wanted, MAX_PROCESSES)? {
        let fault = format!("it names {listed} of {wanted} processes; give each a host:port line");
        return Err(refuse(fault));
    }
    hosts.truncate(wanted);
    Ok(hosts)
}

/// One `host:port` a line. Blank lines and `#` comments are skipped.
fn parse_hosts(text: &str) -> Result<Vec<String>, String> {
    let mut hosts: Vec<String> = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let listed = line.split('#').next().unwrap_or_default().trim();
        if listed.is_empty() {
            continue;
        }
        let at_fault = |fault: &str| format!("line {number}, {listed:?}, {fault}");
        let (host, port) = split_address(listed).map_err(at_fault)?;
        let clashes = |(other_host, other_port): (&str, u16)| {
            other_host == host && [0, SPEED_PORT_OFFSET].contains(&other_port.abs_diff(port))
        };
        if hosts.iter().flat_map(|earlier| split_address(earlier)).any(clashes) {
            return Err(at_fault(
                "clashes with an earlier line; each process takes its port and that port plus 100",
            ));
        }
        hosts.push(listed.to_owned());
    }
    Ok(hosts)
}

fn split_address(address: &str) -> Result<(&str, u16), &'static str> {
    let is_host = |host: &str| !host.is_empty() && host.chars().all(|c| c.is_ascii_graphic());
    let (host, port) = address
        .rsplit_once(':')
        .filter(|(host, _)| is_host(host))
        .ok_or("is not host:port, such as node1:2101")?;
    match port.parse() {
        Ok(port) if (1..=u16::MAX - SPEED_PORT_OFFSET).contains(&port) => Ok((host, port)),
        _ => Err("needs a port from 1 to 65435"),
    }
}

/// What all processes must agree on. Values that only process 0 can know, from its `--dir` or its
/// input, are left out, and so go unchecked: the workers take them from process 0.
fn identity(config: &Config, layer: &str) -> Result<Vec<(String, String)>, ConfigError> {
    let app: String = config.optional("app")?.unwrap_or_default();
    let is_own = |origin: &Origin| {
        !matches!(origin, Origin::Inferred | Origin::Remembered | Origin::EarlierDefault)
    };
    let shaping = config.sections(&["seed", "ml", "plugin", &app], is_own);
    let settings = shaping.keys().map(|key| (format!("oryx.{key}"), config.shown(key)));
    let program = [("version", env!("CARGO_PKG_VERSION")), ("app", &app), ("layer", layer)];
    let program = program.map(|(name, value)| (name.to_owned(), value.to_owned()));
    Ok(program.into_iter().chain(settings).collect())
}

fn encryption(config: &Config) -> Result<Encryption, ConfigError> {
    let key = "cluster.encrypt";
    match config.flag(key) {
        Ok(true) => Ok(Encryption::On),
        Ok(false) => Ok(Encryption::Off),
        Err(_) => config
            .checked(key, "must be auto, true or false", |word: &String| word == "auto")
            .map(|_| Encryption::Auto),
    }
}

fn broadcast_settings(config: &Config) -> Result<BroadcastSettings, ConfigError> {
    let transports =
        [("torrent", Transport::Torrent), ("http", Transport::Http), ("direct", Transport::Direct)];
    let sizes = "must be from 1024 to 67108864 bytes";
    Ok(BroadcastSettings {
        transport: config.choice("broadcast.factory", &transports)?,
        block_size: config
            .checked("broadcast.block-size", sizes, |size| (1 << 10..=1 << 26).contains(size))?,
        compress: config.flag("broadcast.compress")?,
        folder: config.optional("broadcast.folder")?,
        time_to_live: seconds(config, "broadcast.time-to-live-sec")?,
    })
}

fn seconds(config: &Config, key: &str) -> Result<Duration, ConfigError> {
    let rule = "must be from 1 to 31536000 seconds";
    config
        .checked(key, rule, |&s: &f64| (1.0..=31_536_000.0).contains(&s))
        .map(Duration::from_secs_f64)
}

/// What `--profile` prints: a column for each worker, and a row for each operator, busiest first.
pub(crate) fn profile_table(profile: &Profile) -> String {
    let time_in = |worker: &WorkerProfile, name: &str| -> Duration {
        let named = worker.operators.iter().filter(|operator| operator.name == name);
        named.map(|operator| operator.time).sum()
    };
    let total = |name: &str| profile.workers.iter().map(|w| time_in(w, name)).sum::<Duration>();
    let operators = profile.workers.iter().flat_map(|worker| &worker.operators);
    let mut names: Vec<&str> = operators.map(|operator| operator.name.as_str()).collect();
    names.sort_by_cached_key(|name| (std::cmp::Reverse(total(name)), *name));
    names.dedup();

    let row = |name: &str, cell: &dyn Fn(&WorkerProfile) -> String| -> Vec<String> {
        std::iter::once(name.to_owned()).chain(profile.workers.iter().map(cell)).collect()
    };
    let millis = |time: Duration| format!("{:.1}", time.as_secs_f64() * 1e3);
    let times = names.iter().map(|name| row(name, &|worker| millis(time_in(worker, name))));
    let totals = [
        row("(waiting)", &|worker| millis(worker.waiting)),
        row("records sent to other workers", &|worker| worker.records_sent.to_string()),
        row("dataflow bytes to other processes", &|worker| worker.dataflow_bytes.to_string()),
        row("broadcast bytes to other processes", &|worker| worker.broadcast_bytes.to_string()),
    ];
    let workers: Vec<_> = (0..profile.workers.len()).map(|at| format!("worker {at}")).collect();
    let header = std::iter::once("operator (ms)").chain(workers.iter().map(String::as_str));
    table(&header.collect::<Vec<_>>(), times.chain(totals))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn membership(list: &[u8], processes: Option<usize>) -> Result<Membership, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, list).unwrap();
        Membership::new(Some(2), processes, Some(1), Some(file.path()), false)
            .map_err(|error| error.to_string())
    }

    #[test]
    fn host_lists_are_read_as_people_save_them() {
        let saved = "\u{feff}# rack 1\r\na:2101 \r\n\r\n[::1]:2102 # spare\r\nc:2101";
        let wide: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for list in [saved.as_bytes(), &wide] {
            assert_eq!(membership(list, None).unwrap().hosts, ["a:2101", "[::1]:2102", "c:2101"]);
            assert_eq!(membership(list, Some(2)).unwrap().hosts, ["a:2101", "[::1]:2102"]);
        }
    }

    #[test]
    fn a_faulty_host_list_is_refused_with_the_cause() {
        for (list, cause) in [
            ("a:1\nb\n", "line 2, \"b\", is not host:port"),
            ("a:1\nb:65500\n", "needs a port from 1 to 65435"),
            ("a:2101\na:2201\n", "line 2, \"a:2201\", clashes"),
            ("a:2101\n", "names 1 of 2 processes"),
        ] {
            let message = membership(list.as_bytes(), Some(2)).unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
    }
}
