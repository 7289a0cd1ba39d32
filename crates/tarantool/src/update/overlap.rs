//! Which operations of one request Tarantool refuses because of those before them.
//!
//! Tarantool does not apply operations one by one. It collects them in a tree, where a lone
//! operation hangs from the nearest *opened* container, and a container is opened only where two
//! paths part. What may follow an operation depends on that shape. An UPSERT skips what is
//! refused, so replaying one takes a model of the tree.

use smallvec::SmallVec;

use crate::path::Step;

pub(super) type Path<'a> = SmallVec<[Step<'a>; 4]>;

/// What an operation did at the end of its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Replaced,
    Inserted,
    Deleted(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Node {
    /// A container whose children are tracked one by one, as the tuple's always are.
    Opened,
    /// A child of an opened container that has a new value.
    Replaced,
    /// An operation that is alone below a child of an opened container.
    Lone(Effect),
}

pub(super) struct Overlaps<'a> {
    nodes: SmallVec<[(Path<'a>, Node); 4]>,
    changes_twice: bool,
}

impl<'a> Overlaps<'a> {
    pub(super) fn new(changes_twice: bool) -> Self {
        Self {
            nodes: SmallVec::new(),
            changes_twice,
        }
    }

    /// Whether Tarantool goes on to try an operation. `reads_value` is for arithmetic and splices.
    pub(super) fn admits(
        &mut self,
        path: &[Step<'a>],
        reads_value: bool,
        is_map: impl Fn(&[Step<'a>]) -> bool,
    ) -> bool {
        // Integer keys of a map are found only by a lone operation.
        let can_open = |depth: usize| {
            depth == 0 || matches!(path[depth], Step::Key(_)) == is_map(&path[..depth])
        };
        loop {
            let depth = self.opened_depth(path);
            let child = &path[..=depth];
            if !can_open(depth) {
                return false;
            }
            let is_replaced = self.find(child) == Some(Node::Replaced) && !self.changes_twice;
            if child.len() == path.len() {
                return !(is_replaced && reads_value);
            }
            if is_replaced {
                return false;
            }
            let below = (self.nodes.iter().enumerate())
                .filter(|(_, (other, _))| other.len() > child.len() && other.starts_with(child))
                .min_by_key(|(_, (other, _))| other.len());
            let Some((index, (other, node))) = below else {
                return true;
            };
            let shared = path.iter().zip(other).take_while(|(a, b)| a == b).count();
            let fork = shared.min(path.len() - 1).min(other.len() - 1);
            if (fork < shared && !self.changes_twice) || !can_open(fork) {
                return false;
            }
            match *node {
                Node::Lone(effect) if other.len() == fork + 1 => match effect {
                    Effect::Replaced => self.nodes[index].1 = Node::Replaced,
                    _ => drop(self.nodes.remove(index)),
                },
                _ => {}
            }
            self.nodes.push((path[..fork].into(), Node::Opened));
        }
    }

    /// Notes an operation that was admitted and succeeded.
    pub(super) fn record(&mut self, path: Path<'a>, effect: Effect) {
        let depth = self.opened_depth(&path);
        if depth + 1 < path.len() {
            self.nodes.push((path, Node::Lone(effect)));
            return;
        }
        let (removed, added) = match (effect, path[depth]) {
            (Effect::Inserted, Step::Index(_)) => (0, 1),
            (Effect::Deleted(count), Step::Index(_)) => (count, 0),
            _ => (1, 1),
        };
        self.nodes.retain(|(other, _)| {
            if other.len() <= depth || other[..depth] != path[..depth] {
                return true;
            }
            match (&mut other[depth], path[depth]) {
                (Step::Index(index), Step::Index(at)) if *index >= at => {
                    let survives = *index - at >= removed;
                    if survives {
                        *index = *index - removed + added;
                    }
                    survives
                }
                (step, at) => *step != at,
            }
        });
        if effect == Effect::Replaced {
            self.nodes.push((path, Node::Replaced));
        }
    }

    fn find(&self, path: &[Step<'a>]) -> Option<Node> {
        let found = self.nodes.iter().find(|(other, _)| other[..] == *path);
        found.map(|(_, node)| *node)
    }

    /// The length of the path of the deepest opened container on the way.
    fn opened_depth(&self, path: &[Step<'a>]) -> usize {
        (1..path.len())
            .rfind(|&depth| self.find(&path[..depth]) == Some(Node::Opened))
            .unwrap_or(0)
    }
}
