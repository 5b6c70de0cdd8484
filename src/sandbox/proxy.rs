//! A job's HTTP proxy, through which it reaches hosts by name. It never looks inside TLS.

use std::{
    io,
    io::{BufRead, BufReader, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::Arc,
    thread,
    time::Duration,
};

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use url::{Position, Url};

use super::{Destination, destination::loopback, network::Network};

const LARGEST_HEAD: u64 = 64 << 10;
const MOST_HEADERS: usize = 128;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// A failed `accept` leaves its connection in the backlog, so retrying without a pause would spin.
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// Headers that are not passed on as they came.
const REPLACED: [&str; 5] = ["connection", "host", "keep-alive", "proxy-authorization", "proxy-connection"];

struct Request {
    method: String,
    /// For `CONNECT`, an `https` URL with only a host and a port.
    url: Url,
    destination: Destination,
    /// The header lines to pass on.
    headers: Vec<u8>,
    /// `None` if the body is chunked.
    length: Option<u64>,
}

pub fn serve(listener: &TcpListener, network: &Arc<Network>) {
    // The worker has the user's own proxy variables, which the job's have replaced.
    let upstreams = Arc::new(Matcher::from_env());
    for client in listener.incoming() {
        let Ok(client) = client else {
            thread::sleep(ACCEPT_RETRY_INTERVAL);
            continue;
        };
        let (network, upstreams) = (network.clone(), upstreams.clone());
        thread::spawn(move || relay(&client, &network, &upstreams));
    }
}

fn relay(mut client: &TcpStream, network: &Network, upstreams: &Matcher) -> io::Result<()> {
    let mut from_client = BufReader::new(client);
    let Some(request) = Request::read(&mut from_client) else {
        return refuse(client, "400 Bad Request", "rouse's sandbox proxy takes CONNECT and http:// requests");
    };
    let upstream = request.url.as_str().parse().ok().and_then(|uri| upstreams.intercept(&uri));
    let upstream = upstream.filter(|_| !request.destination.is_local());
    if upstream.is_some() && request.length.is_none() {
        return refuse(client, "411 Length Required", "rouse's sandbox proxy passes on no chunked request");
    }
    let mut server = &match connect(&request, network, upstream.as_ref()) {
        Ok(server) => server,
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let message = format!("rouse's sandbox: the user has not allowed {}", request.destination);
            return refuse(client, "403 Blocked By Sandbox", &message);
        }
        Err(error) => return refuse(client, "502 Bad Gateway", &format!("{}: {error}", request.destination)),
    };
    let mut from_server = BufReader::new(server);
    // A further request on this connection could name another host, so only this one's body is passed on.
    let mut length = request.length.unwrap_or(u64::MAX);
    if !request.is_tunnel() || upstream.is_some() {
        server.write_all(&request.head(upstream.as_ref()))?;
    }
    if request.is_tunnel() {
        let answer = match upstream {
            Some(_) => read_head(&mut from_server)?,
            None => b"HTTP/1.1 200 OK\r\n\r\n".to_vec(),
        };
        client.write_all(&answer)?;
        length = if answer.get(8..10) == Some(b" 2") { u64::MAX } else { 0 };
    }
    for stream in [client, server] {
        stream.set_nodelay(true)?;
    }
    thread::scope(|scope| {
        scope.spawn(move || {
            let _ = io::copy(&mut from_client.by_ref().take(length), &mut server);
            let _ = io::copy(&mut from_client, &mut io::sink());
            server.shutdown(Shutdown::Write)
        });
        let _ = io::copy(&mut from_server, &mut client);
        client.shutdown(Shutdown::Write)
    })
}

fn connect(request: &Request, network: &Network, upstream: Option<&Intercept>) -> io::Result<TcpStream> {
    let destination = &request.destination;
    if destination.is_local() {
        let [first, second] = loopback(destination.port);
        let connect = |address| network.admit(address).and_then(|()| TcpStream::connect(address));
        return match connect(first) {
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => connect(second),
            connected => connected,
        };
    }
    network.admit_name(destination)?;
    if let Some(uri) = upstream.map(Intercept::uri) {
        let host = uri.host().filter(|_| uri.scheme_str() == Some("http"));
        let host =
            host.ok_or_else(|| io::Error::other("rouse's sandbox can chain only to an http:// proxy"))?;
        return TcpStream::connect((host.trim_matches(['[', ']']), uri.port_u16().unwrap_or(80)));
    }
    let mut connected = Err(io::Error::other("it has no address"));
    for address in network.resolve(destination)? {
        connected = connected.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    connected
}

fn refuse(mut client: &TcpStream, status: &str, message: &str) -> io::Result<()> {
    let length = message.len() + 1;
    let answer =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{message}\n");
    client.write_all(answer.as_bytes())?;
    client.shutdown(Shutdown::Write)?;
    // Closing with a body unread would reset the connection before the client has read the answer.
    io::copy(&mut client, &mut io::sink()).map(drop)
}

/// Reads up to the empty line that ends the headers.
fn read_head(stream: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (mut head, mut stream) = (Vec::new(), stream.take(LARGEST_HEAD));
    while !head.ends_with(b"\r\n\r\n") && !head.ends_with(b"\n\n") {
        if stream.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

impl Request {
    fn read(client: &mut impl BufRead) -> Option<Self> {
        let (head, mut headers) = (read_head(client).ok()?, [httparse::EMPTY_HEADER; MOST_HEADERS]);
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).ok()?;
        let (method, target) = (parsed.method?.to_owned(), parsed.path?);
        let url = match method.as_str() {
            "CONNECT" => Url::parse(&format!("https://{target}")).ok()?,
            _ => Url::parse(target).ok().filter(|url| url.scheme() == "http")?,
        };
        let values = |name: &'static str| {
            parsed
                .headers
                .iter()
                .filter(move |header| header.name.eq_ignore_ascii_case(name))
                .map(|it| it.value)
        };
        let length =
            match (values("transfer-encoding").count(), &values("content-length").collect::<Vec<_>>()[..]) {
                (0, []) => Some(0),
                (0, [length]) => Some(str::from_utf8(length).ok()?.parse().ok()?),
                (_, []) => None,
                _ => return None,
            };
        let kept = parsed
            .headers
            .iter()
            .filter(|it| !REPLACED.iter().any(|name| it.name.eq_ignore_ascii_case(name)));
        let headers =
            kept.flat_map(|header| [header.name.as_bytes(), b": ", header.value, b"\r\n"].concat()).collect();
        Some(Self { method, destination: Destination::of_url(&url)?, url, headers, length })
    }

    fn is_tunnel(&self) -> bool {
        self.method == "CONNECT"
    }

    /// The request as the server gets it, or the user's own proxy if there is one.
    fn head(&self, upstream: Option<&Intercept>) -> Vec<u8> {
        let (host, path) = (
            &self.url[Position::BeforeHost..Position::AfterPort],
            &self.url[Position::BeforePath..Position::AfterQuery],
        );
        let Destination { host: name, port } = &self.destination;
        let (start, headers) = match upstream {
            _ if self.is_tunnel() => {
                (format!("{name}:{port} HTTP/1.1\r\nHost: {name}:{port}"), [].as_slice())
            }
            Some(_) => {
                (format!("http://{host}{path} HTTP/1.1\r\nHost: {host}\r\nConnection: close"), &*self.headers)
            }
            None => (format!("{path} HTTP/1.1\r\nHost: {host}\r\nConnection: close"), &*self.headers),
        };
        let login = upstream.and_then(Intercept::basic_auth);
        let login = login.map(|login| [b"Proxy-Authorization: ", login.as_bytes(), b"\r\n"].concat());
        [format!("{} {start}\r\n", self.method).as_bytes(), headers, &login.unwrap_or_default(), b"\r\n"]
            .concat()
    }
}
