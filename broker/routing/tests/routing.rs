//! The indexes against naive matchers, and tables against their own encoding.

use std::collections::BTreeSet;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use warren_routing::{Bindings, ExchangeKind, Table, TableError, TableRef, Value};

const NONE: &Table = &Table::new();

fn route(bindings: &Bindings<u32>, key: &str, headers: &Table) -> Vec<u32> {
    let mut fields = Vec::new();
    headers.encode_fields(&mut fields);
    let mut out = Vec::new();
    bindings.route(key.as_bytes(), TableRef::new(&fields), &mut out);
    out.sort_unstable();
    out
}

fn words(key: &str) -> Vec<&str> {
    key.split('.').filter(|_| !key.is_empty()).collect()
}

fn topic_matches(pattern: &[&str], key: &[&str]) -> bool {
    match (pattern, key) {
        ([], _) => key.is_empty(),
        (["#", rest @ ..], _) => (0..=key.len()).any(|skip| topic_matches(rest, &key[skip..])),
        (_, []) => false,
        ([wanted, rest @ ..], [word, tail @ ..]) => {
            (*wanted == "*" || wanted == word) && topic_matches(rest, tail)
        }
    }
}

fn headers_match(arguments: &Table, headers: &Table) -> bool {
    let mode = arguments.get("x-match").and_then(Value::as_str);
    let mode = mode.unwrap_or("all");
    let mut outcomes = arguments
        .iter()
        .filter(|(name, _)| *name != b"x-match")
        .filter(|(name, _)| mode.ends_with("-x") || !name.starts_with(b"x-"))
        .map(|(name, wanted)| {
            let found = headers.get(name);
            found.is_some_and(|found| *wanted == Value::Void || wanted.is_equivalent(found))
        });
    if mode.starts_with("all") {
        outcomes.all(|outcome| outcome)
    } else {
        outcomes.any(|outcome| outcome)
    }
}

fn key() -> impl Strategy<Value = String> {
    vec(select(&["a", "b", "", "*", "#"][..]), 0..5).prop_map(|words| words.join("."))
}

fn headers() -> impl Strategy<Value = Table> {
    let values = [Value::Void, Value::I8(1), 1.into(), 2.into(), "1".into()];
    btree_map(
        select(&["a", "b", "x-c"][..]),
        select(values.to_vec()),
        0..4,
    )
    .prop_map(Table::from_iter)
}

fn arguments() -> impl Strategy<Value = Table> {
    let modes = select(&["all", "any", "all-with-x", "any-with-x"][..]);
    (headers(), proptest::option::of(modes)).prop_map(|(mut arguments, mode)| {
        if let Some(mode) = mode {
            arguments.insert("x-match", mode);
        }
        arguments
    })
}

fn table() -> impl Strategy<Value = Table> {
    let fields = |value| vec((vec(any::<u8>(), 0..4), value), 0..4).prop_map(Table::from_iter);
    let leaf = (any::<u64>(), vec(any::<u8>(), 0..6)).prop_flat_map(|(bits, bytes)| {
        select(vec![
            Value::Void,
            Value::Bool(bits % 2 == 0),
            Value::I8(bits as i8),
            Value::U8(bits as u8),
            Value::I16(bits as i16),
            Value::U16(bits as u16),
            Value::I32(bits as i32),
            Value::U32(bits as u32),
            Value::I64(bits as i64),
            Value::F32Bits(bits as u32),
            Value::F64Bits(bits),
            Value::Decimal(bits as u8, (bits >> 8) as u32),
            Value::Timestamp(bits),
            Value::String(bytes.clone()),
            Value::Bytes(bytes),
        ])
    });
    let value = leaf.prop_recursive(3, 16, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::Array),
            fields(inner).prop_map(Value::Table),
        ]
    });
    fields(value.boxed())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn routing_agrees_with_a_scan_of_the_bindings(
        kind in select(&ExchangeKind::ALL[..4]),
        added in vec((0..6u32, key(), arguments(), any::<bool>()), 0..30),
        messages in vec((key(), headers()), 20),
    ) {
        let mut bindings = Bindings::new(kind, NONE).unwrap();
        let mut model = std::collections::HashSet::new();
        for (to, key, arguments, _) in &added {
            let is_new = bindings.bind(*to, b"", key.as_bytes(), arguments).unwrap();
            prop_assert_eq!(is_new, model.insert((*to, key, arguments)));
        }
        for (to, key, arguments, _) in added.iter().filter(|binding| binding.3) {
            let was_there = bindings.unbind(*to, key.as_bytes(), arguments);
            prop_assert_eq!(was_there, model.remove(&(*to, key, arguments)));
        }
        prop_assert_eq!(bindings.len(), model.len());

        for (key, headers) in &messages {
            let matching = model.iter().filter(|(_, pattern, arguments)| match kind {
                ExchangeKind::Direct => *pattern == key,
                ExchangeKind::Topic => topic_matches(&words(pattern), &words(key)),
                ExchangeKind::Headers => headers_match(arguments, headers),
                _ => true,
            });
            let expected: BTreeSet<_> = matching.map(|binding| binding.0).collect();
            prop_assert_eq!(route(&bindings, key, headers), Vec::from_iter(expected));
        }

        let keys = messages.iter().take(4).map(|(key, _)| key);
        let apart: BTreeSet<_> = keys.clone().flat_map(|key| route(&bindings, key, NONE)).collect();
        let mut together = Vec::new();
        bindings.route_by_any(keys.map(String::as_bytes), TableRef::EMPTY, &mut together);
        together.sort_unstable();
        prop_assert_eq!(together, Vec::from_iter(apart));
    }

    #[test]
    fn table_survives_encoding(table in table()) {
        let mut wire = Vec::new();
        table.encode(&mut wire);
        prop_assert_eq!(&wire[..4], (wire.len() as u32 - 4).to_be_bytes());
        prop_assert_eq!(Table::decode(&wire[4..], 8), Ok(table));
    }

    #[test]
    fn damaged_table_is_refused_or_read_whole(table in table(), at: usize, byte: u8) {
        let mut fields = Vec::new();
        table.encode_fields(&mut fields);
        let at = at % fields.len().max(1);
        fields.iter_mut().skip(at).take(1).for_each(|old| *old = byte);
        let read_bytes = TableRef::new(&fields).to_table().fields_bytes();
        prop_assert_eq!(TableRef::validate(&fields, 8).is_ok(), read_bytes == fields.len());
    }
}

#[test]
fn nesting_past_the_limit_is_refused() {
    let nested = (1..4).fold(Table::new(), |inner, _| Table::from_iter([("n", inner)]));
    let mut fields = Vec::new();
    nested.encode_fields(&mut fields);
    assert_eq!(Table::decode(&fields, 4), Ok(nested));
    assert_eq!(Table::decode(&fields, 3), Err(TableError::TooDeep(3)));
}

#[test]
fn field_types_are_rabbitmqs() {
    let table = Table::decode(
        b"\x01as\xff\xfe\x01bL\0\0\0\0\0\0\0\x07\x01cA\0\0\0\x01V",
        2,
    );
    let expected = [
        ("a", Value::I16(-2)),
        ("b", Value::I64(7)),
        ("c", Value::Array(vec![Value::Void])),
    ];
    assert_eq!(table, Ok(Table::from_iter(expected)));
}

#[test]
fn pattern_that_would_backtrack_for_ever_finishes() {
    let mut bindings = Bindings::new(ExchangeKind::Topic, NONE).unwrap();
    let pattern = "#.a.".repeat(60) + "b";
    bindings.bind(1, b"", pattern.as_bytes(), NONE).unwrap();
    assert_eq!(route(&bindings, &("a.".repeat(127) + "c"), NONE), []);
    assert_eq!(route(&bindings, &("a.".repeat(127) + "b"), NONE), [1]);
}

#[test]
fn routing_keeps_what_was_already_found() {
    let mut bindings = Bindings::new(ExchangeKind::Topic, NONE).unwrap();
    for pattern in ["#", "*"] {
        bindings.bind(1, b"", pattern.as_bytes(), NONE).unwrap();
    }
    let mut out = vec![9, 1];
    bindings.route(b"a", TableRef::EMPTY, &mut out);
    assert_eq!(out, [9, 1, 1]);
}

fn hashed(weights: &[(u32, &str)]) -> Vec<u32> {
    let mut bindings = Bindings::new(ExchangeKind::ConsistentHash, NONE).unwrap();
    for (queue, weight) in weights {
        let name = format!("queue-{queue}");
        let bound = bindings.bind(*queue, name.as_bytes(), weight.as_bytes(), NONE);
        assert_eq!(bound, Ok(true));
    }
    (0..8000)
        .flat_map(|key| route(&bindings, &key.to_string(), NONE))
        .collect()
}

#[test]
fn hash_shares_follow_weights() {
    let picks = hashed(&[(0, "1"), (1, "1"), (2, "6")]);
    for (queue, expected) in [(0, 1000), (1, 1000), (2, 6000)] {
        let count = picks.iter().filter(|&&pick| pick == queue).count();
        assert!(count.abs_diff(expected) < 150, "{queue} got {count}");
    }
}

#[test]
fn hash_moves_keys_only_to_a_new_destination() {
    let before = hashed(&[(0, "1"), (1, "2")]);
    let after = hashed(&[(2, "1"), (1, "2"), (0, "1")]);
    assert!(before.iter().zip(&after).all(|(b, a)| a == b || *a == 2));
}

#[test]
fn hash_of_a_header_ignores_the_routing_key() {
    let arguments = Table::from_iter([("hash-header", "user")]);
    let mut bindings = Bindings::new(ExchangeKind::ConsistentHash, &arguments).unwrap();
    for queue in 0..4 {
        bindings.bind(queue, &[queue as u8], b"1", NONE).unwrap();
    }
    let pick = |key: i32, user: i32| {
        let headers = Table::from_iter([("user", user)]);
        route(&bindings, &key.to_string(), &headers)
    };
    assert_eq!(BTreeSet::from_iter((0..99).map(|n| pick(n, 0))).len(), 1);
    assert_eq!(BTreeSet::from_iter((0..99).map(|n| pick(0, n))).len(), 4);
}

/// A scan for each bind, route or unbind would take 10^10 steps here.
#[test]
fn hundred_thousand_bindings_come_route_and_go() {
    let binding = |number: u32| {
        let digits = [number % 50, number / 50 % 50, number / 2500].map(i64::from);
        let key = format!("{}.{}.{}", digits[0], digits[1], digits[2]);
        (
            key,
            Table::from_iter(["a", "b", "c"].into_iter().zip(digits)),
        )
    };
    for kind in [ExchangeKind::Topic, ExchangeKind::Headers] {
        let mut bindings = Bindings::new(kind, NONE).unwrap();
        for number in 0..100_000 {
            let (key, table) = binding(number);
            bindings.bind(number, b"", key.as_bytes(), &table).unwrap();
        }
        for number in 0..100_000 {
            let (key, table) = binding(number);
            assert_eq!(route(&bindings, &key, &table), [number]);
            assert!(bindings.unbind(number, key.as_bytes(), &table));
        }
        assert!(bindings.is_empty());
    }
}
