//! A connection to etcd that has timeouts, moves on from a failed member and hides the key prefix.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use etcd_client::{
    AlarmAction, AlarmType, Client, Compare, CompareOp, GetOptions, KeyValue, KvClient, PutOptions, ResponseHeader,
    Txn, TxnOp, TxnOpResponse, TxnResponse,
};

use super::{StoreError, channel};
use crate::model::Revision;
use crate::net::tls::Credentials;

/// A watch that is catching up has no limit in bytes.
pub(super) const LARGEST_MESSAGE: usize = i32::MAX as usize;
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(3);
const BULK_TIMEOUT: Duration = Duration::from_secs(30);
/// With etcd's stock settings an election takes a second or two.
const ELECTION_PATIENCE: Duration = Duration::from_secs(4);
const ELECTION_POLL: Duration = Duration::from_millis(50);
const PAGE_KEYS: i64 = 4000;

/// Where a cluster's state is kept.
#[derive(Clone, Debug)]
pub struct EtcdConfig {
    pub(crate) endpoints: Vec<String>,
    pub(crate) prefix: String,
    pub(crate) tls: Option<PathBuf>,
}

impl EtcdConfig {
    /// The prefix of every key, unless another is chosen.
    pub const DEFAULT_PREFIX: &str = "/orch/v1/";

    /// The cluster under the default prefix in the etcd with these client URLs.
    pub fn new(endpoints: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            endpoints: endpoints.into_iter().map(Into::into).collect(),
            prefix: Self::DEFAULT_PREFIX.into(),
            tls: None,
        }
    }

    /// Uses another prefix. A slash is added to its end if it has none.
    pub fn with_prefix(self, prefix: &str) -> Self {
        Self { prefix: format!("{}/", prefix.trim_end_matches('/')), ..self }
    }

    /// Uses mutual TLS, with `ca.crt`, `tls.crt` and `tls.key` from this folder. They are read again when they change.
    pub fn with_tls(self, folder: impl Into<PathBuf>) -> Self {
        Self { tls: Some(folder.into()), ..self }
    }
}

/// A key, without the prefix, and its value.
#[derive(Clone, Debug)]
pub(crate) struct Raw {
    pub key: String,
    pub value: Vec<u8>,
    pub revision: Revision,
    /// 0 when the key has none.
    pub lease: i64,
}

#[derive(Clone)]
pub(crate) struct Etcd(Arc<Members>);

struct Members {
    /// One for each endpoint: the crate's own balancer picks dead members as gladly as live ones.
    clients: Vec<Client>,
    current: AtomicUsize,
    prefix: String,
    endpoints: String,
    tls: Option<Credentials>,
}

impl Etcd {
    /// Checks the addresses; nothing is sent until the first call.
    pub async fn connect(config: &EtcdConfig) -> Result<Self, StoreError> {
        let tls = config.tls.as_deref().map(Credentials::open).transpose();
        let tls = tls.map_err(|error| StoreError::Unusable(error.0))?;
        let mut clients = Vec::new();
        for endpoint in &config.endpoints {
            let client = channel::open(endpoint, tls.as_ref()).await;
            clients.push(client.map_err(|error| StoreError::Unusable(format!("etcd address {endpoint:?}: {error}")))?);
        }
        if clients.is_empty() {
            return Err(StoreError::Unusable("no etcd address was given".into()));
        }
        let current = AtomicUsize::new(fastrand::usize(..clients.len()));
        Ok(Self(Arc::new(Members {
            clients,
            current,
            prefix: config.prefix.clone(),
            endpoints: config.endpoints.join(","),
            tls,
        })))
    }

    pub fn endpoints(&self) -> &str {
        &self.0.endpoints
    }

    pub fn tls(&self) -> Option<&Credentials> {
        self.0.tls.as_ref()
    }

    /// The key as etcd knows it.
    pub fn full_key(&self, key: impl std::fmt::Display) -> String {
        format!("{}{key}", self.0.prefix)
    }

    /// Holds while the key is at that revision; [`Revision::ABSENT`] asks that it not exist.
    pub fn unchanged(&self, key: impl std::fmt::Display, revision: Revision) -> Compare {
        Compare::mod_revision(self.full_key(key), CompareOp::Equal, revision.0)
    }

    pub fn exists(&self, key: impl std::fmt::Display) -> Compare {
        Compare::mod_revision(self.full_key(key), CompareOp::Greater, 0)
    }

    /// Holds while no key under `prefix` has been created or changed after `revision`.
    pub fn none_written_since(&self, prefix: impl std::fmt::Display, revision: Revision) -> Compare {
        Compare::mod_revision(self.full_key(prefix), CompareOp::Less, revision.0 + 1).with_prefix()
    }

    pub fn put(&self, key: impl std::fmt::Display, value: Vec<u8>) -> TxnOp {
        TxnOp::put(self.full_key(key), value, None)
    }

    pub fn put_leased(&self, key: impl std::fmt::Display, value: Vec<u8>, lease: i64) -> TxnOp {
        TxnOp::put(self.full_key(key), value, Some(PutOptions::new().with_lease(lease)))
    }

    pub fn delete(&self, key: impl std::fmt::Display) -> TxnOp {
        TxnOp::delete(self.full_key(key), None)
    }

    /// Sends a transaction once. After [`StoreError::Unavailable`] it may or may not have landed.
    pub async fn txn(&self, txn: Txn) -> Result<TxnResponse, StoreError> {
        self.call(CALL_TIMEOUT, async |client| kv(client).txn(txn).await).await
    }

    /// Applies `operations` if every guard holds, and gives the revision if they did.
    pub async fn write(&self, guards: Vec<Compare>, operations: Vec<TxnOp>) -> Result<Option<Revision>, StoreError> {
        let response = self.txn(Txn::new().when(guards).and_then(operations)).await?;
        Ok(response.succeeded().then(|| revision_of(response.header())))
    }

    /// Reads keys linearizably, all at the one revision that is returned with them.
    pub async fn read<const N: usize>(&self, keys: [&str; N]) -> Result<(Revision, [Option<Raw>; N]), StoreError> {
        let (revision, mut values) = self.read_all(&keys).await?;
        Ok((revision, std::array::from_fn(|index| values.get_mut(index)?.take())))
    }

    /// [`Etcd::read`] for as many keys as a transaction holds.
    pub async fn read_all(&self, keys: &[impl std::fmt::Display]) -> Result<(Revision, Vec<Option<Raw>>), StoreError> {
        let txn = Txn::new().and_then(keys.iter().map(|key| TxnOp::get(self.full_key(key), None)).collect::<Vec<_>>());
        let response = self.call_any(CALL_TIMEOUT, |mut kv| {
            let txn = txn.clone();
            async move { kv.txn(txn).await }
        });
        let response = response.await?;
        let values = response.op_responses().into_iter().map(|answer| match answer {
            TxnOpResponse::Get(mut answer) => answer.take_kvs().pop().map(|pair| self.raw(pair)),
            _ => None,
        });
        Ok((revision_of(response.header()), values.collect()))
    }

    /// Every key that starts with `prefix`, at a revision that [`Etcd::read`] gave.
    pub async fn list(&self, prefix: &str, at: Revision) -> Result<Vec<Raw>, StoreError> {
        let mut all = Vec::new();
        self.scan(prefix, &after_prefix(prefix), at, |page| all.extend(page)).await?;
        Ok(all)
    }

    /// Hands over the keys from `first` up to but not including `end`, a page at a time. etcd walks
    /// every key up to `end` for each page, so callers cut a large range into small ones.
    pub async fn scan(
        &self,
        first: &str,
        end: &str,
        at: Revision,
        mut visit: impl FnMut(Vec<Raw>),
    ) -> Result<(), StoreError> {
        let mut next = Some(first.as_bytes().to_vec());
        while let Some(from) = next {
            let page;
            (page, next) = self.page(&from, end, at).await?;
            visit(page);
        }
        Ok(())
    }

    /// One step of [`Etcd::scan`]: some keys, and where to go on from if there are more.
    pub(super) async fn page(
        &self,
        from: &[u8],
        end: &str,
        at: Revision,
    ) -> Result<(Vec<Raw>, Option<Vec<u8>>), StoreError> {
        let options = GetOptions::new().with_range(self.full_key(end)).with_revision(at.0).with_limit(PAGE_KEYS);
        let from = [self.0.prefix.as_bytes(), from].concat();
        let page = self.call_any(BULK_TIMEOUT, |mut kv| {
            let (from, options) = (from.clone(), options.clone());
            async move { kv.get(from, Some(options)).await }
        });
        let mut page = page.await?;
        let pairs = page.take_kvs();
        let last = pairs.last().filter(|_| page.more()).and_then(|last| last.key().get(self.0.prefix.len()..));
        let next = last.map(|last| [last, b"\0"].concat());
        Ok((pairs.into_iter().map(|pair| self.raw(pair)).collect(), next))
    }

    /// Discards history before `revision`. That somebody else already has is no error.
    pub async fn compact(&self, revision: Revision) -> Result<(), StoreError> {
        match self.call(BULK_TIMEOUT, async |client| kv(client).compact(revision.0, None).await).await {
            Ok(_) | Err(StoreError::Compacted) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Whether etcd refuses puts for want of space.
    pub async fn is_full(&self) -> Result<bool, StoreError> {
        let alarms =
            self.call(CALL_TIMEOUT, async |mut client| client.alarm(AlarmAction::Get, AlarmType::None, None).await);
        Ok(alarms.await?.alarms().iter().any(|member| member.alarm() == AlarmType::Nospace))
    }

    /// Calls the current member, and moves on to the next for later calls if it does not answer.
    pub(super) async fn call<T>(
        &self,
        timeout: Duration,
        call: impl AsyncFnOnce(Client) -> Result<T, etcd_client::Error>,
    ) -> Result<T, StoreError> {
        let member = self.0.current.load(Ordering::Relaxed);
        let result = match tokio::time::timeout(timeout, call(self.0.clients[member].clone())).await {
            Ok(answer) => answer.map_err(|error| StoreError::from_etcd(error, self.endpoints())),
            Err(_) => Err(StoreError::unavailable(self.endpoints(), format!("no answer within {timeout:?}"))),
        };
        if let Err(StoreError::Unavailable { .. }) = result {
            let next = (member + 1) % self.0.clients.len();
            // Several calls can fail on one member; only the first moves on.
            let _ = self.0.current.compare_exchange(member, next, Ordering::Relaxed, Ordering::Relaxed);
        }
        result
    }

    /// Tries each member in turn, and waits out an election, which only a read can afford.
    async fn call_any<T, F>(&self, timeout: Duration, call: impl Fn(KvClient) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let (members, began) = (self.0.clients.len(), Instant::now());
        let mut members_left = members;
        loop {
            members_left -= 1;
            match self.call(timeout, |client| call(kv(client))).await {
                Err(error) if error.is_election() && began.elapsed() < ELECTION_PATIENCE => {
                    members_left = members;
                    tokio::time::sleep(ELECTION_POLL).await;
                }
                Err(StoreError::Unavailable { .. }) if members_left > 0 => {}
                result => return result,
            }
        }
    }

    pub(super) fn relative_key(&self, key: &[u8]) -> String {
        String::from_utf8_lossy(key.get(self.0.prefix.len()..).unwrap_or_default()).into_owned()
    }

    fn raw(&self, pair: KeyValue) -> Raw {
        let (revision, lease) = (Revision(pair.mod_revision()), pair.lease());
        let (key, value) = pair.into_key_value();
        Raw { key: self.relative_key(&key), value, revision, lease }
    }
}

fn kv(client: Client) -> KvClient {
    client.kv_client().max_decoding_message_size(LARGEST_MESSAGE)
}

pub(super) fn revision_of(header: Option<&ResponseHeader>) -> Revision {
    Revision(header.map_or(0, ResponseHeader::revision))
}

/// The first key after all that start with `prefix`, which ends in a slash.
pub(super) fn after_prefix(prefix: &str) -> String {
    format!("{}0", prefix.trim_end_matches('/'))
}
