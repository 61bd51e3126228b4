//! Reading and writing `.npy` files. The fixtures were written by NumPy.

use crate::support::{Expect, Sandbox, floats, framed, npy};

const COPY: &str = "run x x=x.npy -o y.npy";
const PLAIN: &[u8] = include_bytes!("fixtures/plain.npy");

fn copied(sandbox: &Sandbox, file: &[u8]) -> Vec<u8> {
    sandbox.write("x.npy", file);
    sandbox.kernsmith(COPY).succeeds();
    sandbox.read("y.npy")
}

#[track_caller]
fn assert_refused(file: &[u8], phrase: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("x.npy", file);
    sandbox.kernsmith(COPY).fails_saying(&["x.npy", phrase]);
    assert_eq!(sandbox.names_in("."), ["a.npy", "x.npy"]);
}

#[test]
fn every_version_and_order_gives_numpys_own_plain_file() {
    let sandbox = Sandbox::new();
    let files: [&[u8]; 4] = [
        PLAIN,
        include_bytes!("fixtures/fortran-big-endian-v1.npy"),
        include_bytes!("fixtures/fortran-big-endian-v2.npy"),
        include_bytes!("fixtures/fortran-big-endian-v3.npy"),
    ];
    for file in files {
        assert_eq!(copied(&sandbox, file), PLAIN);
    }
}

#[test]
fn every_dtype_is_read_in_either_byte_order() {
    let sandbox = Sandbox::new();
    for code in ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"] {
        let size: u8 = code[1..].parse().unwrap();
        let little: Vec<u8> = (1..=2 * size).collect();
        let part = usize::from(if code.starts_with('c') { size / 2 } else { size });
        let big: Vec<u8> = little.chunks(part).flat_map(|part| part.iter().rev().copied()).collect();
        let expected = npy(&format!("<{code}"), "(2,)", &little);
        assert_eq!(copied(&sandbox, &expected), expected, "{code}");
        assert_eq!(copied(&sandbox, &npy(&format!(">{code}"), "(2,)", &big)), expected, "{code}");
    }
    assert_eq!(copied(&sandbox, &npy("|b1", "(3,)", &[0, 1, 128])), npy("<b1", "(3,)", &[0, 1, 1]));
}

#[test]
fn ranks_0_to_8_and_empty_arrays_keep_their_shape() {
    let sandbox = Sandbox::new();
    for file in
        [floats("()", &[7.0]), floats("(3, 0, 2)", &[]), floats("(1, 1, 1, 2, 1, 1, 1, 1)", &[1.0, 2.0])]
    {
        assert_eq!(copied(&sandbox, &file), file);
    }
}

#[test]
fn arrays_of_higher_rank_broadcast_in_either_order() {
    let sandbox = Sandbox::new();
    let fortran = |shape: &str, values: &[u8]| {
        framed(&format!("{{'descr': '|u1', 'fortran_order': True, 'shape': {shape}, }}"), values)
    };
    sandbox.write("a.npy", &fortran("(2, 1, 1, 1, 1, 1, 1, 1, 1, 3)", &[1, 4, 2, 5, 3, 6]));
    sandbox.write("b.npy", &fortran("(2, 3)", &[10, 40, 20, 50, 30, 60]));
    sandbox.kernsmith("run a+b a=a.npy b=b.npy -o y.npy").succeeds();
    let sums = [11, 22, 33, 41, 52, 63, 14, 25, 36, 44, 55, 66];
    assert_eq!(sandbox.read("y.npy"), npy("<u1", "(2, 1, 1, 1, 1, 1, 1, 1, 2, 3)", &sums));

    sandbox.write("a.npy", &fortran("(2, 1, 2, 1, 2, 1, 2, 1, 2)", &[0; 32]));
    sandbox.kernsmith("run a+b a=a.npy b=b.npy -o y.npy").fails_saying(&["do not broadcast"]);
    sandbox.write("b.npy", &fortran("(2, 1, 2, 1, 2, 1, 2, 1)", &[0; 16]));
    sandbox.kernsmith("run a+b a=a.npy b=b.npy -o y.npy").fails_saying(&["9 different runs of axes"]);
}

#[test]
fn headers_of_other_writers_are_read() {
    let sandbox = Sandbox::new();
    for header in [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (1L, 1L), }",
        r#"{"shape":(1,1),"fortran_order":True,"descr":"<f4"}"#,
    ] {
        assert_eq!(copied(&sandbox, &framed(header, &2f32.to_le_bytes())), floats("(1, 1)", &[2.0]));
    }
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() {
    for length in [0, 3, 7, 9, 40, 127, 128, PLAIN.len() - 1] {
        assert_refused(&PLAIN[..length], "truncated");
    }
}

#[test]
fn absurd_sizes_are_refused() {
    assert_refused(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "truncated");
    assert_refused(&floats("(1000000, 1000000)", &[1.0]), "needs 4000000000000 bytes");
    assert_refused(&floats("(4294967296, 4294967296)", &[]), "4294967296");
    assert_refused(&floats("(-1,)", &[]), "damaged");
    assert_refused(&floats(&format!("{}{}", "(".repeat(4000), ")".repeat(4000)), &[]), "damaged");
    assert_refused(&floats(&format!("({}1,)", "-".repeat(9001)), &[]), "damaged");
}

#[test]
fn other_contents_are_named() {
    assert_refused(include_bytes!("fixtures/archive.npz"), ".npz archive");
    assert_refused(include_bytes!("fixtures/objects.npy"), "Python objects");
    assert_refused(include_bytes!("fixtures/structured.npy"), "structured dtype");
    assert_refused(&npy("<V2", "(1,)", &[0, 0]), "bfloat16");
    assert_refused(&npy("<U1", "(1,)", &[0; 4]), "`<U1`");
    assert_refused(b"\x93NUMPY\x04\x00\0\0\0\0", "version 4.0");
    assert_refused(b"\x02\0\0\0\0\0\0\0{}", "it is safetensors");
    assert_refused(b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull");
    assert_refused(b"1,2,3\n", "not an .npy file");
}
