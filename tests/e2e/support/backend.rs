//! A loopback web service that answers each request with JSON.

use std::{
    io::{BufReader, Write},
    net::TcpListener,
    sync::Arc,
    thread,
};

use super::{Value, read_http};

pub struct Backend {
    pub url: String,
}

impl Backend {
    /// `answer` is given the service's own URL, the path and the body.
    pub fn new(answer: impl Fn(&str, &str, &[u8]) -> (u16, Value) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::new((url.clone(), answer));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || {
                    let (path, _, body) = read_http(&mut BufReader::new(&stream))?;
                    let (status, body) = shared.1(&shared.0, &path, &body);
                    let body = body.to_string();
                    let head = "content-type: application/json\r\nconnection: close";
                    write!(
                        &stream,
                        "HTTP/1.1 {status} -\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}",
                        body.len()
                    )
                    .ok()
                });
            }
        });
        Self { url }
    }
}
