//! What cloud stores' clients send, and where, as servers on loopback see it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use growler::{ErrorKind, Options, Table};

use crate::support::assert_fails;

const TOKEN: &str = "hunter2hunter2";
const NOT_FOUND: &str = "404 Not Found";

struct Server {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gives the status and headers for a request's target.
    fn start(answer: impl Fn(&str) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let log = requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request = Vec::from_iter(lines.take_while(|it| !it.is_empty())).join("\n");
                let head = answer(request.split(' ').nth(1).unwrap_or_default());
                log.lock().unwrap().push(request);
                let _ = write!(
                    stream,
                    "HTTP/1.1 {head}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
                );
            }
        });
        Self { url, requests }
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

/// A table in each kind of store at `endpoint`, with each kind of token.
fn tables(endpoint: &str) -> [(&'static str, Options); 4] {
    let s3 = (Options::new().property("s3.endpoint", endpoint).property("s3.region", "here"))
        .property("s3.access-key-id", "id")
        .property("s3.secret-access-key", "key");
    let gcs = Options::new().property("gcs.service.host", endpoint);
    let azure = Options::new().property("adls.endpoint", endpoint);
    [
        ("s3://bucket/t/v1.metadata.json", s3.property("s3.session-token", TOKEN)),
        ("gs://bucket/t/v1.metadata.json", gcs.property("gcs.oauth2.token", TOKEN)),
        ("abfs://box@account/t/v1.metadata.json", azure.clone().property("adls.token", TOKEN)),
        (
            "abfs://box@account/t/v1.metadata.json",
            azure.property("adls.sas-token", format!("sig={TOKEN}")),
        ),
    ]
}

#[tokio::test]
async fn a_redirect_to_another_server_is_not_followed() {
    let other = Server::start(|_| NOT_FOUND.to_owned());
    for status in [301, 302, 303, 307, 308] {
        let elsewhere = other.url.clone();
        let store =
            Server::start(move |target| format!("{status} Moved\r\nlocation: {elsewhere}{target}"));
        for (location, options) in tables(&store.url) {
            let opened = Table::open_with(location, options).await;
            assert_eq!(other.take_requests(), [""; 0], "{location}, {status}");
            let error =
                assert_fails(opened, ErrorKind::Io, &[location, &other.url, "not followed"]);
            assert!(!format!("{error:?}").contains(TOKEN), "{error}");
            let requests = store.take_requests();
            assert!(requests.len() == 1 && requests[0].contains(TOKEN), "{requests:?}");
        }
    }
}

#[tokio::test]
async fn a_redirect_within_the_server_is_followed_if_it_keeps_the_method() {
    for (status, kind, requests) in [(307, ErrorKind::NotFound, 2), (303, ErrorKind::Io, 1)] {
        let store = Server::start(move |target| match target {
            "/moved" => NOT_FOUND.to_owned(),
            _ => format!("{status} Moved\r\nlocation: /moved"),
        });
        for (location, options) in tables(&store.url) {
            assert_fails(Table::open_with(location, options).await, kind, &[location]);
            assert_eq!(store.take_requests().len(), requests);
        }
    }
    let store = Server::start(|target| format!("307 Moved\r\nlocation: {target}"));
    let [(location, options), ..] = tables(&store.url);
    assert_fails(Table::open_with(location, options).await, ErrorKind::Io, &["in a loop"]);
}

#[tokio::test]
async fn the_options_of_the_client_apply() {
    let [store, proxy] = [(); 2].map(|()| Server::start(|_| NOT_FOUND.to_owned()));
    let [(location, options), ..] = tables(&store.url);
    let proxied = options.clone().property("s3.proxy-uri", &proxy.url);
    let proxied = proxied.property("aws_user_agent", "tester").property("aws_timeout", "1h 30 min");
    assert_fails(Table::open_with(location, proxied).await, ErrorKind::NotFound, &[]);
    let request = proxy.take_requests().concat();
    assert!(request.contains(&store.url) && request.contains("user-agent: tester"), "{request}");
    assert!(store.take_requests().is_empty());

    let wrong = Table::open_with(location, options.property("aws_read_timeout", "soon")).await;
    assert_fails(wrong, ErrorKind::InvalidInput, &["read_timeout", "soon"]);
}

#[tokio::test]
async fn a_request_that_gets_no_reply_times_out_and_is_sent_again() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let [(location, options), ..] = tables(&format!("http://{}", listener.local_addr().unwrap()));
    let opening = Table::open_with(location, options.property("s3.request-timeout", 0.05));
    // The first connection stays open and silent, so only a time-out brings a second.
    let accepting =
        tokio::task::spawn_blocking(move || [(); 2].map(|()| listener.accept().unwrap()));
    tokio::select! {
        connections = accepting => assert_eq!(connections.unwrap().len(), 2),
        opened = opening => panic!("it gave up at once: {:?}", opened.err()),
    }
}
