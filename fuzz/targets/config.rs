//! The configuration file.

#![no_main]

use warren_config::Config;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err(error) = Config::parse(text, "warren.conf".as_ref()) {
        let message = error.to_string();
        assert!(
            !message.contains(char::is_control),
            "not one plain line: {message:?}"
        );
    }
});
