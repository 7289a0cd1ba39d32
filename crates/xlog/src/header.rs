//! The text header that starts every file.

use std::fmt;

use uuid::Uuid;

use crate::{ErrorKind, Result, VClock};

const HEADER_BYTES_MAX: usize = 64 << 10;

/// What a file holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileType {
    /// A part of the write-ahead log.
    Xlog,
    /// A snapshot of the memtx spaces.
    Snap,
    /// The log of vinyl's metadata.
    Vylog,
    /// A sorted run of vinyl statements.
    Run,
    /// The page index of a vinyl run.
    Index,
}

impl FileType {
    const ALL: [Self; 5] = [Self::Xlog, Self::Snap, Self::Vylog, Self::Run, Self::Index];

    /// The first line of such a file.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Xlog => "XLOG",
            Self::Snap => "SNAP",
            Self::Vylog => "VYLOG",
            Self::Run => "RUN",
            Self::Index => "INDEX",
        }
    }

    /// The name of such a file with this signature, such as `00000000000000000184.xlog`.
    pub fn file_name(self, signature: u64) -> String {
        format!("{signature:020}.{}", self.as_str().to_ascii_lowercase())
    }

    /// Whether such a file is in use while it grows, and so is valid without an end marker.
    pub(crate) fn is_log(self) -> bool {
        matches!(self, Self::Xlog | Self::Vylog)
    }
}

impl fmt::Display for FileType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The version of the file format. Blocks and rows are the same in both.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FormatVersion {
    /// `0.12`, whose header says `Server` for `Instance`.
    V12,
    /// `0.13`.
    #[default]
    V13,
}

impl fmt::Display for FormatVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V12 => "0.12",
            Self::V13 => "0.13",
        })
    }
}

const PREALLOCATED_KEY: &str = "Preallocated";

/// A file's header. It displays as it is stored.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileHeader {
    /// What the file holds.
    pub file_type: FileType,
    /// The version of the format.
    pub format: FormatVersion,
    /// The build of the server that created the file, such as `2.6.0-0-g47aa4e01e`.
    pub version: Option<String>,
    /// The instance that wrote the file.
    pub instance: Uuid,
    /// For an xlog the position before its first row, for a snapshot the position that it shows.
    pub vclock: VClock,
    /// The `vclock` in the header of the xlog before this one.
    pub prev_vclock: Option<VClock>,
    /// Any other keys with their values, in order.
    pub extras: Vec<(String, String)>,
}

impl FileHeader {
    /// A header in the current format, with no server version and no predecessor.
    pub fn new(file_type: FileType, instance: Uuid, vclock: VClock) -> Self {
        Self {
            file_type,
            format: FormatVersion::V13,
            version: None,
            instance,
            vclock,
            prev_vclock: None,
            extras: Vec::new(),
        }
    }

    /// The major, minor and patch numbers at the start of [`Self::version`].
    pub fn server_version(&self) -> Option<(u32, u32, u32)> {
        let release = self.version.as_deref()?.split('-').next()?;
        let mut numbers = release.split('.').map(|number| number.parse().ok());
        Some((numbers.next()??, numbers.next()??, numbers.next()??))
    }

    /// The name that Tarantool expects an xlog, snapshot or vylog with this header to have.
    pub fn file_name(&self) -> String {
        self.file_type.file_name(self.vclock.sum())
    }

    /// Whether the writer puts zeros ahead of its blocks.
    pub(crate) fn is_preallocated(&self) -> bool {
        self.extras.iter().any(|(key, _)| key == PREALLOCATED_KEY)
    }

    pub(crate) fn set_preallocated(&mut self, is_preallocated: bool) {
        self.extras.retain(|(key, _)| key != PREALLOCATED_KEY);
        if is_preallocated {
            self.extras
                .push((PREALLOCATED_KEY.to_owned(), "zeros".to_owned()));
        }
    }

    /// Parses the header at the start of `bytes` and returns its length too, or `None` if more
    /// bytes are needed.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Option<(Self, usize)>> {
        let bytes = &bytes[..bytes.len().min(HEADER_BYTES_MAX)];
        let file_type = FileType::ALL.into_iter().find(|file_type| {
            let line = file_type.as_str().bytes().chain([b'\n']);
            line.zip(bytes).all(|(expected, found)| expected == *found)
        });
        let file_type = file_type.ok_or_else(|| bad("this is not a Tarantool journal file"))?;
        let Some(len) = bytes.windows(2).position(|pair| pair == b"\n\n") else {
            if bytes.len() == HEADER_BYTES_MAX {
                let limit = HEADER_BYTES_MAX;
                return Err(ErrorKind::TooLarge {
                    what: "the file header",
                    limit,
                }
                .into());
            }
            // Blocks are never text, so one here means that the header's end is damaged.
            let is_text = str::from_utf8(bytes)
                .err()
                .is_none_or(|e| e.error_len().is_none());
            return if is_text {
                Ok(None)
            } else {
                Err(bad("it has no end").into())
            };
        };
        let text = str::from_utf8(&bytes[..len]).map_err(|_| bad("it is not text"))?;
        let mut lines = text.split('\n').skip(1);
        let mut header = Self::new(file_type, Uuid::nil(), VClock::new());
        header.format = match lines.next().unwrap_or("") {
            "0.12" => FormatVersion::V12,
            "0.13" => FormatVersion::V13,
            other => return Err(bad(format!("format {other:?} is not 0.12 or 0.13")).into()),
        };
        for line in lines {
            header
                .parse_line(line)
                .map_err(|cause| bad(format!("line {line:?}: {cause}")))?;
        }
        // Without these lines the header has ended early, and defaults would be a misreading.
        if !text.contains("\nInstance:") && !text.contains("\nServer:") {
            return Err(bad("it names no instance").into());
        }
        if matches!(file_type, FileType::Xlog | FileType::Snap) && !text.contains("\nVClock:") {
            return Err(bad("it has no vclock").into());
        }
        Ok(Some((header, len + 2)))
    }

    fn parse_line(&mut self, line: &str) -> Result<(), Box<dyn std::error::Error>> {
        let (key, value) = line.split_once(':').ok_or("it has no colon")?;
        let value = value.trim_start_matches([' ', '\t']);
        match key {
            "Version" => self.version = Some(value.to_owned()),
            "Instance" | "Server" if value.len() != 36 => return Err("not a UUID".into()),
            "Instance" | "Server" => self.instance = value.parse().or(Err("not a UUID"))?,
            "VClock" => self.vclock = value.parse()?,
            "PrevVClock" => self.prev_vclock = Some(value.parse()?),
            _ => self.extras.push((key.to_owned(), value.to_owned())),
        }
        Ok(())
    }
}

impl fmt::Display for FileHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n{}", self.file_type, self.format)?;
        if let Some(version) = &self.version {
            writeln!(f, "Version: {version}")?;
        }
        match self.format {
            FormatVersion::V12 => writeln!(f, "Server: {}", self.instance)?,
            FormatVersion::V13 => writeln!(f, "Instance: {}", self.instance)?,
        }
        if !(matches!(self.file_type, FileType::Run | FileType::Index) && self.vclock.is_empty()) {
            writeln!(f, "VClock: {}", self.vclock)?;
        }
        if let Some(prev_vclock) = &self.prev_vclock {
            writeln!(f, "PrevVClock: {prev_vclock}")?;
        }
        for (key, value) in &self.extras {
            writeln!(f, "{key}: {value}")?;
        }
        writeln!(f)
    }
}

fn bad(cause: impl Into<String>) -> ErrorKind {
    ErrorKind::BadHeader(cause.into())
}
