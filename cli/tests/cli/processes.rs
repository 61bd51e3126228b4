//! Many processes on one cold kernel, and processes that die on the way.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use crate::support::{Expect, PROGRAM, Printed, Sandbox, assert_mentions, floats};

const SIGKILL: i32 = 9;
const SIGXFSZ: i32 = 25;

fn square(output: &str) -> String {
    format!("run a*a a=a.npy --json -o {output}.npy")
}

fn start_others(sandbox: &Sandbox, count: usize) -> Vec<Child> {
    (0..count).map(|number| sandbox.kernsmith(&square(&number.to_string())).spawn().unwrap()).collect()
}

#[track_caller]
fn assert_all_succeed_with_one_compile(sandbox: &Sandbox, others: Vec<Child>) {
    let compiles = others.into_iter().enumerate().map(|(number, other)| {
        let report = Printed::by(other).json();
        assert_eq!(sandbox.read(&format!("{number}.npy")), floats("(3,)", &[1.0, 4.0, 9.0]));
        report["compiles"].as_u64().unwrap()
    });
    assert_eq!(compiles.sum::<u64>(), 1);
    assert_eq!((sandbox.cached(".kernel").len(), sandbox.cached(".lock").len()), (1, 0));
}

/// Starts a process, and returns once it holds the kernel's lock. Its compiler waits for as long as `gate` exists.
fn start_held_at_gate(sandbox: &Sandbox, mut command: Command) -> Child {
    let gate = sandbox.path("gate");
    let hold = format!("touch '{0}'; while [ -e '{0}' ]; do sleep 0.02; done", gate.display());
    let compiler =
        sandbox.script("held-c++", &format!("[ \"$1\" = --version ] || {{ {hold}; }}\nexec c++ \"$@\""));
    let mut child = command.env("CXX", compiler).env("TMPDIR", sandbox.path("")).spawn().unwrap();
    while !gate.exists() {
        assert_eq!(child.try_wait().unwrap(), None, "it ended before it compiled");
        std::thread::sleep(Duration::from_millis(5));
    }
    child
}

/// A run that may write any file but a whole cache entry, as the system limits the size of its files.
fn unable_to_write_an_entry(sandbox: &Sandbox, signals: &str) -> Command {
    let measured = Sandbox::new();
    measured.kernsmith(&square("y")).succeeds();
    let blocks = fs::metadata(&measured.cached(".kernel")[0]).unwrap().len() / 512 - 2;
    let script =
        sandbox.script("limited", &format!("{signals}\nulimit -c 0; ulimit -f {blocks}; exec \"$@\""));
    let mut command = sandbox.command(Path::new("sh"), "");
    command.arg(script).arg(PROGRAM).args(square("y").split(' '));
    command
}

#[test]
fn sixteen_processes_compile_a_cold_kernel_once() {
    let sandbox = Sandbox::new();
    assert_all_succeed_with_one_compile(&sandbox, start_others(&sandbox, 16));
}

#[test]
fn one_killed_while_compiling_blocks_no_other() {
    let sandbox = Sandbox::new();
    let mut victim = start_held_at_gate(&sandbox, sandbox.kernsmith(&square("y")));
    let others = start_others(&sandbox, 15);
    victim.kill().unwrap();
    assert_eq!(victim.wait().unwrap().signal(), Some(SIGKILL));
    assert_all_succeed_with_one_compile(&sandbox, others);
}

#[test]
fn one_killed_while_writing_harms_no_other() {
    let sandbox = Sandbox::new();
    let mut victim = start_held_at_gate(&sandbox, unable_to_write_an_entry(&sandbox, ""));
    let others = start_others(&sandbox, 15);
    fs::remove_file(sandbox.path("gate")).unwrap();
    assert_eq!(victim.wait().unwrap().signal(), Some(SIGXFSZ));
    assert_all_succeed_with_one_compile(&sandbox, others);

    assert_eq!(sandbox.cached(".part").len(), 1, "it was to die halfway through the entry");
    sandbox.kernsmith("cache clear").succeeds();
    assert_eq!(sandbox.cached("").len(), 0);
}

#[test]
fn a_cache_with_no_room_costs_one_warning() {
    let sandbox = Sandbox::new();
    let printed = unable_to_write_an_entry(&sandbox, "trap '' XFSZ").succeeds();
    assert_eq!(sandbox.read("y.npy"), floats("(3,)", &[1.0, 4.0, 9.0]));
    assert_eq!(printed.stderr.lines().count(), 1);
    assert_mentions(&printed.stderr, &["will not be kept on disk"]);
    assert_eq!(sandbox.cached("").len(), 0);
}
