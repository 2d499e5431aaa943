//! A client that sends whatever it is told to, and shows each frame that comes back.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};

use bytes::{Buf, BufMut};
use warren_routing::Table;

use super::{Method, Outcome, PATIENCE, method};

const FRAME_END: u8 = 0xce;
const FRAME_OVERHEAD_BYTES: usize = 8;

pub trait Transport: Read + Write + Send {}

impl<T: Read + Write + Send> Transport for T {}

#[derive(Debug, PartialEq)]
pub enum Frame {
    Method(u16, Method),
    /// The method, the encoded properties and the body.
    Message(u16, Method, Vec<u8>, Vec<u8>),
    Heartbeat,
    /// The broker closed the socket.
    End,
}

pub struct Login {
    pub mechanism: &'static str,
    pub response: Vec<u8>,
    pub vhost: String,
    pub capabilities: &'static [&'static str],
    pub frame_bytes_max: i32,
    pub heartbeat_seconds: i32,
}

impl Login {
    pub fn plain(user: &str, password: &str) -> Self {
        Self {
            mechanism: "PLAIN",
            response: format!("\0{user}\0{password}").into(),
            vhost: "/".to_owned(),
            capabilities: &[
                "authentication_failure_close",
                "connection.blocked",
                "consumer_cancel_notify",
            ],
            frame_bytes_max: 131_072,
            heartbeat_seconds: 0,
        }
    }
}

impl Default for Login {
    fn default() -> Self {
        Self::plain("guest", "guest")
    }
}

pub struct RawClient {
    stream: BufReader<Box<dyn Transport>>,
    pub socket: TcpStream,
    frame_bytes_max: usize,
}

impl RawClient {
    pub fn connect(address: impl ToSocketAddrs) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self {
            stream: BufReader::new(Box::new(socket.try_clone().unwrap())),
            socket,
            frame_bytes_max: 8192,
        }
    }

    /// Carries on through a layer over the socket, such as TLS.
    pub fn wrap<T: Transport + 'static>(mut self, layer: impl FnOnce(TcpStream) -> T) -> Self {
        self.stream = BufReader::new(Box::new(layer(self.socket.try_clone().unwrap())));
        self
    }

    /// Sends the protocol header, and returns `connection.start`.
    pub fn greet(&mut self) -> Outcome<Method> {
        self.write(b"AMQP\0\0\x09\x01");
        self.reply()
    }

    /// Goes through the whole handshake, and returns `connection.tune`.
    pub fn log_in(&mut self, login: &Login) -> Outcome<Method> {
        self.greet()?;
        let capabilities = Table::from_iter(login.capabilities.iter().map(|name| (name, true)));
        let properties = Table::from_iter([("capabilities", capabilities)]);
        let response = &login.response[..];
        let tune = self.call(
            0,
            method!(
                "connection.start-ok",
                properties,
                login.mechanism,
                response,
                "en_US"
            ),
        )?;
        self.frame_bytes_max = login.frame_bytes_max as usize;
        self.send(
            0,
            method!(
                "connection.tune-ok",
                tune.int(0),
                login.frame_bytes_max,
                login.heartbeat_seconds
            ),
        );
        self.call(0, method!("connection.open", &login.vhost[..]))?;
        Ok(tune)
    }

    pub fn open_channel(&mut self, channel: u16) -> Outcome {
        self.call(channel, method!("channel.open")).map(drop)
    }

    /// A failure shows as the end of the stream when it is next read.
    pub fn write(&mut self, bytes: &[u8]) {
        let _ = self.stream.get_mut().write_all(bytes);
    }

    pub fn send(&mut self, channel: u16, method: Method) {
        self.write(&encode_frame(1, channel, &method.encode()));
    }

    /// Sends a method and its content. `properties` start with their flags.
    pub fn publish(&mut self, channel: u16, method: Method, properties: &[u8], body: &[u8]) {
        let mut bytes = encode_frame(1, channel, &method.encode());
        bytes.extend(encode_content_header(
            channel,
            body.len() as u64,
            properties,
        ));
        for chunk in body.chunks(self.frame_bytes_max - FRAME_OVERHEAD_BYTES) {
            bytes.extend(encode_frame(3, channel, chunk));
        }
        self.write(&bytes);
    }

    pub fn call(&mut self, channel: u16, method: Method) -> Outcome<Method> {
        self.send(channel, method);
        self.reply()
    }

    /// The next method. A close, or the end of the stream, is an error.
    pub fn reply(&mut self) -> Outcome<Method> {
        loop {
            match self.receive() {
                Frame::Method(_, close) if close.name.ends_with(".close") => {
                    return Err(format!("{} {}", close.int(0), close.text(1)));
                }
                Frame::Method(_, method) | Frame::Message(_, method, ..) => return Ok(method),
                Frame::Heartbeat => {}
                Frame::End => return Err("hung up".to_owned()),
            }
        }
    }

    /// Everything up to the end of the stream.
    pub fn rest(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        if let Err(cause) = self.stream.read_to_end(&mut rest) {
            assert_not_a_timeout(&cause);
        }
        rest
    }

    pub fn receive(&mut self) -> Frame {
        self.read_whole().unwrap_or_else(|cause| {
            assert_not_a_timeout(&cause);
            Frame::End
        })
    }

    fn read_whole(&mut self) -> io::Result<Frame> {
        let (kind, channel, payload) = self.read_frame()?;
        if kind == 8 {
            return Ok(Frame::Heartbeat);
        }
        assert_eq!(kind, 1, "expected a method frame");
        let method = Method::decode(&payload);
        if !method.has_content() {
            return Ok(Frame::Method(channel, method));
        }
        let (kind, _, header) = self.read_frame()?;
        assert_eq!(kind, 2, "expected a content header");
        let mut body = Vec::new();
        while (body.len() as u64) < (&header[4..]).get_u64() {
            let (kind, _, chunk) = self.read_frame()?;
            assert_eq!(kind, 3, "expected a body frame");
            body.extend(chunk);
        }
        Ok(Frame::Message(channel, method, header[12..].to_vec(), body))
    }

    fn read_frame(&mut self) -> io::Result<(u8, u16, Vec<u8>)> {
        let mut header = [0; 7];
        self.stream.read_exact(&mut header)?;
        let mut header = &header[..];
        let (kind, channel, size_bytes) =
            (header.get_u8(), header.get_u16(), header.get_u32() as usize);
        assert!(
            size_bytes + FRAME_OVERHEAD_BYTES <= self.frame_bytes_max,
            "frame too large"
        );
        let mut payload = vec![0; size_bytes + 1];
        self.stream.read_exact(&mut payload)?;
        assert_eq!(payload.pop(), Some(FRAME_END));
        Ok((kind, channel, payload))
    }
}

fn assert_not_a_timeout(cause: &io::Error) {
    let is_timeout = [ErrorKind::WouldBlock, ErrorKind::TimedOut].contains(&cause.kind());
    assert!(!is_timeout, "the broker did not answer");
}

pub fn encode_frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    let mut frame = vec![kind];
    frame.put_u16(channel);
    frame.put_u32(payload.len() as u32);
    frame.put_slice(payload);
    frame.put_u8(FRAME_END);
    frame
}

pub fn encode_content_header(channel: u16, body_bytes: u64, properties: &[u8]) -> Vec<u8> {
    encode_frame(
        2,
        channel,
        &[&[0, 60, 0, 0], &body_bytes.to_be_bytes()[..], properties].concat(),
    )
}

/// Encoded properties with nothing set.
pub const NO_PROPERTIES: &[u8] = &[0, 0];
/// Encoded properties with only `delivery_mode`, set to persistent.
pub const PERSISTENT: &[u8] = &[0x10, 0, 2];
