//! The commit simulation's clock, randomness and faulty object store, all driven by one seed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    Result,
};
use uuid::Uuid;

use crate::Options;
use crate::io::runtime::{Environment, Runtime};

pub(super) const ROOT: &str = "memory://simulation";

#[derive(Debug)]
pub(super) struct World {
    pub(super) files: Arc<InMemory>,
    state: Mutex<WorldState>,
}

#[derive(Debug)]
pub(super) struct WorldState {
    pub(super) rng: Rng,
    /// Of a thousand requests, how many fail.
    pub(super) failures: u32,
    pub(super) clock_ms: i64,
    /// When each file was last written, by the simulated clock.
    written_ms: BTreeMap<Path, i64>,
    /// For each version number: the number of the operation that first created its metadata file,
    /// and that file's contents.
    pub(super) versions: BTreeMap<u64, (Option<usize>, Bytes)>,
    /// For each deleted file: the latest version number at the time, its path and its contents.
    pub(super) deleted: Vec<(u64, Path, Bytes)>,
    /// Requests to create a file that were reported as failed, but will still take effect later.
    /// Each has a path, the contents, and the number of the operation that sent it.
    late: Vec<(Path, Bytes, Option<usize>)>,
}

impl World {
    pub(super) fn new(seed: u64) -> Arc<Self> {
        let state = WorldState {
            rng: Rng::with_seed(seed),
            failures: 0,
            clock_ms: 0,
            written_ms: BTreeMap::new(),
            versions: BTreeMap::new(),
            deleted: Vec::new(),
            late: Vec::new(),
        };
        Arc::new(Self { files: Arc::new(InMemory::new()), state: Mutex::new(state) })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, WorldState> {
        self.state.lock().unwrap()
    }

    pub(super) fn options(self: &Arc<Self>, store: Arc<dyn ObjectStore>) -> Options {
        let mut options = Options::new().store(ROOT, store);
        options.runtime = Some(Runtime(self.clone()));
        options
    }

    /// Yields to the other async tasks. The pause is usually brief, but sometimes lasts for several
    /// of their commits.
    pub(super) fn pause(&self) -> impl Future<Output = ()> + use<> {
        let rng = &mut self.state().rng;
        let mut turns = if rng.u32(0..60) == 0 { rng.u32(0..400) } else { rng.u32(0..3) };
        std::future::poll_fn(move |context| {
            context.waker().wake_by_ref();
            turns.checked_sub(1).map_or(Poll::Ready(()), |left| {
                turns = left;
                Poll::Pending
            })
        })
    }

    fn fails(&self) -> bool {
        let state = &mut *self.state();
        state.rng.u32(0..1000) < state.failures
    }

    async fn create(
        &self,
        path: &Path,
        bytes: Bytes,
        operation: Option<usize>,
    ) -> Result<PutResult> {
        let result =
            self.files.put_opts(path, bytes.clone().into(), PutMode::Create.into()).await?;
        self.note_written(path);
        let number = path
            .filename()
            .and_then(|name| name.strip_prefix('v')?.strip_suffix(".metadata.json")?.parse().ok());
        self.state().versions.entry(number.unwrap()).or_insert((operation, bytes));
        Ok(result)
    }

    fn note_written(&self, path: &Path) {
        let now_ms = self.now_ms();
        self.state().written_ms.insert(path.clone(), now_ms);
    }

    fn with_own_time(&self, mut file: ObjectMeta) -> ObjectMeta {
        let written_ms = self.state().written_ms[&file.location];
        file.last_modified = chrono::DateTime::from_timestamp_millis(written_ms).unwrap();
        file
    }

    /// Whether the operation with this number has a request that was reported as failed but will
    /// still take effect.
    pub(super) fn is_late(&self, operation: usize) -> bool {
        self.state().late.iter().any(|(.., author)| *author == Some(operation))
    }

    pub(super) fn latest(&self) -> u64 {
        *self.state().versions.keys().next_back().unwrap()
    }

    async fn delete(&self, path: &Path) -> Result<()> {
        if let Ok(file) = self.files.get(path).await {
            let entry = (self.latest(), path.clone(), file.bytes().await?);
            self.state().deleted.push(entry);
        }
        self.files.delete(path).await
    }

    pub(super) async fn land_late_requests(&self) {
        let late = std::mem::take(&mut self.state().late);
        for (path, bytes, operation) in late {
            let _ = self.create(&path, bytes, operation).await;
        }
    }
}

impl Environment for World {
    fn threads(&self) -> usize {
        1
    }

    fn spawn(&self, work: Box<dyn FnOnce() + Send>) {
        work();
    }

    fn now_ms(&self) -> i64 {
        let mut state = self.state();
        state.clock_ms += 1;
        state.clock_ms
    }

    fn uuid(&self) -> Uuid {
        Uuid::from_u128(self.state().rng.u128(..))
    }

    fn sleep(&self, _: Duration) -> BoxFuture<'static, ()> {
        self.pause().boxed()
    }
}

/// The object store of one simulated writer or reader. It injects delays and failures.
#[derive(Clone, Debug)]
pub(super) struct FaultyStore {
    pub(super) world: Arc<World>,
    /// The number of the operation that this store's writer is performing.
    pub(super) operation: Arc<Mutex<Option<usize>>>,
}

fn failure() -> Error {
    Error::Generic { store: "simulation", source: "injected failure".into() }
}

impl FaultyStore {
    /// Runs `request`, and may inject a failure either before or after it takes effect.
    async fn send<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        self.world.pause().await;
        if self.world.state().rng.u32(0..10) == 0 {
            self.world.land_late_requests().await;
        }
        let result = if self.world.fails() { Err(failure()) } else { request.await };
        self.world.pause().await;
        if self.world.fails() { Err(failure()) } else { result }
    }
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("simulation")
    }
}

#[async_trait::async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        if options.mode != PutMode::Create {
            self.world.note_written(path);
            return self.send(self.world.files.put_opts(path, payload, options)).await;
        }
        let (bytes, operation) = (Bytes::from(payload), *self.operation.lock().unwrap());
        let lie = {
            let state = &mut *self.world.state();
            (state.failures > 0).then(|| state.rng.u32(0..20))
        };
        if lie == Some(0) {
            self.world.state().late.push((path.clone(), bytes, operation));
            return Err(failure());
        }
        let result = self.send(self.world.create(path, bytes, operation)).await;
        match lie {
            Some(1) => result.and(Err(failure())),
            // Simulate a lost reply: the put succeeds, the client resends it, and the store answers
            // that the file already exists.
            Some(2) => result
                .and(Err(Error::AlreadyExists { path: path.to_string(), source: "resent".into() })),
            _ => result,
        }
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.world.note_written(path);
        self.send(self.world.files.put_multipart_opts(path, options)).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.send(self.world.files.get_opts(path, options)).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |path: Path| {
            let store = store.clone();
            async move { store.send(store.world.delete(&path)).await.map(|()| path) }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let world = self.world.clone();
        self.world.files.list(prefix).map_ok(move |file| world.with_own_time(file)).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.send(self.world.files.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.send(self.world.files.copy_opts(from, to, options)).await
    }
}
