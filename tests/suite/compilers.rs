//! A sample of every family, for `.ci/compilers` to compile with the oldest and the newest NVRTC.

use kernsmith::catalog::{add, cross_entropy, cumsum, mul, square};
use kernsmith::{DType, Error, Op, Result, Sku, Target, f16, index, many, reduce, sort};
use rayon::prelude::*;

use crate::jit::{described, sku_of};
use crate::support::compiler;
use crate::{builtins, inspection, kernels};

/// Every NVRTC that we accept knows these. Each has instructions that the one before lacks.
const CAPABILITIES: [u32; 4] = [75, 80, 89, 90];

fn ops(target: Target) -> Result<Vec<Sku>> {
    let vector = |dtype| described(dtype, &[1001]);
    let matrix = |dtype| described(dtype, &[8192, 8192]);
    let plans = [
        mul::op().plan([vector(DType::E4M3), vector(DType::E4M3)])?,
        add::op().plan([vector(DType::E5M2), vector(DType::E5M2)])?,
        cross_entropy::op().plan([described(DType::BF16, &[1001, 40_000]), vector(DType::I64)])?,
        cumsum::op().over([0]).plan([described(DType::F16, &[1 << 20, 2])])?,
        Op::parse("a ** a / log(a)")?.plan([vector(DType::C32)])?,
    ];
    let mut skus = inspection::elementwise_sample()?;
    skus.extend(plans.iter().map(|plan| plan.sku().clone()));
    skus.extend_from_slice(reduce::sum(matrix(DType::E4M3)).plan()?.skus());
    skus.extend_from_slice(reduce::argmax(matrix(DType::BF16)).over([0]).plan()?.skus());
    skus.extend(builtins::sample(target)?);
    skus.extend([kernels::scale::sku::<f16, 3, true>(target)?, kernels::neighbours::sku(target)?]);
    Ok(skus.iter().map(|sku| sku.for_target(target)).collect())
}

pub fn indexing(target: Target) -> Result<Vec<Sku>> {
    let rows = |dtype| described(dtype, &[64, 100_000]);
    let table = || described(DType::BF16, &[64, 100_000]);
    let picks = || described(DType::I32, &[64]);
    let squares = || square::op().many([many::List::Each(vec![table(), table()])]);
    let [values, positions] = [DType::F32, DType::I64].map(|dtype| described(dtype, &[64, 10]));
    let skus = [
        index::take(table(), picks(), 0).to(table()).plan_for(target)?.skus().to_vec(),
        index::index_add(table(), picks(), table(), 0).plan_for(target)?.skus().to_vec(),
        index::index_add(table(), picks(), table(), 0).atomic().plan_for(target)?.skus().to_vec(),
        sort::sort(rows(DType::F64)).to(rows(DType::F64)).plan_for(target)?.skus().to_vec(),
        sort::top_k(rows(DType::F32), 10).to(values, positions).plan_for(target)?.skus().to_vec(),
        squares().to([table(), table()]).job().plan_for(target)?.skus().to_vec(),
        reduce::sum(squares()).to(described(DType::BF16, &[])).plan_for(target)?.skus().to_vec(),
        vec![crate::indexing::tables::level::op().plan([rows(DType::U8)])?.sku().for_target(target)],
    ];
    Ok(skus.concat())
}

#[cfg(feature = "gemm")]
fn products_and_conversions(target: Target) -> Result<Vec<Sku>> {
    use kernsmith::gemm::{Gating, Matrix, dequantize, matmul, quantize};

    const SIDE: usize = 4096;
    let matrix = |format: &str, rows| Matrix::described(format.parse()?, [rows, SIDE]);
    let plain = || described(DType::BF16, &[SIDE, SIDE]);
    let mut jobs = vec![];
    for format in ["fp8", "e5m2-row", "mxfp8", "nvfp4", "int4-zp"] {
        jobs.push(quantize(plain()).to(matrix(format, SIDE)?));
    }
    let normalized = kernsmith::catalog::rms_norm::op().lazy([plain(), plain(), 1e-6f32.into()]);
    jobs.push(quantize(normalized).to(matrix("mxfp4", SIDE)?));
    for format in ["fp8-block128", "nvfp4", "q6_k"] {
        jobs.push(dequantize(matrix(format, SIDE)?).to(plain()));
    }
    if target.capability() >= Some(80) {
        let fp8 = |rows| Ok::<_, Error>(matmul(matrix("fp8-vec128", SIDE)?, matrix("fp8-block128", rows)?));
        jobs.push(fp8(SIDE)?.bias(described(DType::BF16, &[SIDE])).gelu().to(plain()));
        jobs.push(fp8(2 * SIDE)?.swiglu(Gating::Halves).to(matrix("fp8-vec128", SIDE)?));
        for (x, w, rows) in [("bf16", "nvfp4", 8), ("bf16", "q5_k", 64), ("f16", "int8-zp", 1024)] {
            jobs.push(matmul(matrix(x, rows)?, matrix(w, SIDE)?).to(matrix(x, rows)?));
        }
    }
    let plans = jobs.iter().map(|job| job.plan_for(target)).collect::<Result<Vec<_>>>()?;
    Ok(plans.iter().flat_map(|plan| plan.skus().to_vec()).collect())
}

#[cfg(feature = "linalg")]
fn linear_algebra(target: Target) -> Result<Vec<Sku>> {
    use kernsmith::linalg::{Triangle, eigvalsh, geqrf, getrf, lstsq, potrf};

    let floats = |shape: &[usize]| described(DType::F64, shape);
    let counts = || described(DType::I32, &[9]);
    let jobs = [
        geqrf(floats(&[9, 256, 64]), floats(&[9, 64])),
        getrf(described(DType::C32, &[9, 8, 8]), described(DType::I32, &[9, 8]), counts()),
        potrf(Triangle::Lower, floats(&[9, 8, 8]), counts()),
        eigvalsh(Triangle::Lower, floats(&[9, 8, 8]), floats(&[9, 8]), counts()),
        lstsq(floats(&[9, 16, 4]), floats(&[9, 16])).to(floats(&[9, 4]), floats(&[9]), counts(), counts()),
    ];
    let plans = jobs.iter().map(|job| job.plan_for(target)).collect::<Result<Vec<_>>>()?;
    Ok(plans.iter().flat_map(|plan| plan.skus().to_vec()).collect())
}

#[cfg(feature = "sparse")]
fn sparse(target: Target) -> Result<Vec<Sku>> {
    use kernsmith::sparse::{Analysis, Options, Pattern};

    let pattern = Pattern::triplets([3, 2], &[0, 1, 2, 2], &[0, 1, 0, 1])?;
    Analysis::new(&kernsmith::Device::host(), &pattern, &Options::new())?.skus(DType::F64, target)
}

/// Those of [`CAPABILITIES`], and the newest that this NVRTC knows.
fn targets() -> Vec<Target> {
    let Err(Error::UnsupportedTarget { known, .. }) =
        compiler().binary(&sku_of("a").for_target(Target::sm(0)))
    else {
        panic!("NVRTC does not list its targets");
    };
    let newest = known.iter().filter_map(|target| target.capability()).max();
    let mut capabilities: Vec<u32> = CAPABILITIES.into_iter().chain(newest).collect();
    capabilities.dedup();
    capabilities.into_iter().map(Target::sm).collect()
}

#[test]
#[ignore = "takes a minute, and `.ci/compilers` runs it"]
fn every_family_compiles_with_this_nvrtc() -> Result<()> {
    let mut skus = vec![];
    for target in targets() {
        skus.extend(ops(target)?);
        skus.extend(indexing(target)?);
        #[cfg(feature = "gemm")]
        skus.extend(products_and_conversions(target)?);
        #[cfg(feature = "attention")]
        for (queries, is_paged_fp8) in [(1, false), (128, true)] {
            skus.extend(crate::attention::kernels::skus(
                target,
                queries,
                32,
                is_paged_fp8,
                Some("score / 2"),
            ));
        }
        // These are slow to compile, and do not use FP8.
        if ![Target::sm(80), Target::sm(89)].contains(&target) {
            #[cfg(feature = "linalg")]
            skus.extend(linear_algebra(target)?);
            #[cfg(feature = "sparse")]
            skus.extend(sparse(target)?);
        }
    }
    let failures: Vec<String> =
        skus.par_iter().filter_map(|sku| Some(compiler().binary(sku).err()?.to_string())).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    let (_, version) = compiler().locate(kernsmith::__private::Tool::Nvrtc)?;
    println!("{version} compiled {} kernels", skus.len());
    Ok(())
}
