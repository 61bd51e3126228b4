//! The queue's conduct, with tasks that can be held and that panic.

use std::sync::mpsc;
use std::task::Waker;

use super::*;
use crate::DType;
use crate::solver::route::{Kind, Problem};
use crate::solver::{Request, Route};

fn request<A>(worker: &Worker, task: impl FnOnce() -> Result<A> + Send + 'static) -> Request<A> {
    worker.request(Problem::new(Kind::Lu, DType::F32, &[1, 1], None), |_, _| task())
}

fn start<A: Send + 'static>(mut request: Request<A>) -> Request<A> {
    assert!(Pin::new(&mut request).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    request
}

/// Keeps the worker inside a request until the sender is dropped.
fn occupy(worker: &Worker) -> (Request<()>, mpsc::Sender<()>) {
    let (release, released) = mpsc::channel();
    let (begin, begun) = mpsc::channel();
    let busy = start(request(worker, move || {
        begin.send(()).unwrap();
        _ = released.recv();
        Ok(())
    }));
    begun.recv().unwrap();
    (busy, release)
}

#[test]
fn a_panic_fails_only_its_own_request() {
    let worker = Worker::start(&Device::host(), 1).unwrap();
    let error = request::<()>(&worker, || panic!("planted")).wait().unwrap_err();
    assert!(matches!(&error, Error::Library { message, .. } if message == "planted"), "{error}");
    assert_eq!(request(&worker, || Ok(7)).wait().unwrap(), 7);
}

#[test]
fn closing_finishes_what_is_queued_and_fails_what_had_no_room() {
    let worker = Worker::start(&Device::host(), 2).unwrap();
    let (busy, release) = occupy(&worker);
    let [first, second, third] = [1, 2, 3].map(|number| start(request(&worker, move || Ok(number))));
    assert_eq!(worker.channels.get().unwrap().queue.len(), 2);
    let closed = worker.close();
    drop(release);
    closed.wait();
    assert_eq!((busy.wait().unwrap(), first.wait().unwrap(), second.wait().unwrap()), ((), 1, 2));
    assert!(matches!(third.wait(), Err(Error::Closed)));
}

#[test]
fn a_request_that_is_left_unpolled_holds_up_no_other() {
    let worker = Worker::start(&Device::host(), 1).unwrap();
    let (_busy, release) = occupy(&worker);
    let [_queued, _neglected, mut last] = [1, 2, 3].map(|number| start(request(&worker, move || Ok(number))));
    let mut release = Some(release);
    // The worker goes on only once this executor's waker is the one that waits.
    let answer = pollster::block_on(std::future::poll_fn(|context| {
        let polled = Pin::new(&mut last).poll(context);
        release.take();
        polled
    }));
    assert_eq!(answer.unwrap(), 3);
}

#[test]
fn a_dropped_request_is_skipped_unless_it_has_begun() {
    let worker = Worker::start(&Device::host(), 2).unwrap();
    let (busy, release) = occupy(&worker);
    let (ran, runs) = mpsc::channel();
    drop((busy, start(request(&worker, move || Ok(ran.send(()))))));
    // The work that has begun still owns its end of the channel.
    release.send(()).unwrap();
    request(&worker, || Ok(())).wait().unwrap();
    assert_eq!(runs.try_recv(), Err(mpsc::TryRecvError::Disconnected));
}

#[test]
fn an_option_that_comes_too_late_is_an_error() {
    let worker = Worker::start(&Device::host(), 1).unwrap();
    let (busy, _release) = occupy(&worker);
    let error = busy.route(Route::Library).wait().unwrap_err();
    assert!(error.to_string().contains("`route` came after the request had started"), "{error}");
}

#[test]
fn an_exit_waits_for_the_request_in_hand() {
    if let Some(path) = std::env::var_os("FINISHED_FILE") {
        let worker = Worker::start(&Device::host(), 1).unwrap();
        let (begin, begun) = mpsc::channel();
        let slow = start(request(&worker, move || {
            begin.send(()).unwrap();
            std::thread::sleep(Duration::from_millis(300));
            Ok(std::fs::write(path, ""))
        }));
        begun.recv().unwrap();
        drop((slow, worker));
        std::process::exit(0);
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("finished");
    let test = std::thread::current();
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let output = child.args([test.name().unwrap(), "--exact"]).env("FINISHED_FILE", &path).output().unwrap();
    assert!(output.status.success() && path.exists(), "{output:?}");
}
