//! `oryx.cluster.encrypt`, seen from a proxy between two processes.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::support::*;

const SECRET: &str = "-D oryx.cluster.secret=known-to-both";
const USER: &str = "customer-4711";

/// Forwards connections from one port of loopback to another, and records all that passes.
fn proxy(port: u16, target: u16, wire: Arc<Mutex<Vec<u8>>>) {
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    let forward = move |mut from: TcpStream, mut to: TcpStream| {
        let (wire, mut bytes) = (Arc::clone(&wire), vec![0; 1 << 16]);
        thread::spawn(move || {
            while let Ok(count @ 1..) = from.read(&mut bytes) {
                wire.lock().unwrap().extend(&bytes[..count]);
                _ = to.write_all(&bytes[..count]);
            }
            _ = to.shutdown(Shutdown::Write);
        });
    };
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(("127.0.0.1", target)) else { continue };
            forward(near.try_clone().unwrap(), far.try_clone().unwrap());
            forward(far, near);
        }
    });
}

#[test]
fn encryption_hides_the_ids_of_batch_and_speed_and_changes_no_model() {
    let site = Site::with("r.csv", RATINGS.replace("u1,", &format!("{USER},")));
    site.cluster(3);
    let listed = site.read("hosts");
    let hosts = Vec::from_iter(listed.lines());
    let port = |at: usize| hosts[at].rsplit(':').next().unwrap().parse::<u16>().unwrap();
    // Process 1 reaches process 0 at the third address.
    site.write("proxied", format!("{}\n{}\n", hosts[2], hosts[1]));
    let wires = [0, 100].map(|layer| {
        let wire = Arc::default();
        proxy(port(2) + layer, port(0) + layer, Arc::clone(&wire));
        wire
    });
    for encrypt in [false, true] {
        let shared = format!("als --serve -w 1 -n 2 {SECRET} -D oryx.cluster.encrypt={encrypt}");
        let _other = site.start(&format!("{shared} -h proxied -p 1"), "unused");
        let server = site.start(&format!("{shared} -h hosts r.csv"), &encrypt.to_string()).ready();
        server.add(&format!("/pref/{USER}/tent"), "");
        for wire in &wires {
            let wire = std::mem::take(&mut *wire.lock().unwrap());
            assert!(wire.len() > 1_000);
            assert_eq!(String::from_utf8_lossy(&wire).contains(USER), !encrypt);
        }
    }
    assert!(site.exported("true") == site.exported("false"));
}

#[test]
fn a_wrong_setting_of_encryption_is_refused_with_its_remedy() {
    let site = Site::new();
    let (command, on) = (format!("wordcount {}", site.cluster(2)), "-D oryx.cluster.encrypt=true");
    site.refuses(&format!("{command} -D oryx.cluster.encrypt=tls"), 2, "auto, true or false");
    site.refuses(&format!("{command} {on}"), 2, "give every process the same oryx.cluster.secret");
    let mut other = site.start(&format!("{command} {SECRET} -p 1"), "unused");
    let cause = "(oryx.cluster.encrypt) is on in process 0 but off in process 1";
    site.refuses(&format!("{command} {SECRET} {on}"), 2, cause);
    assert_eq!(other.exit_code(), Some(2));
}
