//! The disk cache, from one process to the next.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::{CACHE, Expect, Sandbox, assert_mentions, floats, nvrtc, set_mode};

const SQUARE: &str = "run a*a a=a.npy -o y.npy --json";
const NOBODY: u32 = 65534;

/// Runs [`SQUARE`], checks its result, and counts its compiles and its warnings.
#[track_caller]
fn compiles_and_warnings(sandbox: &Sandbox, command: &mut Command) -> (u64, usize) {
    let printed = command.succeeds();
    assert_eq!(sandbox.read("y.npy"), floats("(3,)", &[1.0, 4.0, 9.0]));
    fs::remove_file(sandbox.path("y.npy")).unwrap();
    (printed.json()["compiles"].as_u64().unwrap(), printed.stderr.matches("WARN").count())
}

fn warmed() -> Sandbox {
    let sandbox = Sandbox::new();
    assert_eq!(compiles_and_warnings(&sandbox, &mut sandbox.kernsmith(SQUARE)), (1, 0));
    sandbox
}

#[test]
fn a_second_process_from_a_moved_install_compiles_nothing() {
    let sandbox = warmed();
    fs::rename(sandbox.path("cache"), sandbox.path("elsewhere")).unwrap();
    let mut moved = sandbox.command(&sandbox.install(), SQUARE);
    assert_eq!(compiles_and_warnings(&sandbox, moved.env("KERNSMITH_CACHE_DIR", "elsewhere")), (0, 0));
}

#[test]
fn another_host_compiler_is_a_miss() {
    let sandbox = warmed();
    let newer = sandbox.script("c++", r#"if [ "$1" = --version ]; then echo 99; else exec c++ "$@"; fi"#);
    assert_eq!(compiles_and_warnings(&sandbox, sandbox.kernsmith(SQUARE).env("CXX", newer)), (1, 0));
}

#[test]
fn nvrtc_is_told_by_its_file_and_a_warm_start_never_loads_it() {
    let sandbox = Sandbox::new();
    let copy = sandbox.path("libnvrtc.so.copy");
    fs::copy(nvrtc(), &copy).unwrap();
    for file in fs::read_dir(nvrtc().parent().unwrap()).unwrap().map(Result::unwrap) {
        if file.file_name().to_string_lossy().starts_with("libnvrtc-builtins") {
            symlink(file.path(), sandbox.path("").join(file.file_name())).unwrap();
        }
    }
    let compiles_and_loads = |library| {
        let mut build =
            sandbox.kernsmith("bundle --catalog --op neg --dtype f32 --arch sm_90 -o k.bundle --json");
        let printed = build.env("KERNSMITH_NVRTC", library).env("LD_DEBUG", "files").succeeds();
        (printed.json()["compiles"] != 0, printed.stderr.contains("libnvrtc"))
    };
    assert_eq!(compiles_and_loads(nvrtc()), (true, true));
    assert_eq!(compiles_and_loads(nvrtc()), (false, false));
    assert_eq!(compiles_and_loads(&copy), (false, false));
    fs::File::options().append(true).open(&copy).unwrap().write_all(b"another build").unwrap();
    assert_eq!(compiles_and_loads(&copy), (true, true));
}

#[test]
fn a_damaged_entry_is_noticed_and_rebuilt() {
    let sandbox = warmed();
    let entry = sandbox.cached(".kernel").remove(0);
    let whole = fs::read(&entry).unwrap();
    let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
    for damaged in
        [vec![], whole[..whole.len() / 2].to_vec(), flipped(8), flipped(50), flipped(whole.len() - 1)]
    {
        fs::write(&entry, damaged).unwrap();
        assert_eq!(compiles_and_warnings(&sandbox, &mut sandbox.kernsmith(SQUARE)), (1, 0));
        assert_eq!(compiles_and_warnings(&sandbox, &mut sandbox.kernsmith(SQUARE)), (0, 0));
    }
}

#[test]
fn a_read_only_cache_is_used_as_it_is_with_one_warning_for_new_kernels() {
    let sandbox = warmed();
    let program = sandbox.install();
    let entries = sandbox.names_in(CACHE);
    set_mode(&sandbox.cached(".kernel")[0], 0o444);
    for (path, mode) in [(CACHE, 0o555), ("cache", 0o755), ("a.npy", 0o644), ("moved", 0o755), ("", 0o777)] {
        set_mode(&sandbox.path(path), mode);
    }
    let restricted = |line| {
        let mut command = sandbox.command(&program, line);
        // No mode stops root.
        if fs::metadata(&program).unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY).env("TMPDIR", sandbox.path(""));
        }
        command
    };
    assert_eq!(compiles_and_warnings(&sandbox, &mut restricted(SQUARE)), (0, 0));
    let printed = restricted("bundle --catalog --op neg,abs --dtype f32 --arch host -o k.bundle").succeeds();
    assert_eq!(printed.stderr.lines().count(), 1, "{}", printed.stderr);
    assert_mentions(&printed.stderr, &["will not be kept", "Permission denied"]);
    assert_eq!(sandbox.names_in(CACHE), entries);
    set_mode(&sandbox.path(CACHE), 0o700);
}

#[test]
fn with_no_home_or_no_folder_it_runs_with_one_warning() {
    let sandbox = Sandbox::new();
    let homeless = |line| {
        let mut command = sandbox.kernsmith(line);
        command.env_remove("KERNSMITH_CACHE_DIR").env_remove("XDG_CACHE_HOME").env_remove("HOME");
        command
    };
    assert_eq!(compiles_and_warnings(&sandbox, &mut homeless(SQUARE)), (1, 1));
    assert_eq!(compiles_and_warnings(&sandbox, homeless(SQUARE).env("KERNSMITH_CACHE_DIR", "a.npy")), (1, 1));
    assert_eq!(sandbox.names_in("."), ["a.npy"]);
    homeless("cache stats").fails_saying(&["KERNSMITH_CACHE_DIR"]);
}

#[test]
fn the_cache_is_private_and_one_that_others_can_write_is_not_trusted() {
    let sandbox = warmed();
    for path in [sandbox.path(CACHE), sandbox.cached(".kernel").remove(0)] {
        assert_eq!(fs::metadata(path).unwrap().mode() & 0o077, 0);
    }
    set_mode(&sandbox.path(CACHE), 0o777);
    assert_eq!(compiles_and_warnings(&sandbox, &mut sandbox.kernsmith(SQUARE)), (1, 1));
}

#[test]
fn verify_and_clear_delete_only_the_caches_own_files() {
    let sandbox = warmed();
    fs::write(&sandbox.cached(".kernel")[0], "damaged").unwrap();
    sandbox.kernsmith("run a+a a=a.npy -o y.npy").succeeds();
    let foreign = [format!("{}.txt", "0".repeat(64)), "mine.kernel".to_owned(), "notes.lock".to_owned()];
    foreign.iter().for_each(|name| sandbox.write(&format!("{CACHE}/{name}"), b"mine"));

    assert_eq!(sandbox.kernsmith("cache stats").json()["entries"], 2);
    let verified = sandbox.kernsmith("cache verify").json();
    assert!(verified["damaged"] == 1 && verified["entries"] == 1, "{verified}");
    let cleared = sandbox.kernsmith("cache clear").json();
    assert!(cleared["cleared"] == 1 && cleared["bytes"] == 0, "{cleared}");
    assert_eq!(sandbox.names_in(CACHE), foreign);
}

#[test]
fn events_say_where_each_kernel_came_from() {
    let sandbox = Sandbox::new();
    let events = |more: &str| sandbox.kernsmith(&format!("{SQUARE} --verbose {more}")).succeeds().stderr;
    assert_mentions(&events("--record r.json"), &["compiled", "sku=elementwise:a*a:", "time="]);
    assert_mentions(&events(""), &["found in the disk cache", "sku=elementwise:a*a:"]);
    sandbox.kernsmith("bundle r.json --arch host -o k.bundle").succeeds();
    assert_mentions(&events("--bundle k.bundle"), &["found in a bundle"]);
}
