//! The real binary on the real disk, ended by SIGKILL.

use std::path::PathBuf;
use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rand::Rng;
use rand::rngs::StdRng;

use crate::Result;
use crate::life::{self, Home, Stage, Tally};
use crate::shell::Shell;

/// Builds without optimisation take about so many times as long to get anywhere.
const SLOWNESS: u32 = if cfg!(debug_assertions) { 5 } else { 1 };

#[derive(Default)]
struct Kills {
    data: PathBuf,
    process: Option<Arc<Mutex<Child>>>,
    /// Of a kill that is planned before there is a process.
    delay: Option<Duration>,
    has_struck: Arc<AtomicBool>,
}

pub(crate) fn run(seed: u64, kills: u64) -> Result<Tally> {
    let home = Home::new();
    let mut stage = Kills {
        data: home.data(),
        ..Kills::default()
    };
    life::run(home, &mut stage, seed, kills)
}

impl Kills {
    fn start_timer(&mut self) {
        if let Some(process) = self.process.clone()
            && let Some(delay) = self.delay.take()
        {
            let has_struck = self.has_struck.clone();
            thread::spawn(move || {
                thread::sleep(delay);
                let mut process = process.lock().unwrap();
                // One that has ended by itself is not excused.
                has_struck.store(process.try_wait().unwrap().is_none(), Ordering::SeqCst);
                process.kill().unwrap();
            });
        }
    }
}

impl Stage for Kills {
    type Client = Shell;

    fn open(&mut self, random: &mut StdRng) -> Result<Shell> {
        let shell = Shell::spawn(&self.data, random.random_range(1..=2), "4MiB")?;
        self.process = Some(shell.process.clone());
        self.start_timer();
        Ok(shell)
    }

    fn plan_fault(&mut self, _: bool, random: &mut StdRng) {
        self.delay = Some(SLOWNESS * Duration::from_micros(random.random_range(0..150_000)));
        self.start_timer();
    }

    fn has_fault_struck(&self) -> bool {
        self.has_struck.load(Ordering::SeqCst)
    }

    fn end(&mut self, shell: Option<Shell>, _: &mut StdRng) {
        drop(shell);
        (self.process, self.has_struck) = Default::default();
    }
}
