//! Graphs as text and as Graphviz.

use std::fmt::{self, Display, Write};

use crate::{
    ExternalEdge, Fragment, Node, SealedGraph, StateFit, Step, StreamFragmentEdge,
    StreamFragmentGraph,
};

/// Deeper nodes are indented no further, which keeps the text linear in the size of the graph.
const INDENT_LEVELS_MAX: usize = 64;

/// A graph, with what sealing adds to it if it is sealed.
struct Picture<'a, O> {
    graph: &'a StreamFragmentGraph<O>,
    sealed: Option<&'a SealedGraph<O>>,
}

impl<O: Display> Picture<'_, O> {
    fn upstream_edges(&self) -> &[ExternalEdge] {
        self.sealed.map_or(&[], SealedGraph::upstream_edges)
    }

    fn downstream_edges(&self) -> &[ExternalEdge] {
        self.sealed.map_or(&[], SealedGraph::downstream_edges)
    }

    fn write_text(&self, out: &mut impl Write) -> fmt::Result {
        for ExternalEdge { job, edge } in self.downstream_edges() {
            writeln!(
                out,
                "To fragment {} of job {job}: {}",
                edge.downstream, edge.exchange
            )?;
        }
        for fragment in self.graph.fragments().iter().rev() {
            self.write_fragment(out, fragment)?;
        }
        for ExternalEdge { job, edge } in self.upstream_edges() {
            writeln!(
                out,
                "From job {job} to fragment {}: {}",
                edge.downstream, edge.exchange
            )?;
        }
        Ok(())
    }

    fn write_fragment(&self, out: &mut impl Write, fragment: &Fragment<O>) -> fmt::Result {
        write!(out, "Fragment {}", fragment.id)?;
        if let Some(distribution) = self
            .sealed
            .and_then(|sealed| sealed.distribution(fragment.id))
        {
            write!(out, ": {distribution}")?;
        }
        write_list(out, " (", fragment.flags(), ")")?;
        writeln!(out)?;

        let mut pending = vec![(fragment.nodes.len() - 1, 1)];
        while let Some((position, depth)) = pending.pop() {
            let node = &fragment.nodes[position];
            write!(out, "{:1$}", "", 2 * depth.min(INDENT_LEVELS_MAX))?;
            if depth > INDENT_LEVELS_MAX {
                write!(out, "(depth {depth}) ")?;
            }
            match &node.step {
                Step::Operator(node) => write_operator(out, node)?,
                Step::Receive(edge) => {
                    write!(out, "From fragment {}: {}", edge.upstream, edge.exchange)?
                }
                Step::PassThrough => out.write_str("Pass through")?,
            }
            writeln!(out)?;
            pending.extend(node.inputs.iter().rev().map(|&input| (input, depth + 1)));
        }
        Ok(())
    }

    fn write_dot(&self, out: &mut impl Write) -> fmt::Result {
        writeln!(
            out,
            "digraph {{\n  rankdir=BT;\n  node [shape=box, fontname=monospace];"
        )?;
        for fragment in self.graph.fragments() {
            write!(out, "  f{} [label=\"", fragment.id)?;
            self.write_fragment(&mut DotEscaped(out), fragment)?;
            writeln!(out, "\"];")?;
        }
        let upstreams = self
            .upstream_edges()
            .iter()
            .map(|far| (far.edge.upstream, far.job));
        let downstreams = self
            .downstream_edges()
            .iter()
            .map(|far| (far.edge.downstream, far.job));
        for (id, job) in upstreams.chain(downstreams) {
            writeln!(
                out,
                "  f{id} [label=\"Fragment {id} of job {job}\", style=dashed];"
            )?;
        }
        let internal = self
            .graph
            .fragments()
            .iter()
            .flat_map(Fragment::incoming_edges);
        let external = self.upstream_edges().iter().chain(self.downstream_edges());
        for edge in internal.chain(external.map(|far| &far.edge)) {
            let StreamFragmentEdge {
                upstream,
                downstream,
                exchange,
            } = edge;
            writeln!(
                out,
                "  f{upstream} -> f{downstream} [label=\"{exchange}\"];"
            )?;
        }
        writeln!(out, "}}")
    }

    fn to_dot(&self) -> String {
        fmt::from_fn(|f| self.write_dot(f)).to_string()
    }
}

fn write_operator<O: Display>(out: &mut impl Write, node: &Node<O>) -> fmt::Result {
    write!(out, "{}", node.operator())?;
    let tables = node
        .state_tables()
        .iter()
        .map(|table| format!("{} {}", table.kind, table.id));
    write_list(out, " [state: ", tables, "]")
}

/// Writes `items` between `open` and `close`, or nothing if there are none.
fn write_list(
    out: &mut impl Write,
    open: &str,
    items: impl IntoIterator<Item = impl Display>,
    close: &str,
) -> fmt::Result {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() {
        return Ok(());
    }
    write!(out, "{open}{}{close}", items.join(", "))
}

/// Keeps any text inside a quoted, left-aligned Graphviz label.
struct DotEscaped<'a, W>(&'a mut W);

impl<W: Write> Write for DotEscaped<'_, W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|character| match character {
            '"' => self.0.write_str("\\\""),
            '\\' => self.0.write_str("\\\\"),
            '&' => self.0.write_str("&amp;"),
            '\n' => self.0.write_str("\\l"),
            control if control.is_control() => self.0.write_char(' '),
            other => self.0.write_char(other),
        })
    }
}

/// Lists the fragments from the root down, each with its tree of operators.
impl<O: Display> Display for StreamFragmentGraph<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Picture {
            graph: self,
            sealed: None,
        }
        .write_text(f)
    }
}

/// Lists the fragments from the root down, with distributions and the edges to other jobs.
impl<O: Display> Display for SealedGraph<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Picture {
            graph: self.graph(),
            sealed: Some(self),
        }
        .write_text(f)
    }
}

impl<O: Display> StreamFragmentGraph<O> {
    /// The graph in Graphviz's DOT language.
    pub fn to_dot(&self) -> String {
        Picture {
            graph: self,
            sealed: None,
        }
        .to_dot()
    }
}

impl<O: Display> SealedGraph<O> {
    /// The graph in Graphviz's DOT language, with distributions and the edges to other jobs.
    pub fn to_dot(&self) -> String {
        Picture {
            graph: self.graph(),
            sealed: Some(self),
        }
        .to_dot()
    }
}

impl StateFit {
    /// A line for each stateful operator of the fitted `graph`, saying whether its state is kept
    /// or rebuilt, and one for the tables that are dropped.
    pub fn explain<O: Display>(&self, graph: &StreamFragmentGraph<O>) -> String {
        let write = |out: &mut fmt::Formatter<'_>| {
            for node in graph.operators() {
                let Some(table) = node.state_tables().first() else {
                    continue;
                };
                out.write_str(if self.kept.contains(&table.id) {
                    "Keep "
                } else {
                    "Rebuild "
                })?;
                write_operator(out, node)?;
                writeln!(out)?;
            }
            write_list(out, "Drop state ", &self.dropped, "\n")
        };
        fmt::from_fn(write).to_string()
    }
}
