//! PerfTest's way of writing flags, in which a name of several letters may follow a single dash.

use clap::error::ErrorKind;
use clap::{Arg, CommandFactory, Parser};

use crate::flags::Flags;

pub fn parse(words: Vec<String>) -> Result<Flags, clap::Error> {
    let mut command = Flags::command();
    command.build();
    let mut spelled = vec![command.get_name().to_owned()];
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let Some((flag, attached)) = recognize(&command, &word) else {
            // The value is left out, since it may be a secret.
            let name = word.split('=').next().unwrap_or_default();
            let complaint = if word.starts_with('-') {
                format!("warren perf does not have the flag '{name}'")
            } else {
                format!(
                    "word {} is neither a flag nor the value of one",
                    spelled.len()
                )
            };
            return Err(command.error(ErrorKind::UnknownArgument, complaint));
        };
        let long = flag.get_long().expect("every flag has a long name");
        let value = match attached {
            None if flag.get_action().takes_values() => words.next(),
            _ => attached.map(str::to_owned),
        };
        spelled.push(value.map_or(format!("--{long}"), |value| format!("--{long}={value}")));
    }
    Flags::try_parse_from(spelled)
}

/// The flag that a word names, and its value in the forms `-name=value` and `-x10`.
fn recognize<'a>(command: &'a clap::Command, word: &'a str) -> Option<(&'a Arg, Option<&'a str>)> {
    let named = |name: &str| {
        command.get_arguments().find(|flag| {
            flag.get_short()
                .is_some_and(|letter| name.chars().eq([letter]))
                || flag.get_long() == Some(name)
                || flag
                    .get_all_aliases()
                    .is_some_and(|aliases| aliases.contains(&name))
        })
    };
    let bare = word.strip_prefix("--").or(word.strip_prefix('-'))?;
    if let Some((name, value)) = bare.split_once('=') {
        return Some((named(name)?, Some(value)));
    }
    match bare.split_at_checked(1) {
        Some((letter, number)) if number.parse::<u64>().is_ok() => {
            Some((named(letter)?, Some(number)))
        }
        _ => Some((named(bare)?, None)),
    }
}
