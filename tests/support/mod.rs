//! A scratch folder in which commands and servers run.

mod broker;
mod bucket;
mod server;
pub mod sources;

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;

pub use self::broker::{Broker, BrokerFaults, CONTROL, INPUT, Record, UPDATE};
pub use self::bucket::{Bucket, BucketFault};
pub use self::server::{Client, Server};

pub const PATIENCE: Duration = Duration::from_secs(90);
pub const UNSCORED: &str = "-D oryx.ml.eval.test-fraction=0";
/// Builds come only when they are asked for, once there is a first.
pub const STILL: &str = "-D oryx.batch.build-on-growth=false";

pub struct Site {
    folder: tempfile::TempDir,
    pub program: PathBuf,
    pub environment: Vec<(&'static str, String)>,
}

pub struct Output {
    pub code: Option<i32>,
    pub out: String,
    pub log: String,
}

pub struct Pauses(PathBuf);

impl Pauses {
    pub fn pause(&self, point: &str) {
        std::fs::write(self.0.join(point), "").unwrap();
    }

    pub fn resume(&self, point: &str) {
        std::fs::remove_file(self.0.join(point)).unwrap();
    }
}

impl Site {
    pub fn new() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            program: env!("CARGO_BIN_EXE_gemsbok").into(),
            environment: Vec::new(),
        }
    }

    pub fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let site = Self::new();
        site.write(name, content);
        site
    }

    /// One with the files of `tests/cases`.
    pub fn of_cases() -> Self {
        let site = Self::new();
        for file in files(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/cases"))) {
            std::fs::copy(&file, site.folder.path().join(file.file_name().unwrap())).unwrap();
        }
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Has the processes that start from now on wait at the fail points named in this folder.
    pub fn pauses(&mut self, folder: &str) -> Pauses {
        let folder = self.path(folder);
        std::fs::create_dir_all(&folder).unwrap();
        self.environment.push(("GEMSBOK_PAUSE", folder.display().to_string()));
        Pauses(folder)
    }

    /// `arguments` are separated by blanks.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments.split_whitespace()).current_dir(&self.folder).stdin(Stdio::null());
        command.env("TMPDIR", self.folder.path()).envs(self.environment.clone());
        command
    }

    pub fn attempt(&self, arguments: &str) -> Output {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Output { code: output.status.code(), out: text(output.stdout), log: text(output.stderr) }
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> String {
        let Output { code, out, log } = self.attempt(arguments);
        assert_eq!(code, Some(0), "{arguments}\n{log}");
        out
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json"))).unwrap()
    }

    #[track_caller]
    pub fn refuses(&self, arguments: &str, code: i32, cause: &str) {
        let output = self.attempt(arguments);
        assert!(
            output.code == Some(code) && output.log.contains(cause),
            "{arguments}: {:?}\n{}",
            output.code,
            output.log
        );
    }

    /// Starts a process that keeps its state in `dir`.
    pub fn start(&self, arguments: &str, dir: &str) -> Server {
        Server::start(self, &format!("{arguments} --dir {dir} --port 0"), self.path(dir))
    }

    /// Starts an app command on the folder `d`, and waits until it answers queries.
    #[track_caller]
    pub fn serve(&self, arguments: &str) -> Server {
        self.start(&format!("{arguments} --serve"), "d").ready()
    }

    /// All that a topic of the folder `d` holds, as lines of key and message.
    #[track_caller]
    pub fn tail(&self, topic: &str) -> String {
        self.run(&format!("tail --topic {topic} --from-beginning --exit --dir d"))
    }

    /// The messages on the input topic of `dir`.
    pub fn messages(&self, dir: &str) -> Vec<String> {
        let all = self.run(&format!("tail --topic input --from-beginning --exit --dir {dir}"));
        all.lines().map(|line| line[1..].to_owned()).collect()
    }

    /// Sends so many commands that the server on `d` checkpoints them, and waits for that.
    #[track_caller]
    pub fn checkpoint(&self, server: &Client) {
        server.add("/items", "{\"id\": \"filler\", \"hidden\": true}\n".repeat(2_500));
        let commands = || self.tail("control");
        until("the commands are checkpointed", || (!commands().contains("filler")).then_some(()));
    }

    /// Each column of a file with its role, as a dry run prints them.
    #[track_caller]
    pub fn roles(&self, arguments: &str) -> String {
        let shown = self.json(&format!("{arguments} --dry-run"));
        let columns =
            shown["files"].as_array().unwrap().last().unwrap()["columns"].as_array().unwrap();
        let pair = |it: &Value| {
            format!("{}={}", it["column"].as_str().unwrap(), it["role"].as_str().unwrap())
        };
        Vec::from_iter(columns.iter().filter(|it| it["role"] != "ignored").map(pair)).join(" ")
    }

    /// The log of a command that succeeds.
    #[track_caller]
    pub fn log(&self, arguments: &str) -> String {
        let Output { code, log, .. } = self.attempt(arguments);
        assert_eq!(code, Some(0), "{arguments}\n{log}");
        log
    }

    /// The served model of `dir` as Oryx's files, unpacked and joined.
    pub fn exported(&self, dir: &str) -> String {
        let to = format!("{dir}-export");
        self.run(&format!("models export {to} --dir {dir}"));
        files(&self.path(&to)).iter().map(|file| unpacked(file)).collect()
    }

    /// Writes a list of free ports on loopback, and returns the options that use it.
    pub fn cluster(&self, processes: usize) -> String {
        // Below the range that the system hands out, so that nothing takes a port meanwhile.
        static NEXT: AtomicU16 = AtomicU16::new(0);
        let next = || {
            21_000
                + std::process::id() as u16 % 50 * 200
                + NEXT.fetch_add(1, Ordering::Relaxed) % 100
        };
        let is_free = |port: &u16| {
            [*port, port + 100].iter().all(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        };
        let ports = std::iter::repeat_with(next).filter(is_free).take(processes);
        self.write("hosts", String::from_iter(ports.map(|port| format!("127.0.0.1:{port}\n"))));
        format!("-n {processes} -h hosts")
    }

    /// Runs an app command as two processes, and returns the first one's JSON.
    #[track_caller]
    pub fn json_of_two(&self, app: &str, own: &str, shared: &str) -> Value {
        let cluster = self.cluster(2);
        let mut other = self.start(&format!("{app} {shared} {cluster} -p 1"), "unused");
        let result = self.json(&format!("{app} {own} {shared} {cluster}"));
        assert_eq!(other.exit_code(), Some(0), "{}", other.log());
        result
    }
}

/// Runs `test` on each app with lists, serving the sample shop from `d`.
pub fn each_recommender(test: impl Fn(&Site, &Server, &str)) {
    for app in ["recommend", "als"] {
        let site = Site::with("e.csv", SHOP);
        site.write("items.csv", PRODUCTS);
        let features = if app == "als" { "-D oryx.als.hyperparams.features=8" } else { "" };
        test(&site, &site.serve(&format!("{app} e.csv --items items.csv {STILL} {features}")), app);
    }
}

#[track_caller]
pub fn until<T>(what: &str, poll: impl FnMut() -> Option<T>) -> T {
    within(PATIENCE, poll).unwrap_or_else(|| panic!("timed out: {what}"))
}

pub fn within<T>(patience: Duration, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    while started.elapsed() < patience {
        match poll() {
            None => std::thread::sleep(Duration::from_millis(10)),
            outcome => return outcome,
        }
    }
    None
}

/// All files at or below `path`, in order.
pub fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path.to_owned()] };
    let mut all: Vec<_> = entries.flatten().flat_map(|entry| files(&entry.path())).collect();
    all.sort();
    all
}

/// Whether `text` is among the file's bytes. A file that has gone holds nothing.
pub fn holds(file: &Path, text: &str) -> bool {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).contains(text)
}

pub fn unpacked(file: &Path) -> String {
    match file.extension().is_some_and(|it| it == "gz") {
        true => std::io::read_to_string(flate2::read::GzDecoder::new(
            std::fs::File::open(file).unwrap(),
        ))
        .unwrap(),
        false => std::fs::read_to_string(file).unwrap(),
    }
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    std::io::copy(
        &mut flate2::read::GzEncoder::new(text.as_bytes(), Default::default()),
        &mut bytes,
    )
    .unwrap();
    bytes
}

pub fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in files {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        std::io::Write::write_all(&mut zip, bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

/// Hadoop's SequenceFile of short messages with empty keys.
pub fn sequence_file(messages: &[&str]) -> Vec<u8> {
    let class = b"\x19org.apache.hadoop.io.Text";
    let mut bytes = [&b"SEQ\x06"[..], class, class, &[0; 6], &[7; 16]].concat();
    for message in messages {
        bytes.extend([0, 0, 0, message.len() as u8 + 2, 0, 0, 0, 1, 0, message.len() as u8]);
        bytes.extend(message.bytes());
    }
    bytes
}

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    let is_close = actual.len() == expected.len()
        && actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_close, "{actual:?} is not {expected:?}");
}

pub const RATINGS: &str = include_str!("../../apps/src/als/sample.csv");
pub const SHOP: &str = include_str!("../../apps/src/recommend/sample.csv");
pub const PRODUCTS: &str = include_str!("../../apps/src/recommend/sample-items.csv");
pub const POINTS: &str = include_str!("../../apps/src/kmeans/sample.csv");
pub const ANIMALS: &str = include_str!("../../apps/src/rdf/sample.csv");
pub const TEXT: &str = include_str!("../../apps/src/wordcount/sample.txt");
