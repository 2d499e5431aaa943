//! Values as text that is safe to print.

use std::borrow::Cow;
use std::fmt::Write;

use serde_json::Value as Json;

/// Escapes whatever could end a cell or a row, command the terminal, or reorder what it shows.
/// The escapes are JSON's, so JSON stays valid and equal.
pub(crate) fn escape(text: &str) -> Cow<'_, str> {
    let is_unsafe = |letter: char| {
        letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::new();
    for letter in text.chars() {
        match letter {
            '\t' | '\n' | '\r' => escaped.extend(letter.escape_default()),
            _ if is_unsafe(letter) => {
                write!(escaped, "\\u{:04x}", u32::from(letter)).expect("a string grows")
            }
            _ => escaped.push(letter),
        }
    }
    escaped.into()
}

/// A string without quotes, null as nothing, and a list as `[a, b]`.
pub(crate) fn plain(value: &Json) -> Cow<'_, str> {
    match value {
        Json::Null => "".into(),
        Json::String(text) => text.into(),
        Json::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(plain)).join(", ")).into()
        }
        other => other.to_string().into(),
    }
}

/// A field table as rabbitmqctl prints one: `[{"x-expires",5}]`.
pub(crate) fn erlang_term(value: &Json) -> String {
    let items: Vec<_> = match value {
        Json::Array(items) => items.iter().map(erlang_term).collect(),
        Json::Object(fields) => {
            let pair = |(name, value): (&String, _)| {
                format!("{{{},{}}}", Json::from(&name[..]), erlang_term(value))
            };
            fields.iter().map(pair).collect()
        }
        other => return other.to_string(),
    };
    format!("[{}]", items.join(","))
}

/// A field table as rabbitmqctl gives one in JSON: `[["x-expires","long",5]]`.
pub(crate) fn typed_fields(value: &Json) -> Json {
    let typed = |(name, value): (&String, &Json)| {
        let (kind, value) = match value {
            Json::Object(_) => ("table", typed_fields(value)),
            Json::Array(_) => ("array", value.clone()),
            Json::String(_) => ("longstr", value.clone()),
            Json::Number(number) if number.is_f64() => ("double", value.clone()),
            Json::Number(_) => ("long", value.clone()),
            Json::Bool(_) => ("bool", value.clone()),
            Json::Null => ("void", Json::Null),
        };
        serde_json::json!([name, kind, value])
    };
    value.as_object().into_iter().flatten().map(typed).collect()
}

/// The items of a list. Anything else has none.
pub(crate) fn items(value: &Json) -> &[Json] {
    value.as_array().map_or(&[], Vec::as_slice)
}
