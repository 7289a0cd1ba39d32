//! A disk that fails on demand, and keeps through a power cut no more than POSIX promises.
//!
//! It is a real folder. This program's writes and syncs in it pass through [`calls`], and each sync
//! notes what has become durable: a file's contents, or a directory's names.

mod calls;
mod durable;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, RwLock};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use self::durable::{Durable, Image};

static MOUNTED: RwLock<Vec<Arc<Mount>>> = RwLock::new(Vec::new());

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    PowerCut,
    /// One write or sync fails.
    OneFailure,
    /// All fail until the database is closed.
    LastingFailure,
}

pub(crate) struct Disk(Arc<Mount>);

struct Mount {
    root: PathBuf,
    /// Syncs of files with this in their path do nothing.
    unsynced: Option<&'static str>,
    state: Mutex<State>,
}

struct State {
    durable: Durable,
    /// With the calls that succeed before it, and the seed of its details.
    planned: Option<(Fault, u64, u64)>,
    struck: Option<Fault>,
    /// What a power cut has left.
    image: Option<Image>,
}

/// What becomes of a write.
enum Verdict {
    Pass,
    /// It fails with this `errno`, after this share of its bytes.
    Fail(i32, f64),
}

impl Disk {
    /// All that is in the folder counts as durable.
    pub(crate) fn mount(root: &Path, unsynced: Option<&'static str>) -> Self {
        let state = State {
            durable: Durable::of_all(root),
            planned: None,
            struck: None,
            image: None,
        };
        let mount = Arc::new(Mount {
            root: root.to_owned(),
            unsynced,
            state: Mutex::new(state),
        });
        MOUNTED.write().unwrap().push(mount.clone());
        Self(mount)
    }

    pub(crate) fn plan(&self, fault: Fault, successes: u64, seed: u64) {
        self.0.state.lock().unwrap().planned = Some((fault, successes, seed));
    }

    pub(crate) fn has_fault_struck(&self) -> bool {
        self.0.state.lock().unwrap().struck.is_some()
    }

    pub(crate) fn cut_power(&self, seed: u64) {
        self.0
            .state
            .lock()
            .unwrap()
            .cut_power(&mut StdRng::seed_from_u64(seed));
    }

    /// Ends the fault. After a power cut, the folder has only what that has left.
    pub(crate) fn recover(&self) {
        let (root, mut state) = (&self.0.root, self.0.state.lock().unwrap());
        (state.planned, state.struck) = (None, None);
        let image = state.image.take();
        drop(state);
        if let Some(image) = image {
            fs::remove_dir_all(root).unwrap();
            image.write(root).unwrap();
            self.0.state.lock().unwrap().durable = Durable::of_all(root);
        }
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        MOUNTED
            .write()
            .unwrap()
            .retain(|own| !Arc::ptr_eq(own, &self.0));
    }
}

impl State {
    fn cut_power(&mut self, random: &mut StdRng) {
        (self.planned, self.struck) = (None, Some(Fault::PowerCut));
        self.image
            .get_or_insert_with(|| self.durable.after_power_cut(random));
    }

    fn judge(&mut self) -> Verdict {
        match self.planned.take() {
            Some((fault, 0, seed)) => {
                let mut random = StdRng::seed_from_u64(seed);
                self.struck = Some(fault);
                if fault == Fault::PowerCut {
                    self.cut_power(&mut random);
                }
                let errno = if random.random() {
                    libc::EIO
                } else {
                    libc::ENOSPC
                };
                return Verdict::Fail(
                    errno,
                    if random.random() {
                        random.random()
                    } else {
                        0.0
                    },
                );
            }
            planned => {
                self.planned = planned.map(|(fault, successes, seed)| (fault, successes - 1, seed))
            }
        }
        match self.struck {
            Some(Fault::PowerCut | Fault::LastingFailure) => Verdict::Fail(libc::EIO, 0.0),
            Some(Fault::OneFailure) | None => Verdict::Pass,
        }
    }
}

/// The disk that a descriptor is on, and its path.
fn find(descriptor: i32) -> Option<(Arc<Mount>, PathBuf)> {
    let path = fs::read_link(durable::link_to(descriptor)).ok()?;
    let mounted = MOUNTED.read().unwrap();
    Some((
        mounted
            .iter()
            .find(|own| path.starts_with(&own.root))?
            .clone(),
        path,
    ))
}

fn judge_write(descriptor: i32) -> Verdict {
    find(descriptor).map_or(Verdict::Pass, |(mount, _)| {
        mount.state.lock().unwrap().judge()
    })
}

/// None if the descriptor is on a real disk. An error is an `errno`.
fn sync(descriptor: i32) -> Option<Result<(), i32>> {
    let (mount, path) = find(descriptor)?;
    let mut state = mount.state.lock().unwrap();
    if let Verdict::Fail(errno, _) = state.judge() {
        return Some(Err(errno));
    }
    if mount
        .unsynced
        .is_none_or(|own| !path.to_string_lossy().contains(own))
    {
        state.durable.sync(&durable::link_to(descriptor));
    }
    Some(Ok(()))
}
