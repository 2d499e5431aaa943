//! Two AMQP clients, well-behaved or not, against a whole broker on the simulated disk.
//!
//! Nothing may panic or spin, every byte that the broker sends must be part of a whole frame, and
//! whatever the clients did, the broker must start again after a power cut.

#![no_main]

mod frames;
mod shell;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use shell::Shell;
use std::time::Duration;

fn act(shell: &mut Shell, input: &mut Unstructured<'_>) -> Result<()> {
    let client = usize::from(input.ratio(1, 4)?);
    let bytes = match input.int_in_range(0..=31)? {
        0 => {
            shell.reconnect(client);
            frames::handshake(input.int_in_range(0..=7)?)
        }
        1 => frames::raw(input)?.to_vec(),
        2 => frames::any_frame(input)?,
        3 | 4 => {
            shell.pass(Duration::from_millis(
                *input.choose(&[1, 30, 1100, 70_000])?,
            ));
            Vec::new()
        }
        5..=12 => frames::publish(input)?,
        _ => frames::any_method(input)?,
    };
    let cut = if input.ratio(1, 4)? {
        input.int_in_range(0..=bytes.len())?
    } else {
        0
    };
    shell.send(client, &bytes[..cut]);
    shell.send(client, &bytes[cut..]);
    if input.arbitrary()? {
        shell.run_disk();
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut input = Unstructured::new(input);
    let mut shell = Shell::new();
    for client in 0..shell::CLIENTS {
        shell.send(client, &frames::handshake(usize::MAX));
        shell.run_disk();
    }
    while !input.is_empty() && act(&mut shell, &mut input).is_ok() {}
    shell.run_disk();
    shell.restart();
});
