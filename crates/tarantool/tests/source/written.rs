//! Journals as Tarantool releases other than the installed one write them.

use std::path::Path;

use serde_json::{Value, json};
use sluicedb_xlog::{
    DirectoryWriter, Dml, FileHeader, FileType, Flags, Request, Row, RowType, Synchro, Uuid,
    VClock, Writer,
};
use tempfile::TempDir;

use crate::engine::Engine;
use crate::values::pack;

/// The id of the space `t`.
pub(crate) const T: u32 = 512;

pub(crate) struct Statement {
    header: Row<'static>,
    body: Vec<u8>,
}

impl Statement {
    fn of(row: Row<'_>) -> Self {
        Self {
            header: row.with_body(&[]),
            body: row.body.to_vec(),
        }
    }

    pub(crate) fn raw(row_type: RowType, body: &[u8]) -> Self {
        Self::of(Row::new(row_type, body))
    }

    pub(crate) fn request(space: u32, request: Request<'_>) -> Self {
        Self::of(Dml::new(space, request).encode(&mut Vec::new()))
    }

    pub(crate) fn flagged(mut self, flags: Flags) -> Self {
        self.header.flags = flags;
        self
    }

    pub(crate) fn local(mut self) -> Self {
        self.header.group_id = 1;
        self
    }

    fn row(&self) -> Row<'_> {
        self.header.with_body(&self.body)
    }
}

pub(crate) fn insert(space: u32, tuple: Value) -> Statement {
    let tuple = &pack(&tuple);
    Statement::request(space, Request::Insert { tuple })
}

pub(crate) fn delete(key: Value) -> Statement {
    Statement::request(T, Request::Delete { key: &pack(&key) })
}

/// Fields count from 0, here and in [`upsert`].
pub(crate) fn update(key: Value, ops: Value) -> Statement {
    let (key, ops) = (&pack(&key), &pack(&ops));
    Statement::request(T, Request::Update { key, ops })
}

pub(crate) fn upsert(tuple: Value, ops: Value) -> Statement {
    let (tuple, ops) = (&pack(&tuple), &pack(&ops));
    Statement::request(T, Request::Upsert { tuple, ops })
}

pub(crate) fn decision(kind: RowType, owner: u32, lsn: u64) -> Statement {
    Statement::of(Synchro::new(owner, lsn).encode(kind, &mut Vec::new()))
}

pub(crate) struct Written {
    log: DirectoryWriter,
    dir: TempDir,
}

impl Written {
    /// With a memtx space `t` that has an unsigned key and no format.
    pub(crate) fn new(version: &str) -> Self {
        Self::with_space(version, "memtx", json!([]), json!([[0, "unsigned"]]))
    }

    /// The space takes LSNs 1 and 2 of replica 1.
    pub(crate) fn with_space(version: &str, engine: &str, format: Value, parts: Value) -> Self {
        let dir = TempDir::new().unwrap();
        let header = |file_type| {
            let mut header = FileHeader::new(file_type, Uuid::from_u128(1), VClock::new());
            header.version = Some(format!("{version}-0-g0000000"));
            header
        };
        let path = dir.path().join(FileType::Snap.file_name(0));
        let mut snapshot = Writer::create(path, &header(FileType::Snap)).unwrap();
        for statement in [
            insert(
                272,
                json!(["replicaset_uuid", Uuid::from_u128(2).to_string()]),
            ),
            insert(
                276,
                json!([2, "unicode_ci", 1, "ICU", "", {"strength": "primary"}]),
            ),
            insert(
                276,
                json!([9, "odd", 1, "ICU", "", {"strength": "immense"}]),
            ),
        ] {
            snapshot.write_transaction([statement.row()]).unwrap();
        }
        snapshot.finish().unwrap();
        let log = DirectoryWriter::open(&dir, &header(FileType::Xlog)).unwrap();
        let mut written = Self { log, dir };
        written.each([
            insert(280, json!([T, 1, "t", engine, 0, {}, format])),
            insert(288, json!([T, 0, "pk", "tree", {"unique": true}, parts])),
        ]);
        written
    }

    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Writes one transaction, and returns the replica's LSN after it.
    pub(crate) fn commit<const N: usize>(&mut self, replica: u32, all: [Statement; N]) -> u64 {
        self.log
            .append(replica, all.iter().map(Statement::row))
            .unwrap();
        self.log.flush().unwrap();
        self.log.vclock().get(replica)
    }

    /// Writes each statement as a transaction of replica 1.
    pub(crate) fn each(&mut self, all: impl IntoIterator<Item = Statement>) {
        for statement in all {
            self.commit(1, [statement]);
        }
    }

    #[track_caller]
    pub(crate) fn tuples(&self) -> Vec<String> {
        Engine::over(self.dir()).tuples("t")
    }
}
