//! The configuration file.

#![no_main]

use warren_config::Config;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err(error) = Config::parse(text, "warren.conf".as_ref()) {
        let message = error.to_string();
        let is_plain =
            |line: &str| line.starts_with("warren.conf") && !line.contains(char::is_control);
        assert!(
            message.split('\n').all(is_plain),
            "not a plain line for each fault: {message:?}"
        );
    }
});
