//! A client that sends any messages, and shows each of the server's as a short text.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;

use postgres::config::{Config, Host};
use postgres_protocol::authentication::sasl::{ChannelBinding, ScramSha256};
use sluicedb_harness::DEADLINE;

pub(super) struct Raw {
    socket: BufReader<TcpStream>,
    key: Vec<u8>,
    /// The fields of the last error, as `C42601` and the like.
    pub(super) error: String,
    /// All that `COPY` has sent.
    pub(super) copied: Vec<u8>,
}

pub(super) type Message = Vec<u8>;

pub(super) fn message(kind: u8, parts: &[&[u8]]) -> Message {
    let body = parts.concat();
    [&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), &body].concat()
}

fn text(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[0]].concat()
}

fn list(items: impl ExactSizeIterator<Item = Vec<u8>>) -> Vec<u8> {
    (items.len() as u16)
        .to_be_bytes()
        .into_iter()
        .chain(items.flatten())
        .collect()
}

pub(super) fn query(sql: &str) -> Message {
    message(b'Q', &[&text(sql)])
}

pub(super) fn parse(name: &str, sql: &str, types: &[u32]) -> Message {
    message(
        b'P',
        &[
            &text(name),
            &text(sql),
            &list(types.iter().map(|own| own.to_be_bytes().to_vec())),
        ],
    )
}

/// `binary` says that of the values, and of the result.
pub(super) fn bind(portal: &str, statement: &str, values: &[&[u8]], binary: [bool; 2]) -> Message {
    let values = list(
        values
            .iter()
            .map(|own| [&(own.len() as u32).to_be_bytes(), *own].concat()),
    );
    let [given, wanted] = binary.map(|own| [0, 1, 0, own.into()]);
    message(
        b'B',
        &[&text(portal), &text(statement), &given, &values, &wanted],
    )
}

pub(super) fn describe(kind: u8, name: &str) -> Message {
    message(b'D', &[&[kind], &text(name)])
}

pub(super) fn execute(portal: &str, most: u32) -> Message {
    message(b'E', &[&text(portal), &most.to_be_bytes()])
}

pub(super) fn sync() -> Message {
    message(b'S', &[])
}

/// One statement by the extended protocol, without a `Sync`.
pub(super) fn step(sql: &str) -> Message {
    [
        parse("", sql, &[]),
        bind("", "", &[], [false; 2]),
        describe(b'P', ""),
        execute("", 0),
    ]
    .concat()
}

fn take<'a>(body: &mut &'a [u8], length: usize) -> &'a [u8] {
    body.split_off(..length).unwrap()
}

fn number(body: &mut &[u8], length: usize) -> usize {
    take(body, length)
        .iter()
        .fold(0, |sum, &own| sum << 8 | usize::from(own))
}

fn string(body: &mut &[u8]) -> String {
    let length = body.iter().position(|&own| own == 0).unwrap();
    String::from_utf8(take(body, length + 1)[..length].to_vec()).unwrap()
}

pub(super) fn values(mut body: &[u8]) -> Vec<Option<Vec<u8>>> {
    let body = &mut body;
    let value = |body: &mut &[u8]| match number(body, 4) {
        0xffff_ffff => None,
        length => Some(take(body, length).to_vec()),
    };
    (0..number(body, 2)).map(|_| value(body)).collect()
}

impl Raw {
    pub(super) fn open(address: impl std::net::ToSocketAddrs) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        Self {
            socket: BufReader::new(socket),
            key: Vec::new(),
            error: String::new(),
            copied: Vec::new(),
        }
    }

    #[track_caller]
    pub(super) fn connect(url: &str) -> Self {
        Self::try_connect(url).unwrap()
    }

    pub(super) fn try_connect(url: &str) -> Result<Self, String> {
        let config: Config = url.parse().unwrap();
        let Host::Tcp(host) = &config.get_hosts()[0] else {
            unreachable!()
        };
        let mut raw = Self::open((&host[..], config.get_ports()[0]));
        let settings = [
            "user",
            config.get_user().unwrap(),
            "database",
            config.get_dbname().unwrap(),
            "",
        ];
        raw.send(&message(0, &[&[0, 3, 0, 0], &settings.map(text).concat()])[1..]);
        let mut scram = ScramSha256::new(
            config.get_password().unwrap_or_default(),
            ChannelBinding::unsupported(),
        );
        loop {
            let (kind, body) = raw.receive().ok_or("closed")?;
            match (kind, body.get(3)) {
                (b'R', Some(10)) => {
                    let length = (scram.message().len() as u32).to_be_bytes();
                    raw.send(&message(
                        b'p',
                        &[&text("SCRAM-SHA-256"), &length, scram.message()],
                    ));
                }
                (b'R', Some(11)) => {
                    scram.update(&body[4..]).unwrap();
                    raw.send(&message(b'p', &[scram.message()]));
                }
                (b'R', Some(12)) => scram.finish(&body[4..]).unwrap(),
                (b'K', _) => raw.key = body,
                (b'E', _) => return Err(raw.show(kind, &body) + &raw.error),
                (b'Z', _) => return Ok(raw),
                _ => {}
            }
        }
    }

    pub(super) fn send(&mut self, bytes: &[u8]) {
        self.socket.get_mut().write_all(bytes).unwrap();
    }

    /// None once the server has hung up.
    pub(super) fn receive(&mut self) -> Option<(u8, Vec<u8>)> {
        let mut header = [0; 5];
        if let Err(cause) = self.socket.read_exact(&mut header) {
            assert_ne!(
                cause.kind(),
                std::io::ErrorKind::WouldBlock,
                "the server is silent"
            );
            return None;
        }
        let mut body = vec![0; number(&mut &header[1..], 4) - 4];
        self.socket
            .read_exact(&mut body)
            .ok()
            .map(|()| (header[0], body))
    }

    /// The messages up to one that starts so, or up to the end.
    pub(super) fn until(&mut self, last: &str) -> String {
        let mut shown = Vec::new();
        while !shown
            .last()
            .is_some_and(|own: &String| own.starts_with(last))
        {
            let Some((kind, body)) = self.receive() else {
                shown.push("closed".to_owned());
                break;
            };
            shown.push(self.show(kind, &body));
        }
        shown.join(" ")
    }

    pub(super) fn exchange(&mut self, messages: &[Message]) -> String {
        self.send(&messages.concat());
        self.until("Z")
    }

    pub(super) fn ask(&mut self, sql: &str) -> String {
        self.exchange(&[query(sql)])
    }

    /// The rows of statements that have to succeed.
    #[track_caller]
    pub(super) fn run(&mut self, sql: &str) -> String {
        self.rows(sql).join(" ")
    }

    #[track_caller]
    pub(super) fn rows(&mut self, sql: &str) -> Vec<String> {
        self.send(&query(sql));
        let mut rows = Vec::new();
        loop {
            let (kind, body) = self.receive().expect("the server has hung up");
            let shown = self.show(kind, &body);
            match kind {
                b'D' => rows.push(shown[2..shown.len() - 1].to_owned()),
                b'E' => panic!("{sql}: {}", self.error),
                b'Z' => return rows,
                _ => {}
            }
        }
    }

    /// The code of a statement that has to fail.
    #[track_caller]
    pub(super) fn refusal(&mut self, sql: &str) -> String {
        let answer = self.ask(sql);
        let code = answer
            .split_once("E(")
            .unwrap_or_else(|| panic!("{sql}: {answer}"))
            .1;
        code[..5].to_owned()
    }

    pub(super) fn copy_in(&mut self, sql: &str, data: &[u8]) -> String {
        let pieces = data
            .chunks(7 + data.len() / 5)
            .map(|own| message(b'd', &[own]));
        self.exchange(
            &[query(sql)]
                .into_iter()
                .chain(pieces)
                .chain([message(b'c', &[])])
                .collect::<Vec<_>>(),
        )
    }

    /// Returns once the server has taken the request.
    pub(super) fn cancel(&self, has_right_key: bool) {
        let mut key = self.key.clone();
        key[7] ^= u8::from(!has_right_key);
        let mut other = Self::open(self.socket.get_ref().peer_addr().unwrap());
        other.send(&message(0, &[&80_877_102_u32.to_be_bytes(), &key])[1..]);
        assert_eq!(other.receive(), None);
    }

    fn show(&mut self, kind: u8, mut body: &[u8]) -> String {
        let body = &mut body;
        let parts: Vec<String> = match kind {
            b'C' | b'S' => {
                std::iter::from_fn(|| (!body.is_empty()).then(|| string(body))).collect()
            }
            b'Z' => vec![char::from(body[0]).to_string()],
            b't' => (0..number(body, 2))
                .map(|_| number(body, 4).to_string())
                .collect(),
            b'T' => {
                let column = |body: &mut &[u8]| {
                    let (name, _, oid) = (string(body), take(body, 6), number(body, 4));
                    format!("{name}:{oid}{}", "b".repeat(take(body, 8)[7].into()))
                };
                (0..number(body, 2)).map(|_| column(body)).collect()
            }
            b'D' => {
                let shown = |own: Vec<u8>| {
                    String::from_utf8(own).unwrap_or_else(|own| format!("{:?}", own.as_bytes()))
                };
                values(body)
                    .into_iter()
                    .map(|own| own.map_or("NULL".to_owned(), shown))
                    .collect()
            }
            b'd' => {
                self.copied.extend_from_slice(body);
                vec![body.escape_ascii().to_string()]
            }
            b'E' => {
                let fields: Vec<_> =
                    std::iter::from_fn(|| (body.len() > 1).then(|| string(body))).collect();
                self.error = fields.join(" ");
                fields
                    .iter()
                    .filter_map(|own| own.strip_prefix('C').map(str::to_owned))
                    .collect()
            }
            _ => return char::from(kind).to_string(),
        };
        format!("{}({})", char::from(kind), parts.join("|"))
    }
}
