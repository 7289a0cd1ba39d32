//! A live Tarantool under the random workload of `workload.lua`.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::Value;
use sluicedb_harness::{Tarantool, wait_until};

use super::Row;

/// The contents of a space, as Tarantool itself reads them.
pub(crate) struct Space {
    pub(crate) name: String,
    /// Names and Tarantool's types.
    pub(crate) fields: Vec<(String, String)>,
    pub(crate) rows: Vec<Row>,
}

pub(crate) struct Shop {
    pub(crate) server: Tarantool,
    pub(crate) random: StdRng,
    scale: u32,
    effects: BTreeMap<String, u64>,
}

impl Shop {
    /// Creates the memtx spaces. The number of keys in each is proportional to `scale`.
    pub(crate) fn open(seed: u64, scale: u32) -> Self {
        let server = Tarantool::builder()
            .cfg("wal_max_size", 24 * 1024 * scale)
            // No log may be collected while the product is down.
            .cfg("checkpoint_count", 100)
            .start();
        let random = StdRng::seed_from_u64(seed);
        let shop = Self {
            server,
            random,
            scale,
            effects: BTreeMap::new(),
        };
        shop.load_workload();
        shop.server.eval("shop.create_spaces()");
        shop
    }

    /// Runs `steps` transactions.
    pub(crate) fn write(&mut self, steps: u32) {
        let seed: u32 = self.random.random();
        let effects = self
            .server
            .eval(&format!("return shop.run({seed}, {steps})"));
        for (request, count) in effects.as_object().unwrap() {
            *self.effects.entry(request.clone()).or_default() += count.as_u64().unwrap();
        }
    }

    /// Keeps writing `"shopping"` or `"transfers"` until told to stop.
    pub(crate) fn start_writing(&mut self, kind: &str) {
        let seed: u32 = self.random.random();
        self.server.eval(&format!("shop.start({seed}, '{kind}')"));
        self.wait_for_rows(1);
    }

    pub(crate) fn stop_writing(&self) {
        self.server.eval("shop.stop()");
    }

    /// Waits until the background writer has logged `count` more rows.
    pub(crate) fn wait_for_rows(&self, count: u64) {
        let lsn = || self.server.eval("return box.info.lsn").as_u64().unwrap();
        let goal = lsn() + count;
        wait_until("the background writer", || lsn() >= goal);
    }

    pub(crate) fn restart(&mut self) {
        self.server.restart();
        self.load_workload();
    }

    pub(crate) fn dump(&self) -> Vec<Space> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let space = |dumped: &Value| Space {
            name: text(&dumped["name"]),
            fields: (dumped["format"].as_array().unwrap().iter())
                .map(|field| (text(&field["name"]), text(&field["type"])))
                .collect(),
            rows: serde_json::from_value(dumped["rows"].clone()).unwrap(),
        };
        self.server
            .eval("return shop.dump()")
            .as_array()
            .unwrap()
            .iter()
            .map(space)
            .collect()
    }

    /// The workload ignores failed requests, so a mistake in one would otherwise go unnoticed.
    pub(crate) fn assert_every_request_took_effect(&self) {
        let idle: Vec<_> = self
            .effects
            .iter()
            .filter(|(_, count)| **count == 0)
            .collect();
        assert!(
            !self.effects.is_empty() && idle.is_empty(),
            "never took effect: {idle:?}"
        );
    }

    fn load_workload(&self) {
        let workload = include_str!("workload.lua");
        self.server
            .eval(&format!("local SCALE = {} {workload}", self.scale));
    }
}
