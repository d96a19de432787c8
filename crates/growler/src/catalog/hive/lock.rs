//! The metastore's exclusive lock on a table, which Iceberg Java holds while it commits.

use std::time::{Duration, Instant};

use growler_format::ErrorKind::{self, Io, NotFound};
use growler_format::{Error, Result};

use super::client::{Client, Method};
use super::value::Fields;
use crate::catalog::hive_style::Key;

const LOCK: Method = Method("lock", &[]);
const CHECK_LOCK: Method = Method("check_lock", &[Io, Io, NotFound]);
const HEARTBEAT: Method = Method("heartbeat", &[NotFound]);
const UNLOCK: Method = Method("unlock", &[NotFound]);
const SHOW_LOCKS: Method = Method("show_locks", &[]);

const EXCLUSIVE: i32 = 3;
const TABLE_LEVEL: i32 = 2;
const ACQUIRED: i64 = 1;
const WAITING: i64 = 2;
const REQUESTS: usize = 4;

/// A lock that is held or still waited for. Dropping this value releases the lock or leaves the
/// queue.
pub(super) struct Lock<'a> {
    client: &'a Client,
    id: i64,
}

impl<'a> Lock<'a> {
    pub(super) fn acquire(client: &'a Client, key: &Key, patience: Duration) -> Result<Self> {
        let (lock, mut state) = Self::request(client, key)?;
        let started = Instant::now();
        let mut wait = Duration::from_millis(20);
        while state == Some(WAITING) && started.elapsed() < patience {
            std::thread::sleep(wait);
            wait = Duration::from_secs(1).min(wait * 3 / 2);
            state = lock.send(&CHECK_LOCK)?.child(0).number(2);
        }
        match state {
            Some(ACQUIRED) => Ok(lock),
            _ => Err(Error::new(Io, format!("another writer holds the metastore's lock on {key}"))),
        }
    }

    /// Fails if the lock is no longer held. The metastore releases a lock after some minutes
    /// without a heartbeat.
    pub(super) fn check_held(&self) -> Result<()> {
        let lost = |cause| Error::new(ErrorKind::Conflict, format!("the lock was lost: {cause}"));
        self.send(&HEARTBEAT).map(drop).map_err(lost)
    }

    /// Requests the lock, and returns it with its state, such as acquired or waiting. The request
    /// carries a unique name, by which it can be found if the reply is lost. A forgotten request
    /// would block every other writer.
    fn request(client: &'a Client, key: &Key) -> Result<(Self, Option<i64>)> {
        let agent = format!("Growler-{}", uuid::Uuid::new_v4());
        let component = Fields::new().with(1, EXCLUSIVE).with(2, TABLE_LEVEL);
        let request = Fields::new()
            .with(1, vec![component.with(3, &key.database).with(4, &key.table)])
            .with(3, &client.user())
            .with(4, &std::env::var("HOSTNAME").unwrap_or_else(|_| "unknown".to_owned()))
            .with(5, &agent);
        let request = Fields::new().with(1, request);
        let mut failure = String::new();
        for _ in 0..REQUESTS {
            let (id, state) = match client.change(&LOCK, &request) {
                Ok(reply) => (reply.child(0).number(1), reply.child(0).number(2)),
                Err(error) if error.kind() == ErrorKind::CommitUnknown => {
                    failure = error.to_string();
                    (find(client, key, &agent)?, Some(WAITING))
                }
                Err(error) => return Err(error),
            };
            if let Some(id) = id {
                return Ok((Self { client, id }, state));
            }
        }
        Err(Error::new(Io, format!("the metastore gave no lock on {key}: {failure}")))
    }

    fn send(&self, method: &Method) -> Result<Fields> {
        self.client.ask(method, &Fields::new().with(1, Fields::new().with(1, self.id)))
    }
}

fn find(client: &Client, key: &Key, agent: &str) -> Result<Option<i64>> {
    let request = Fields::new().with(1, &key.database).with(2, &key.table);
    let reply = client.ask(&SHOW_LOCKS, &Fields::new().with(1, request))?;
    let own = reply.child(0).children(1).find(|lock| lock.text(13) == agent);
    Ok(own.and_then(|lock| lock.number(1)))
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.send(&UNLOCK)
            && error.kind() != NotFound
        {
            tracing::warn!(%error, "the table's lock stays until the metastore times it out");
        }
    }
}
