//! A process that stays up, and a client for its routes.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;
use ureq::http::{HeaderMap, Request};

use super::{PATIENCE, Site, until};

/// It leads a process group, which is killed when it is dropped.
pub struct Server {
    child: Child,
    log: tempfile::NamedTempFile,
    client: Client,
    is_server: bool,
}

/// Finds the server anew for each request, since a restart takes another port.
#[derive(Clone)]
pub struct Client {
    url_file: PathBuf,
}

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
}

impl Response {
    pub fn warnings(&self) -> String {
        let all = self.headers.get_all("x-gemsbok-warning").iter();
        Vec::from_iter(all.map(|it| it.to_str().unwrap())).join("\n")
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> String {
        assert_eq!(self.status, status, "{}", self.text());
        self.text()
    }
}

impl Server {
    pub(super) fn start(site: &Site, arguments: &str, dir: PathBuf) -> Self {
        let (log, url_file) = (tempfile::NamedTempFile::new().unwrap(), dir.join("serving.url"));
        let output = || File::options().append(true).open(&log).unwrap();
        let child = site
            .command(arguments)
            .process_group(0)
            .stdout(output())
            .stderr(output())
            .spawn()
            .unwrap();
        Self { child, log, client: Client { url_file }, is_server: arguments.contains("serv") }
    }

    #[track_caller]
    pub fn ready(mut self) -> Self {
        until("the server is ready", || {
            assert!(self.child.try_wait().unwrap().is_none(), "it has ended");
            self.attempt("GET", "/ready", &[], b"").filter(|response| response.status == 200)
        });
        self
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        until(text, || self.log().contains(text).then_some(()));
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn signal_all(&self, signal: Signal) {
        _ = kill_process_group(Pid::from_child(&self.child), signal);
    }

    /// Whether any process of the group still runs. One that nobody has reaped does not count.
    pub fn has_processes(&self) -> bool {
        let listing = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        listing.filter_map(|it| std::fs::read_to_string(it.path().join("stat")).ok()).any(|stat| {
            let fields: Vec<_> = stat.rsplit(") ").next().unwrap_or_default().split(' ').collect();
            fields[0] != "Z" && fields.get(2) == Some(&&*self.child.id().to_string())
        })
    }

    /// Kills one layer, if its status names a process of this group.
    pub fn kill(&self, layer: &str) -> bool {
        self.signal_layer(layer, Signal::KILL)
    }

    pub fn signal_layer(&self, layer: &str, signal: Signal) -> bool {
        let status = self
            .attempt("GET", "/admin/status", &[], b"")
            .and_then(|it| serde_json::from_slice::<Value>(&it.bytes).ok());
        let pid = status
            .and_then(|status| Pid::from_raw(status["layers"][layer]["pid"].as_i64()? as i32));
        let own = pid
            .filter(|&pid| rustix::process::getpgid(Some(pid)) == Ok(Pid::from_child(&self.child)));
        own.is_some_and(|pid| kill_process(pid, signal).is_ok())
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        until("the process ends", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
        if self.child.try_wait().unwrap().is_none() || self.has_processes() {
            self.signal_all(Signal::KILL);
        }
        _ = self.child.wait();
        // Its port may go to another test's server.
        if self.is_server {
            _ = std::fs::remove_file(&self.client.url_file);
        }
    }
}

impl std::ops::Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Client {
    pub fn url(&self) -> Option<String> {
        std::fs::read_to_string(&self.url_file).ok()?.strip_suffix('\n').map(String::from)
    }

    pub fn attempt(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Option<Response> {
        let agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .timeout_global(Some(PATIENCE));
        let request = Request::builder().method(method).uri(self.url()? + path);
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let (head, mut body) =
            agent.build().new_agent().run(request.body(body).unwrap()).ok()?.into_parts();
        Some(Response {
            status: head.status.as_u16(),
            headers: head.headers,
            bytes: body.read_to_vec().ok()?,
        })
    }

    #[track_caller]
    pub fn request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> Response {
        until("the server answers", || self.url());
        self.attempt(method, path, headers, body.as_ref()).expect("the server answers")
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.request("GET", path, &[], "")
    }

    #[track_caller]
    pub fn text(&self, path: &str) -> String {
        self.get(path).expect(200)
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(
            &self.request("GET", path, &[("accept", "application/json")], "").expect(200),
        )
        .unwrap()
    }

    /// The ids of a list, in order.
    #[track_caller]
    pub fn ids(&self, path: &str) -> Vec<String> {
        let id = |entry: &Value| entry.as_str().or(entry["id"].as_str()).unwrap().to_owned();
        self.json(path).as_array().unwrap().iter().map(id).collect()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: impl AsRef<[u8]>) -> Response {
        self.request("POST", path, &[], body)
    }

    /// A write that the answers reflect when this returns.
    #[track_caller]
    pub fn apply(&self, method: &str, path: &str, body: impl AsRef<[u8]>) {
        let joint = if path.contains('?') { '&' } else { '?' };
        self.request(method, &format!("{path}{joint}wait=true"), &[], body).expect(204);
    }

    #[track_caller]
    pub fn add(&self, path: &str, body: impl AsRef<[u8]>) {
        self.apply("POST", path, body);
    }

    #[track_caller]
    pub fn build(&self) {
        self.add("/admin/batch", "");
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.json("/admin/status")
    }

    /// A server may be ready, and a build may reflect a write, before any speed layer has started.
    #[track_caller]
    pub fn await_speed(&self) {
        until("a speed layer reports", || {
            self.status()["layers"]["speed"]["pid"].as_u64().filter(|&pid| pid > 0)
        });
    }

    pub fn has_problem(&self, text: &str) -> bool {
        self.status()["problems"].to_string().contains(text)
    }

    #[track_caller]
    pub fn await_problem(&self, text: &str) {
        until(text, || self.has_problem(text).then_some(()));
    }

    /// Repeats a write under one key until the answers reflect it.
    #[track_caller]
    pub fn insist(&self, path: &str, body: &str) {
        let (path, key) = (format!("{path}?wait=true"), [("idempotency-key", "k")]);
        until(body, || {
            self.attempt("POST", &path, &key, body.as_bytes()).filter(|it| it.status == 204)
        });
    }
}
