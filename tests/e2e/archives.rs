//! Archives and rollups, through SQL.

mod copying;
mod crashes;
mod judged;
mod statements;

/// What follows `WITH (` for an archive on a server.
fn on_server(url: &str) -> String {
    format!("backend = 'postgres', url = '{url}'")
}
