//! Connected components, for fragments joined by no-shuffle edges.

/// Divides `0..count` into the groups that `links` connect. Groups and their members ascend.
pub(crate) fn connected_groups(
    count: usize,
    links: impl IntoIterator<Item = (usize, usize)>,
) -> Vec<Vec<usize>> {
    let mut parents: Vec<usize> = (0..count).collect();
    for (a, b) in links {
        let (a, b) = (
            lowest_member(&mut parents, a),
            lowest_member(&mut parents, b),
        );
        parents[a.max(b)] = a.min(b);
    }
    let mut groups = vec![Vec::new(); count];
    for member in 0..count {
        groups[lowest_member(&mut parents, member)].push(member);
    }
    groups.retain(|group| !group.is_empty());
    groups
}

fn lowest_member(parents: &mut [usize], mut member: usize) -> usize {
    while parents[member] != member {
        // Halving the path keeps later searches short.
        parents[member] = parents[parents[member]];
        member = parents[member];
    }
    member
}
