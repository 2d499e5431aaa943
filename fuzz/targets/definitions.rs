//! Definitions exported from RabbitMQ.

#![no_main]

use warren_config::Definitions;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err(error) = Definitions::parse(text, "definitions.json".as_ref()) {
        let message = error.to_string();
        assert!(
            !message.contains(char::is_control),
            "not one plain line: {message:?}"
        );
    }
});
