//! Properties of random graphs, each checked against a plain model.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use sluicedb_graph::*;

use crate::support::*;

#[derive(Clone, Debug)]
enum Spec {
    Operator {
        name: u8,
        inputs: Vec<Index>,
        singleton: bool,
    },
    Exchange(Exchange, Index),
}

fn specs() -> impl Strategy<Value = Vec<Spec>> {
    let exchange = prop_oneof![
        6 => (0..2usize).prop_map(|key| Exchange::hash([key])),
        3 => Just(Exchange::no_shuffle()),
        2 => Just(Exchange::broadcast()),
        1 => Just(Exchange::single()),
    ];
    let operator = (
        0..2u8,
        vec(any::<Index>(), 0..3),
        prop::bool::weighted(0.03),
    )
        .prop_map(|(name, inputs, singleton)| Spec::Operator {
            name,
            inputs,
            singleton,
        });
    let exchange =
        (exchange, any::<Index>()).prop_map(|(exchange, input)| Spec::Exchange(exchange, input));
    vec(prop_oneof![operator, exchange], 0..24)
}

/// Stands for the expression that a node computes.
fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn through(exchange: &Exchange, input: u64) -> u64 {
    if exchange.dispatcher == Dispatcher::NoShuffle {
        input
    } else {
        digest((exchange, input))
    }
}

/// A plan over `leaf` in which each random operator has one state table, and its root's digest.
fn plan(specs: &[Spec], leaf: Node<String>) -> (StreamFragmentGraphProto<String>, u64) {
    let mut plan = Plan::new();
    let leaf_digest = digest((leaf.operator(), Vec::<u64>::new()));
    let mut nodes = vec![(plan.add(leaf, []), leaf_digest)];
    let mut unused = BTreeSet::from([0]);
    for spec in specs {
        let mut pick = |index: &Index| {
            unused.remove(&index.index(nodes.len()));
            *index.get(&nodes)
        };
        let node = match spec {
            Spec::Operator {
                name,
                inputs,
                singleton,
            } => {
                let (ids, digests): (Vec<_>, Vec<_>) = inputs.iter().map(pick).unzip();
                let name = format!("op {name} {singleton}");
                let node = op(&name).state_table("state", "");
                let node = if *singleton { node.singleton() } else { node };
                (plan.add(node, ids), digest((name, digests)))
            }
            Spec::Exchange(exchange, input) => {
                let (id, input) = pick(input);
                (
                    plan.exchange(id, exchange.clone()),
                    through(exchange, input),
                )
            }
        };
        unused.insert(nodes.len());
        nodes.push(node);
    }
    // Hash exchanges keep the loose ends from merging into one no-shuffle group.
    let gather = Exchange::hash([0]);
    let ends = unused.iter().map(|&i| {
        (
            plan.exchange(nodes[i].0, gather.clone()),
            through(&gather, nodes[i].1),
        )
    });
    let (ids, digests): (Vec<_>, Vec<_>) = ends.unzip();
    plan.add(op("materialize").materialize(), ids);
    (plan.cut().unwrap(), digest(("materialize", digests)))
}

/// The digest of the root, and of the operator that holds each state table.
fn evaluate(graph: &Graph) -> (u64, BTreeMap<TableId, u64>) {
    let (mut outputs, mut tables) = (BTreeMap::new(), BTreeMap::new());
    for fragment in graph.fragments() {
        let output = fragment.fold(|step, inputs: Vec<u64>| {
            Ok::<_, Error>(match step {
                Step::Operator(node) => {
                    let output = digest((node.operator(), inputs));
                    for table in node.state_tables() {
                        assert_eq!(tables.insert(table.id, output), None);
                    }
                    output
                }
                Step::Receive(edge) => through(&edge.exchange, outputs[&edge.upstream]),
                Step::PassThrough => inputs[0],
            })
        });
        outputs.insert(fragment.id(), output.unwrap());
    }
    (outputs[&graph.table_fragment_id().unwrap()], tables)
}

fn edges(job: &Sealed) -> impl Iterator<Item = &StreamFragmentEdge> {
    let internal = job
        .fragments()
        .iter()
        .flat_map(|f| job.graph().get_upstreams(f.id()).values());
    internal.chain(job.upstream_edges().iter().map(|external| &external.edge))
}

/// The fragments that must be singletons, by spreading until nothing changes.
fn singletons(job: &Sealed) -> BTreeSet<FragmentId> {
    let flagged = job
        .fragments()
        .iter()
        .filter(|f| f.flags().contains(&Flag::Singleton));
    let simple = edges(job).filter(|edge| edge.exchange.dispatcher == Dispatcher::Simple);
    let mut found: BTreeSet<_> = flagged
        .map(Fragment::id)
        .chain(simple.map(|e| e.downstream))
        .collect();
    while let Some(edge) = edges(job).find(|edge| {
        edge.exchange.dispatcher == Dispatcher::NoShuffle
            && found.contains(&edge.upstream) != found.contains(&edge.downstream)
    }) {
        found.extend([edge.upstream, edge.downstream]);
    }
    found
}

fn holdings(placement: &Placement, workers: usize) -> Vec<usize> {
    (0..workers)
        .map(|worker| placement.vnodes_of(worker).count())
        .collect()
}

/// The fewest moves to an even spread over `actors` workers, by trying every set of shares.
fn fewest_moves(old: &Placement, workers: usize, actors: usize) -> usize {
    let vnodes = old.vnode_count().get();
    let held = holdings(old, workers);
    let choices = [0, vnodes / actors, vnodes / actors + 1];
    let candidates = (0..3usize.pow(workers as u32)).filter_map(|code| {
        let shares = (0..workers).map(|worker| choices[code / 3usize.pow(worker as u32) % 3]);
        let valid = shares.clone().sum::<usize>() == vnodes
            && shares.clone().filter(|&share| share > 0).count() == actors;
        valid.then(|| {
            vnodes
                - shares
                    .zip(&held)
                    .map(|(share, &held)| share.min(held))
                    .sum::<usize>()
        })
    });
    candidates.min().unwrap()
}

fn check_schedule(schedule: &Schedule, jobs: &[&Sealed]) {
    for job in jobs {
        for fragment in job.fragments() {
            let placement = schedule.placement(fragment.id()).unwrap();
            assert_eq!(
                Some(placement.distribution()),
                job.distribution(fragment.id())
            );
            let mut owned: Vec<Vnode> = (0..schedule.workers())
                .flat_map(|w| placement.vnodes_of(w))
                .collect();
            owned.sort();
            assert!(
                owned.into_iter().eq(placement.vnode_count().vnodes()),
                "one owner each"
            );
            let mut shares = holdings(placement, schedule.workers());
            shares.retain(|&share| share > 0);
            assert!(
                shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1,
                "{shares:?}"
            );
        }
        for edge in edges(job) {
            let [from, to] =
                [edge.upstream, edge.downstream].map(|id| schedule.placement(id).unwrap());
            match edge.exchange.dispatcher {
                Dispatcher::NoShuffle => assert_eq!(from, to),
                Dispatcher::Simple => assert_eq!(to.workers().len(), 1),
                Dispatcher::Hash | Dispatcher::Broadcast => {}
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_fragments_compute_the_plan_and_each_operator_once(specs in specs()) {
        let (proto, expected) = plan(&specs, scan(1));
        let (root, tables) = evaluate(&build(10, proto, &view(9)));
        prop_assert_eq!(root, expected);
        prop_assert_eq!(tables.len(), specs.iter().filter(|s| matches!(s, Spec::Operator { .. })).count());
    }

    #[test]
    fn planning_is_deterministic_and_survives_json(specs in specs(), workers in 1..6usize) {
        let planned = || {
            let sealed = seal(build(10, plan(&specs, scan(1)).0.with_max_parallelism(12), &view(9)));
            (sealed.schedule(workers).unwrap(), sealed)
        };
        let stored = serde_json::to_string(&planned()).unwrap();
        prop_assert_eq!(serde_json::from_str::<(Schedule, Sealed)>(&stored).unwrap(), planned());
    }

    #[test]
    fn only_the_fragments_that_must_be_are_singletons(specs in specs()) {
        let sealed = seal(build(10, plan(&specs, scan(1)).0, &view(9)));
        let singletons = singletons(&sealed);
        let expected = sealed.fragments().iter().map(|f| if singletons.contains(&f.id()) { 1 } else { 256 });
        prop_assert_eq!(vnode_counts(&sealed), Vec::from_iter(expected));
    }

    #[test]
    fn a_rescale_is_even_and_moves_the_fewest_vnodes(
        specs in specs(),
        vnodes in 1..40usize,
        parallelism in prop::option::of(1..6usize),
        worker_counts in vec(1..6usize, 2..5),
    ) {
        let parallelism = parallelism.map(|parallelism| parallelism.min(vnodes));
        let proto = plan(&specs, scan(1)).0.with_max_parallelism(vnodes).with_parallelism(parallelism);
        let sealed = seal(build(10, proto, &view(9)));
        let mut old = sealed.schedule(worker_counts[0]).unwrap();
        for workers in worker_counts {
            let new = old.rescale(workers).unwrap();
            check_schedule(&new, &[&sealed]);
            let mut fewest = 0;
            for (fragment, placement) in new.placements() {
                let actors = parallelism.unwrap_or(workers).min(workers).min(placement.vnode_count().get());
                prop_assert_eq!(placement.workers().len(), actors);
                fewest += fewest_moves(old.placement(fragment).unwrap(), workers, actors);
            }
            prop_assert_eq!(new.moves_since(&old).len(), fewest);
            old = new;
        }
    }

    #[test]
    fn stacked_jobs_agree_through_adds_and_rescales(
        layers in vec((specs(), 4..20usize, prop::option::of(1..5usize), 1..7usize), 2..5),
    ) {
        let mut jobs: Vec<Sealed> = Vec::new();
        let mut schedule = Schedule::new(3, &jobs).unwrap();
        for (id, (specs, vnodes, parallelism, workers)) in (1..).zip(layers) {
            let leaf = jobs.last().map_or(op("source"), |below| scan(below.job().id.0));
            let proto = plan(&specs, leaf).0.with_max_parallelism(vnodes).with_parallelism(parallelism);
            let graph = build(1000 * id, proto, &view(id));
            let job = match attach(graph.clone(), &Vec::from_iter(&jobs)) {
                Ok(job) => job,
                Err(error) => {
                    let scanning = graph.fragments().iter().find(|f| f.flags().contains(&Flag::Scan));
                    let scanning = scanning.unwrap().id();
                    prop_assert!(singletons(&seal(graph)).contains(&scanning), "{error}");
                    continue;
                }
            };
            let before = schedule.clone();
            schedule.add(&job).unwrap();
            jobs.push(job);
            prop_assert_eq!(schedule.moves_since(&before), []);
            check_schedule(&schedule, &Vec::from_iter(&jobs));
            schedule = schedule.rescale(workers).unwrap();
            check_schedule(&schedule, &Vec::from_iter(&jobs));
            check_schedule(&Schedule::new(workers, jobs.iter().rev()).unwrap(), &Vec::from_iter(&jobs));
        }
    }

    #[test]
    fn a_replace_keeps_exactly_the_state_that_means_the_same(
        old_specs in specs(),
        changes in specs(),
        at in any::<Index>(),
    ) {
        let mut new_specs = old_specs.clone();
        let at = at.index(old_specs.len() + 1);
        new_specs.splice(at..old_specs.len().min(at + 1), changes.into_iter().take(1));
        let old = seal(build(10, plan(&old_specs, scan(1)).0, &view(9)));
        let mut new = build(1000, plan(&new_specs, scan(1)).0, &view(9));
        let fit = new.fit_internal_table_ids(&old, String::clone).unwrap();

        let (old_tables, new_tables) = (evaluate(old.graph()).1, evaluate(&new).1);
        prop_assert!(new_tables.keys().eq(fit.kept.union(&fit.rebuilt)));
        prop_assert!(old_tables.keys().eq(fit.kept.union(&fit.dropped)));
        for id in &fit.kept {
            prop_assert_eq!(old_tables[id], new_tables[id]);
        }
        for id in &fit.rebuilt {
            prop_assert!(fit.dropped.iter().all(|dropped| old_tables[dropped] != new_tables[id]));
        }
    }
}
