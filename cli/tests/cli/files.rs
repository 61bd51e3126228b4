//! No command replaces its own input, and none leaves a file behind when it is killed.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use crate::support::{Expect, PROGRAM, Sandbox, floats, npy};

#[test]
fn an_input_is_never_replaced_by_any_of_its_names() {
    let sandbox = Sandbox::new();
    sandbox.write("w.npy", &floats("(2, 2)", &[2.0, 1.0, 1.0, 2.0]));
    sandbox.write("b.npy", &floats("(2,)", &[1.0, 1.0]));
    sandbox.write("h.npy", &npy("<f2", "(2, 2)", &[0; 8]));
    sandbox.kernsmith("quantize w.npy --format fp8 -o q.safetensors --record r.json").succeeds();
    sandbox.kernsmith("bundle r.json --arch host -o k.bundle").succeeds();
    symlink("w.npy", sandbox.path("soft")).unwrap();
    symlink(".", sandbox.path("here")).unwrap();
    fs::hard_link(sandbox.path("w.npy"), sandbox.path("hard")).unwrap();
    let contents = || {
        let files = sandbox.names_in(".").into_iter().filter(|name| sandbox.path(name).is_file());
        files.map(|name| (sandbox.read(&name), name)).collect::<Vec<_>>()
    };

    let before = contents();
    for line in [
        "quantize w.npy --format nvfp4 -o w.npy",
        "quantize w.npy --format nvfp4 -o here/./w.npy",
        "quantize w.npy --format nvfp4 -o soft",
        "quantize soft --format nvfp4 -o w.npy",
        "quantize w.npy --format nvfp4 -o hard",
        "quantize w.npy --format nvfp4 -o new --record w.npy",
        "dequantize q.safetensors -o q.safetensors",
        "gemm h.npy q.safetensors -o q.safetensors",
        "gemm h.npy q.safetensors -o h.npy",
        "gemm h.npy h.npy --bias b.npy -o b.npy",
        "factor qr w.npy -o w.npy",
        "lstsq w.npy b.npy -o w.npy",
        "lstsq w.npy b.npy -o new --record b.npy",
        "run a a=a.npy -o new --record a.npy",
        "run a a=a.npy --bundle k.bundle -o k.bundle",
        "run a a=a.npy --bundle k.bundle -o new --record k.bundle",
        "bundle r.json --arch host -o r.json",
    ] {
        sandbox.kernsmith(line).fails_saying(&["would replace the input"]);
        assert!(contents() == before, "{line}");
    }
    symlink("w.npy/", sandbox.path("slashed")).unwrap();
    for line in [
        "quantize w.npy --format nvfp4 -o w.npy/",
        "quantize w.npy --format nvfp4 -o w.npy/.",
        "quantize w.npy --format nvfp4 -o soft/",
        "quantize w.npy --format nvfp4 -o slashed",
        "quantize w.npy --format nvfp4 -o new/",
        "run a a=a.npy -o new --record a.npy/",
        "bundle r.json --arch host -o r.json/",
    ] {
        sandbox.kernsmith(line).fails_saying(&["names a folder"]);
        assert!(contents() == before, "{line}");
    }
    sandbox.kernsmith("bundle k.bundle --arch host -o k.bundle").succeeds();
}

#[test]
fn a_link_to_a_file_that_is_yet_to_be_written_stays_a_link() {
    let sandbox = Sandbox::new();
    symlink("new.npy", sandbox.path("link.npy")).unwrap();
    sandbox.kernsmith("run a,-a a=a.npy -o link.npy -o new.npy").fails_saying(&["written twice"]);
    sandbox.kernsmith("run a a=a.npy -o link.npy").succeeds();
    assert_eq!(sandbox.read("new.npy"), sandbox.read("a.npy"));
}

#[test]
fn a_process_that_is_killed_while_it_writes_leaves_nothing() {
    /// More than a pipe holds.
    const LENGTH: usize = 1 << 20;
    let sandbox = Sandbox::new();
    sandbox.write("a.npy", &npy("|u1", &format!("({LENGTH},)"), &vec![1; LENGTH]));
    sandbox.write("out/old.npy", b"old");
    sandbox.command(Path::new("mkfifo"), "pipe").succeeds();
    let line = "run a,a,a a=a.npy -o out/old.npy -o out/new.npy -o pipe";
    for (name, number) in [("INT", 2), ("TERM", 15), ("KILL", 9)] {
        // A shell may have started the tests with SIGINT ignored.
        let mut writer = sandbox
            .command(Path::new("env"), "--default-signal=INT")
            .arg(PROGRAM)
            .args(line.split(' '))
            .spawn()
            .unwrap();
        // When it opens the pipe, the first two outputs are written but not yet published.
        let _unread = File::open(sandbox.path("pipe")).unwrap();
        let kill = format!("kill -s {name} {}", writer.id());
        sandbox.command(Path::new("sh"), "-c").arg(kill).succeeds();
        assert_eq!(writer.wait().unwrap().signal(), Some(number));
        assert_eq!(sandbox.names_in("out"), ["old.npy"]);
        assert_eq!(sandbox.read("out/old.npy"), b"old");
    }
}

#[test]
fn setup_sweeps_what_a_killed_one_left() {
    let sandbox = Sandbox::new();
    let wheels = "data/kernsmith";
    sandbox.write(&format!("{wheels}/nvrtc-13/nvidia/file"), b"whole");
    sandbox.write(&format!("{wheels}/nvrtc-13/wheel.dist-info/RECORD"), b"nvidia/file,,5");
    symlink("nvrtc-13", sandbox.path(wheels).join("nvrtc-12")).unwrap();
    sandbox.write(&format!("{wheels}/.staging-killed/new/half"), b"half");
    let setup = || sandbox.kernsmith("setup").env("XDG_DATA_HOME", sandbox.path("data")).succeeds();

    let running = File::create(sandbox.path(wheels).join("setup.lock")).unwrap();
    running.lock().unwrap();
    setup();
    assert!(sandbox.path(wheels).join(".staging-killed").exists(), "it may be a running setup's");
    running.unlock().unwrap();
    setup();
    assert_eq!(sandbox.names_in(wheels), ["nvrtc-12", "nvrtc-13", "setup.lock"]);
}
