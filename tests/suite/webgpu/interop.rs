//! The caller's own wgpu device and buffers.

use kernsmith::catalog::{add, mul};
use kernsmith::index::take;
use kernsmith::wgpu::util::{BufferInitDescriptor, DeviceExt};
use kernsmith::wgpu::{self, BufferUsages};
use kernsmith::{DType, Device, Error, Result};
use pollster::block_on;

use super::adapter;
use crate::support::{assert_reports, assert_says, config};

const USAGES: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

fn own_device() -> (wgpu::Device, wgpu::Queue, Device) {
    let settings = wgpu::InstanceDescriptor::new_without_display_handle();
    let instance =
        wgpu::Instance::new(wgpu::InstanceDescriptor { flags: wgpu::InstanceFlags::empty(), ..settings });
    let found = block_on(instance.request_adapter(&Default::default())).unwrap();
    let (own, queue) = block_on(found.request_device(&Default::default())).unwrap();
    let device = Device::on_wgpu(&own, &queue, &config()).unwrap();
    (own, queue, device)
}

fn buffer(device: &wgpu::Device, elements: &[f32], usage: BufferUsages) -> wgpu::Buffer {
    let contents: Vec<u8> = elements.iter().flat_map(|x| x.to_le_bytes()).collect();
    device.create_buffer_init(&BufferInitDescriptor { label: None, contents: &contents, usage })
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn work_on_a_shared_buffer_is_in_the_queues_order() -> Result<()> {
    let (own, queue, device) = own_device();
    let [shared, copy] = [(); 2].map(|()| buffer(&own, &[1.0, 2.0], USAGES));
    let mut x = device.adopt_wgpu(&shared, DType::F32, [2])?.typed::<f32>()?;
    mul::assign(&mut x, 10.0)?;
    let doubled = mul(&x, 2.0)?.wgpu_buffer()?;

    let mut encoder = own.create_command_encoder(&Default::default());
    encoder.copy_buffer_to_buffer(&shared, 0, &copy, 0, 4);
    encoder.copy_buffer_to_buffer(&doubled, 4, &copy, 4, 4);
    queue.submit([encoder.finish()]);
    queue.write_buffer(&shared, 0, &5f32.to_le_bytes());

    // A second device on the same queue shares the first one's memory.
    let copied =
        Device::on_wgpu(&own, &queue, &config())?.adopt_wgpu(&copy, DType::F32, [2])?.typed::<f32>()?;
    assert_eq!(add(&x, &copied)?.to_vec()?, [15.0, 60.0]);
    Ok(())
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn a_buffer_that_does_not_suit_is_refused() -> Result<()> {
    let (own, _, device) = own_device();
    let adopt = |buffer: &wgpu::Buffer, length: usize| device.adopt_wgpu(buffer, DType::F32, [length]);
    assert_says(adopt(&buffer(&own, &[1.0], BufferUsages::STORAGE), 1), "COPY_SRC");
    assert_says(adopt(&buffer(&own, &[1.0], USAGES), 2), "must have 8");
    assert_says(adopt(&buffer(&own_device().0, &[1.0], USAGES), 1), "cannot be used");
    assert_says(
        Device::host().adopt_wgpu(&buffer(&own, &[1.0], USAGES), DType::F32, [1]),
        "no WebGPU device",
    );

    let twice = buffer(&own, &[1.0, 2.0], USAGES);
    let [x, mut y] = [adopt(&twice, 2)?.typed::<f32>()?, adopt(&twice, 2)?.typed()?];
    assert!(matches!(add::into(x.view().step(0, -1)?, 1.0, &mut y), Err(Error::Layout(_))));
    assert_eq!(y.to_vec()?, [1.0, 2.0]);
    Ok(())
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn a_lost_device_is_an_error() -> Result<()> {
    let (own, _, device) = own_device();
    let x = device.upload(&[1.0f32], [1])?;
    let pending = add(&x, 1.0)?;
    own.destroy();
    assert_says(pending.to_vec(), "lost");
    assert_says(add(&x, 1.0), "lost");
    assert_says(device.zeros::<f32>([1]), "lost");
    assert_says(block_on(x.to_vec_async()), "lost");
    Ok(())
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn a_thousand_calls_take_few_submissions() -> Result<()> {
    let (_, _, device) = own_device();
    let mut x = device.zeros::<i32>([100])?;
    let before = device.submissions()?;
    (0..1000).try_for_each(|_| add::assign(&mut x, 1))?;
    assert_eq!(x.to_vec()?, [1000; 100]);
    assert!(device.submissions()? - before <= 10);
    Ok(())
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn an_async_download_gives_the_elements_as_they_were() -> Result<()> {
    let mut x = adapter().upload(&[1i16, 2, 3], [3])?;
    let earlier = x.view().step(0, -1)?.to_vec_async();
    add::assign(&mut x, 1)?;
    assert_eq!([block_on(x.to_vec_async())?, block_on(earlier)?], [[2, 3, 4], [3, 2, 1]]);
    Ok(())
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn a_bad_index_is_reported_once_and_to_its_own_device() -> Result<()> {
    let [device, other] = [adapter(), adapter()];
    let x = device.upload(&[1.0f32, 2.0], [2])?;
    let indices = device.upload(&[1i64, -(1 << 40)], [2])?;
    let taken = take(&x, &indices, 0).run()?;
    other.synchronize()?;
    assert_reports(add(&x, 1.0), ("take", "indices", -(1 << 40)));
    assert_eq!(taken.to_vec()?, [2.0, 0.0]);

    let graph = device.capture(|| take(&x, &indices, 0).run().map(drop))?;
    for _ in 0..2 {
        graph.launch()?;
        assert_reports(device.synchronize(), ("take", "indices", -(1 << 40)));
    }
    Ok(())
}
