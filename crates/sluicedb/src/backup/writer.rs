//! Adds a point to a backup. Until it is finished, the backup is as it was.

use std::path::Path;

use super::Report;
use super::chunks::CHUNK_BYTES_MAX;
use super::parts::{self, Header};
use super::repository::{self, Point, Repository};
use crate::{Error, Result};

pub(super) struct PointWriter {
    repository: Repository,
    earlier: Vec<Point>,
    /// None until the header has come.
    point: Option<Point>,
    added_bytes: u64,
}

impl PointWriter {
    pub(super) fn open(destination: &Path) -> Result<Self> {
        let repository = Repository::write(destination)?;
        Ok(Self {
            earlier: repository.points()?,
            repository,
            point: None,
            added_bytes: 0,
        })
    }

    pub(super) fn id(&self) -> &str {
        &self.repository.id
    }

    pub(super) fn last_version(&self) -> Option<u64> {
        Some(self.earlier.last()?.header.version)
    }

    pub(super) fn take(&mut self, part: &str, chunk: &[u8]) -> Result<()> {
        match &mut self.point {
            None if part == parts::HEADER => self.begin(chunk),
            Some(point) if chunk.len() <= CHUNK_BYTES_MAX => {
                let (name, bytes) = self.repository.chunks.put(chunk)?;
                point.parts.entry(part.to_owned()).or_default().push(name);
                self.added_bytes += bytes;
                Ok(())
            }
            _ => Err(malformed()),
        }
    }

    pub(super) fn finish(self) -> Result<Report> {
        let point = self.point.as_ref().ok_or_else(malformed)?;
        self.repository.add(point)?;
        let (version, mut warnings) = (point.header.version, point.header.warnings.clone());
        if let Some(last) = self
            .last_version()
            .filter(|last| *last < version && point.header.follows.is_none())
        {
            warnings.push(format!(
                "the database has not kept its commits since the last backup, so no version between {last} and {version} can be restored"
            ));
        }
        let points = self.earlier.iter().chain([point]);
        let used = points
            .flat_map(|own| own.parts.values().flatten())
            .collect();
        warnings.extend(
            self.repository
                .chunks
                .keep_only(&used)
                .err()
                .map(|own| own.to_string()),
        );
        Ok(Report {
            version,
            bytes: self.added_bytes,
            warnings,
        })
    }

    fn begin(&mut self, json: &[u8]) -> Result<()> {
        let path = &self.repository.path;
        repository::check_format(json, path)?;
        let mut header: Header = serde_json::from_slice(json).map_err(|_| malformed())?;
        if let Some(Point { header: last, .. }) = self.earlier.last() {
            let refuse = |cause: String| {
                Err(Error::invalid(format_args!(
                    "the backup in {} {cause}; choose another directory",
                    path.display()
                )))
            };
            if last.database != header.database {
                return refuse(
                    "is of another database, or of this one before it was restored".to_owned(),
                );
            } else if last.version > header.version {
                return refuse(format!(
                    "has version {}, but the database is an older copy at {}",
                    last.version, header.version
                ));
            }
            // The clock may have gone back.
            header.time = header.time.max(last.time);
        }
        self.point = Some(Point {
            header,
            parts: Default::default(),
        });
        Ok(())
    }
}

pub(super) fn malformed() -> Error {
    Error::storage("what the server has sent is no backup")
}
