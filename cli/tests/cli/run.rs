use std::os::unix::fs::{MetadataExt, symlink};

use serde_json::json;

use crate::support::{Expect, Sandbox, floats, npy, set_mode};

#[test]
fn an_expression_broadcasts_and_reports_its_kernel() {
    let sandbox = Sandbox::new();
    sandbox.write("b.npy", &npy("|i1", "(2, 1)", &[1, 10]));
    let report = sandbox.kernsmith("run -a*b b=b.npy a=a.npy -o y.npy").json();
    assert_eq!(sandbox.read("y.npy"), floats("(2, 3)", &[-1.0, -2.0, -3.0, -10.0, -20.0, -30.0]));
    assert_eq!((&report["device"], &report["compiles"]), (&json!("host"), &json!(1)));
    assert!(report["sku"].as_str().unwrap().starts_with("elementwise:-a*b:f32,i8>f32:"), "{report}");
}

#[test]
fn plain_numbers_do_not_widen_the_result() {
    let sandbox = Sandbox::new();
    sandbox.kernsmith("run abs(abs)**2*e+1e1 abs=-2 e=a.npy -o y.npy").succeeds();
    assert_eq!(sandbox.read("y.npy"), floats("(3,)", &[14.0, 18.0, 22.0]));
}

#[test]
fn a_value_is_a_number_in_any_spelling_of_an_expression_and_else_a_file() {
    let sandbox = Sandbox::new();
    for name in ["1/2", "2024-01-02", "a", "exp"] {
        sandbox.write(name, &floats("()", &[9.0]));
    }
    let numbers =
        [("-inf", f32::NEG_INFINITY), ("0xff", 255.0), ("1_000", 1e3), ("+5e-1", 0.5), ("True", 1.0)];
    for (value, number) in
        numbers.into_iter().chain(["1/2", "2024-01-02", "a", "exp"].map(|file| (file, 9.0)))
    {
        sandbox.kernsmith(&format!("run where(a>1,a,s) a=a.npy s={value} -o y.npy")).succeeds();
        assert_eq!(sandbox.read("y.npy"), floats("(3,)", &[number, 2.0, 3.0]), "{value}");
    }
}

#[test]
fn a_variable_may_have_a_functions_name() {
    let sandbox = Sandbox::new();
    sandbox.kernsmith("run real real=a.npy -o y.npy").succeeds();
    assert_eq!(sandbox.read("y.npy"), sandbox.read("a.npy"));
}

#[test]
fn a_catalog_op_goes_by_its_name() {
    let sandbox = Sandbox::new();
    sandbox.kernsmith("run sub b=a.npy a=0.5 -o y.npy").succeeds();
    assert_eq!(sandbox.read("y.npy"), floats("(3,)", &[-0.5, -1.5, -2.5]));
}

#[test]
fn each_result_goes_to_its_own_file_which_may_be_an_input() {
    let sandbox = Sandbox::new();
    sandbox.kernsmith("run a+a,a>1 a=a.npy -o a.npy -o z.npy").succeeds();
    assert_eq!(sandbox.read("a.npy"), floats("(3,)", &[2.0, 4.0, 6.0]));
    assert_eq!(sandbox.read("z.npy"), npy("<b1", "(3,)", &[0, 1, 1]));
}

#[test]
fn a_replaced_file_keeps_its_links_and_permissions() {
    let sandbox = Sandbox::new();
    let files = [("real.npy", "link.npy"), ("real.json", "link.json")];
    for (real, link) in files {
        sandbox.write(real, b"old");
        set_mode(&sandbox.path(real), 0o600);
        symlink(real, sandbox.path(link)).unwrap();
    }
    sandbox.kernsmith("run a a=a.npy -o link.npy --record link.json").succeeds();
    assert_eq!(sandbox.read("real.npy"), sandbox.read("a.npy"));
    assert!(sandbox.read("real.json").starts_with(b"{"));
    for (real, _) in files {
        assert_eq!(sandbox.path(real).metadata().unwrap().mode() & 0o777, 0o600, "{real}");
    }
}

#[test]
fn two_names_of_one_output_are_refused() {
    let sandbox = Sandbox::new();
    symlink("a.npy", sandbox.path("link.npy")).unwrap();
    symlink(".", sandbox.path("here")).unwrap();
    for outputs in ["-o a.npy -o link.npy", "-o new.npy -o here/new.npy"] {
        sandbox.kernsmith(&format!("run a,-a a=a.npy {outputs}")).fails_saying(&["written twice"]);
    }
}

#[test]
fn a_failure_names_its_cause_and_writes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("b.npy", &floats("(2,)", &[1.0, 2.0]));
    sandbox.write("y.npy", b"old");
    for (arguments, phrase) in [
        ("a+b a=a.npy b=b.npy", "broadcast"),
        ("a+b a=a.npy", "`b` has no value"),
        ("a a=a.npy c=b.npy", "`c` is not among"),
        ("a a=a.npy a=b.npy", "`a` is given twice"),
        ("a a=2", "must be an .npy file"),
        ("a a=absent.npy", "absent.npy"),
        ("frob(a) a=a.npy", "unknown function `frob`"),
        ("a+ a=a.npy", "column"),
        ("bf16(a) a=a.npy", "cannot hold bf16"),
        ("a,a a=a.npy", "needs 2 -o"),
        ("a,a a=a.npy -o ./y.npy", "written twice"),
        ("a,a a=a.npy -o absent/z.npy", "absent/z.npy"),
        ("a a=a.npy --record absent/r.json", "absent/r.json"),
    ] {
        sandbox.kernsmith(&format!("run --json -o y.npy {arguments}")).fails_saying(&[phrase]);
        assert_eq!(sandbox.read("y.npy"), b"old", "{arguments}");
    }
    assert_eq!(sandbox.names_in("."), ["a.npy", "b.npy", "cache", "y.npy"]);
}

#[test]
fn functions_along_axes_give_each_result_its_own_shape() {
    let sandbox = Sandbox::new();
    sandbox.write("x.npy", &floats("(2, 2)", &[1.0, 2.0, 3.0, 4.0]));
    sandbox.kernsmith("run sum(x,axis=0)*axis,cumsum(x) x=x.npy axis=10 -o y.npy -o z.npy").succeeds();
    assert_eq!(sandbox.read("y.npy"), floats("(2,)", &[40.0, 60.0]));
    assert_eq!(sandbox.read("z.npy"), floats("(4,)", &[1.0, 3.0, 6.0, 10.0]));

    sandbox.write("x.npy", &floats("(1, 1, 1, 1, 1, 1, 1, 1, 2)", &[1.0, 2.0]));
    sandbox.kernsmith("run sum(x,axis=0) x=x.npy -o y.npy").fails_saying(&["at most 8 axes"]);
}
