//! `lstsq` on Matrix Market files.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{Expect, Sandbox, floats};

const COORDINATE: &str = "%%MatrixMarket matrix coordinate";

fn column(values: &[f64]) -> String {
    let lines: String = values.iter().map(|value| format!("{value}\n")).collect();
    format!("%%MatrixMarket matrix array real general\n{} 1\n{lines}", values.len())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(vec![], flate2::Compression::best());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

/// Holds the parts of x's elements to `expected`.
#[track_caller]
fn solves(sandbox: &Sandbox, a: &[u8], b: &str, expected: &[f64]) -> Value {
    sandbox.write("a.mtx", a);
    sandbox.write("b.mtx", b.as_bytes());
    let report = sandbox.kernsmith("lstsq a.mtx b.mtx -o x.npy").json();
    let file = sandbox.read("x.npy");
    let data = &file[file.iter().position(|&byte| byte == b'\n').unwrap() + 1..];
    let x: Vec<f64> = data.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect();
    let is_near = x.len() == expected.len() && x.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12);
    assert!(is_near, "{x:?} is not {expected:?} for {}", String::from_utf8_lossy(a));
    report
}

#[test]
fn every_field_symmetry_and_spelling_is_read() {
    let sandbox = Sandbox::new();
    let clean = format!("{COORDINATE} real general\n3 2 4\n1 1 2\n2 2 0.5\n2 2 0.25\n1 2 -1\n");
    let b = column(&[0.0, 1.5, 7.0]);
    let x = [1.0, 2.0];
    let report = solves(&sandbox, clean.as_bytes(), &b, &x);
    let found = ["rank", "residual", "shape", "sparse"].map(|key| &report[key]);
    assert_eq!(found, [&json!(2), &json!(7.0), &json!([2]), &json!(true)]);

    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let loose =
        b"\n%matrixmarket MATRIX Coordinate REAL General \n% caf\xe9\n\n%\n 3\t2  4 \n1 1 +0.2D 01 % two\n\n\
                  % more\n2.0 2 5.0d-1\n2 2 .25+000\n1 2 -1.E0\n\n\x1a";
    let texts = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r") + "\n",
        format!("\u{feff}{}", clean.trim_end()),
    ];
    for file in texts.map(String::into_bytes).into_iter().chain([utf16, loose.to_vec()]) {
        solves(&sandbox, &file, &b, &x);
    }

    let kinds: [(&str, &str, &[f64], &[f64]); 6] = [
        ("integer symmetric", "2 2 2\n1 1 1\n2 1 3", &[7.0, 3.0], &x),
        ("real symmetric", "2 2 2\n1 1 1\n1 2 3", &[7.0, 3.0], &x),
        ("pattern symmetric", "2 2 2\n1 1\n2 1", &[3.0, 1.0], &x),
        ("real skew-symmetric", "2 2 1\n2 1 3", &[-6.0, 3.0], &x),
        ("complex hermitian", "2 2 1\n2 1 0 1", &[2.0, 1.0], &[0.0, -1.0, 0.0, 2.0]),
        ("complex symmetric", "2 2 1\n2 1 0 1", &[2.0, 1.0], &[0.0, -1.0, 0.0, -2.0]),
    ];
    for (kind, body, b, x) in kinds {
        solves(&sandbox, format!("{COORDINATE} {kind}\n{body}").as_bytes(), &column(b), x);
    }
    let arrays = [
        ("general", "1\n0\n3\n1", [7.0, 2.0]),
        ("symmetric", "1\n3\n0", [7.0, 3.0]),
        ("skew-symmetric", "3", [-6.0, 3.0]),
    ];
    for (symmetry, body, b) in arrays {
        let a = format!("%%MatrixMarket matrix array real {symmetry}\n2 2\n{body}\n");
        assert_eq!(solves(&sandbox, a.as_bytes(), &column(&b), &x)["sparse"], false);
    }

    // Right-hand sides in coordinates, and in an .npy file.
    let sides = format!("{COORDINATE} integer general\n3 2 2\n1 1 2\n1 2 4\n");
    assert_eq!(solves(&sandbox, clean.as_bytes(), &sides, &[1.0, 2.0, 0.0, 0.0])["shape"], json!([2, 2]));
    sandbox.write("b.npy", &floats("(2, 3, 1)", &[0., 0., 1., 0., 0., 2.]));
    assert_eq!(sandbox.kernsmith("lstsq a.mtx b.npy -o x.npy").json()["residual"], json!([[1.0], [2.0]]));

    // A wide system gets the shortest solution, and least squares even if its rows depend on each other.
    let wide = format!("{COORDINATE} pattern general\n1 2 2\n1 1\n1 2\n");
    solves(&sandbox, wide.as_bytes(), &column(&[2.0]), &[1.0, 1.0]);
    let dependent = format!("{COORDINATE} pattern general\n2 3 2\n1 2\n2 2\n");
    assert_eq!(solves(&sandbox, dependent.as_bytes(), &column(&[1.0, 3.0]), &[0.0, 2.0, 0.0])["rank"], 1);
}

#[test]
fn independent_columns_that_are_nearly_dependent_do_not_spoil_the_fit() {
    // The first 30 columns of this band have a condition of 1e22, and all 32 together one of 3.
    let band = (1..=31)
        .flat_map(|i: usize| (0..3).map(move |k| format!("{i} {} {}\n", i.min(30) + k, [1.0, -2.5, 0.3][k])));
    let sandbox = Sandbox::new();
    let band = band.collect::<String>();
    for rows in [31, 32] {
        sandbox.write("a.mtx", format!("{COORDINATE} real general\n{rows} 32 93\n{band}").as_bytes());
        sandbox.write("b.mtx", column(&[vec![1.0; 30], vec![3.0, 0.0]].concat()[..rows]).as_bytes());
        let printed = sandbox.kernsmith("lstsq a.mtx b.mtx -o x.npy --json").succeeds();
        assert_eq!((&printed.json()["rank"], &*printed.stderr), (&json!(30), ""));
        assert!((printed.json()["residual"].as_f64().unwrap() - 2f64.sqrt()).abs() < 1e-12);
    }

    // No column shows that this one is singular to working precision.
    let chain: String = (1..60).map(|i| format!("{i} {i} 1\n{i} {} -2.7\n", i + 1)).collect();
    sandbox.write("a.mtx", format!("{COORDINATE} real general\n60 60 119\n{chain}60 60 1\n").as_bytes());
    sandbox.write("b.mtx", column(&[1.0; 60]).as_bytes());
    assert_eq!(sandbox.kernsmith("lstsq a.mtx b.mtx -o x.npy").json()["rank"], 59);
    let report = sandbox.kernsmith("lstsq a.mtx b.mtx -o x.npy --tolerance 0").json();
    assert!(report["rank"] == 60 && report["condition"].as_f64().unwrap() > 1e24, "{report}");
}

#[test]
fn a_sparse_matrix_takes_weights_and_damping_and_gives_its_shortest_solution() {
    let sandbox = Sandbox::new();
    sandbox.write("a.mtx", format!("{COORDINATE} pattern general\n2 2 4\n1 1\n1 2\n2 1\n2 2\n").as_bytes());
    sandbox.write("b.mtx", column(&[2.0, 6.0]).as_bytes());
    sandbox.write("w.mtx", column(&[3.0, 1.0]).as_bytes());
    let cases = [("--shortest", 2.0), ("--shortest --weights w.mtx", 1.5), ("--damping 2", 1.0)];
    for (options, each) in cases {
        sandbox.kernsmith(&format!("lstsq a.mtx b.mtx -o x.npy --dtype f32 {options}")).json();
        let x = sandbox.read_floats("x.npy", "(2,)");
        assert!(x.iter().all(|x| (x - each).abs() < 1e-5), "{options}: {x:?}");
    }
}

#[test]
fn a_malformed_file_gets_its_line_and_absurd_sizes_get_no_memory() {
    let sandbox = Sandbox::new();
    sandbox.write("b.mtx", column(&[1.0, 1.0]).as_bytes());
    let refused = |file: &[u8], phrases: &[&str]| {
        sandbox.write("a.mtx", file);
        sandbox.kernsmith("lstsq a.mtx b.mtx -o x.npy").fails_saying(phrases);
        assert!(!sandbox.path("x.npy").exists());
    };
    let cases = [
        ("quaternion general", "line 1", "the field"),
        ("real", "line 1", "banner"),
        ("real general\n% only this", "line 1", "no line of sizes"),
        ("real general\n%\n2 2", "line 3", "rows, columns and entries"),
        ("real general\n2 -2 1", "line 2", "\"-2\""),
        ("real symmetric\n2 3 0", "line 2", "no symmetry"),
        ("real general\n2 2 1\n\n0 1 1", "line 4", "row 0 is not from 1 to 2"),
        ("real general\n2 2 1\n1 3 1", "line 3", "column 3"),
        ("real general\n2 2 1\n1 1", "line 3", "is 3, and this line has 2"),
        ("real general\n2 2 1\n1 1 1 1", "line 3", "this line has 4"),
        ("real general\n2 2 1\n1 1 1,5", "line 3", "decimal point"),
        ("real general\n2 2 1\n1 1 1-5", "line 3", "not a number"),
        ("real general\n2 2 2\n1 1 1", "line 3", "after 1 of the 2 entries"),
        ("real general\n2 2 1\n1 1 1\n2 2 1", "line 4", "more than"),
        ("real symmetric\n2 2 2\n2 1 1\n1 2 1", "line 4", "one triangle"),
        ("real skew-symmetric\n2 2 1\n1 1 1", "line 3", "diagonal"),
        ("real general\n2 2 999999999999", "line 2", "the whole file has"),
        ("real general\n2 4000000000 1\n1 1 1", "line 2", "empty rows or columns"),
        ("real general\n2 99999999999999999999999 1", "line 2", "not a size"),
    ];
    for (rest, line, cause) in cases {
        refused(format!("{COORDINATE} {rest}\n").as_bytes(), &["a.mtx", line, cause]);
    }
    refused(
        b"%%MatrixMarket matrix array real general\n4294967296 4294967296\n1\n",
        &["line 2", "whole file"],
    );
    refused(b"2 2 1\n1 1 1\n", &["line 1", "banner"]);
    refused(b"\x1f\x8b\x08", &["gzip", "damaged"]);
    refused(b"BZh9", &["compressed"]);
    refused(&gzip(&[b' '; 1 << 20]).repeat(200), &["unpacks to more than the limit"]);
    refused(b"", &["empty"]);
    refused(format!("{COORDINATE} real general\n2 1 1\n1 1 nan").as_bytes(), &["not finite"]);

    sandbox.write("b.mtx", format!("{COORDINATE} real general\n1000000 16 0\n").as_bytes());
    refused(format!("{COORDINATE} real general\n2 2 0").as_bytes(), &["b must have A's 2 rows"]);
    sandbox.write("b.mtx", format!("{COORDINATE} real general\n100000 100000 0\n").as_bytes());
    refused(format!("{COORDINATE} real general\n100000 2 0").as_bytes(), &["b.mtx", "must be dense"]);
}

#[test]
fn gzip_is_unpacked_and_a_dtype_sets_the_precision() {
    let sandbox = Sandbox::new();
    sandbox.write("dense.mtx.gz", &gzip(column(&[2.0, 0.0]).as_bytes()));
    sandbox.write("sparse.mtx.gz", &gzip(format!("{COORDINATE} real general\n2 1 1\n1 1 2\n").as_bytes()));
    sandbox.write("b.mtx.gz", &gzip(column(&[3.0, 4.0]).as_bytes()));
    for a in ["dense.mtx.gz", "sparse.mtx.gz"] {
        let report = sandbox.kernsmith(&format!("lstsq {a} b.mtx.gz --dtype f32 -o x.npy")).json();
        assert_eq!((&report["dtype"], &report["residual"]), (&json!("f32"), &json!(4.0)));
        assert_eq!(sandbox.read_floats("x.npy", "(1,)"), [1.5]);
        assert_eq!(
            sandbox.kernsmith(&format!("factor qr {a} --dtype f32 -o out.npz")).json()["dtype"],
            "f32"
        );
    }
}
