//! Views of candle's memory.

use std::sync::LazyLock;

#[cfg(feature = "cuda")]
use candle_core::backend::BackendDevice;
use candle_core::{
    Context, CpuStorage, DType as CandleDType, Result, Shape, Storage, StorageRef, Tensor, bail,
};
use kernsmith::{DType, Device, Layout, View, ViewMut, bf16, e4m3, f16};
use smallvec::SmallVec;

use crate::Wrap;

/// The device that all of a call's tensors must be on.
pub fn home_of<'t>(
    name: &str,
    mut tensors: impl Iterator<Item = &'t Tensor>,
) -> Result<&'t candle_core::Device> {
    let home = tensors.next().context("an op needs a tensor, whose device it runs on")?.device();
    if let Some(stray) = tensors.find(|tensor| !tensor.device().same_device(home)) {
        bail!("{name} has operands on {:?} and on {:?}", home.location(), stray.device().location());
    }
    Ok(home)
}

/// The kernsmith device that works on a candle device's memory, and on its stream.
pub fn device_of(device: &candle_core::Device) -> Result<Device> {
    static HOST: LazyLock<Device> = LazyLock::new(Device::host);
    match device {
        candle_core::Device::Cpu => Ok(HOST.clone()),
        #[cfg(feature = "cuda")]
        candle_core::Device::Cuda(cuda) => device_on(cuda),
        _ => bail!(
            "kernsmith runs on candle's CPU, or with kernsmith-candle's feature `cuda` on its CUDA devices"
        ),
    }
}

/// Each thread keeps its latest, which are costly to make and hold the reports of bad indices.
#[cfg(feature = "cuda")]
fn device_on(cuda: &candle_core::CudaDevice) -> Result<Device> {
    use std::cell::RefCell;

    const DEVICES_KEPT: usize = 16;
    thread_local!(static KNOWN: RefCell<Vec<(candle_core::cuda::DeviceId, Device)>> = const { RefCell::new(vec![]) });

    KNOWN.with_borrow_mut(|known| {
        if let Some((_, device)) = known.iter().find(|(id, _)| *id == cuda.id()) {
            return Ok(device.clone());
        }
        let device = Device::on_stream(cuda.cuda_stream(), &kernsmith::Config::new()).wrap()?;
        known.truncate(DEVICES_KEPT - 1);
        known.insert(0, (cuda.id(), device.clone()));
        Ok(device)
    })
}

/// Calls a macro with each of candle's dtypes that has elements, and ours for it.
macro_rules! with_dtypes {
    ($then:ident) => {
        $then! {
            U8 U8 u8, U32 U32 u32, I16 I16 i16, I32 I32 i32, I64 I64 i64, F8E4M3 E4M3 e4m3,
            F16 F16 f16, BF16 BF16 bf16, F32 F32 f32, F64 F64 f64
        }
    };
}

/// candle keeps truth values in `u8`s.
fn candle_dtype(dtype: DType) -> Result<CandleDType> {
    macro_rules! convert {
        ($($theirs:ident $ours:ident $element:ty),*) => {
            match dtype {
                DType::Bool => Ok(CandleDType::U8),
                $(DType::$ours => Ok(CandleDType::$theirs),)*
                _ => bail!("candle has no {dtype}; cast the op's result"),
            }
        };
    }
    with_dtypes!(convert)
}

/// A tensor's memory, which nobody can write meanwhile.
pub struct Input<'t> {
    storage: StorageRef<'t>,
    layout: Layout,
}

impl<'t> Input<'t> {
    pub fn of(tensor: &'t Tensor) -> Result<Input<'t>> {
        let (storage, layout) = tensor.storage_and_layout();
        let strides: SmallVec<[isize; 8]> = layout.stride().iter().map(|&stride| stride as isize).collect();
        let layout =
            Layout::new(layout.dims(), strides, layout.start_offset()).map_err(candle_core::Error::wrap)?;
        Ok(Input { storage, layout })
    }

    pub fn view<'a>(&'a self, device: &'a Device) -> Result<View<'a>> {
        macro_rules! flat {
            ($($theirs:ident $ours:ident $element:ty),*) => {
                match &*self.storage {
                    $(Storage::Cpu(CpuStorage::$theirs(own)) => device.view_slice(own).wrap()?.into_dyn(),)*
                    #[cfg(feature = "cuda")]
                    Storage::Cuda(own) => match &own.slice {
                        $(candle_core::cuda::CudaStorageSlice::$theirs(own) => device.view(own).wrap()?.into_dyn(),)*
                        _ => bail!("kernsmith takes no {:?}", self.storage.dtype()),
                    },
                    other => bail!("kernsmith takes no {:?} on {:?}", other.dtype(), other.device().location()),
                }
            };
        }
        with_dtypes!(flat).with_layout(self.layout).wrap()
    }

    /// The same for a parameter of this dtype. If that is `bool`, `u8`s are truth values.
    pub fn view_for<'a>(&'a self, device: &'a Device, parameter: Option<DType>) -> Result<View<'a>> {
        let bytes = self.view(device)?;
        if (bytes.dtype(), parameter) != (DType::U8, Some(DType::Bool)) {
            return Ok(bytes);
        }
        // SAFETY: they are the same bytes, which kernels take to be true unless they are 0, and on their own stream.
        let bools = unsafe { device.view_raw(bytes.buffer_address(), DType::Bool, self.layout.span().end) };
        bools.wrap()?.with_layout(self.layout).wrap()
    }
}

/// The memory of a tensor that is about to be written.
pub struct Output {
    pub storage: Storage,
    pub shape: Shape,
    dtype: DType,
}

impl Output {
    /// # Safety
    /// Every element must be written before the storage is read.
    pub unsafe fn new(device: &candle_core::Device, dtype: DType, shape: &[usize]) -> Result<Output> {
        let shape = Shape::from(shape);
        let stored = candle_dtype(dtype)?;
        macro_rules! allocate {
            ($($theirs:ident $ours:ident $element:ty),*) => {
                match (device, stored) {
                    #[cfg(feature = "cuda")]
                    // SAFETY: the caller vouches for it.
                    (candle_core::Device::Cuda(cuda), _) => Storage::Cuda(unsafe { cuda.alloc_uninit(&shape, stored)? }),
                    $((_, CandleDType::$theirs) => Storage::Cpu(CpuStorage::$theirs(zeros(shape.elem_count())?)),)*
                    _ => bail!("kernsmith makes no {stored:?}"),
                }
            };
        }
        Ok(Output { storage: with_dtypes!(allocate), shape, dtype })
    }

    pub fn view<'a>(&'a mut self, device: &'a Device) -> Result<ViewMut<'a>> {
        macro_rules! flat {
            ($($theirs:ident $ours:ident $element:ty),*) => {
                match &mut self.storage {
                    $(Storage::Cpu(CpuStorage::$theirs(own)) => device.view_slice_mut::<$element>(own).wrap()?.into_dyn(),)*
                    #[cfg(feature = "cuda")]
                    Storage::Cuda(own) => match &mut own.slice {
                        $(candle_core::cuda::CudaStorageSlice::$theirs(own) => device.view_mut(own).wrap()?.into_dyn(),)*
                        _ => bail!("kernsmith makes no such tensor"),
                    },
                    _ => bail!("kernsmith makes no such tensor"),
                }
            };
        }
        let mut flat: ViewMut = with_dtypes!(flat);
        if self.dtype == DType::Bool {
            // SAFETY: they are the same bytes, on their own stream, and the other view is dropped.
            flat =
                unsafe { device.view_raw_mut(flat.buffer_address(), DType::Bool, self.shape.elem_count()) }
                    .wrap()?;
        }
        flat.reshape(self.shape.dims()).wrap()
    }
}

/// Broadcasting can ask for far more than there is.
fn zeros<T: Clone + Default>(count: usize) -> Result<Vec<T>> {
    let mut elements = vec![];
    elements.try_reserve_exact(count).map_err(candle_core::Error::wrap)?;
    elements.resize(count, T::default());
    Ok(elements)
}
