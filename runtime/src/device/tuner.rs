//! Chooses among a kernel's launch shapes by timing them. Any family can use it.

use std::any::Any;
use std::fmt::Display;
use std::hash::Hash;
use std::time::Duration;

use kernsmith_codegen::kernel::{Sku, Spec};

use crate::memory::{Arg, Buffer};
use crate::{Device, Error, Result};

/// A rival must beat the default by this factor, so that noise does not choose.
const MARGIN: f64 = 1.01;
/// Scratch memory sits at the same remainder by this as what it stands for, and so gets the same variant.
const ALIGNMENT: u64 = 256;

/// Whether launches on this device should ask [`choose`].
#[inline]
pub fn is_on(device: &Device) -> bool {
    device.context().config().tune
}

/// The fastest candidate for the kernel that `default` describes, on about `size` elements.
///
/// The first of the `candidates` is the default. `trial` launches one on the arguments that it is given, which are
/// `args` with every writable one replaced by scratch memory. Nothing is timed during a
/// capture, for described arguments, or if there is no room for the scratch memory.
pub fn choose<S: Spec, C: Copy + Display + Hash + Any + Send + Sync>(
    device: &Device,
    default: &S,
    size: usize,
    args: &[Arg],
    candidates: &[C],
    trial: impl FnMut(C, &mut [Arg]) -> Result<()>,
) -> Result<Option<C>> {
    // A class for each power of 4.
    let size_class = size.max(1).ilog2() / 2;
    let winner = device.context().winners.get_or_try(&(default.key(), size_class, candidates), || {
        let sku = Sku::new(default, device.target()).map_err(Error::from)?;
        let names: Vec<String> = candidates.iter().map(C::to_string).collect();
        let digest = sku.full_source().digest();
        let key = format!("tuning\n{}\n{sku}\n{digest}\n{size_class}\n{names:?}", device.model());
        let key = blake3::hash(key.as_bytes());
        let cache = device.context().compiler.cache();

        let known = cache.read(&key).and_then(|name| names.iter().position(|known| known.as_bytes() == name));
        let position = match known {
            Some(position) => position,
            None if args.iter().any(Arg::is_described) => return Err(NoWinner::NotNow),
            None if device.refuse_in_capture("tune").is_err() => return Err(NoWinner::NotNow),
            None => {
                let position = race(device, &sku, candidates, args, trial)?;
                cache.write(&key, None, names[position].as_bytes());
                position
            }
        };
        Ok(Box::new(candidates[position]))
    });
    match winner {
        Ok(winner) => Ok(winner.downcast_ref().copied()),
        Err(NoWinner::NotNow) => Ok(None),
        Err(NoWinner::Failed(error)) => Err(error),
    }
}

enum NoWinner {
    /// The default serves this call, and a later one tries again.
    NotNow,
    Failed(Error),
}

impl From<Error> for NoWinner {
    fn from(error: Error) -> NoWinner {
        if let Error::OutOfMemory { .. } = error { NoWinner::NotNow } else { NoWinner::Failed(error) }
    }
}

/// The position of the fastest candidate.
fn race<C: Copy + Display>(
    device: &Device,
    sku: &Sku,
    candidates: &[C],
    args: &[Arg],
    mut trial: impl FnMut(C, &mut [Arg]) -> Result<()>,
) -> Result<usize> {
    let mut buffers = vec![];
    let mut stand_ins = vec![];
    for arg in args {
        let Some(bytes) = arg.bytes().filter(|_| arg.is_writable()) else {
            // SAFETY: only writable arguments can be harmed by an alias.
            stand_ins.push(unsafe { arg.alias() });
            continue;
        };
        let buffer = Buffer::zeroed(device, (bytes.end - bytes.start + ALIGNMENT) as usize)?;
        // SAFETY: the buffer has room for the shift, nothing else uses it, and it outlives the stand-in.
        stand_ins.push(unsafe { arg.moved_to(device, buffer.region().address + bytes.start % ALIGNMENT) });
        buffers.push(buffer);
    }
    let mut best = (0, Duration::MAX);
    for (position, &candidate) in candidates.iter().enumerate() {
        let time = match device.time(|| trial(candidate, &mut stand_ins)) {
            // A rival may be missing from a bundle.
            Err(Error::NotBundled { .. }) if position > 0 => continue,
            time => time?,
        };
        tracing::debug!(%sku, %candidate, ?time, "timed a candidate");
        if time < best.1 {
            best = (position, if position == 0 { time.div_f64(MARGIN) } else { time });
        }
    }
    Ok(best.0)
}
