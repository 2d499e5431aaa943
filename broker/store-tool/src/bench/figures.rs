//! Prints figures as they come, as a table, or at the end, as JSON.

use serde_json::{Map, Value};
use std::io::{self, Write};

pub struct Figures {
    json: bool,
    phases: Map<String, Value>,
}

impl Figures {
    pub fn new(json: bool) -> Self {
        Self {
            json,
            phases: Map::new(),
        }
    }

    pub fn add(&mut self, phase: &str, name: &str, value: impl Into<Value>) -> io::Result<()> {
        let value = value.into();
        if !self.json {
            let heading = if self.phases.contains_key(phase) {
                ""
            } else {
                phase
            };
            let text = match value.as_f64() {
                Some(number) if number >= 100.0 => format!("{number:.0}"),
                Some(number) => format!("{number:.2}"),
                None => value.as_str().unwrap_or_default().to_owned(),
            };
            writeln!(io::stdout(), "{heading:<10}{name:<24}{text:>18}")?;
        }
        self.phases.entry(phase).or_insert(Value::Null)[name] = value;
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        if self.json {
            writeln!(io::stdout(), "{:#}", Value::Object(self.phases))?;
        }
        Ok(())
    }
}
