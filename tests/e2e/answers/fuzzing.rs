//! A slice of what `cargo xtask fuzz sql` runs at length.

use sluicedb::Database;
use sluicedb_harness::{Postgres, seed};
use sluicedb_tests::fuzz::{Campaign, Report};

fn run(campaign: &Campaign) -> Option<Report> {
    let server = Postgres::available().then(Postgres::start)?;
    Some(campaign.run(&server.url(), |_| {}))
}

fn campaign(seed: u64) -> Campaign {
    Campaign {
        seed,
        queries: 200,
        findings: 1,
        jobs: 2,
        shrinks_refusals: false,
        skips_repeats: false,
        tamper: None,
        venue: None,
    }
}

#[test]
fn random_queries_agree_with_postgresql_after_every_transaction() {
    let campaign = campaign(seed(1));
    let Some(report) = run(&campaign) else { return };
    assert!(report.findings.is_empty(), "{}", report.findings.concat());
    // Agreement on queries that were refused, or whose result stood still, would prove little.
    assert!(report.queries >= campaign.queries, "{report}");
    assert!(report.refused * 20 < report.queries, "{report}");
    assert!(report.changing * 2 > report.queries, "{report}");
}

#[test]
fn a_planted_difference_is_found_and_shrunk_to_a_script_that_runs() {
    let campaign = Campaign {
        tamper: Some(|query| query.replace(" LEFT JOIN t", " JOIN t")),
        jobs: 1,
        ..campaign(1)
    };
    let Some(report) = run(&campaign) else { return };
    let [finding] = &report.findings[..] else {
        panic!("{report}");
    };
    assert!(report.differing > 0, "{report}");
    for part in ["-- Seed ", " LEFT JOIN t", "-- missing: "] {
        assert!(finding.contains(part), "{finding}");
    }
    let statements = finding.lines().filter(|line| !line.starts_with("--"));
    assert!(statements.map(str::len).sum::<usize>() < 500, "{finding}");
    let mut connection = Database::in_memory().unwrap().connect();
    connection.execute_script(finding).unwrap();
}
