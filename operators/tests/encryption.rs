//! What a proxy between two members of a team can see and do.

mod support;

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::ops::ControlFlow::Break;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use operators::broadcast::{Dense, Transport};
use operators::team::{self, AllGather, ClusterError, Collectives, Encryption, Team, TeamConfig};

use self::support::free_address;

const TRANSPORTS: [Transport; 3] = [Transport::Torrent, Transport::Http, Transport::Direct];
const SECRET: &str = "known-to-both";
const SETTING: &str = "marker-in-the-settings";
const EXCHANGED: [&str; 2] = ["user-exchanged-by-0", "user-exchanged-by-1"];
const SHARED: [&str; 2] = ["user-shared-by-0", "user-shared-by-1"];
const REPEATS: usize = 20_000;

/// The bytes of each direction of each connection.
type Recording = Arc<Mutex<Vec<Vec<u8>>>>;

/// Forwards connections to `target`. It flips the byte at `fault` in what each brings back.
fn proxy(target: String, recording: Recording, fault: Option<usize>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let forward = move |mut from: TcpStream, mut to: TcpStream, fault: Option<usize>| {
        let (recording, mut buffer) = (Arc::clone(&recording), [0; 8192]);
        let mut streams = recording.lock().unwrap();
        let index = streams.len();
        streams.push(Vec::new());
        drop(streams);
        thread::spawn(move || {
            let mut passed = 0;
            while let Ok(count @ 1..) = from.read(&mut buffer) {
                let bytes = &mut buffer[..count];
                recording.lock().unwrap()[index].extend_from_slice(bytes);
                if let Some(byte) = fault.and_then(|at| bytes.get_mut(at.checked_sub(passed)?)) {
                    *byte ^= 0x80;
                }
                passed += count;
                _ = to.write_all(bytes);
            }
            _ = to.shutdown(Shutdown::Write);
        });
    };
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(&target) else { continue };
            forward(near.try_clone().unwrap(), far.try_clone().unwrap(), None);
            forward(far, near, fault);
        }
    });
    address
}

/// Two members that reach each other only through proxies.
fn members(transport: Transport, fault: Option<usize>) -> ([TeamConfig; 2], Recording) {
    let (hosts, recording) = ([free_address(), free_address()], Recording::default());
    let members = [0, 1].map(|process| {
        let mut config = TeamConfig { process, hosts: hosts.to_vec(), ..TeamConfig::threads(1) };
        config.hosts[1 - process] = proxy(hosts[1 - process].clone(), recording.clone(), fault);
        config.secret = Some(SECRET.into());
        config.identity = vec![("oryx.plugin.name".into(), SETTING.into())];
        (config.broadcast.transport, config.broadcast.block_size) = (transport, 1 << 16);
        config
    });
    (members, recording)
}

fn run(
    [first, second]: [TeamConfig; 2],
    encryption: [Encryption; 2],
    work: impl Fn(&mut Team) + Sync,
) -> [Result<Vec<()>, ClusterError>; 2] {
    thread::scope(|scope| {
        let second = scope.spawn(|| team::execute_with(second, encryption[1], &work));
        [team::execute_with(first, encryption[0], &work), second.join().unwrap()]
    })
}

fn share(team: &mut Team) {
    let text = SHARED[0].repeat(REPEATS);
    let own = team.is_leader().then(|| Dense::from(text.as_bytes()));
    // A variable is gone if the team fails while it is on its way.
    if let Ok(value) = team.share(own).value() {
        assert!(*value == *text.as_bytes());
    }
}

/// A broadcast variable to which both processes give a part.
fn all_gather(team: &mut Team) {
    let parts = SHARED.map(|id| id.repeat(REPEATS).into_bytes());
    let (own, whole) = (parts[team.index()].clone(), parts.concat());
    let is_whole = team.launch("Gather", |scope| {
        team::repeat(scope, 0_u64, |rounds| {
            let all = rounds.kernel("Part", move |_, _| own.clone()).all_gather();
            all.kernel("Compare", move |_, all| Break(*all == *whole))
        })
    });
    assert!(team.wait(is_whole));
}

fn exchange(team: &mut Team) {
    assert_eq!(team.exchange(vec![EXCHANGED[team.index()].to_owned(); 2]), EXCHANGED);
}

#[test]
fn ids_and_settings_can_be_read_on_the_wire_only_without_encryption() {
    for transport in TRANSPORTS {
        for encryption in [Encryption::Off, Encryption::On] {
            let (members, recording) = members(transport, None);
            let outcomes = run(members, [encryption; 2], |team| {
                exchange(team);
                all_gather(team);
            });
            outcomes.into_iter().for_each(|outcome| drop(outcome.unwrap()));
            let (streams, case) = (recording.lock().unwrap(), (transport, encryption));
            let wire = String::from_utf8_lossy(&streams.concat()).into_owned();
            assert!(streams.concat().len() > SHARED.concat().len() * REPEATS, "{case:?}");
            for marker in EXCHANGED.into_iter().chain(SHARED).chain([SETTING]) {
                assert_eq!(
                    wire.contains(marker),
                    encryption == Encryption::Off,
                    "{case:?} {marker}"
                );
            }
            assert!(!wire.contains(SECRET), "{case:?}");
            // With HTTP, blocks did come by a connection to each server, not by the side channel.
            let mut large = streams.iter().enumerate().filter(|(_, it)| it.len() > REPEATS);
            assert!(large.all(|(at, _)| (at >= 4) == (transport == Transport::Http)), "{case:?}");
        }
    }
}

#[test]
fn a_flipped_byte_ends_the_run_with_its_cause() {
    let by_broadcast: fn(&mut Team) = share;
    let by_exchange: fn(&mut Team) = |team| (0..2_000).for_each(|_| exchange(team));
    let cases = TRANSPORTS.map(|transport| (transport, by_broadcast));
    for (transport, work) in cases.into_iter().chain([(Transport::Torrent, by_exchange)]) {
        let (members, _) = members(transport, Some(50_000));
        let errors = run(members, [Encryption::On; 2], work).map(Result::unwrap_err);
        // Wrong data would have been a panic.
        assert!(errors.iter().all(|it| matches!(it, ClusterError::Lost { .. })), "{errors:?}");
        let message = errors[1].to_string();
        assert!(message.starts_with("lost process 0 at 127.0.0.1:"), "{message}");
        assert!(message.contains("was changed on the way"), "{transport:?}: {message}");
    }
}

#[test]
fn a_wrong_secret_is_named_learns_no_setting_and_leaves_the_team_waiting() {
    let ([first, second], recording) = members(Transport::Torrent, None);
    let start = |config| team::execute_with(config, Encryption::On, exchange);
    thread::scope(|scope| {
        let leader = scope.spawn(|| start(first));
        let refusal = start(TeamConfig { secret: Some("mistyped".into()), ..second.clone() });
        let message = refusal.unwrap_err().to_string();
        assert!(message.ends_with("another oryx.cluster.secret; give every process the same one"));
        start(second).unwrap();
        leader.join().unwrap().unwrap();
    });
    assert!(!String::from_utf8_lossy(&recording.lock().unwrap().concat()).contains(SETTING));
}

#[test]
fn processes_that_differ_in_encryption_both_say_so() {
    use Encryption::{Auto, Off, On};
    for (encryption, sides) in [
        ([On, Auto], ["on in process 0", "off in process 1"]),
        ([Off, On], ["off in process 0", "on in process 1"]),
    ] {
        for outcome in run(members(Transport::Torrent, None).0, encryption, |_| ()) {
            let error = outcome.unwrap_err();
            let message = error.to_string();
            assert!(error.is_misconfiguration() && message.contains("oryx.cluster.encrypt"));
            assert!(sides.iter().all(|side| message.contains(side)), "{message}");
        }
    }
}

#[test]
fn other_settings_are_still_compared() {
    let (mut members, _) = members(Transport::Torrent, None);
    members[1].workers = 3;
    for outcome in run(members, [Encryption::On; 2], |_| ()) {
        assert!(outcome.unwrap_err().to_string().starts_with("-w is "));
    }
}

#[test]
fn an_idle_dataflow_outlasts_the_heartbeat_timeout() {
    let (mut members, recording) = members(Transport::Torrent, None);
    members.iter_mut().for_each(|it| it.heartbeat_timeout = Duration::from_secs(2));
    let side_channel_bytes = || recording.lock().unwrap()[2].len();
    let outcomes = run(members, [Encryption::On; 2], |team| {
        // Ten heartbeats of 54 bytes, a quarter of a second apart.
        let enough = side_channel_bytes() + 10 * 54;
        let started = Instant::now();
        while side_channel_bytes() < enough && started.elapsed().as_secs() < 30 {
            thread::sleep(Duration::from_millis(20));
        }
        exchange(team);
    });
    assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
}

#[test]
fn the_block_server_answers_no_request_in_the_clear() {
    let (members, _) = members(Transport::Http, None);
    let host = members[0].hosts[0].clone();
    let outcomes = run(members, [Encryption::On; 2], |team| {
        exchange(team);
        let (mut stranger, mut answer) = (TcpStream::connect(&host).unwrap(), Vec::new());
        stranger.write_all(b"GET /0-0 HTTP/1.1\r\n\r\n").unwrap();
        _ = stranger.read_to_end(&mut answer);
        assert!(!answer.starts_with(b"HTTP"));
    });
    assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
}
