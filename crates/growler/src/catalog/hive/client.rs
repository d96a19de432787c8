//! Calls to a Hive metastore, in Thrift's binary protocol. The calls block, so they must run
//! outside the async threads.

use std::io::{BufReader, BufWriter};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use growler_format::{Error, ErrorKind, Result};
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType,
    TOutputProtocol,
};

use super::value::Fields;
use crate::io::connection::ConnectionOptions;
use crate::io::failure::change_unknown;

const DEFAULT_PORT: u16 = 9083;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that has been idle for longer than this is not reused, since it may have been
/// closed.
const MOST_IDLE: Duration = Duration::from_secs(10);
const MOST_KEPT: usize = 8;
const READ_RETRY_WAITS_MS: [u64; 4] = [0, 100, 500, 2000];
/// Thrift's code for a method that the server lacks.
const UNKNOWN_METHOD: i64 = 1;

/// The name of a metastore method, and the error kind for each exception that the method declares,
/// in the order of declaration.
pub(super) struct Method(pub(super) &'static str, pub(super) &'static [ErrorKind]);

pub(super) struct Client {
    /// The metastore's addresses, each as `host:port`. The first that answers is used.
    pub(super) addresses: Vec<String>,
    /// The user and groups that pyiceberg's option `ugi` gives.
    identity: Option<Vec<String>>,
    timeout: Duration,
    idle: Mutex<Vec<(TcpStream, Instant)>>,
}

impl Client {
    pub(super) fn new(uris: &str, options: &ConnectionOptions) -> Result<Self> {
        let address = |uri: &str| {
            let host = uri.trim().strip_prefix("thrift://").map(|it| it.trim_end_matches('/'));
            let is_plain = |it: &&str| !it.is_empty() && !it.contains(['@', '/', '?']);
            let form = "a Hive metastore's URI must be like thrift://host:9083";
            let host = host.filter(is_plain).ok_or_else(|| Error::invalid(form))?;
            let has_port = host.contains(':') && !host.ends_with(']');
            Ok(if has_port { host.to_owned() } else { format!("{host}:{DEFAULT_PORT}") })
        };
        let timeout_ms = options.parse::<std::num::NonZeroU64>("hive.timeout-ms")?;
        Ok(Self {
            addresses: uris.split(',').map(address).collect::<Result<_>>()?,
            identity: options.get("ugi").map(|ugi| ugi.split(':').map(str::to_owned).collect()),
            timeout: Duration::from_millis(timeout_ms.map_or(60_000, u64::from)),
            idle: Mutex::default(),
        })
    }

    /// The user in whose name locks are taken and tables made.
    pub(super) fn user(&self) -> String {
        let given = self.identity.as_ref().and_then(|identity| identity.first().cloned());
        given.or(std::env::var("USER").ok()).unwrap_or_else(|| "growler".to_owned())
    }

    /// Makes a call that is safe to repeat, and retries it if no reply comes. The method's result
    /// is in field 0 of the reply.
    pub(super) fn ask(&self, method: &Method, arguments: &Fields) -> Result<Fields> {
        let mut waits = READ_RETRY_WAITS_MS.into_iter().map(Duration::from_millis);
        loop {
            let sent = self.connection().and_then(|it| self.exchange(it, method.0, arguments));
            match (sent, waits.next()) {
                (Ok(reply), _) => return outcome(method, reply),
                (Err(error), None) => return Err(error),
                (Err(_), Some(wait)) => std::thread::sleep(wait),
            }
        }
    }

    /// Like [`Self::ask`], but tries the `newer` method first, and the `older` one if the server
    /// lacks the newer. Hive 4 has only the newer. Returns a struct and the id of the field that
    /// holds the result, since the newer method wraps its result and the older one does not.
    pub(super) fn ask_either(
        &self,
        [newer, older]: [&Method; 2],
        arguments: Fields,
    ) -> Result<(Fields, i16)> {
        match self.ask(newer, &Fields::new().with(1, arguments.clone())) {
            Err(it) if it.kind() == ErrorKind::Unsupported => Ok((self.ask(older, &arguments)?, 0)),
            reply => Ok((reply?.child(0).clone(), 1)),
        }
    }

    /// Makes a call that changes something, without retries. Fails with `CommitUnknown` if no reply
    /// comes.
    pub(super) fn change(&self, method: &Method, arguments: &Fields) -> Result<Fields> {
        let reply = self.exchange(self.connection()?, method.0, arguments);
        outcome(method, reply.map_err(|error| change_unknown(&error))?)
    }

    fn connection(&self) -> Result<TcpStream> {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        idle.retain(|(_, since)| since.elapsed() < MOST_IDLE);
        if let Some((stream, _)) = idle.pop() {
            return Ok(stream);
        }
        drop(idle);
        let stream = self.connect().map_err(|error| self.no_reply(&error))?;
        if let Some((user, groups)) = self.identity.as_ref().and_then(|it| it.split_first()) {
            let arguments = Fields::new().with(1, user).with(2, groups);
            call(&stream, "set_ugi", &arguments).map_err(|error| self.no_reply(&cause(&error)))?;
        }
        Ok(stream)
    }

    fn connect(&self) -> std::io::Result<TcpStream> {
        let mut outcome = Err(std::io::Error::other("no such host"));
        for address in self.addresses.iter().flat_map(|it| it.to_socket_addrs()).flatten() {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let stream = outcome?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(self.timeout))?;
        stream.set_write_timeout(Some(self.timeout))?;
        Ok(stream)
    }

    fn exchange(&self, stream: TcpStream, method: &str, arguments: &Fields) -> Result<Reply> {
        let reply = call(&stream, method, arguments).map_err(|it| self.no_reply(&cause(&it)))?;
        tracing::debug!(method, "request");
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() < MOST_KEPT && !reply.is_fault {
            idle.push((stream, Instant::now()));
        }
        Ok(reply)
    }

    fn no_reply(&self, cause: &dyn std::fmt::Display) -> Error {
        let place = self.addresses.join(" or ");
        Error::new(ErrorKind::Io, format!("no reply from a Hive metastore at {place}: {cause}"))
    }
}

struct Reply {
    /// Whether `fields` is Thrift's own exception, and not the method's result.
    is_fault: bool,
    fields: Fields,
}

fn call(stream: &TcpStream, method: &str, arguments: &Fields) -> thrift::Result<Reply> {
    let mut output = TBinaryOutputProtocol::new(BufWriter::new(stream), true);
    output.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 0))?;
    arguments.write(&mut output)?;
    output.flush()?;
    let mut input = TBinaryInputProtocol::new(BufReader::new(stream), true);
    let is_fault = input.read_message_begin()?.message_type == TMessageType::Exception;
    Ok(Reply { is_fault, fields: Fields::read(&mut input, 0)? })
}

fn cause(error: &thrift::Error) -> String {
    match error {
        thrift::Error::Transport(error) => error.message.clone(),
        _ => "the answer is not plain Thrift, as with Kerberos or TLS".to_owned(),
    }
}

/// Returns the reply's fields, or an error if the reply is an exception. An exception for which the
/// `Method` lists no kind gets the kind `Io`.
fn outcome(Method(name, kinds): &Method, Reply { is_fault, fields }: Reply) -> Result<Fields> {
    let (kind, message) = match fields.0.keys().find(|id| **id > 0) {
        _ if is_fault && fields.number(2) == Some(UNKNOWN_METHOD) => {
            (ErrorKind::Unsupported, fields.text(1))
        }
        _ if is_fault => (ErrorKind::Io, fields.text(1)),
        Some(id) => (
            kinds.get(*id as usize - 1).copied().unwrap_or(ErrorKind::Io),
            fields.child(*id).text(1),
        ),
        None => return Ok(fields),
    };
    let message = message.lines().next().unwrap_or_default();
    Err(Error::new(kind, format!("the metastore's {name} failed: {message}")))
}
