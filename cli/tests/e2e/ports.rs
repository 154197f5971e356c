//! Hands out ports of loopback, so that no two tests get the same one.

use std::net::TcpStream;
use std::ops::Range;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

/// These lie below the ports that the system hands out, so that nothing takes one while its server is down.
const PORTS: Range<u16> = 20_000..32_000;
/// A cluster for tests takes up to three ports in a row.
const BLOCK: u16 = 3;

/// The first of three ports that stay reserved until this process ends.
///
/// A block is reserved by binding an abstract socket that is named after it. Only one thread of one process
/// can do so, and the system releases it however the process ends.
pub(crate) fn reserve_port() -> u16 {
    let reserve = |first: u16| {
        let name = SocketAddr::from_abstract_name(format!("tunefleet-test-port-{first}")).ok()?;
        let reservation = UnixListener::bind_addr(&name).ok()?;
        // A probe that listened could be inherited by a process that another test is starting just then.
        let is_free = (first..first + BLOCK).all(|port| TcpStream::connect(("127.0.0.1", port)).is_err());
        std::mem::forget(reservation);
        is_free.then_some(first)
    };
    PORTS.step_by(BLOCK.into()).find_map(reserve).unwrap()
}
