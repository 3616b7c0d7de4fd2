//! The Registry's SQLite database. Whatever a method has written is on disk when it returns.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{Connection, SqliteConnection, SqliteExecutor, SqlitePool};
use zeroize::Zeroizing;

use crate::wire::proof::Proof;
use crate::{
    AgentCard, AgentId, Clock, Lookup, PrivateKey, PublicKey, Refusal, RegisterResult,
    Registration, WireVersion,
};

const FILE_NAME: &str = "registry.sqlite";
const READERS: u32 = 4;

/// The Registry's database cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The directory holds no Registry.
    #[error("there is no Registry database at {}", .0.display())]
    Missing(PathBuf),
    /// Its contents are lost.
    #[error("{} is empty; put a backup in its place, or delete it to begin with a new key", .0.display())]
    Empty(PathBuf),
    /// A backup would overwrite a Registry.
    #[error("{} exists already, and is left as it is", .0.display())]
    Exists(PathBuf),
    /// The directory or the file cannot be made.
    #[error("cannot create the Registry's database")]
    Create(#[from] io::Error),
    /// SQLite failed, or the file is from a later release.
    #[error("the Registry's database failed: {0}")]
    Database(Box<dyn std::error::Error + Send + Sync>),
    /// A stored value cannot be read back.
    #[error("the Registry's database has a damaged value in {0}")]
    Damaged(&'static str),
    /// The clock shows a year that a card cannot carry.
    #[error("the clock is outside the years 0 to 9999")]
    Clock,
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error.into())
    }
}

pub(super) struct Store {
    /// A single connection: writers queue here, in order, and not on SQLite's lock.
    writer: SqlitePool,
    readers: SqlitePool,
    signer: PrivateKey,
}

impl Store {
    /// Opens the database in `directory`, making both and a signing key if need be.
    pub(super) async fn open(directory: &Path) -> Result<Self, StoreError> {
        let path = directory.join(FILE_NAME);
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        // The file holds the signing key. SQLite gives its side files the same mode.
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error.into()),
            // A new key in the lost one's place would void every card.
            Err(_) if path.metadata()?.len() == 0 => return Err(StoreError::Empty(path)),
            _ => {}
        }
        let options = SqliteConnectOptions::new().filename(path);
        let durable = options
            .clone()
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full);
        let writer = SqlitePoolOptions::new().max_connections(1).connect_with(durable).await?;
        sqlx::migrate!("../migrations/registry").run(&writer).await.map_err(sqlx::Error::from)?;
        sqlx::query("INSERT OR IGNORE INTO signer VALUES (1, ?)")
            .bind(PrivateKey::generate().to_pem().as_str())
            .execute(&writer)
            .await?;
        let readers = SqlitePoolOptions::new().max_connections(READERS);
        let readers = readers.connect_lazy_with(options.read_only(true));
        Ok(Self { signer: read_signer(&writer).await?, writer, readers })
    }

    pub(super) async fn public_key_in(directory: &Path) -> Result<PublicKey, StoreError> {
        let mut connection = connect_to_existing(directory).await?;
        let signer = read_signer(&mut connection).await?;
        connection.close().await?;
        Ok(signer.public_key().clone())
    }

    /// The copy is of one moment, and gets its name only once it is whole and on disk.
    pub(super) async fn back_up(directory: &Path, target: &Path) -> Result<(), StoreError> {
        let mut source = connect_to_existing(directory).await?;
        // Absolute, since SQLite takes a name that begins with `file:` for a URI.
        let target = std::path::absolute(target)?;
        let (partial, whole) = (target.join("registry.partial"), target.join(FILE_NAME));
        if whole.try_exists()? {
            return Err(StoreError::Exists(whole));
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&target)?;
        let file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(&partial)?;
        sqlx::query("VACUUM INTO CAST(? AS TEXT)")
            .bind(partial.as_os_str().as_encoded_bytes())
            .execute(&mut source)
            .await?;
        source.close().await?;
        file.sync_all()?;
        fs::rename(partial, whole)?;
        Ok(File::open(target)?.sync_all()?)
    }

    pub(super) async fn agents(&self) -> Result<u32, StoreError> {
        Ok(sqlx::query_scalar("SELECT count(*) FROM agents").fetch_one(&self.readers).await?)
    }

    pub(super) fn public_key(&self) -> &PublicKey {
        self.signer.public_key()
    }

    pub(super) async fn is_readable(&self) -> bool {
        sqlx::query("SELECT 1 FROM signer").fetch_one(&self.readers).await.is_ok()
    }

    pub(super) async fn claim_nonce(
        &self,
        proof: Proof,
        capacity: u32,
        clock: &dyn Clock,
    ) -> Result<Result<(), Refusal>, StoreError> {
        let mut transaction = self.writer.begin_with("BEGIN IMMEDIATE").await?;
        // Read under the write lock: while this request queued, its nonce may have been forgotten.
        let now = clock.now().as_second();
        sqlx::query("DELETE FROM nonces WHERE expires < ?")
            .bind(now)
            .execute(&mut *transaction)
            .await?;
        let inserted = sqlx::query("INSERT OR IGNORE INTO nonces VALUES (?, ?)")
            .bind(&proof.nonce[..])
            .bind(proof.expires)
            .execute(&mut *transaction)
            .await?;
        if proof.expires < now || inserted.rows_affected() == 0 {
            return Ok(Err(Refusal::AuthenticationFailed));
        }
        let live: u32 =
            sqlx::query_scalar("SELECT count(*) FROM nonces").fetch_one(&mut *transaction).await?;
        if live > capacity {
            return Ok(Err(Refusal::Overloaded));
        }
        transaction.commit().await?;
        Ok(Ok(()))
    }

    pub(super) async fn register(
        &self,
        request: &Registration,
        version: WireVersion,
        now: Timestamp,
    ) -> Result<RegisterResult, StoreError> {
        let mut transaction = self.writer.begin_with("BEGIN IMMEDIATE").await?;
        let earlier: Option<(String, String)> =
            sqlx::query_as("SELECT operation_id, card FROM agents WHERE key_id = ?")
                .bind(request.public_key.id())
                .fetch_optional(&mut *transaction)
                .await?;
        if let Some((operation_id, card)) = earlier {
            let card = AgentCard::verify(&card, self.public_key())
                .map_err(|_| StoreError::Damaged("agents.card"))?;
            return Ok(if operation_id != request.operation_id.to_string() {
                RegisterResult::KeyAlreadyRegistered
            } else if request.is_met_by(&card) && card.version() == version {
                RegisterResult::Registered(card)
            } else {
                RegisterResult::IdempotencyConflict
            });
        }
        let card = AgentCard::issue_in(version, &self.signer, AgentId::random(), request, now)
            .map_err(|_| StoreError::Clock)?;
        let inserted =
            sqlx::query("INSERT INTO agents VALUES (?, ?, ?, ?, ?) ON CONFLICT (name) DO NOTHING")
                .bind(card.agent_id().to_string())
                .bind(request.name.to_string())
                .bind(request.public_key.id())
                .bind(request.operation_id.to_string())
                .bind(card.as_str())
                .execute(&mut *transaction)
                .await?;
        if inserted.rows_affected() == 0 {
            return Ok(RegisterResult::NameTaken);
        }
        transaction.commit().await?;
        Ok(RegisterResult::Registered(card))
    }

    /// The text of an agent's card.
    pub(super) async fn find(&self, lookup: &Lookup) -> Result<Option<String>, StoreError> {
        let query = match lookup {
            Lookup::Id(_) => "SELECT card FROM agents WHERE agent_id = ?",
            Lookup::Name(_) => "SELECT card FROM agents WHERE name = ?",
        };
        Ok(sqlx::query_scalar(query).bind(lookup.to_string()).fetch_optional(&self.readers).await?)
    }

    /// The writer goes last, since it is the one that can fold the log into the main file.
    pub(super) async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

async fn connect_to_existing(directory: &Path) -> Result<SqliteConnection, StoreError> {
    let path = directory.join(FILE_NAME);
    if matches!(path.try_exists(), Ok(false)) {
        return Err(StoreError::Missing(path));
    }
    // A read-only connection would leave its side files behind.
    Ok(SqliteConnection::connect_with(&SqliteConnectOptions::new().filename(path)).await?)
}

async fn read_signer(database: impl SqliteExecutor<'_>) -> Result<PrivateKey, StoreError> {
    let pem: String =
        sqlx::query_scalar("SELECT private_key FROM signer").fetch_one(database).await?;
    PrivateKey::from_pem(&Zeroizing::new(pem))
        .map_err(|_| StoreError::Damaged("signer.private_key"))
}
