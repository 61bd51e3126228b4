//! Products across ranks, which here are mostly threads, against the same on one device.

mod failures;
mod forms;
mod launchers;
mod processes;
mod shards;

use fastrand::Rng;
use kernsmith::gemm::distributed::{Communicator, Options};
use kernsmith::gemm::{Quantized, Scaling};

use super::oracle::{Data, Stored, format};
use crate::support::cpp_device;

/// Small integers, under scales that are powers of two.
fn sample(name: &str, [rows, columns]: [usize; 2], seed: u64) -> Quantized {
    sample_batch(name, [1, rows, columns], seed)
}

fn sample_batch(name: &str, shape: [usize; 3], seed: u64) -> Quantized {
    let made = Stored::sample(format(name), shape, Data::SmallIntegers, &mut Rng::with_seed(seed))
        .upload(cpp_device());
    assert_ne!(made.format.scaling(), Scaling::None);
    Quantized::from_parts(made.format, made.values, made.scales, made.tensor_scale)
}

/// Runs `work` on a thread for each rank.
fn on_ranks<R: Send>(size: usize, options: &Options, work: impl Fn(Communicator) -> R + Sync) -> Vec<R> {
    let ranks = Communicator::threads(cpp_device(), size, options).unwrap();
    let work = &work;
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(ranks.into_iter().map(|rank| scope.spawn(move || work(rank))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
