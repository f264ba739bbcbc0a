//! An S3 server on loopback that keeps one bucket in memory, and can misbehave.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use md5::{Digest, Md5};

use super::Site;

#[derive(Clone, Copy, PartialEq)]
pub enum BucketFault {
    /// The request is carried out, and answered with 500.
    ErrorAfter,
    /// The request is carried out, and its connection is cut.
    NoAnswer,
    /// It is refused with this status and code.
    Refusal(u16, &'static str),
    /// The first half of the body takes this many seconds, and the rest never comes.
    HalfBody(u64),
    /// A put is stored whatever its conditions.
    Overwrite,
}

/// Takes a request's method, its key and whether it names a range.
type Chooser = Box<dyn FnMut(&str, &str, bool) -> Option<BucketFault> + Send>;

pub struct Bucket {
    port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    objects: BTreeMap<String, Vec<u8>>,
    /// The parts of each open upload, by its object's key.
    uploads: BTreeMap<String, BTreeMap<u32, Vec<u8>>>,
    chooser: Option<Chooser>,
    injected: usize,
}

struct Request {
    method: String,
    key: String,
    query: BTreeMap<String, String>,
    headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

/// A status, header lines and a body.
type Answer = (u16, String, Vec<u8>);

impl Bucket {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let bucket = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = bucket.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || serve(&stream, &state));
            }
        });
        bucket
    }

    /// A site whose `s3.conf` keeps history and generations here.
    pub fn site(&self, app: &str) -> Site {
        let conf = format!(
            r#"oryx {{ app = {app}, batch.build-on-growth = false, batch.storage {{
                 data-dir = "s3://bucket/data", model-dir = "s3://bucket/model"
                 options {{ aws_endpoint = "http://127.0.0.1:{}", aws_allow_http = true
                   aws_region = us-east-1, aws_access_key_id = dummy, aws_secret_access_key = dummy }}
               }} }}"#,
            self.port
        );
        Site::with("s3.conf", conf)
    }

    pub fn misbehave(
        &self,
        choose: impl FnMut(&str, &str, bool) -> Option<BucketFault> + Send + 'static,
    ) {
        self.state.lock().unwrap().chooser = Some(Box::new(choose));
    }

    /// How many faults there have been.
    pub fn injected(&self) -> usize {
        self.state.lock().unwrap().injected
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    while let Some(mut request) = Request::read(&mut reader)? {
        let (fault, (status, headers, body)) = {
            let state = &mut *state.lock().unwrap();
            let is_range = request.headers.contains_key("range");
            let fault =
                state.chooser.as_mut().and_then(|it| it(&request.method, &request.key, is_range));
            state.injected += usize::from(fault.is_some());
            request
                .headers
                .retain(|name, _| name != "if-none-match" || fault != Some(BucketFault::Overwrite));
            let answer = match fault {
                Some(BucketFault::Refusal(status, code)) => refusal(status, code),
                _ => state.carry_out(&request),
            };
            (
                fault,
                if fault == Some(BucketFault::ErrorAfter) {
                    refusal(500, "InternalError")
                } else {
                    answer
                },
            )
        };
        let head =
            format!("HTTP/1.1 {status} S3\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
        let body = if request.method == "HEAD" { &[] } else { &body[..] };
        match fault {
            Some(BucketFault::NoAnswer) => break,
            Some(BucketFault::HalfBody(seconds)) => {
                stream.write_all(head.as_bytes())?;
                let half = &body[..body.len() / 2];
                for byte in half {
                    stream.write_all(&[*byte])?;
                    std::thread::sleep(Duration::from_secs(seconds) / half.len() as u32);
                }
                break;
            }
            _ => stream.write_all(&[head.as_bytes(), body].concat())?,
        }
    }
    Ok(())
}

impl Request {
    fn read(reader: &mut BufReader<&TcpStream>) -> io::Result<Option<Self>> {
        let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let Some(first) = lines.next() else { return Ok(None) };
        let header = |line: String| {
            line.split_once(": ").map(|(name, it)| (name.to_lowercase(), it.to_owned()))
        };
        let headers = BTreeMap::from_iter(lines.filter_map(header));
        let words = Vec::from_iter(first.split(' '));
        let (path, query) = words[1].split_once('?').unwrap_or((words[1], ""));
        let mut body = vec![0; headers.get("content-length").map_or(0, |it| it.parse().unwrap())];
        reader.read_exact(&mut body)?;
        Ok(Some(Self {
            method: words[0].into(),
            key: path.trim_start_matches("/bucket").trim_start_matches('/').into(),
            query: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            headers,
            body,
        }))
    }
}

fn refusal(status: u16, code: &str) -> Answer {
    (status, String::new(), format!("<Error><Code>{code}</Code></Error>").into())
}

fn xml(name: &str, content: String) -> Answer {
    (200, String::new(), format!("<{name}>{content}</{name}>").into())
}

fn tag(bytes: &[u8]) -> String {
    let hash = String::from_iter(Md5::digest(bytes).iter().map(|byte| format!("{byte:02x}")));
    format!("ETag: \"{hash}\"\r\nLast-Modified: Thu, 01 Jan 2026 00:00:00 GMT\r\n")
}

impl State {
    fn carry_out(&mut self, Request { method, key, query, headers, body }: &Request) -> Answer {
        let has = |name: &str| query.contains_key(name);
        match method.as_str() {
            "GET" if has("list-type") => self.list(&query["prefix"], has("delimiter")),
            "GET" | "HEAD" => {
                let Some(object) = self.objects.get(key) else { return refusal(404, "NoSuchKey") };
                let Some(range) = headers.get("range") else {
                    return (200, tag(object), object.clone());
                };
                let first: usize =
                    range["bytes=".len()..].split('-').next().unwrap().parse().unwrap();
                let range = format!(
                    "Content-Range: bytes {first}-{}/{}\r\n",
                    object.len() - 1,
                    object.len()
                );
                (206, tag(object) + &range, object[first..].to_vec())
            }
            "POST" if has("uploads") => {
                self.uploads.insert(key.clone(), BTreeMap::new());
                xml("InitiateMultipartUploadResult", "<UploadId>1</UploadId>".into())
            }
            _ if has("uploadId") && !self.uploads.contains_key(key) => refusal(404, "NoSuchUpload"),
            "PUT" if has("uploadId") => {
                self.uploads
                    .get_mut(key)
                    .unwrap()
                    .insert(query["partNumber"].parse().unwrap(), body.clone());
                (200, tag(body), Vec::new())
            }
            "POST" if has("uploadId") => {
                let parts = self.uploads.remove(key).unwrap().into_values();
                self.objects.insert(key.clone(), Vec::from_iter(parts).concat());
                xml("CompleteMultipartUploadResult", "<ETag>whole</ETag>".into())
            }
            "PUT" if headers.contains_key("if-none-match") && self.objects.contains_key(key) => {
                refusal(412, "PreconditionFailed")
            }
            "PUT" => {
                self.objects.insert(key.clone(), body.clone());
                (200, tag(body), Vec::new())
            }
            "POST" if has("delete") => {
                let keys = str::from_utf8(body).unwrap().split("<Key>").skip(1);
                let deleted = keys.filter_map(|rest| rest.split('<').next()).map(|key| {
                    self.objects.remove(key);
                    format!("<Deleted><Key>{key}</Key></Deleted>")
                });
                xml("DeleteResult", deleted.collect())
            }
            _ => refusal(501, "NotImplemented"),
        }
    }

    fn list(&self, prefix: &str, stops_at_folders: bool) -> Answer {
        let entries = self.objects.iter().filter_map(|(key, object)| {
            Some(match key.strip_prefix(prefix)?.split_once('/').filter(|_| stops_at_folders) {
                Some((folder, _)) => {
                    format!("<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>")
                }
                None => format!(
                    "<Contents><Key>{key}</Key><Size>{}</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>",
                    object.len()
                ),
            })
        });
        xml(
            "ListBucketResult",
            std::collections::BTreeSet::from_iter(entries).into_iter().collect(),
        )
    }
}
