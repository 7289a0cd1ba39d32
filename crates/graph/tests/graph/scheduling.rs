use sluicedb_graph::*;

use crate::support::*;

#[test]
fn the_hash_is_the_standard_crc32() {
    // 0xCBF43926 is the published check value of CRC-32.
    for vnodes in [1, 7, 256, 1000, 32_768] {
        assert_eq!(
            vnode_of(b"123456789", count(vnodes)).index(),
            0xCBF4_3926 % vnodes
        );
    }
    let bytes: Vec<u8> = (0..=255).collect();
    for length in 0..=bytes.len() {
        let key = &bytes[..length];
        assert_eq!(
            vnode_of(key, count(32_749)).index(),
            crc32fast::hash(key) as usize % 32_749
        );
    }
}

fn job(id: u32, leaf: Node<String>, parallelism: Option<usize>) -> Graph {
    build(
        10 * id,
        over(leaf)
            .with_parallelism(parallelism)
            .with_max_parallelism(8),
        &view(id),
    )
}

fn owners(schedule: &Schedule, fragment: u32) -> Vec<usize> {
    let placement = schedule.placement(FragmentId(fragment)).unwrap();
    placement
        .vnode_count()
        .vnodes()
        .map(|vnode| placement.worker_of(vnode))
        .collect()
}

#[test]
fn a_fresh_schedule_gives_each_worker_one_range() {
    let sealed = seal(job(1, op(""), None));
    let schedule = sealed.schedule(3).unwrap();
    assert_eq!(owners(&schedule, 10), [0, 0, 0, 1, 1, 1, 2, 2]);
    let placement = schedule.placement(FragmentId(10)).unwrap();
    assert_eq!(placement.worker_of_key(b"123456789"), 2);

    let grown = schedule.rescale(4).unwrap();
    let moves = grown.moves_since(&schedule);
    assert_eq!(
        Vec::from_iter(moves.iter().map(|m| (m.vnode.0, m.from, m.to))),
        [(2, 0, 3), (5, 1, 3)]
    );
}

#[test]
fn the_worker_count_is_checked() {
    let sealed = seal(job(1, op(""), None));
    for workers in [0, 32_769, usize::MAX] {
        assert_eq!(
            sealed.schedule(workers),
            Err(Error::InvalidWorkerCount(workers))
        );
    }
    assert_eq!(
        owners(&sealed.schedule(32_768).unwrap(), 10),
        [1, 2, 3, 4, 5, 6, 7, 8]
    );
}

#[test]
fn singletons_of_different_jobs_are_spread() {
    let jobs = [1, 2, 3].map(|id| seal(job(id, op("").singleton(), None)));
    let schedule = Schedule::new(3, &jobs).unwrap();
    assert_eq!(
        [10, 20, 30].map(|fragment| owners(&schedule, fragment)),
        [[1], [2], [0]]
    );
}

#[test]
fn a_no_shuffle_reader_follows_its_upstream() {
    let upstream = seal(job(1, op(""), Some(2)));
    let reader = attach(job(2, scan(1), Some(1)), &[&upstream]).unwrap();
    let missing = Error::MissingUpstream {
        fragment: FragmentId(20),
        job: TableId(1),
    };
    assert_eq!(reader.schedule(4), Err(missing.clone()));

    let mut schedule = upstream.schedule(4).unwrap();
    schedule.add(&reader).unwrap();
    assert_eq!(owners(&schedule, 20), [1, 1, 1, 1, 2, 2, 2, 2]);
    assert_eq!(schedule, Schedule::new(4, [&reader, &upstream]).unwrap());

    assert_eq!(schedule.remove(TableId(1)), Err(missing));
    schedule.remove(TableId(2)).unwrap();
    assert_eq!(schedule, upstream.schedule(4).unwrap());
}

#[test]
fn adding_a_job_never_moves_an_existing_one() {
    let upstreams = [seal(job(1, op(""), Some(2))), seal(job(2, op(""), None))];
    let both = two_fragments(scan(1), Exchange::no_shuffle(), scan(2));
    let reader = attach(build(30, both, &view(3)), &[&upstreams[0], &upstreams[1]]).unwrap();
    let before = Schedule::new(4, &upstreams).unwrap();
    let mut schedule = before.clone();
    assert_eq!(
        schedule.add(&reader),
        Err(Error::ConflictingPlacement(FragmentId(10), FragmentId(20)))
    );
    assert_eq!(schedule, before);

    let together = Schedule::new(4, upstreams.iter().chain([&reader])).unwrap();
    assert_eq!(owners(&together, 10), owners(&together, 20));
}

#[test]
fn ids_may_not_repeat_across_jobs() {
    let first = seal(job(1, op(""), None));
    let same_fragment = seal(build(10, over(op("")), &view(2)));
    let same_job = seal(build(20, over(op("")), &view(1)));
    assert_eq!(
        Schedule::new(2, [&first, &same_fragment]),
        Err(Error::DuplicateFragment(FragmentId(10)))
    );
    assert_eq!(
        Schedule::new(2, [&first, &same_job]),
        Err(Error::DuplicateTable(TableId(1)))
    );
}

#[test]
fn a_vnode_stays_on_its_process_whatever_the_plan_and_few_move_with_another() {
    let two = Placement::even(count(256), 2, None);
    let three = Placement::even(count(256), 3, Some(&two));
    let moved = count(256)
        .vnodes()
        .filter(|&own| two.worker_of(own) != three.worker_of(own));
    assert_eq!((moved.count(), three.worker_of(Vnode(0))), (85, 0));
    for (vnodes, used) in [(1, 1), (3, 2), (256, 1), (256, 4), (1000, 3)] {
        let spread = Placement::even(count(vnodes), used, None).across(&three, 4);
        for vnode in count(vnodes).vnodes() {
            let worker = spread.worker_of(vnode);
            assert!(worker / 4 == three.worker_of(Vnode(vnode.0 % 256)) && worker % 4 < used);
        }
    }
    let spread = Placement::even(count(256), 4, None).across(&two, 4);
    assert!((0..8).all(|worker| spread.vnodes_of(worker).count() == 32));
}
