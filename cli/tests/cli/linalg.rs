//! `factor` and `lstsq`.

use std::io::{Cursor, Read};

use serde_json::json;

use crate::support::{Expect, Sandbox, assert_mentions, floats, framed, npy};

/// Puts each array of an archive in a file of its own.
fn unzip(sandbox: &Sandbox, name: &str) {
    let mut archive = zip::ZipArchive::new(Cursor::new(sandbox.read(name))).unwrap();
    for number in 0..archive.len() {
        let mut entry = archive.by_index(number).unwrap();
        let mut bytes = vec![];
        entry.read_to_end(&mut bytes).unwrap();
        sandbox.write(entry.name(), &bytes);
    }
}

#[track_caller]
fn assert_near(found: &[f32], expected: &[f32]) {
    let is_near =
        found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5);
    assert!(is_near, "{found:?} is not {expected:?}");
}

#[test]
fn qr_has_numpys_names_axes_and_signs() {
    let sandbox = Sandbox::new();
    sandbox.write("a.npy", &floats("(2, 1, 2, 1)", &[3.0, 4.0, -6.0, 8.0]));
    let report = sandbox.kernsmith("factor qr a.npy -o out.npz").json();
    assert_eq!(report["shapes"], json!({ "q": [2, 1, 2, 1], "r": [2, 1, 1, 1] }));
    unzip(&sandbox, "out.npz");
    assert_near(&sandbox.read_floats("q.npy", "(2, 1, 2, 1)"), &[-0.6, -0.8, -0.6, 0.8]);
    assert_near(&sandbox.read_floats("r.npy", "(2, 1, 1, 1)"), &[-5.0, 10.0]);

    sandbox.write("a.npy", &floats("(2, 2, 1)", &[3.0, 4.0, f32::NAN, 1.0]));
    let printed = sandbox.kernsmith("factor qr a.npy --full -o out.npz --json").succeeds();
    assert_eq!(printed.json()["status"], json!(["ok", "not finite"]));
    assert_mentions(&printed.stderr, &["1 of 2 items", "not finite"]);
    unzip(&sandbox, "out.npz");
    assert_near(&sandbox.read_floats("q.npy", "(2, 2, 2)")[..4], &[-0.6, -0.8, -0.8, 0.6]);
    assert_near(&sandbox.read_floats("r.npy", "(2, 2, 1)")[..2], &[-5.0, 0.0]);
}

#[test]
fn the_other_factorisations_have_numpys_and_scipys_names() {
    let sandbox = Sandbox::new();
    let factor = |line: &str, shape: &str, elements: &[f32]| {
        sandbox.write("a.npy", &floats(shape, elements));
        let report = sandbox.kernsmith(&format!("factor {line} a.npy -o out.npz")).json();
        unzip(&sandbox, "out.npz");
        report
    };
    // Its rows go round in a cycle, so p is not its own transpose.
    let report = factor("lu", "(3, 3)", &[0., 0., 0., 4., 2., 0., 2., 3., 1.]);
    assert_eq!((&report["status"], &report["route"]), (&json!("singular at 3"), &json!("generated")));
    assert_near(&sandbox.read_floats("p.npy", "(3, 3)"), &[0., 0., 1., 1., 0., 0., 0., 1., 0.]);
    assert_near(&sandbox.read_floats("l.npy", "(3, 3)"), &[1., 0., 0., 0.5, 1., 0., 0., 0., 1.]);
    assert_near(&sandbox.read_floats("u.npy", "(3, 3)"), &[4., 2., 0., 0., 2., 1., 0., 0., 0.]);
    factor("lu --pivots", "(3, 3)", &[0., 0., 0., 4., 2., 0., 2., 3., 1.]);
    assert!(sandbox.read("p.npy").ends_with(&[2i32, 0, 1].map(i32::to_ne_bytes).concat()));
    assert_eq!(factor("lu --pivots", "(40000, 1)", &[1.0; 40_000])["shapes"]["p"], json!([40_000]));

    factor("cholesky", "(2, 2)", &[4., 99., 2., 2.]);
    assert_near(&sandbox.read_floats("l.npy", "(2, 2)"), &[2., 0., 1., 1.]);
    factor("cholesky --upper", "(2, 2)", &[4., 2., 99., 2.]);
    assert_near(&sandbox.read_floats("u.npy", "(2, 2)"), &[2., 1., 0., 1.]);

    let magnitudes =
        |name, shape| sandbox.read_floats(name, shape).into_iter().map(f32::abs).collect::<Vec<_>>();
    factor("eigh", "(1, 2, 2)", &[3., 99., 0., -1.]);
    assert_near(&sandbox.read_floats("w.npy", "(1, 2)"), &[-1., 3.]);
    assert_near(&magnitudes("v.npy", "(1, 2, 2)"), &[0., 1., 1., 0.]);
    factor("svd", "(1, 2)", &[3., -4.]);
    assert_near(&sandbox.read_floats("s.npy", "(1,)"), &[5.]);
    assert_near(&[magnitudes("u.npy", "(1, 1)"), magnitudes("vh.npy", "(1, 2)")].concat(), &[1., 0.6, 0.8]);
    let report = factor("svd --values-only", "(65, 65)", &[1.0; 65 * 65]);
    assert_eq!((&report["shapes"], &report["route"]), (&json!({ "s": [65] }), &json!("library")));
    assert!((sandbox.read_floats("s.npy", "(65,)")[0] - 65.0).abs() < 1e-3);
}

#[test]
fn lstsq_reports_rank_and_residual_in_the_shape_of_its_problems() {
    let sandbox = Sandbox::new();
    let columns: Vec<u8> = [1.0f32, 2.0, 3.0, 2.0, 4.0, 6.0].iter().flat_map(|x| x.to_be_bytes()).collect();
    sandbox.write("a.npy", &framed("{'descr': '>f4', 'fortran_order': True, 'shape': (3, 2), }", &columns));
    sandbox.write("b.npy", &floats("(3,)", &[5.0, 10.0, 15.0]));
    let report = sandbox.kernsmith("lstsq a.npy b.npy -o x.npy").json();
    assert!(report["rank"] == 1 && report["residual"].as_f64().unwrap() < 1e-5, "{report}");
    assert_near(&sandbox.read_floats("x.npy", "(2,)"), &[1.0, 2.0]);

    sandbox.write("batch.npy", &floats("(2, 3, 2)", &[1., 0., 0., 0.01, 0., 0., 1., 0., 0., 1., 0., 0.]));
    sandbox.write("b.npy", &floats("(2, 3)", &[1.0, 3.0, 4.0, 1.0, 3.0, 4.0]));
    let report = sandbox.kernsmith("lstsq batch.npy b.npy --tolerance 0.1 -o x.npy").json();
    assert_eq!((&report["rank"], &report["residual"]), (&json!([1, 2]), &json!([5.0, 4.0])));
    assert_near(&sandbox.read_floats("x.npy", "(2, 2)"), &[1.0, 0.0, 1.0, 3.0]);

    sandbox.write("b.npy", &npy("|u1", "(3, 1)", &[5, 10, 15]));
    let report = sandbox.kernsmith("lstsq a.npy b.npy -o x.npy").json();
    assert_eq!((&report["dtype"], &report["shape"]), (&json!("f64"), &json!([2, 1])));
}

#[test]
fn lstsq_takes_weights_and_damping_and_reports_the_condition() {
    let sandbox = Sandbox::new();
    sandbox.write("a.npy", &floats("(3, 2)", &[1.0, 0.0, 1.0, 0.0, 0.0, 1.0]));
    sandbox.write("b.npy", &floats("(3,)", &[1.0, 5.0, 2.0]));
    sandbox.write("w.npy", &floats("(2, 3)", &[3.0, 1.0, 1e6, 1.0, 0.0, 1.0]));
    let report = sandbox.kernsmith("lstsq a.npy b.npy --weights w.npy -o x.npy").json();
    assert_near(&sandbox.read_floats("x.npy", "(2, 2)"), &[2.0, 2.0, 1.0, 2.0]);
    let conditions = [0, 1].map(|item| report["condition"][item].as_f64().unwrap().round());
    assert_eq!(conditions, [500.0, 1.0]);

    let printed = sandbox.kernsmith("lstsq a.npy b.npy --damping 1 -o x.npy").succeeds();
    assert_mentions(&printed.stdout, &["rank 2 of 2", "residual 3.3166", "condition 1."]);
    assert_near(&sandbox.read_floats("x.npy", "(2,)"), &[2.0, 1.0]);
}

#[test]
fn bad_problems_are_refused_and_leave_no_file() {
    let sandbox = Sandbox::new();
    sandbox.write("two.npy", &floats("(2, 2, 1)", &[1.0; 4]));
    sandbox.write("three.npy", &floats("(3, 2, 1)", &[1.0; 6]));
    sandbox.write("negative.npy", &floats("(1, 1)", &[-1.0]));
    sandbox.write("nan.npy", &floats("(2, 1)", &[1.0, f32::NAN]));
    sandbox.write("empty.npy", &floats("(40000000, 0, 0)", &[]));
    sandbox.write("tall.npy", &floats("(40000, 1)", &[1.0; 40_000]));
    for (line, phrase) in [
        ("factor lu tall.npy", "take 6.4 GB; write it as row numbers with --pivots"),
        ("lstsq two.npy two.npy --weights nan.npy", "one for each of A's 2 rows"),
        ("lstsq two.npy two.npy --damping -1", "finite and at least 0"),
        ("factor qr empty.npy", "more than the limit of 65536"),
        ("factor qr a.npy", "a.npy must hold a matrix"),
        ("factor cholesky two.npy", "must be square"),
        ("factor cholesky negative.npy", "the matrix is not positive definite at 1"),
        ("factor qr nan.npy", "holds NaN or infinity"),
        ("lstsq two.npy a.npy", "b must have A's 2 rows"),
        ("lstsq two.npy three.npy", "batches must be alike"),
        ("lstsq two.npy two.npy --tolerance -1", "at least 0 and under 1"),
        ("lstsq nan.npy two.npy", "2 of 2 items are flagged; item 0 is not finite"),
        ("lstsq two.npy missing.npy", "cannot read missing.npy"),
    ] {
        sandbox.kernsmith(&format!("{line} -o out")).fails_saying(&[phrase]);
        assert!(!sandbox.path("out").exists());
    }
}
