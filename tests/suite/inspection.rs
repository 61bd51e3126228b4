//! Looking at kernels, and compiling them for every architecture, with no GPU.

use std::collections::BTreeMap;

use kernsmith::catalog::{self, add, cast, copy, mul};
use kernsmith::{Arg, Bundle, Compiler, DType, Error, Layout, Op, Result, Sku, Target, f16, kernel, reduce};

use crate::jit::{described, sku_of};
use crate::kernels::{marked_line, neighbours, power, scale, shuffles, tally};
use crate::support::{compiler, cpp_config};

const HOPPER: Target = Target::sm(90);

kernel! {
    #[allow(dead_code)]
    unsafe fn staged(x: &[f32], order: &[u16], y: &mut [f32]) = "kernels/measured.cuh";
    #[allow(dead_code)]
    unsafe fn spilling(values: &mut [f32]) = "kernels/measured.cuh";
    #[allow(dead_code)]
    unsafe fn multiply(x: &mut [u32]) = "kernels/measured.cuh";
}

#[test]
fn stats_tell_what_a_kernel_uses() -> Result<()> {
    let stats = compiler().inspect(&staged::sku(HOPPER)?)?.stats();
    assert_eq!(stats.global_loads, BTreeMap::from([(2, 1), (16, 1)]));
    assert_eq!(stats.global_stores, BTreeMap::from([(8, 1)]));
    assert_eq!((stats.shared_bytes, stats.spill_bytes, stats.tensor_core_instructions), (1024, 0, 0));
    assert!((8..32).contains(&stats.registers), "{stats:?}");

    let stats = compiler().inspect(&spilling::sku(HOPPER)?)?.stats();
    assert!(stats.spill_bytes > 0 && stats.stack_bytes > 0, "{stats:?}");
    assert_eq!(compiler().inspect(&multiply::sku(HOPPER)?)?.stats().tensor_core_instructions, 1);
    Ok(())
}

#[test]
fn line_info_ties_the_ptx_to_the_users_lines() -> Result<()> {
    let sku = staged::sku(HOPPER)?;
    let text = include_str!("kernels/measured.cuh");
    assert!(!compiler().inspect(&sku)?.ptx().contains(".loc"));

    let with_lines = Compiler::new(&cpp_config().line_info(true));
    let ptx = with_lines.inspect(&sku)?.ptx_with_source();
    let comment =
        format!("// kernels/measured.cuh:{}: held[threadIdx.x]", marked_line(text, "the wide load"));
    assert!(ptx.find(&comment).is_some_and(|at| ptx[at..].contains("ld.global.v4")), "{ptx}");
    assert!(with_lines.binary(&sku)?.windows(11).any(|name| name == b".debug_line"));
    Ok(())
}

#[test]
fn a_target_that_has_no_ptx_is_refused() {
    let inspect = |target| compiler().inspect(&sku_of("a + b").for_target(target)).map(drop);
    assert!(matches!(inspect(Target::HOST), Err(Error::Unsupported { .. })));
    assert!(matches!(inspect(Target::sm(999)), Err(Error::UnsupportedTarget { .. })));
}

/// One of each way to walk memory, and of each family of dtypes.
pub fn elementwise_sample() -> Result<Vec<Sku>> {
    let square = Layout::contiguous([512, 512])?;
    let pair = |dtype, a, b| [Arg::described(dtype, a), Arg::described(dtype, b)];
    let plans = [
        add::op().plan(pair(DType::F16, square, square))?,
        add::op().plan(pair(DType::BF16, square, square.permute([1, 0])?))?,
        add::op().plan(pair(DType::E4M3, square.slice(1, 1..)?, square.slice(1, ..511)?))?,
        mul::op().plan(pair(DType::C64, square.step(1, -1)?, square))?,
        add::op().plan([described(DType::U8, &[65537, 1]), described(DType::U8, &[65536])])?,
        cast::op().with_types([DType::F64, DType::E5M2])?.plan([described(DType::F64, &[9])])?,
        Op::parse("where(a > 0, gelu(a), a // b), b ** 2")?
            .plan([described(DType::F32, &[9]), 1i64.into()])?,
    ];
    Ok(plans.iter().map(|plan| plan.sku().clone()).collect())
}

#[test]
fn a_skus_name_is_enough_to_rebuild_a_catalog_kernel() -> Result<()> {
    for sku in elementwise_sample()? {
        assert_eq!(catalog::sku(&sku.to_string())?, sku);
    }
    assert!(matches!(catalog::sku("elementwise:add:f32,f32>f32:sweep:sm_90"), Err(Error::Op(_))));
    Ok(())
}

#[test]
fn a_sample_of_every_family_compiles_for_every_architecture() -> Result<()> {
    let matrix = |dtype| copy::op().lazy([described(dtype, &[8192, 8192])]);
    let fixed = Arg::described(DType::F32, Layout::contiguous([7, 9])?.fix([0, 1])?);
    let mut skus = elementwise_sample()?;
    skus.push(copy::op().plan([fixed])?.sku().clone());
    skus.extend_from_slice(reduce::sum(matrix(DType::BF16)).plan()?.skus());
    skus.extend_from_slice(reduce::max(matrix(DType::F32)).over([0]).plan()?.skus());
    skus.extend_from_slice(reduce::argmin(matrix(DType::F16)).over([1]).plan()?.skus());
    skus.extend([
        scale::sku::<f16, 3, true>(HOPPER)?,
        power::sku::<f64, 2>(HOPPER)?,
        shuffles::sku(HOPPER)?,
        tally::sku(HOPPER)?,
        neighbours::sku(HOPPER)?,
    ]);

    let targets = [75, 80, 86, 89, 90, 100, 120].map(Target::sm);
    let bundle = Bundle::build(compiler(), &skus, &targets, |_| {})?;
    let bundled = Compiler::new(&cpp_config().bundle(bundle).forbid_compiling(true));
    for sku in skus.iter().flat_map(|sku| targets.map(|target| sku.for_target(target))) {
        assert!(bundled.binary(&sku)?.starts_with(b"\x7fELF"), "{sku}");
    }
    Ok(())
}
