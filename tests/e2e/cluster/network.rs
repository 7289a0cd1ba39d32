//! Where members run: each in a network namespace of its own, or else all on loopback.

use std::env;
use std::process::{Child, Command, Stdio};

use sluicedb_harness::{free_addresses, has_programs, wait_until};

/// Set for a test that runs again in namespaces, to what its first run passes on.
const INSIDE: &str = "SLUICEDB_TEST_IN_NAMESPACE";

pub(super) const MEMBERS: usize = 3;

pub(super) struct Network {
    pub(super) addresses: Vec<String>,
    /// A process in the namespace of each member from 1 on. That of member 0 is the test's own.
    holders: Vec<Child>,
}

impl Network {
    pub(super) fn loopback() -> Self {
        Self {
            addresses: free_addresses::<MEMBERS>()
                .map(|own| own.to_string())
                .into(),
            holders: Vec::new(),
        }
    }

    /// Runs the calling test again in new namespaces, where it gets what `prepare` gives outside.
    pub(super) fn isolate<T>(prepare: impl FnOnce() -> (T, String), test: impl FnOnce(Self, &str)) {
        if let Ok(given) = env::var(INSIDE) {
            return test(Self::bridged(), &given);
        }
        let ((_kept, given), name) = (prepare(), std::thread::current().name().unwrap().to_owned());
        let unshare = || {
            let mut command = Command::new("unshare");
            command.args(["--map-root-user", "--net"]);
            command
        };
        let probe = "ip link add one type veth peer name two && ip link add hub type bridge";
        if !has_programs(&["unshare", "nsenter", "ip"])
            || !unshare()
                .args(["sh", "-c", probe])
                .status()
                .unwrap()
                .success()
        {
            // Unlike `eprintln!`, this shows when the test passes.
            std::io::Write::write_all(
                &mut std::io::stderr(),
                format!("{name}: namespaces can't be made here, so it uses loopback\n").as_bytes(),
            )
            .unwrap();
            return test(Self::loopback(), &given);
        }
        let ran = unshare()
            .arg(env::current_exe().unwrap())
            .args(["--exact", &name, "--nocapture"])
            .env(INSIDE, given)
            .output()
            .unwrap();
        let said = String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap();
        println!("{said}");
        assert!(ran.status.success() && said.contains(" 1 passed"));
    }

    fn bridged() -> Self {
        let addresses = (0..MEMBERS)
            .map(|own| format!("{}:6545", host(own)))
            .collect();
        let mut network = Self {
            addresses,
            holders: Vec::new(),
        };
        network.ip(0, "link set lo up; link add hub type bridge; address add 10.65.0.1/24 dev hub; link set hub up");
        for member in 1..MEMBERS {
            let holder = Command::new("unshare")
                .args(["--net", "cat"])
                .stdin(Stdio::piped())
                .spawn()
                .unwrap();
            let (id, namespace) = (holder.id(), |process: &str| {
                std::fs::read_link(format!("/proc/{process}/ns/net")).unwrap()
            });
            network.holders.push(holder);
            wait_until("a namespace", || {
                namespace(&id.to_string()) != namespace("self")
            });
            network.ip(0, &format!("link add to{member} type veth peer name cable netns {id}; link set to{member} master hub up"));
            network.ip(
                member,
                &format!(
                    "link set lo up; address add {}/24 dev cable; link set cable up",
                    host(member)
                ),
            );
        }
        network
    }

    pub(super) fn is_isolated(&self) -> bool {
        !self.holders.is_empty()
    }

    /// A command that runs where a member does.
    pub(super) fn command(&self, member: usize, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let Some(holder) = member.checked_sub(1).and_then(|own| self.holders.get(own)) else {
            return Command::new(program);
        };
        let mut command = Command::new("nsenter");
        command
            .arg(format!("--net=/proc/{}/ns/net", holder.id()))
            .arg(program);
        command
    }

    /// Loses all that one member sends another, without a word to either.
    pub(super) fn set_cut(&self, [from, to]: [usize; 2], is_cut: bool) {
        let (device, to) = (if from == 0 { "hub" } else { "cable" }, host(to));
        self.ip(
            from,
            &match is_cut {
                true => format!(
                    "neighbour replace {to} lladdr 02:00:00:00:00:99 dev {device} nud permanent"
                ),
                false => format!("neighbour del {to} dev {device}"),
            },
        );
    }

    fn ip(&self, member: usize, commands: &str) {
        for command in commands.split("; ") {
            assert!(
                self.command(member, "ip")
                    .args(command.split(' '))
                    .status()
                    .unwrap()
                    .success(),
                "ip {command}"
            );
        }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.holders.iter_mut().for_each(|own| _ = own.wait());
    }
}

fn host(member: usize) -> String {
    format!("10.65.0.{}", member + 1)
}
