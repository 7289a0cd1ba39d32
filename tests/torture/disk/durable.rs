//! What has been synced, and what a power cut may leave of the rest.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirEntryExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rand::Rng;
use rand::rngs::StdRng;

use super::calls::end_of_data;

type Inode = u64;
type Names = BTreeMap<OsString, Inode>;

pub(super) fn link_to(descriptor: i32) -> PathBuf {
    format!("/proc/self/fd/{descriptor}").into()
}

pub(super) struct Durable {
    root: Inode,
    nodes: HashMap<Inode, Node>,
}

struct Node {
    /// It also keeps the inode's number from being used again.
    file: File,
    synced: Synced,
}

enum Synced {
    File(Contents),
    Folder(Names),
}

/// Zeros follow the bytes, up to the length.
#[derive(Clone, Default)]
pub(super) struct Contents {
    bytes: Vec<u8>,
    length: u64,
}

pub(super) enum Image {
    File(Contents),
    Folder(Vec<(OsString, Image)>),
}

impl Durable {
    pub(super) fn of_all(root: &Path) -> Self {
        let mut durable = Self {
            root: 0,
            nodes: HashMap::new(),
        };
        durable.root = durable.note(root).unwrap();
        durable.sync_all(durable.root);
        durable
    }

    pub(super) fn sync(&mut self, path: &Path) {
        let inode = self.note(path).unwrap();
        self.sync_node(inode);
    }

    /// Half the time all that was not synced is lost. Otherwise each file and folder has its own luck.
    pub(super) fn after_power_cut(&mut self, random: &mut StdRng) -> Image {
        let luck = if random.random() { 0.0 } else { 0.5 };
        self.image(self.root, luck, random)
    }

    /// None if it has gone.
    fn note(&mut self, path: &Path) -> Option<Inode> {
        let file = File::open(path).ok()?;
        let metadata = file.metadata().unwrap();
        let synced = match metadata.is_dir() {
            true => Synced::Folder(Names::new()),
            false => Synced::File(Contents::default()),
        };
        self.nodes
            .entry(metadata.ino())
            .or_insert(Node { file, synced });
        Some(metadata.ino())
    }

    fn sync_node(&mut self, inode: Inode) {
        let synced = match &self.nodes[&inode] {
            Node {
                file,
                synced: Synced::File(_),
            } => Synced::File(Contents::of(file)),
            _ => Synced::Folder(self.names_now(inode)),
        };
        self.nodes.get_mut(&inode).unwrap().synced = synced;
    }

    fn sync_all(&mut self, inode: Inode) {
        self.sync_node(inode);
        if let Synced::Folder(names) = &self.nodes[&inode].synced {
            names
                .clone()
                .into_values()
                .for_each(|own| self.sync_all(own));
        }
    }

    fn names_now(&mut self, folder: Inode) -> Names {
        let path = link_to(self.nodes[&folder].file.as_raw_fd());
        let list = || {
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            entries
                .map(|own| (own.file_name(), own.ino()))
                .collect::<Names>()
        };
        // Other threads go on renaming, and a file must not slip away between its two names.
        loop {
            let names = list();
            if names
                .iter()
                .all(|(name, &inode)| self.note(&path.join(name)) == Some(inode))
                && names == list()
            {
                return names;
            }
        }
    }

    fn image(&mut self, inode: Inode, luck: f64, random: &mut StdRng) -> Image {
        let (node, is_lucky) = (&self.nodes[&inode], random.random_bool(luck));
        let names = match &node.synced {
            Synced::File(old) if is_lucky => {
                return Image::File(old.torn(Contents::of(&node.file), random));
            }
            Synced::File(old) => return Image::File(old.clone()),
            Synced::Folder(_) if is_lucky => self.names_now(inode),
            Synced::Folder(old) => old.clone(),
        };
        Image::Folder(
            (names.into_iter())
                .map(|(name, own)| (name, self.image(own, luck, random)))
                .collect(),
        )
    }
}

impl Contents {
    fn of(file: &File) -> Self {
        let mut bytes = vec![0; end_of_data(file.as_raw_fd()) as usize];
        let read = file.read_at(&mut bytes, 0).unwrap();
        bytes.truncate(read);
        Self {
            length: file.metadata().unwrap().len().max(read as u64),
            bytes,
        }
    }

    /// The new contents up to some byte, and the old after it. The length may be either's.
    fn torn(&self, mut new: Self, random: &mut StdRng) -> Self {
        if random.random_ratio(1, 3) || new.length < self.length {
            return new;
        }
        let same = self
            .bytes
            .iter()
            .zip(&new.bytes)
            .take_while(|(old, new)| old == new)
            .count();
        let written = new
            .bytes
            .iter()
            .rposition(|byte| *byte != 0)
            .map_or(0, |last| last + 1);
        let cut = random.random_range(same..=written.max(same));
        new.bytes.truncate(cut);
        new.bytes.extend(self.bytes.get(cut..).unwrap_or_default());
        if random.random() {
            new.length = self.length.max(cut as u64);
        }
        new
    }
}

impl Image {
    pub(super) fn write(&self, path: &Path) -> io::Result<()> {
        match self {
            Self::File(contents) => {
                fs::write(path, &contents.bytes)?;
                File::options()
                    .write(true)
                    .open(path)?
                    .set_len(contents.length)
            }
            Self::Folder(entries) => {
                fs::create_dir(path)?;
                (entries.iter()).try_for_each(|(name, own)| own.write(&path.join(name)))
            }
        }
    }
}
