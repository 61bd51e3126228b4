//! The rendezvous, which gets rank 0's id to the other ranks over TCP.
//!
//! A rank connects and sends one line, which names its job and itself. Rank 0 answers with the id, or hangs up.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use super::World;
use crate::{Error, Result};

type Id = [u8; 128];

const RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// How long one connection may stall. The rank that made it then tries again.
const SOCKET_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_LINE_BYTES: u64 = 1 << 10;

/// Rank 0 makes the id, and all return it.
pub(super) fn share(world: &World, timeout: Duration, make: impl FnOnce() -> Result<Id>) -> Result<Id> {
    let start = Instant::now();
    let World { host, port, .. } = world;
    let is_late = || start.elapsed() > timeout;
    let failed =
        |cause: io::Error| Error::unreachable(format!("the ranks did not meet at {host}:{port}: {cause}"));
    if world.rank == 0 {
        let id = make()?;
        return if world.size == 1 {
            Ok(id)
        } else {
            serve(world, &id, is_late).map(|()| id).map_err(failed)
        };
    }
    loop {
        match ask(world) {
            Err(_) if !is_late() => std::thread::sleep(RETRY_INTERVAL),
            outcome => return outcome.map_err(failed),
        }
    }
}

fn greeting(world: &World) -> String {
    format!("kernsmith 1, job {:.256}, {} ranks, rank ", world.job.escape_debug().to_string(), world.size)
}

fn host(world: &World) -> &str {
    world.host.trim_matches(['[', ']'])
}

/// Where the ranks look for rank 0.
fn addresses(world: &World) -> io::Result<Vec<SocketAddr>> {
    if world.is_all_here || world.host == "localhost" {
        return Ok(vec![(Ipv4Addr::LOCALHOST, world.port).into()]);
    }
    (host(world), world.port).to_socket_addrs().map(Iterator::collect)
}

/// Listens on as few interfaces as the other ranks can do with.
fn listen<T>(
    world: &World,
    addresses: &[SocketAddr],
    bind: impl Fn(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let is_exact = world.is_all_here || world.host == "localhost" || host(world).parse::<IpAddr>().is_ok();
    if let (true, &[address]) = (is_exact, addresses) {
        return bind(address);
    }
    for &address in addresses.iter().filter(|address| !address.ip().is_loopback()) {
        match bind(address) {
            // It is not one of this machine's.
            Err(cause) if cause.kind() != io::ErrorKind::AddrInUse => {}
            bound => return bound,
        }
    }
    // The name means loopback to this machine alone, or a gateway forwards it, so any interface may be the one.
    if addresses.iter().all(SocketAddr::is_ipv6) {
        bind((Ipv6Addr::UNSPECIFIED, world.port).into())
    } else {
        bind((Ipv4Addr::UNSPECIFIED, world.port).into())
    }
}

fn serve(world: &World, id: &Id, is_late: impl Fn() -> bool) -> io::Result<()> {
    let listener = listen(world, &addresses(world)?, TcpListener::bind)?;
    let mut missing = Vec::from_iter(1..world.size);
    listener.set_nonblocking(true)?;
    while let Some(first) = missing.first() {
        if is_late() {
            return Err(io::Error::other(format!("rank {first} did not come in time")));
        }
        match listener.accept() {
            Ok((caller, _)) => _ = answer(world, id, &caller, &mut missing),
            Err(_) => std::thread::sleep(RETRY_INTERVAL),
        }
    }
    Ok(())
}

fn answer(world: &World, id: &Id, mut caller: &TcpStream, missing: &mut Vec<usize>) -> io::Result<()> {
    let mut line = String::new();
    caller.set_nonblocking(false)?;
    caller.set_read_timeout(Some(SOCKET_TIMEOUT))?;
    BufReader::new(caller.take(MAX_LINE_BYTES)).read_line(&mut line)?;
    let rank = line.strip_prefix(&greeting(world)).and_then(|rank| rank.trim_end().parse().ok());
    if let Some(position) = missing.iter().position(|&awaited| Some(awaited) == rank) {
        caller.write_all(id)?;
        missing.remove(position);
    }
    Ok(())
}

fn ask(world: &World) -> io::Result<Id> {
    let none = Err(io::Error::other("the host has no address"));
    let connect = |found: io::Result<TcpStream>, address| {
        found.or_else(|_| TcpStream::connect_timeout(&address, SOCKET_TIMEOUT))
    };
    let mut server = addresses(world)?.into_iter().fold(none, connect)?;
    let mut id = [0; _];
    // Rank 0 may be busy with a caller that stalls.
    server.set_read_timeout(Some(4 * SOCKET_TIMEOUT))?;
    server.write_all(format!("{}{}\n", greeting(world), world.rank).as_bytes())?;
    server
        .read_exact(&mut id)
        .map_err(|cause| io::Error::other(format!("rank 0 gave no id to this job: {cause}")))?;
    Ok(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn world(rank: usize, job: &str, port: u16) -> World {
        World {
            rank,
            size: 3,
            local_rank: rank,
            host: "localhost".to_owned(),
            port,
            job: job.to_owned(),
            is_all_here: false,
        }
    }

    fn free_port() -> u16 {
        TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
    }

    #[test]
    fn the_ranks_of_one_job_get_its_id_and_no_others_do() {
        let port = free_port();
        let meet = move |rank, job: &'static str, milliseconds| {
            std::thread::spawn(move || {
                share(&world(rank, job, port), Duration::from_millis(milliseconds), || Ok([7; _]))
            })
        };
        let early = [meet(1, "ours", 30_000), meet(0, "ours", 30_000)];
        assert!(matches!(meet(2, "theirs", 200).join().unwrap(), Err(Error::Unreachable { .. })));
        for rank in early.into_iter().chain([meet(2, "ours", 30_000)]) {
            assert_eq!(rank.join().unwrap().unwrap(), [7; 128]);
        }
    }

    #[test]
    fn ranks_of_one_machine_meet_on_loopback_whatever_its_name() {
        let world = World { host: "node.invalid".to_owned(), is_all_here: true, ..world(0, "", 0) };
        let listener = listen(&world, &addresses(&world).unwrap(), TcpListener::bind).unwrap();
        assert_eq!(listener.local_addr().unwrap().ip(), Ipv4Addr::LOCALHOST);
    }

    #[test]
    fn a_name_is_served_only_at_its_own_address() {
        let world = World { host: "node.invalid".to_owned(), ..world(0, "", 0) };
        let [loopback, ours, foreign] =
            ["127.0.1.1", "192.0.2.1", "192.0.2.2"].map(|ip| ip.parse::<IpAddr>().unwrap());
        let bind = |address: SocketAddr| match address.ip() {
            ip if ip == foreign => Err(io::ErrorKind::AddrNotAvailable.into()),
            ip => Ok(ip),
        };
        let bound = |resolved: &[IpAddr]| {
            listen(&world, &Vec::from_iter(resolved.iter().map(|&ip| (ip, 0).into())), bind).unwrap()
        };
        assert_eq!(bound(&[loopback, foreign, ours]), ours);
        assert!(bound(&[loopback]).is_unspecified());
        assert!(bound(&[foreign]).is_unspecified());
    }

    #[test]
    fn a_rank_that_never_comes_is_named() {
        let outcome = share(&world(0, "", free_port()), Duration::from_millis(30), || Ok([7; _]));
        assert!(outcome.unwrap_err().to_string().contains("rank 1 did not come"));
    }
}
