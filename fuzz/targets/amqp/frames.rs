//! Makes frames that are mostly well formed and mostly about things that exist.

use bytes::BufMut;
use libfuzzer_sys::arbitrary::{Result, Unstructured};

pub const FRAME_END: u8 = 0xCE;
const METHOD: u8 = 1;
const HEADER: u8 = 2;
const BODY: u8 = 3;
const FRAME_BYTES_MAX: u32 = 8192;

/// Class, method and fields: `0` is a reserved short, `1` to `8` are integers of that many bytes,
/// `s` and `S` are short and long strings, and `T` is a table.
#[rustfmt::skip]
const METHODS: &[(u16, u16, &str)] = &[
    (10, 11, "TsSs"), (10, 21, "S"), (10, 31, "242"), (10, 40, "ss1"), (10, 50, "2s22"), (10, 51, ""), (10, 70, "Ss"),
    (20, 10, "s"), (20, 20, "1"), (20, 40, "2s22"), (20, 41, ""),
    (40, 10, "0ss1T"), (40, 20, "0s1"), (40, 30, "0sss1T"), (40, 40, "0sss1T"),
    (50, 10, "0s1T"), (50, 20, "0sss1T"), (50, 30, "0s1"), (50, 40, "0s1"), (50, 50, "0sssT"),
    (60, 10, "421"), (60, 20, "0ss1T"), (60, 30, "s1"), (60, 40, "0ss1"), (60, 70, "0s1"), (60, 80, "81"),
    (60, 90, "81"), (60, 100, "1"), (60, 110, "1"), (60, 120, "81"),
    (85, 10, "1"), (90, 10, ""), (90, 20, ""), (90, 30, ""),
];

/// The fields of a content header, in the order of their flags.
const PROPERTIES: &str = "ssT11ssss8ssss";

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "", "q", "q", "r", "e", "#", "a.*", "0", "50", "guest", "/", "PLAIN", "AMQPLAIN",
    "direct", "fanout", "topic", "headers", "x-consistent-hash",
    "amq.direct", "amq.fanout", "amq.topic", "amq.match", "amq.rabbitmq.reply-to",
    "lazy", "quorum", "classic", "drop-head", "reject-publish", "reject-publish-dlx", "all", "any",
];

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "x-consumer-timeout", "x-dead-letter-exchange", "x-dead-letter-routing-key", "x-delivery-limit",
    "x-expires", "x-max-length", "x-max-length-bytes", "x-max-priority", "x-message-ttl", "x-overflow",
    "x-priority", "x-queue-mode", "x-queue-type", "x-single-active-consumer",
    "alternate-exchange", "hash-header", "x-match", "x-death", "CC", "BCC", "capabilities", "LOGIN", "key",
];

pub fn raw<'a>(input: &mut Unstructured<'a>) -> Result<&'a [u8]> {
    let length: u8 = input.arbitrary()?;
    input.bytes(usize::from(length).min(input.len()))
}

fn word<'a>(input: &mut Unstructured<'a>, words: &[&'static str]) -> Result<&'a [u8]> {
    match words.get(input.int_in_range(0..=words.len())?) {
        Some(word) => Ok(word.as_bytes()),
        None => raw(input),
    }
}

fn put_prefixed(bytes: &mut Vec<u8>, prefix_bytes: usize, content: &[u8]) {
    bytes.put_uint(content.len() as u64, prefix_bytes);
    bytes.put_slice(content);
}

fn put_field(bytes: &mut Vec<u8>, kind: u8, input: &mut Unstructured<'_>) -> Result<()> {
    match kind {
        b'0' => bytes.put_u16(0),
        b's' => put_prefixed(bytes, 1, word(input, WORDS)?),
        b'S' => put_prefixed(bytes, 4, word(input, WORDS)?),
        b'T' => put_prefixed(bytes, 4, &table(input)?),
        width => {
            let value = match input.arbitrary()? {
                u8::MAX => input.arbitrary()?,
                small => u64::from(small),
            };
            bytes.put_uint(value, usize::from(width - b'0'));
        }
    }
    Ok(())
}

fn table(input: &mut Unstructured<'_>) -> Result<Vec<u8>> {
    let mut fields = Vec::new();
    for _ in 0..input.int_in_range(0..=3)? {
        put_prefixed(&mut fields, 1, word(input, KEYS)?);
        let values = [b"I4", b"l8", b"t1", b"SS", b"FT"];
        match values.get(input.int_in_range(0..=values.len())?) {
            Some([tag, kind]) => {
                fields.put_u8(*tag);
                put_field(&mut fields, *kind, input)?;
            }
            None => fields.put_slice(raw(input)?),
        }
    }
    Ok(fields)
}

fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    let mut bytes = vec![kind];
    bytes.put_u16(channel);
    put_prefixed(&mut bytes, 4, payload);
    bytes.put_u8(FRAME_END);
    bytes
}

fn method(channel: u16, class: u16, id: u16, fields: &[u8]) -> Vec<u8> {
    frame(
        METHOD,
        channel,
        &[&class.to_be_bytes(), &id.to_be_bytes(), fields].concat(),
    )
}

fn channel(input: &mut Unstructured<'_>) -> Result<u16> {
    input.choose(&[1, 1, 1, 1, 1, 2, 0, u16::MAX]).copied()
}

/// The first `steps` of logging in, opening channel 1 and declaring the durable queue `q`.
pub fn handshake(steps: usize) -> Vec<u8> {
    let tune_ok = [&[0, 0][..], &FRAME_BYTES_MAX.to_be_bytes(), &[0, 0]].concat();
    let all = [
        b"AMQP\0\0\x09\x01".to_vec(),
        method(
            0,
            10,
            11,
            b"\0\0\0\0\x05PLAIN\0\0\0\x0c\0guest\0guest\x05en_US",
        ),
        method(0, 10, 31, &tune_ok),
        method(0, 10, 40, b"\x01/\0\0"),
        method(1, 20, 10, b"\0"),
        method(1, 50, 10, b"\0\0\x01q\x02\0\0\0\0"),
    ];
    all[..steps.min(all.len())].concat()
}

pub fn any_frame(input: &mut Unstructured<'_>) -> Result<Vec<u8>> {
    Ok(frame(
        input.int_in_range(0..=9)?,
        channel(input)?,
        raw(input)?,
    ))
}

pub fn any_method(input: &mut Unstructured<'_>) -> Result<Vec<u8>> {
    let (class, id, kinds) = *input.choose(METHODS)?;
    let mut fields = Vec::new();
    kinds
        .bytes()
        .try_for_each(|kind| put_field(&mut fields, kind, input))?;
    let channel = if class == 10 { 0 } else { channel(input)? };
    Ok(method(channel, class, id, &fields))
}

pub fn publish(input: &mut Unstructured<'_>) -> Result<Vec<u8>> {
    let (channel, mut fields) = (channel(input)?, Vec::new());
    "0ss1"
        .bytes()
        .try_for_each(|kind| put_field(&mut fields, kind, input))?;
    let body = vec![7; *input.choose(&[0, 1, 100, 20_000])?];

    let mut header = vec![0, 60, 0, 0];
    header.put_u64(body.len() as u64);
    let flags: u16 = input.arbitrary()?;
    header.put_u16(flags);
    for (bit, kind) in (0..16).rev().zip(PROPERTIES.bytes()) {
        if flags >> bit & 1 == 1 {
            put_field(&mut header, kind, input)?;
        }
    }

    let mut bytes = [
        method(channel, 60, 40, &fields),
        frame(HEADER, channel, &header),
    ]
    .concat();
    for part in body.chunks(FRAME_BYTES_MAX as usize - 8) {
        bytes.extend(frame(BODY, channel, part));
    }
    Ok(bytes)
}
