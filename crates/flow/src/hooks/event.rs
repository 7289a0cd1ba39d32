//! The one table of all events: what each is called, which kinds have it, and what it is about.

use super::{
    Kind, Object, PostAlter, PostCommit, PostCreate, PostDelete, PostInsert, PostUpdate, PreAlter,
    PreCommit, PreDelete, PreDrop, PreInsert, PreUpdate,
};

/// Something that hooks can be registered for. Only this module's events are.
pub trait Event: Sealed + 'static {
    /// What messages call it, such as `pre-insert`.
    const NAME: &'static str;
}

/// An event that happens to one object, or to one of its rows.
pub trait ObjectEvent: Event {
    /// Whether objects of this kind have the event.
    fn happens_to(kind: Kind) -> bool;
}

/// An event that happens to a whole transaction.
pub trait CommitEvent: Event {}

mod sealed {
    use super::{Chain, Object};

    pub trait Sealed {
        const CHAIN: Chain;

        /// What filters are held against: an altered object goes by its new name and its old one.
        fn subjects(&self) -> [Option<&Object>; 2];
    }
}
use sealed::Sealed;

/// The place of an event's hooks among all.
pub(super) type Chain = usize;

pub(super) const CHAINS: usize = 12;
/// The chains of the row events come first.
pub(super) const ROW_CHAINS: usize = 6;

macro_rules! events {
    ($($chain:literal $event:ident $name:literal $(for $kinds:expr)?, $subjects:expr;)*) => {$(
        impl Sealed for $event {
            const CHAIN: Chain = $chain;

            fn subjects(&self) -> [Option<&Object>; 2] {
                let subjects: fn(&Self) -> [Option<&Object>; 2] = $subjects;
                subjects(self)
            }
        }

        impl Event for $event {
            const NAME: &'static str = $name;
        }

        $(impl ObjectEvent for $event {
            fn happens_to(kind: Kind) -> bool {
                $kinds(kind)
            }
        })?
    )*};
}

events! {
    0 PreInsert "pre-insert" for Kind::has_rows, |event| [Some(event.object()), None];
    1 PostInsert "post-insert" for Kind::has_rows, |event| [Some(event.object()), None];
    2 PreUpdate "pre-update" for Kind::has_rows, |event| [Some(event.object()), None];
    3 PostUpdate "post-update" for Kind::has_rows, |event| [Some(event.object()), None];
    4 PreDelete "pre-delete" for Kind::has_rows, |event| [Some(event.object()), None];
    5 PostDelete "post-delete" for Kind::has_rows, |event| [Some(event.object()), None];
    6 PostCreate "post-create" for every_kind, |event| [Some(event.object()), None];
    7 PreAlter "pre-alter" for Kind::can_be_altered, |event| [Some(event.object()), None];
    8 PostAlter "post-alter" for Kind::can_be_altered, |event| [Some(event.object()), Some(event.old())];
    9 PreDrop "pre-drop" for every_kind, |event| [Some(event.object()), None];
    10 PreCommit "pre-commit", |_| [None, None];
    11 PostCommit "post-commit", |_| [None, None];
}

impl CommitEvent for PreCommit {}
impl CommitEvent for PostCommit {}

fn every_kind(_: Kind) -> bool {
    true
}
