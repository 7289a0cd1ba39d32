use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::event::{CHAINS, Chain, ROW_CHAINS};
use super::filter::Filter;
use super::{CommitEvent, Event, Kind, Object, ObjectEvent, PostCommit};

/// What a hook fails with. Any error or string converts to it, with `?` or `into`.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A mistake in registering a hook, or in a hook's use of a row.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HookError {
    /// The filter has none of the known forms.
    #[error("{0:?} is not a hook filter; write namespace.name, namespace.*, *.name or *")]
    Filter(String),
    /// The hook could never fire.
    #[error("there is no {event} hook for the kind \"{kind}\"")]
    NoSuchHook {
        /// The name of the event.
        event: &'static str,
        /// The kind that lacks it.
        kind: Kind,
    },
    /// A row was given a value for a column that it lacks.
    #[error("{object} has no column {column:?}")]
    NoSuchColumn {
        /// What the row belongs to.
        object: Object,
        /// The name that was asked for.
        column: String,
    },
}

/// A hook returned an error, or panicked. The message includes the cause.
#[derive(Debug)]
pub struct Veto {
    event: &'static str,
    object: Option<Object>,
    cause: BoxError,
}

impl Veto {
    /// What the event was about, unless that was a whole commit.
    pub fn object(&self) -> Option<&Object> {
        self.object.as_ref()
    }

    /// What the hook returned.
    pub fn cause(&self) -> &(dyn std::error::Error + Send + Sync + 'static) {
        &*self.cause
    }
}

impl fmt::Display for Veto {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a {} hook", self.event)?;
        if let Some(object) = &self.object {
            write!(f, " on {object}")?;
        }
        write!(f, " failed: {}", self.cause)
    }
}

impl std::error::Error for Veto {}

type Run = dyn Fn(&mut dyn Any) -> Result<(), BoxError> + Send + Sync;

#[derive(Clone)]
struct Hook {
    /// `None` for a commit hook.
    target: Option<(Kind, Filter)>,
    run: Arc<Run>,
}

impl Hook {
    fn is_for(&self, kind: Kind, namespace: &str, name: &str) -> bool {
        (self.target.as_ref())
            .is_none_or(|(own, filter)| *own == kind && filter.passes(namespace, name))
    }

    fn call<E: Event>(&self, event: &mut E) -> Result<(), Veto> {
        let is_wanted =
            |object: &Object| self.is_for(object.kind(), object.namespace(), object.name());
        if self.target.is_some() && !event.subjects().into_iter().flatten().any(is_wanted) {
            return Ok(());
        }
        catch_unwind(AssertUnwindSafe(|| (self.run)(event)))
            .unwrap_or_else(|panic| Err(describe_panic(&*panic)))
            .map_err(|cause| Veto {
                event: E::NAME,
                object: event.subjects()[0].cloned(),
                cause,
            })
    }
}

fn describe_panic(panic: &(dyn Any + Send)) -> BoxError {
    let message = (panic.downcast_ref::<&str>().copied())
        .or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    match message {
        Some(message) => format!("it panicked: {message}").into(),
        None => "it panicked".into(),
    }
}

/// A set of hooks. A clone is cheap, and does not get the hooks that are registered after it.
#[derive(Clone, Default)]
pub struct Interceptors {
    chains: Option<Arc<[Vec<Hook>; CHAINS]>>,
}

impl Interceptors {
    /// No hooks yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Registers a hook for the objects of one kind that pass a [filter](super).
    ///
    /// Fails if the filter is malformed, or if that kind never has the event.
    pub fn on<E: ObjectEvent>(
        &mut self,
        kind: Kind,
        filter: &str,
        hook: impl Fn(&mut E) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Result<&mut Self, HookError> {
        if !E::happens_to(kind) {
            let event = E::NAME;
            return Err(HookError::NoSuchHook { event, kind });
        }
        let filter = Filter::parse(filter).ok_or_else(|| HookError::Filter(filter.to_owned()))?;
        Ok(self.register(Some((kind, filter)), hook))
    }

    /// Registers a hook for every commit.
    pub fn on_commit<E: CommitEvent>(
        &mut self,
        hook: impl Fn(&mut E) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> &mut Self {
        self.register(None, hook)
    }

    /// Whether a hook waits for this event on this object. If none does, the event need not be made.
    pub fn has<E: ObjectEvent>(&self, kind: Kind, namespace: &str, name: &str) -> bool {
        (self.chain(E::CHAIN).iter()).any(|hook| hook.is_for(kind, namespace, name))
    }

    /// Whether a hook waits for any event on this object's rows.
    pub fn has_row_hooks(&self, kind: Kind, namespace: &str, name: &str) -> bool {
        (0..ROW_CHAINS)
            .flat_map(|chain| self.chain(chain))
            .any(|hook| hook.is_for(kind, namespace, name))
    }

    /// Whether a hook waits for this event of a commit.
    pub fn has_commit<E: CommitEvent>(&self) -> bool {
        !self.chain(E::CHAIN).is_empty()
    }

    /// Runs an event's hooks in order, up to the first that fails.
    pub fn fire<E: Event>(&self, event: &mut E) -> Result<(), Veto> {
        (self.chain(E::CHAIN).iter()).try_for_each(|hook| hook.call(event))
    }

    /// Runs all post-commit hooks in order, and returns their errors. The commit stands.
    pub fn fire_post_commit(&self, event: &mut PostCommit) -> Vec<Veto> {
        self.fire_all(event)
    }

    fn fire_all<E: Event>(&self, event: &mut E) -> Vec<Veto> {
        (self.chain(E::CHAIN).iter())
            .filter_map(|hook| hook.call(event).err())
            .collect()
    }

    fn chain(&self, chain: Chain) -> &[Hook] {
        self.chains.as_ref().map_or(&[], |chains| &chains[chain])
    }

    fn register<E: Event>(
        &mut self,
        target: Option<(Kind, Filter)>,
        hook: impl Fn(&mut E) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> &mut Self {
        let run: Arc<Run> = Arc::new(move |event: &mut dyn Any| {
            hook(event.downcast_mut().expect("a chain has one type of event"))
        });
        Arc::make_mut(self.chains.get_or_insert_default())[E::CHAIN].push(Hook { target, run });
        self
    }
}

impl fmt::Debug for Interceptors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hooks: usize = (0..CHAINS).map(|chain| self.chain(chain).len()).sum();
        write!(f, "Interceptors({hooks} hooks)")
    }
}
