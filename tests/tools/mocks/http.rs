//! An HTTP server on loopback, which answers each request by a closure.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

#[derive(Clone)]
pub struct Request {
    /// Such as `POST /v1 HTTP/1.1`.
    pub line: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

pub struct Response {
    status: u16,
    headers: String,
    body: String,
}

impl Response {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self {
            status,
            headers: String::new(),
            body: body.to_string(),
        }
    }

    pub fn header(mut self, line: &str) -> Self {
        self.headers += &format!("{line}\r\n");
        self
    }
}

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// `answer` also gets the number of the request, from 0.
    pub fn start(answer: impl Fn(&Request, usize) -> Response + Send + Sync + 'static) -> Self {
        Self::listen("http", |stream| stream, answer)
    }

    /// Like [`Self::start`] over TLS. It gives its certificate for `host` too, as PEM.
    pub fn start_tls(
        host: &str,
        answer: impl Fn(&Request, usize) -> Response + Send + Sync + 'static,
    ) -> (Self, String) {
        let signed = rcgen::generate_simple_self_signed([host.into()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(signed.signing_key.serialize_der().into());
        #[allow(deprecated, reason = "the product has no other provider")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![signed.cert.der().clone()], key);
        let config = Arc::new(config.unwrap());
        let encrypt =
            move |stream| StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
        (Self::listen("https", encrypt, answer), signed.cert.pem())
    }

    fn listen<S: Read + Write>(
        scheme: &str,
        wrap: impl Fn(TcpStream) -> S + Send + Sync + 'static,
        answer: impl Fn(&Request, usize) -> Response + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("{scheme}://{}/v1", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = server.requests.clone();
        let serve = Arc::new(move |stream: TcpStream| {
            let mut stream = wrap(stream);
            let request = read(&mut stream)?;
            let number = {
                let mut requests = requests.lock().unwrap();
                requests.push(request.clone());
                requests.len() - 1
            };
            write(&mut stream, &answer(&request, number)).ok()
        });
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let serve = serve.clone();
                std::thread::spawn(move || serve(stream));
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn read(stream: &mut impl Read) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok);
    let line = lines.next()?;
    let mut headers = BTreeMap::new();
    for header in lines.take_while(|line| !line.is_empty()) {
        let (name, value) = header.split_once(": ")?;
        headers.insert(name.to_lowercase(), value.to_owned());
    }
    let length = headers
        .get("content-length")
        .and_then(|length| length.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    let body = serde_json::from_slice(&body).unwrap_or_default();
    Some(Request {
        line,
        headers,
        body,
    })
}

fn write(stream: &mut impl Write, response: &Response) -> std::io::Result<()> {
    let Response {
        status,
        headers,
        body,
    } = response;
    let length = body.len();
    let text = format!(
        "HTTP/1.1 {status} Mock\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\
         Connection: close\r\n{headers}\r\n{body}"
    );
    stream.write_all(text.as_bytes())
}
