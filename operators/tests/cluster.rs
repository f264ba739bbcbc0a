//! Teams of several members, each a thread of this process with real connections on loopback.

mod support;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::ControlFlow::{Break, Continue};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use operators::broadcast::{Dense, Destroyed, Transport};
use operators::random::Random;
use operators::team::{self, AllGather, ClusterError, Collectives, Team, TeamConfig};
use operators::timely::dataflow::operators::Probe;
use operators::timely::dataflow::operators::vec::Input;

use self::support::free_address;

const TRANSPORTS: [Transport; 3] = [Transport::Torrent, Transport::Http, Transport::Direct];

fn members(processes: usize, transport: Transport) -> Vec<TeamConfig> {
    let hosts: Vec<_> = (0..processes).map(|_| free_address()).collect();
    let member = |process| {
        let mut config = TeamConfig { process, hosts: hosts.clone(), ..TeamConfig::threads(2) };
        (config.broadcast.transport, config.broadcast.block_size) = (transport, 4096);
        config
    };
    (0..processes).map(member).collect()
}

fn run<T: Send>(
    members: Vec<TeamConfig>,
    work: impl Fn(&mut Team) -> T + Sync,
) -> Vec<Result<Vec<T>, ClusterError>> {
    thread::scope(|scope| {
        let start = |config| scope.spawn(|| team::execute(config, &work));
        let running: Vec<_> = members.into_iter().map(start).collect();
        running.into_iter().map(|member| member.join().unwrap()).collect()
    })
}

/// The result of each process's first worker.
fn firsts<T: Send>(members: Vec<TeamConfig>, work: impl Fn(&mut Team) -> T + Sync) -> Vec<T> {
    run(members, work).into_iter().map(|results| results.unwrap().remove(0)).collect()
}

fn noise(len: usize) -> Dense<u64> {
    let mut random = Random::new(1);
    Dense::build(len, |words| words.fill_with(|| random.bits()))
}

fn barrier(team: &mut Team) {
    team.exchange(vec![(); team.peers()]);
}

fn await_release(team: &mut Team, most: u64) {
    while team.broadcasts().stats().live_variables() > most {
        thread::yield_now();
    }
}

#[test]
fn every_transport_delivers_one_shared_copy_and_a_torrent_source_sends_it_once() {
    for (transport, copies) in TRANSPORTS.into_iter().zip([1.0, 3.0, 3.0]) {
        let sent = firsts(members(4, transport), |team| {
            let value = team.share(team.is_leader().then(|| noise(50_000))).value().unwrap();
            assert_eq!(*value, *noise(50_000));
            let places = team.exchange(vec![value.as_ptr().addr(); team.peers()]);
            assert_eq!(places[team.index()], places[team.index() ^ 1]);
            team.broadcasts().stats().bytes_sent()
        });
        assert!((sent[0] as f64 / 400_000.0 - copies).abs() < 0.05, "{transport:?}: {sent:?}");
    }
}

#[test]
fn a_thousand_rounds_of_all_gather_leave_no_variable_and_no_file() {
    for transport in TRANSPORTS {
        let folder = tempfile::tempdir().unwrap();
        let mut members = members(2, transport);
        members.iter_mut().for_each(|member| member.broadcast.folder = Some(folder.path().into()));
        let sums = firsts(members, |team| {
            let me = team.index() as u64;
            let fit = team.launch("Rounds", |scope| {
                team::repeat(scope, 0_u64, |sums| {
                    let parts =
                        sums.kernel("Part", move |_, sum| vec![sum % 1000 + me; me as usize]);
                    parts.all_gather().kernel("Sum", |&round, all| match all.iter().sum() {
                        sum if round < 999 => Continue(sum),
                        sum => Break(sum),
                    })
                })
            });
            let sum = team.wait(fit);
            await_release(team, 0);
            let files = || {
                folder
                    .path()
                    .read_dir()
                    .unwrap()
                    .flat_map(|it| it.unwrap().path().read_dir().unwrap())
            };
            while files().count() > 0 {
                thread::yield_now();
            }
            sum
        });
        assert_eq!(sums, [(0..1000).fold(0, |sum, _| 6 * (sum % 1000) + 14); 2]);
    }
}

#[test]
fn only_blocks_that_shrink_are_compressed() {
    let mut members = members(2, Transport::Torrent);
    members.iter_mut().for_each(|member| member.broadcast.compress = true);
    let half_zeros = || Dense::build(10_240, |words| words[..5_120].copy_from_slice(&noise(5_120)));
    let sent = firsts(members, |team| {
        assert_eq!(*team.share(team.is_leader().then(half_zeros)).value().unwrap(), *half_zeros());
        barrier(team);
        team.broadcasts().stats().bytes_sent()
    });
    assert!((40_960..42_000).contains(&sent[0]), "{sent:?}");
}

#[test]
fn an_unpersisted_variable_is_fetched_again_and_a_destroyed_one_is_an_error() {
    for transport in TRANSPORTS {
        firsts(members(3, transport), |team| {
            let variable = team.share(team.is_leader().then(|| noise(5_000)));
            barrier(team);
            variable.unpersist();
            barrier(team);
            assert_eq!(team.broadcasts().stats().live_variables(), u64::from(team.process() == 0));
            barrier(team);
            assert_eq!(*variable.value().unwrap(), *noise(5_000));
            barrier(team);
            if team.index() == 3 {
                variable.destroy();
            }
            await_release(team, 0);
            assert_eq!(variable.value().unwrap_err(), Destroyed);
        });
    }
}

/// Forwards connections to `target`, and flips one bit of what each brings back.
fn faulty_link(target: String, at: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let forward = |mut from: TcpStream, mut to: TcpStream, mut fault: Option<usize>| {
        let mut bytes = [0; 4096];
        while let Ok(count @ 1..) = from.read(&mut bytes) {
            if let Some(at) = fault.filter(|&at| at < count) {
                bytes[at] ^= 1;
            }
            fault = fault.and_then(|at| at.checked_sub(count));
            _ = to.write_all(&bytes[..count]);
        }
        _ = to.shutdown(std::net::Shutdown::Write);
    };
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(&target) else { continue };
            let (near_too, far_too) = (near.try_clone().unwrap(), far.try_clone().unwrap());
            thread::spawn(move || forward(near, far, None));
            thread::spawn(move || forward(far_too, near_too, Some(at)));
        }
    });
    address
}

#[test]
fn a_corrupt_block_is_fetched_again_and_never_passed_on() {
    for transport in TRANSPORTS {
        let mut members = members(3, transport);
        members.iter_mut().for_each(|member| member.broadcast.block_size = 1 << 16);
        members[1].hosts[0] = faulty_link(members[0].hosts[0].clone(), 100_000);
        let damaged = firsts(members, |team| {
            let value = team.share(team.is_leader().then(|| noise(50_000))).value().unwrap();
            assert_eq!(*value, *noise(50_000));
            team.broadcasts().stats().damaged_blocks()
        });
        assert_eq!(damaged, [0, 1, 0], "{transport:?}");
    }
}

#[test]
fn strangers_disturb_nothing_and_get_no_block() {
    let mut members = members(2, Transport::Http);
    members.iter_mut().for_each(|member| member.secret = Some("open sesame".into()));
    let (second, first) = (members.remove(1), members.remove(0));
    let host = first.hosts[0].clone();
    let work = |team: &mut Team| {
        let variable = team.share(team.is_leader().then(|| noise(100)));
        let mut stranger = TcpStream::connect(&host).unwrap();
        stranger.write_all(b"GET /0-0 HTTP/1.1\r\n\r\n").unwrap();
        assert!(std::io::read_to_string(stranger).unwrap().starts_with("HTTP/1.1 401"));
        variable.value().unwrap().len()
    };
    thread::scope(|scope| {
        let leader = scope.spawn(|| team::execute(first, work));
        let connect =
            || std::iter::repeat_with(|| TcpStream::connect(&host)).flatten().next().unwrap();
        let _silent = connect();
        connect().write_all(&[1; 8]).unwrap();
        let impostor = TeamConfig { secret: Some("guess".into()), ..second.clone() };
        let refusal = team::execute(impostor, work).unwrap_err();
        assert!(matches!(refusal, ClusterError::WrongSecret { .. }), "{refusal}");
        assert_eq!(team::execute(second, work).unwrap(), [100, 100]);
        assert_eq!(leader.join().unwrap().unwrap(), [100, 100]);
    });
}

#[test]
fn a_mismatch_names_both_sides() {
    let mut members = members(2, Transport::Torrent);
    members[1].workers = 3;
    for outcome in run(members, |_| ()) {
        let message = outcome.unwrap_err().to_string();
        assert!(message.starts_with("-w is ") && message.contains("2 in process 0"), "{message}");
        assert!(message.contains("3 in process 1"), "{message}");
    }
}

#[test]
fn an_absent_peer_is_named_and_a_remote_one_needs_a_secret() {
    let mut config = members(2, Transport::Torrent).remove(0);
    config.connect_timeout = Duration::from_millis(100);
    let message = team::execute(config.clone(), |_| ()).unwrap_err().to_string();
    assert!(
        message.contains(&format!("process 1 at {} did not come", config.hosts[1])),
        "{message}"
    );
    // The refusal comes before any connection.
    config.hosts[1] = "192.0.2.1:2101".into();
    assert!(matches!(team::execute(config, |_| ()), Err(ClusterError::NeedsSecret { .. })));
}

#[test]
fn a_long_kernel_is_not_a_dead_peer() {
    let mut members = members(2, Transport::Torrent);
    members.iter_mut().for_each(|member| member.heartbeat_timeout = Duration::from_secs(3));
    let totals = firsts(members, |team| {
        thread::sleep(Duration::from_secs(4 * team.process() as u64));
        team.all_reduce(1, |sum, one| *sum += one)
    });
    assert_eq!(totals, [4, 4]);
}

#[test]
fn blocks_that_a_crash_left_go_after_their_time_to_live() {
    let folder = tempfile::tempdir().unwrap();
    let [old, young] =
        ["old", "young"].map(|name| folder.path().join(format!("gemsbok-broadcast-{name}")));
    [&old, &young].iter().for_each(|path| std::fs::create_dir(path).unwrap());
    std::fs::File::open(&old).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let mut members = members(2, Transport::Http);
    members[0].broadcast.folder = Some(folder.path().into());
    firsts(members, |_| ());
    assert!(!old.exists() && young.exists());
}

#[test]
fn values_of_any_length_reach_other_processes_whole() {
    firsts(members(2, Transport::Torrent), |team| {
        for length in [0, 1, 32_767, 32_768, 100_000] {
            let value = |from: usize| Vec::from_iter((0..length).map(|at: u64| at * from as u64));
            let received = team.exchange(vec![value(team.index()); team.peers()]);
            assert!(received.into_iter().eq((0..team.peers()).map(value)), "{length}");
        }
    });
}

/// Exchanges values for ever, in a loop that knows nothing of failures. `each` sees every epoch.
fn step_for_ever(team: &mut Team, each: impl Fn(usize, u64)) {
    let (mut input, probe) = team.worker().dataflow(|scope| {
        let (input, values) = scope.new_input::<Vec<u64>>();
        (input, values.all_reduce(|sum, part| sum.extend(part)).probe().0)
    });
    for epoch in 0_u64.. {
        each(team.index(), epoch);
        input.send(vec![epoch; 10_000]);
        input.advance_to(epoch + 1);
        team.worker().step_or_park_while(None, || probe.less_equal(&epoch));
    }
}

#[test]
fn a_panic_is_an_error_wherever_the_other_workers_wait() {
    let outcome = team::execute(TeamConfig::threads(4), |team| match team.index() {
        0 => _ = team.gather(()),
        1 => loop {
            team.worker().step_or_park(None);
        },
        2 => panic!("no such row"),
        _ => {}
    });
    assert_eq!(outcome.unwrap_err().to_string(), "worker 2 panicked: no such row");
}

#[test]
fn a_panic_is_an_error_in_its_process_and_a_lost_peer_in_the_others() {
    for transport in TRANSPORTS {
        let (mut members, heard) = (members(3, transport), Arc::new(Mutex::new(Vec::new())));
        for member in &mut members {
            let (heard, process) = (Arc::clone(&heard), member.process);
            member.on_peer_lost = Arc::new(move |_| heard.lock().unwrap().push(process));
        }
        let outcomes = run(members, |team| {
            step_for_ever(team, |worker, epoch| assert!((worker, epoch) != (3, 5), "no such row"));
        });
        let errors = Vec::from_iter(outcomes.into_iter().map(Result::unwrap_err));
        use ClusterError::{Lost, Panicked};
        assert!(
            matches!(errors[..], [Lost { .. }, Panicked { worker: 3, .. }, Lost { .. }]),
            "{transport:?}: {errors:?}"
        );
        heard.lock().unwrap().sort_unstable();
        assert_eq!(*heard.lock().unwrap(), [0, 2]);
    }
}

#[test]
fn the_hook_hears_of_a_lost_peer_while_the_workers_are_blocked_and_no_fetch_waits_for_it() {
    let (mut members, lost) = (members(2, Transport::Torrent), Arc::new(OnceLock::new()));
    let hook = Arc::clone(&lost);
    members[1].on_peer_lost = Arc::new(move |error| hook.set(error.to_string()).unwrap());
    let (all_dropped, fetched) = (std::sync::Barrier::new(4), OnceLock::new());
    let outcomes = run(members, |team| {
        let variable = team.share(team.is_leader().then(|| noise(5_000)));
        barrier(team);
        variable.unpersist();
        all_dropped.wait();
        assert!(team.process() == 1, "no such row");
        lost.wait();
        fetched.get_or_init(|| variable.value().map(drop));
    });
    assert_eq!(outcomes[1].as_ref().unwrap_err().to_string(), *lost.wait());
    assert!(lost.wait().starts_with("lost process 0 at 127.0.0.1:"));
    assert_eq!(fetched.get(), Some(&Err(Destroyed)));
}
