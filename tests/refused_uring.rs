//! A system call filter forbids io_uring, as Docker's default profile does.

use std::thread;

use rustix::io::Errno;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::support::*;

/// `io_uring_setup`, `io_uring_enter` and `io_uring_register`, on every architecture.
const URING_CALLS: [i64; 3] = [425, 426, 427];

/// Runs `test` on a thread of its own, which with its children may not make `call`.
fn forbidding(call: i64, test: fn() -> Outcome) -> Outcome {
    let Ok(architecture) = std::env::consts::ARCH.try_into() else {
        return skip("there is no filter for this architecture");
    };
    let refusal = SeccompAction::Errno(Errno::PERM.raw_os_error() as u32);
    let rules = [(call, Vec::new())].into();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, architecture).unwrap();
    let program = BpfProgram::try_from(filter).unwrap();
    let filtered = thread::spawn(move || match seccompiler::apply_filter(&program) {
        Ok(()) => test(),
        Err(cause) => skip(&format!("the kernel takes no filter: {cause}")),
    });
    filtered.join().unwrap()
}

#[test]
fn broker_falls_back_to_plain_io_and_keeps_its_promises() -> Outcome {
    URING_CALLS.into_iter().try_for_each(|call| {
        forbidding(call, || {
            let (mut broker, channel) = start();
            assert!(broker.log().contains("uses plain I/O"));
            channel.queue("q", NONE)?;
            channel.fill("q", ["kept"])?;
            assert_eq!(broker.crash().drain("q")?, ["kept"]);
            Ok(())
        })
    })
}

#[test]
fn broker_that_must_use_io_uring_says_why_it_cannot() -> Outcome {
    forbidding(URING_CALLS[0], || {
        let line = Broker::new("storage.io = io_uring").refusal();
        assert!(line.contains("choose auto or plain"), "{line}");
        Ok(())
    })
}
