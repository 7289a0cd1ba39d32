//! Recent changes to the relations that have been subscribed to. Subscribers share them, and each
//! keeps only its place, so one that falls behind holds up nobody.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use sluicedb_catalog::Catalog;

use crate::definitions::Definitions;
use crate::input::{Changes, Input};
use crate::{Error, Result};

/// About what a message takes, with the news that holds it.
const TROUBLE_BYTES: usize = 1 << 10;

/// What one commit or epoch did to watched relations.
#[derive(Default)]
pub(crate) struct News {
    pub(crate) version: u64,
    /// Each with the definitions by which its rows are laid out.
    pub(crate) changes: Vec<(u32, Input, Arc<Definitions>)>,
    /// Relations that can't be followed through this version.
    pub(crate) troubles: Vec<(u32, Error)>,
    /// Relations whose earlier changes lack a column that they now have.
    pub(crate) widened: Vec<u32>,
    pub(crate) bytes: usize,
}

impl News {
    pub(crate) fn add(&mut self, relation: u32, input: Input, definitions: &Arc<Definitions>) {
        self.bytes += input.size();
        self.changes.push((relation, input, definitions.clone()));
    }

    pub(crate) fn add_watched(
        &mut self,
        changes: &Changes,
        watched: &[u32],
        definitions: &Arc<Definitions>,
    ) {
        for (relation, rows) in changes.iter().filter(|(id, _)| watched.contains(id)) {
            Input::batches_of(rows).for_each(|input| self.add(*relation, input, definitions));
        }
    }

    /// Says that some of a relation's changes are missing.
    pub(crate) fn note_loss(&mut self, relation: u32) {
        let message =
            "there were too many changes at once to keep for the subscriber; subscribe again";
        self.troubles
            .push((relation, Error::Lagged(message.into())));
    }

    /// Drops the changes if they take more than `limit`.
    pub(crate) fn keep_within(&mut self, limit: usize) {
        if self.bytes > limit {
            let lost: BTreeSet<u32> = self.changes.drain(..).map(|(id, ..)| id).collect();
            lost.into_iter().for_each(|id| self.note_loss(id));
            self.bytes = 0;
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.troubles.is_empty() && self.widened.is_empty()
    }

    /// Adds the troubles that a change of definitions means for watched relations.
    pub(crate) fn note_redefinitions(&mut self, watched: &[u32], older: &Catalog, newer: &Catalog) {
        (watched.iter()).for_each(|&relation| self.note_redefinition(relation, older, newer));
    }

    fn note_redefinition(&mut self, relation: u32, older: &Catalog, newer: &Catalog) {
        let Some(was) = older.relation(relation) else {
            return;
        };
        let name = was.full_name();
        let message = match newer.relation(relation) {
            None => format!("\"{name}\" was dropped"),
            Some(now) => match now.stopped {
                Some(message) => message.to_owned(),
                None if was.columns.iter().all(|old| {
                    (now.columns.iter())
                        .any(|new| (new.id, new.column_type) == (old.id, old.column_type))
                }) =>
                {
                    self.widened
                        .extend((now.columns.len() > was.columns.len()).then_some(relation));
                    return;
                }
                None => format!("the columns of \"{name}\" have changed"),
            },
        };
        self.troubles.push((relation, Error::Stopped(message)));
    }

    fn relations(&self) -> impl Iterator<Item = u32> {
        let changed = self.changes.iter().map(|(relation, ..)| *relation);
        let troubled = self.troubles.iter().map(|(relation, _)| *relation);
        changed.chain(troubled).chain(self.widened.iter().copied())
    }
}

/// A subscriber's place.
#[derive(Clone)]
pub(crate) struct Cursor {
    pub(crate) relations: Vec<u32>,
    /// It has had everything up to this version.
    pub(crate) seen: u64,
    id: u64,
}

pub(crate) struct Bus {
    retention_bytes: usize,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    /// Oldest first.
    news: VecDeque<Arc<News>>,
    bytes: usize,
    /// The watched relations. All of one's news after this version is kept.
    kept_after: BTreeMap<u32, u64>,
    /// By cursor.
    subscribed: HashMap<u64, Vec<u32>>,
    wakers: HashMap<u64, Waker>,
    cursors_made: u64,
    end: Option<Error>,
}

impl Bus {
    pub(crate) fn new(retention_bytes: usize) -> Self {
        Self {
            retention_bytes,
            inner: Mutex::default(),
        }
    }

    pub(crate) fn watched(&self) -> Vec<u32> {
        self.inner.lock().kept_after.keys().copied().collect()
    }

    /// Starts to keep the news of some relations, and gives a place at `version`, the newest.
    /// Nothing may be published meanwhile.
    pub(crate) fn watch(&self, relations: Vec<u32>, version: u64) -> Cursor {
        let mut inner = self.inner.lock();
        for &relation in &relations {
            inner.kept_after.entry(relation).or_insert(version);
        }
        inner.cursors_made += 1;
        Cursor {
            relations,
            seen: version,
            id: inner.cursors_made,
        }
    }

    /// Counts a cursor as a subscriber until it [leaves](Self::leave).
    pub(crate) fn join(&self, cursor: &Cursor) {
        self.inner
            .lock()
            .subscribed
            .insert(cursor.id, cursor.relations.clone());
    }

    pub(crate) fn has_subscriber(&self, relation: u32) -> bool {
        (self.inner.lock().subscribed.values()).any(|relations| relations.contains(&relation))
    }

    /// Moves a new cursor back.
    pub(crate) fn rewind(&self, cursor: &mut Cursor, after: u64) -> Result<()> {
        let (inner, newest) = (self.inner.lock(), cursor.seen);
        let widens =
            |news: &&Arc<News>| news.widened.iter().any(|id| cursor.relations.contains(id));
        let widened_at = inner
            .news
            .iter()
            .rfind(widens)
            .map_or(0, |news| news.version);
        let oldest = inner.oldest(cursor).max(widened_at);
        if after > newest {
            return Err(Error::Refused(format!(
                "there is no version {after} yet; the newest is {newest}"
            )));
        }
        if after < oldest {
            return Err(Error::Lagged(format!(
                "the changes after version {after} are no longer kept, only those after {oldest}; subscribe without AFTER"
            )));
        }
        cursor.seen = after;
        Ok(())
    }

    pub(crate) fn publish(&self, news: impl IntoIterator<Item = News>) {
        let mut news = news.into_iter().filter(|news| !news.is_empty()).peekable();
        if news.peek().is_none() {
            return;
        }
        let mut inner = self.inner.lock();
        for mut news in news {
            news.bytes += TROUBLE_BYTES * (news.troubles.len() + news.widened.len());
            inner.bytes += news.bytes;
            inner.news.push_back(Arc::new(news));
        }
        // The oldest is not counted, so that even a very large commit stays for a while.
        while let Some(oldest) = inner.news.front().cloned()
            && inner.bytes - oldest.bytes > self.retention_bytes
        {
            inner.news.pop_front();
            inner.bytes -= oldest.bytes;
            for relation in oldest.relations() {
                inner.kept_after.insert(relation, oldest.version);
            }
        }
        let wakers = std::mem::take(&mut inner.wakers);
        drop(inner);
        wakers.into_values().for_each(Waker::wake);
    }

    /// Subscribers get `cause` once they have had all news.
    pub(crate) fn end(&self, cause: &Error) {
        let mut inner = self.inner.lock();
        inner.end.get_or_insert_with(|| cause.clone());
        let wakers = std::mem::take(&mut inner.wakers);
        drop(inner);
        wakers.into_values().for_each(Waker::wake);
    }

    /// The next news of the cursor's relations. The caller moves the cursor past it.
    pub(crate) fn poll(
        &self,
        cursor: &mut Cursor,
        waker: Option<&Waker>,
    ) -> Poll<Result<Arc<News>>> {
        let mut inner = self.inner.lock();
        if cursor.seen < inner.oldest(cursor) {
            return Poll::Ready(Err(Error::Lagged(format!(
                "the subscriber fell more than {} bytes of changes behind, and has lost those after version {}; subscribe again",
                self.retention_bytes, cursor.seen
            ))));
        }
        let first = (inner.news).partition_point(|news| news.version <= cursor.seen);
        for news in inner.news.range(first..) {
            if news.relations().any(|id| cursor.relations.contains(&id)) {
                return Poll::Ready(Ok(news.clone()));
            }
            cursor.seen = news.version;
        }
        if let Some(cause) = &inner.end {
            return Poll::Ready(Err(cause.clone()));
        }
        inner
            .wakers
            .extend(waker.map(|own| (cursor.id, own.clone())));
        Poll::Pending
    }

    pub(crate) fn leave(&self, cursor: &Cursor) {
        self.inner.lock().subscribed.remove(&cursor.id);
        let waker = self.inner.lock().wakers.remove(&cursor.id);
        drop(waker);
    }
}

impl Inner {
    /// The oldest place from which the cursor would miss nothing.
    fn oldest(&self, cursor: &Cursor) -> u64 {
        let kept = cursor
            .relations
            .iter()
            .filter_map(|id| self.kept_after.get(id));
        kept.copied().max().unwrap_or(0)
    }
}
