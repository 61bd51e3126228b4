//! Gets rank 0's id to the other ranks over TCP.
//!
//! A rank connects and sends one line, which names its job and itself. Rank 0 answers with the id, or hangs up.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use super::World;
use crate::{Error, Result};

type Id = [u8; 128];

const PAUSE: Duration = Duration::from_millis(10);
/// How long one connection may stall. The rank that made it then tries again.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_LINE_BYTES: u64 = 1 << 10;

/// Rank 0 makes the id, and all return it.
pub(super) fn share(world: &World, timeout: Duration, make: impl FnOnce() -> Result<Id>) -> Result<Id> {
    let (start, World { host, port, .. }) = (Instant::now(), world);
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
            Err(_) if !is_late() => std::thread::sleep(PAUSE),
            outcome => return outcome.map_err(failed),
        }
    }
}

fn greeting(world: &World) -> String {
    format!("kernsmith 1, job {:.256}, {} ranks, rank ", world.job.escape_debug().to_string(), world.size)
}

fn addresses(world: &World) -> io::Result<impl Iterator<Item = SocketAddr>> {
    (world.host.trim_matches(['[', ']']), world.port).to_socket_addrs()
}

fn serve(world: &World, id: &Id, is_late: impl Fn() -> bool) -> io::Result<()> {
    // A machine's own name may mean loopback to it alone, so only a host that says so is kept to that.
    let address = match world.host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address,
        Err(_) if world.host == "localhost" => Ipv4Addr::LOCALHOST.into(),
        Err(_) if addresses(world)?.all(|address| address.is_ipv6()) => {
            std::net::Ipv6Addr::UNSPECIFIED.into()
        }
        Err(_) => Ipv4Addr::UNSPECIFIED.into(),
    };
    let (listener, mut missing) = (TcpListener::bind((address, world.port))?, Vec::from_iter(1..world.size));
    listener.set_nonblocking(true)?;
    while let Some(first) = missing.first() {
        if is_late() {
            return Err(io::Error::other(format!("rank {first} did not come in time")));
        }
        match listener.accept() {
            Ok((caller, _)) => _ = answer(world, id, &caller, &mut missing),
            Err(_) => std::thread::sleep(PAUSE),
        }
    }
    Ok(())
}

fn answer(world: &World, id: &Id, mut caller: &TcpStream, missing: &mut Vec<usize>) -> io::Result<()> {
    let mut line = String::new();
    caller.set_nonblocking(false)?;
    caller.set_read_timeout(Some(PATIENCE))?;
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
        found.or_else(|_| TcpStream::connect_timeout(&address, PATIENCE))
    };
    let (mut server, mut id) = (addresses(world)?.fold(none, connect)?, [0; _]);
    // Rank 0 may be busy with a caller that stalls.
    server.set_read_timeout(Some(4 * PATIENCE))?;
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
        World { rank, size: 3, local_rank: rank, host: "localhost".to_owned(), port, job: job.to_owned() }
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
    fn a_rank_that_never_comes_is_named() {
        let outcome = share(&world(0, "", free_port()), Duration::from_millis(30), || Ok([7; _]));
        assert!(outcome.unwrap_err().to_string().contains("rank 1 did not come"));
    }
}
