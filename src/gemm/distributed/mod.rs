//! Matrix products (GEMM) across GPUs, on NCCL: the three [`Form`]s of a tensor-parallel layer.
//!
//! Each rank makes a [`Communicator`], and gives it the job for its own parts of the matrices.
//!
//! ```no_run
//! use kernsmith::gemm::distributed::{Axis, Communicator, Form, Options, World, split};
//! use kernsmith::gemm::{Format, matmul, quantize};
//! use kernsmith::{Config, Device};
//!
//! let world = World::from_env()?; // as torchrun, mpirun or srun started it
//! let device = Device::open(&Config::new().device(format!("cuda:{}", world.local_rank)))?;
//! let mut ranks = Communicator::from_world(&device, &world, &Options::new())?;
//!
//! let x = quantize(&device.zeros::<f32>([512, 4096])?).run(Format::FP8_VEC128)?;
//! let w = quantize(&device.zeros::<f32>([1024, 4096])?).run(Format::FP8_BLOCK128)?;
//! let x = split(&x, Axis::Columns, world.size)?;
//! let w = split(&w, Axis::Columns, world.size)?;
//! let mut y = device.zeros::<f32>([512, 1024])?;
//! ranks.run(Form::AllReduce, matmul(&x[world.rank], &w[world.rank]).gelu().to(&mut y))?;
//! # Ok::<(), kernsmith::Error>(())
//! ```

mod all_gather;
mod collectives;
mod communicator;
mod context;
mod handshake;
mod library;
mod loaded;
mod nccl;
mod options;
mod reduce;
mod rendezvous;
mod schedule;
mod staging;
mod threads;
mod world;

pub use super::shards::{Axis, join, split};
pub use communicator::{Communicator, Form};
pub use nccl::UniqueId;
pub use options::Options;
pub use world::World;
