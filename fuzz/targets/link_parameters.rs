//! The values of shovel and federation parameters, and the URIs in them.

#![no_main]

use warren_core::{LinkComponent, LinkParameter, LinkParameterName};
use warren_routing::{Table, Value};

/// In no input, since it holds a letter that the fuzzer's text is cleared of.
const PASSWORD: &str = "p\u{2603}ss";

fn check(component: LinkComponent, value: Value) {
    let id = LinkParameterName {
        vhost: "/".into(),
        component,
        name: "name".into(),
    };
    let author = None;
    let parameter = LinkParameter { id, value, author };
    let shown = match warren_links::check(&parameter) {
        Ok(()) => {
            let hidden = warren_links::without_passwords(&parameter.value);
            let uri = hidden.as_table().and_then(|fields| fields.get("uri"));
            uri.map(Value::to_string).unwrap_or_default()
        }
        Err(refusal) => refusal.to_string(),
    };
    let is_shown = shown.contains(PASSWORD) || shown.contains("p%E2%98%83ss");
    assert!(!is_shown, "a password is in {shown:?}");
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let text = text.replace('\u{2603}', "").replace("%E2%98%83", "");
    // The first line is a URI, with a password whose two ends are the fuzzer's too.
    let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
    let (start, end) = first.split_once(' ').unwrap_or((first, ""));
    let uri = format!("amqps://user:{start}{PASSWORD}@{end}");
    check(
        LinkComponent::Upstream,
        Table::from_iter([("uri", uri)]).into(),
    );

    // Each other line is a key and its value.
    let fields = rest.lines().filter_map(|line| {
        let (key, text) = line.split_once(' ').filter(|(key, _)| key.len() < 256)?;
        let value = (text.parse::<i64>().map(Value::from).ok())
            .or(text.parse::<f64>().map(Value::from).ok())
            .or(text.parse::<bool>().map(Value::from).ok())
            .or(text
                .split_once('=')
                .filter(|it| it.0.len() < 256)
                .map(|it| Table::from_iter([it]).into()));
        Some((
            key,
            value
                .filter(|_| !text.contains("://"))
                .unwrap_or(text.into()),
        ))
    });
    let value = Value::from(Table::from_iter(fields));
    check(LinkComponent::Shovel, value.clone());
    check(LinkComponent::Upstream, value.clone());
    check(LinkComponent::UpstreamSet, vec![value].into());
});
