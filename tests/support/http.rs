//! An HTTP client that makes one request on each connection.

use std::io::{Read, Write};
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Broker, Json, PATIENCE};

#[derive(Clone)]
pub struct Http {
    port: u16,
    headers: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

impl Answer {
    /// Sends a request as HTTP/1.0, whose answer is never chunked and ends with the connection.
    pub fn over(mut stream: impl Read + Write, line: &str, headers: &str, body: &str) -> Self {
        let length = format!("Content-Length: {}\r\n", body.len());
        let length = if headers.contains("Content-Length") {
            ""
        } else {
            &length
        };
        let request = format!("{line} HTTP/1.0\r\n{headers}{length}\r\n{body}");
        stream.write_all(request.as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").expect("an answer");
        Self {
            status: head[9..12].parse().unwrap(),
            head: head.to_lowercase(),
            body: body.to_owned(),
        }
    }

    /// The body, which is null if it is empty.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Json {
        assert_eq!(self.status, status, "{}", self.body);
        match &self.body[..] {
            "" => Json::Null,
            body => serde_json::from_str(body).unwrap(),
        }
    }

    #[track_caller]
    pub fn expect_refusal(&self, status: u16, part_of_reason: &str) {
        let reason = self.expect(status)["reason"].to_string();
        assert!(reason.contains(part_of_reason), "{reason}");
    }
}

impl Http {
    pub fn anonymous(port: u16) -> Self {
        let headers = String::new();
        Self { port, headers }
    }

    pub fn logged_in(port: u16, user: &str, password: &str) -> Self {
        let token = BASE64_STANDARD.encode(format!("{user}:{password}"));
        Self::anonymous(port).with_header("Authorization", &format!("Basic {token}"))
    }

    pub fn with_header(&self, name: &str, value: &str) -> Self {
        Self {
            port: self.port,
            headers: format!("{}{name}: {value}\r\n", self.headers),
        }
    }

    pub fn send(&self, line: &str, body: &str) -> Answer {
        let socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Answer::over(socket, line, &self.headers, body)
    }

    /// `path` is under `/api`. A null body is none.
    pub fn call(&self, method: &str, path: &str, body: Json) -> Answer {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        self.send(&format!("{method} /api{path}"), &body)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Json {
        self.call("GET", path, Json::Null).expect(200)
    }

    pub fn put(&self, path: &str, body: Json) -> Answer {
        self.call("PUT", path, body)
    }

    pub fn post(&self, path: &str, body: Json) -> Answer {
        self.call("POST", path, body)
    }

    pub fn delete(&self, path: &str) -> Answer {
        self.call("DELETE", path, Json::Null)
    }

    /// One field of each object in a list.
    #[track_caller]
    pub fn column(&self, path: &str, field: &str) -> Json {
        let list = self.get(path);
        let items = list.as_array().or(list["items"].as_array()).unwrap();
        items.iter().map(|item| item[field].clone()).collect()
    }
}

impl Broker {
    pub fn http(&self) -> Http {
        self.http_as("guest", "guest")
    }

    pub fn http_as(&self, user: &str, password: &str) -> Http {
        Http::logged_in(self.ports_for("HTTP")[0], user, password)
    }
}
