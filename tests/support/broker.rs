//! A Kafka broker that can misbehave: librdkafka's mock cluster, behind a proxy on loopback.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use operators::random::Random;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedHeaders;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::{PATIENCE, Site, now_ms};

pub const INPUT: &str = "OryxInput";
pub const UPDATE: &str = "OryxUpdate";
pub const CONTROL: &str = "OryxUpdateControl";
const PRODUCE: i16 = 0;
const FETCH: i16 = 1;
const LIST_OFFSETS: i16 = 2;
const MARKER: &str = "END OF TRANSACTION";

type Cluster = MockCluster<'static, DefaultProducerContext>;

pub struct Broker {
    pub cluster: Cluster,
    partitions: i32,
    port: u16,
    proxy: Arc<Mutex<Proxy>>,
}

#[derive(Clone, Default)]
pub struct BrokerFaults {
    /// Fetched records that hold this text have a bit flipped.
    pub corrupts: Option<&'static str>,
    /// The share of writes that are stored, but whose connection is cut in place of an answer.
    pub lost_answers: f64,
    /// The share of answers that come late, and in two pieces.
    pub slow_answers: f64,
}

struct Proxy {
    /// The mock's port; 0 once the broker is dropped.
    target: u16,
    connections: Vec<TcpStream>,
    faults: BrokerFaults,
    random: Random,
    injected: usize,
    offset_requests: usize,
}

#[derive(Clone)]
pub struct Record {
    pub topic: &'static str,
    pub partition: i32,
    pub offset: i64,
    pub key: Option<Vec<u8>>,
    pub value: String,
    pub time_ms: i64,
    pub headers: Option<OwnedHeaders>,
}

impl Record {
    pub fn input(partition: i32, value: impl ToString) -> Self {
        let (value, time_ms) = (value.to_string(), now_ms());
        Self { topic: INPUT, partition, offset: 0, key: None, value, time_ms, headers: None }
    }

    /// What a broker writes when a transaction commits. It takes an offset, and is not delivered.
    pub fn marker(partition: i32) -> Self {
        Self { key: Some(vec![0, 0, 0, 1]), ..Self::input(partition, MARKER) }
    }
}

fn cluster(partitions: i32) -> Cluster {
    let cluster = MockCluster::new(1).unwrap();
    for (topic, partitions) in [(INPUT, partitions), (UPDATE, 1), (CONTROL, 1)] {
        cluster.create_topic(topic, partitions, 1).unwrap();
    }
    cluster
}

fn client(cluster: &Cluster) -> ClientConfig {
    ClientConfig::new().set("bootstrap.servers", cluster.bootstrap_servers()).clone()
}

fn port_of(cluster: &Cluster) -> u16 {
    cluster.bootstrap_servers().rsplit(':').next().unwrap().parse().unwrap()
}

fn produce(cluster: &Cluster, codec: &str, records: impl IntoIterator<Item = Record>) {
    let (mut config, records) = (client(cluster), Vec::from_iter(records));
    if records.iter().any(|record| record.value == MARKER) {
        config.set("batch.num.messages", "1");
    }
    config.set("compression.type", codec).set("enable.idempotence", "true");
    let producer: BaseProducer = config.create().unwrap();
    for Record { topic, partition, key, value, time_ms, headers, .. } in records {
        let mut record =
            BaseRecord::to(topic).partition(partition).payload(&value).timestamp(time_ms);
        (record.key, record.headers) = (key.as_ref(), headers);
        producer.send(record).map_err(|it| it.0).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

impl Broker {
    /// With the three topics, of which the input has `partitions`.
    pub fn start(partitions: i32) -> Self {
        let (cluster, listener) = (cluster(partitions), TcpListener::bind("127.0.0.1:0").unwrap());
        let port = listener.local_addr().unwrap().port();
        let proxy = Arc::new(Mutex::new(Proxy {
            target: port_of(&cluster),
            connections: Vec::new(),
            faults: BrokerFaults::default(),
            random: Random::new(1),
            injected: 0,
            offset_requests: 0,
        }));
        let shared = proxy.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut proxy = shared.lock().unwrap();
                if proxy.target == 0 {
                    return;
                }
                proxy.connections.push(client.try_clone().unwrap());
                let (shared, target) = (shared.clone(), proxy.target);
                std::thread::spawn(move || {
                    _ = relay(&client, [target, port], &shared);
                    _ = client.shutdown(Shutdown::Both);
                });
            }
        });
        Self { cluster, partitions, port, proxy }
    }

    /// A site whose `k.conf` points at this broker.
    pub fn site(&self, settings: &str) -> Site {
        let conf = format!(
            "oryx {{ input-topic.broker = \"127.0.0.1:{0}\", update-topic.broker = \"127.0.0.1:{0}\"
               batch {{ build-on-growth = false, storage {{ data-dir = data, model-dir = model }} }}
               {settings} }}",
            self.port
        );
        Site::with("k.conf", conf)
    }

    pub fn misbehave(&self, faults: BrokerFaults) {
        self.proxy.lock().unwrap().faults = faults;
    }

    /// How many faults there have been.
    pub fn injected(&self) -> usize {
        self.proxy.lock().unwrap().injected
    }

    /// How often clients have asked for a partition's first or last offset.
    pub fn offset_requests(&self) -> usize {
        self.proxy.lock().unwrap().offset_requests
    }

    /// As another program's producer would.
    pub fn send(&self, codec: &str, records: impl IntoIterator<Item = Record>) {
        produce(&self.cluster, codec, records);
    }

    /// Commits `offset` in each partition of the input, for a consumer group.
    pub fn commit(&self, group: &str, offset: i64) {
        let consumer: BaseConsumer = client(&self.cluster).set("group.id", group).create().unwrap();
        let mut list = TopicPartitionList::new();
        list.add_partition_range(INPUT, 0, self.partitions - 1);
        list.set_all_offsets(Offset::Offset(offset)).unwrap();
        consumer.commit(&list, CommitMode::Sync).unwrap();
    }

    pub fn records(&self, topic: &'static str) -> Vec<Record> {
        let mut config = client(&self.cluster);
        config
            .set("group.id", "test")
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "10");
        let consumer: BaseConsumer = config.set("enable.auto.commit", "false").create().unwrap();
        let (mut open, mut list) =
            (if topic == INPUT { self.partitions } else { 1 }, TopicPartitionList::new());
        list.add_partition_range(topic, 0, open - 1);
        list.set_all_offsets(Offset::Beginning).and_then(|()| consumer.assign(&list)).unwrap();
        let (mut records, mut ended) = (Vec::new(), Vec::new());
        while open > 0 {
            match consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => records.push(Record {
                    topic,
                    partition: message.partition(),
                    offset: message.offset(),
                    key: message.key().map(Vec::from),
                    value: String::from_utf8_lossy(message.payload().unwrap_or_default()).into(),
                    time_ms: message.timestamp().to_millis().unwrap(),
                    headers: message.headers().map(|headers| headers.detach()),
                }),
                Some(Err(KafkaError::PartitionEOF(partition))) if !ended.contains(&partition) => {
                    ended.push(partition);
                    open -= 1;
                }
                _ => {}
            }
        }
        records
    }

    /// Puts in its place a log with only the records that pass `keep`, and after them `later`.
    /// Clients see nothing of it until it is whole.
    pub fn rewind(
        &mut self,
        keep: impl Fn(&Record) -> bool,
        later: impl IntoIterator<Item = Record>,
    ) {
        let kept = [INPUT, UPDATE, CONTROL].into_iter().flat_map(|topic| self.records(topic));
        let fresh = cluster(self.partitions);
        produce(&fresh, "none", kept.filter(keep).chain(later));
        self.point_at(port_of(&fresh));
        self.cluster = fresh;
    }

    fn point_at(&self, target: u16) {
        let mut proxy = self.proxy.lock().unwrap();
        proxy.target = target;
        proxy.connections.drain(..).for_each(|client| _ = client.shutdown(Shutdown::Both));
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.point_at(0);
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

/// A request or an answer, with its length in front.
fn read_frame(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = length.to_vec();
    frame.resize(4 + u32::from_be_bytes(length) as usize, 0);
    stream.read_exact(&mut frame[4..]).map(|()| frame)
}

/// The mock writes no markers, so the batches that stand for them get a control batch's flags.
fn flag_markers(answer: &mut [u8]) {
    for value in Vec::from_iter(memchr::memmem::find_iter(answer, MARKER)) {
        // A batch has a header of 61 bytes, and its record has 10 before the value.
        let batch = &mut answer[value - 71..=value + MARKER.len()];
        batch[22] |= 0x30;
        let step = |crc: u32, _| crc >> 1 ^ ((crc & 1) * 0x82f6_3b78);
        let crc =
            batch[21..].iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step));
        batch[17..21].copy_from_slice(&(!crc).to_be_bytes());
    }
}

fn relay(mut client: &TcpStream, ports: [u16; 2], proxy: &Mutex<Proxy>) -> io::Result<()> {
    let broker = &TcpStream::connect(("127.0.0.1", ports[0]))?;
    [client, broker].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    let [target, own] =
        ports.map(|port| [&b"127.0.0.1"[..], &u32::from(port).to_be_bytes()].concat());
    let (asked, kinds) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while let Ok(request) = read_frame(client) {
                _ = asked.send(i16::from_be_bytes([request[4], request[5]]));
                _ = { broker }.write_all(&request);
            }
            _ = broker.shutdown(Shutdown::Both);
        });
        while let (Ok(mut answer), Ok(kind)) = (read_frame(broker), kinds.recv()) {
            // The broker must name the proxy as its address.
            if let Some(at) = memchr::memmem::find(&answer, &target) {
                answer[at..at + own.len()].copy_from_slice(&own);
            }
            flag_markers(&mut answer);
            proxy.lock().unwrap().offset_requests += usize::from(kind == LIST_OFFSETS);
            let (is_lost, is_slow) = {
                let Proxy { faults, random, injected, .. } = &mut *proxy.lock().unwrap();
                let marked = faults.corrupts.filter(|_| kind == FETCH);
                if let Some(at) =
                    marked.and_then(|text| memchr::memmem::find(&answer, text.as_bytes()))
                {
                    answer[at] ^= 1;
                }
                let is_lost = kind == PRODUCE && random.unit() < faults.lost_answers;
                *injected += usize::from(is_lost);
                (is_lost, random.unit() < faults.slow_answers)
            };
            let (first, rest) = answer.split_at(if is_slow { answer.len() / 2 } else { 0 });
            if is_lost || client.write_all(first).is_err() {
                break;
            }
            std::thread::sleep(Duration::from_millis(if is_slow { 150 } else { 0 }));
            _ = client.write_all(rest);
        }
        client.shutdown(Shutdown::Both)
    })
}
