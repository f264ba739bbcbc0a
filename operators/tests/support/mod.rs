use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering};

/// Below the range that the system hands out, so that nothing takes the port meanwhile.
pub fn free_address() -> String {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let next =
        || 10_000 + std::process::id() as u16 % 50 * 200 + NEXT.fetch_add(1, Ordering::Relaxed);
    let mut addresses = std::iter::repeat_with(|| format!("127.0.0.1:{}", next()));
    addresses.find(|address| TcpListener::bind(address).is_ok()).unwrap()
}
