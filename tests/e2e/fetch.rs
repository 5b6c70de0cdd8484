//! `fetch`, against servers on this machine. `src/tools/fetch/address.rs` tests the rule for other addresses.

use std::{
    io::{BufReader, Write},
    net::TcpListener,
    sync::Arc,
    thread,
};

use parking_lot::Mutex;

use crate::support::*;

const PAGE: &str = r#"<!doctype html><title>T</title><script>alert(1)</script><nav><a href="/">Home</a></nav>
<h1>Guide</h1><p>See <a href="more">this</a> or <a href='#end'>that</a>.<img alt="dot" src="data:image/png;base64,AAAA"></p>
<pre><code class="language-rust">let a = 1 &lt; 2;</code></pre><table><tr><th>Key</th></tr><tr><td>value</td></tr></table>"#;

struct Site {
    host: String,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { host: listener.local_addr().unwrap().to_string(), asked: Arc::default() };
        let asked = site.asked.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some((target, headers, _)) = read_http(&mut BufReader::new(&stream)) else { continue };
                let (head, body) = answer(&target, &headers["accept"]);
                asked.lock().push(target.clone());
                thread::spawn(move || {
                    write!(stream, "HTTP/1.1 {head}\r\nConnection: close\r\n\r\n")?;
                    stream.write_all(&body)?;
                    if target == "/endless" {
                        std::iter::repeat(&body).try_for_each(|body| stream.write_all(body))?;
                    }
                    if target == "/stalled" {
                        std::io::copy(&mut stream, &mut std::io::sink())
                    } else {
                        Ok(0)
                    }
                });
            }
        });
        site
    }

    fn fetch(&self, path: &str) -> Reply {
        self.fetch_all(&[path])
    }

    fn fetch_all(&self, paths: &[&str]) -> Reply {
        let add =
            |reply: Reply, path| reply.and("fetch", json!({ "url": format!("http://{}{path}", self.host) }));
        paths.iter().fold(Reply::default(), add)
    }
}

/// The status line with any headers, and the body.
fn answer(target: &str, accepted: &str) -> (String, Vec<u8>) {
    let page = |kind: &str, body: &[u8]| (format!("200 OK\r\nContent-Type: {kind}"), body.to_vec());
    if let Some(next) = target.strip_prefix("/to?") {
        return (format!("302 Found\r\nLocation: {next}"), Vec::new());
    }
    match target {
        "/loop" => ("301 Moved\r\nLocation: /loop".into(), Vec::new()),
        "/missing" => ("404 Not Found\r\nContent-Type: text/html".into(), b"<p>No such page".into()),
        "/docs" if accepted.starts_with("text/markdown") => page("text/markdown", b"# As <written>"),
        "/latin" => page("text/html", b"<meta charset=iso-8859-1><p>caf\xe9"),
        "/data" => page("application/json", br#"{"a": "<b>"}"#),
        "/paper" => page("application/pdf", b"%PDF-1.7\n\0\xff"),
        "/deep" => page("text/html", format!("<p>top</p>{}bottom", "<div>".repeat(20_000)).as_bytes()),
        "/endless" => page("text/plain", "and on\n".repeat(10_000).as_bytes()),
        _ => page("text/html; charset=utf-8", PAGE.as_bytes()),
    }
}

#[test]
fn a_page_comes_as_markdown_and_other_types_as_they_are() {
    let site = Site::new();
    let others = json!({ "url": format!("{}/docs", site.host), "prompt": "Sum it up" });
    let model = Model::plays([site
        .fetch_all(&["/a/guide", "/latin", "/data", "/paper", "/missing"])
        .and("WebFetch", others)]);
    World::auto(&model).run("go");
    let request = model.request(1);
    let results = request.results();
    results[0]
        .has("# Guide")
        .has(&format!("[this](http://{}/a/more) or [that](#end)", site.host))
        .has("```rust\nlet a = 1 < 2;\n```");
    results[0].has("| value |").lacks("alert").lacks("base64");
    assert_eq!([results[1], results[2], results[5]], ["café", r#"{"a": "<b>"}"#, "# As <written>"]);
    results[3].has("of application/pdf are in").has(".pdf]");
    results[4].has("answered 404 Not Found.\nNo such page");
}

#[test]
fn size_nesting_and_redirects_are_bounded_and_only_web_pages_are_fetched() {
    let site = Site::new();
    let calls = site.fetch_all(&["/endless", "/deep", "/loop", "/to?file:///etc/hostname"]);
    let model = Model::plays([calls.and("fetch", json!({ "url": "file:///etc/hostname" }))]);
    let world = World::auto(&model);
    world.run("go");
    let request = model.request(1);
    let results = request.results();
    assert!(results[0].has("over 5 MiB").has("[Cut here").len() < 25_000);
    assert!(world.read(results[0].rsplit(' ').next().unwrap().trim_end_matches(']')).len() > 5 << 20);
    results[1].has("top").has("more than 256 levels deep").lacks("bottom");
    results[2].has("redirects more than 10 times");
    for refused in &results[3..] {
        refused.has("is not an http:// or https:// address");
    }
}

#[test]
fn each_new_host_asks_before_it_is_contacted_at_a_redirect_too() {
    let (first, second) = (Site::new(), Site::new());
    let onward = first.fetch(&format!("/to?http://{}/guide", second.host));
    let model =
        Model::new(move |request| if request.turn() == 0 { onward.clone() } else { say(request.last()) });
    let world = World::new(&model);
    world.run("go").has("Denied");
    assert_eq!(first.asked.lock().len(), 0);

    let mut terminal = Terminal::start(&world, &["run", "go"]);
    for (site, answer) in [(&first, "a\r"), (&second, "y\r")] {
        terminal.shows(&format!("Always allow {}", site.host.replace("127.0.0.1", "localhost")));
        assert_eq!(site.asked.lock().len(), 0);
        terminal.keys(answer);
    }
    terminal.shows("# Guide");
    assert_eq!(terminal.exit_code(), 0);
    world.run("go").has(&format!("Denied leave to fetch http://{}/guide", second.host));
    assert_eq!([&first, &second].map(|site| site.asked.lock().len()), [2, 1]);

    let world = World::with(&model, &format!("sandbox.hosts = {:?}", [&first.host, &second.host]));
    world.rouse(&["run", "--approval", "plan", "go"]).ok().has("[Redirected to").has("# Guide");
}

#[test]
#[cfg(target_os = "linux")]
fn the_server_of_a_confined_job_is_free() {
    let model = Model::new(|request| match request.turn() {
        0 => call(
            "bash",
            json!({ "command": "python3 -u -m http.server --bind 127.0.0.1 0", "name": "site", "service": true }),
        ),
        1 => call("wait", json!({ "ids": ["site"], "expect": r"http://\S+/\)" })),
        2 => call("fetch", json!({ "url": request.last().rsplit('(').next().unwrap().split(')').next() })),
        _ => say(request.last()),
    });
    World::new(&model).run("go").has("# Directory listing");
}

#[test]
fn the_users_proxy_resolves_the_name() {
    let proxy = Site::new();
    let model = Model::plays([call("fetch", json!({ "url": "http://docs.invalid/guide" }))]);
    let mut world = World::auto(&model);
    world.set("HTTP_PROXY", &format!("http://{}", proxy.host));
    world.run("go");
    model.request(1).last().has("# Guide");
    assert_eq!(*proxy.asked.lock(), ["http://docs.invalid/guide"]);
}

#[test]
fn a_message_ends_the_wait_for_a_stalled_page() {
    let site = Site::new();
    let model = Model::plays([site.fetch("/stalled")]);
    let world = World::auto(&model);
    let agent = world.detach("go");
    until("it is not asked", || !site.asked.lock().is_empty());
    world.rouse(&["send", &agent, "never mind"]).ok();
    model.request(1).told().has("came first").has("never mind");
}
