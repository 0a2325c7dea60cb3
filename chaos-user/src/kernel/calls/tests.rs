use chaos_ebpf::token;

use super::stream::Stream;
use super::tls::Plaintexts;
use crate::history::{Event, WhyUnseen};

const PIPELINE: &str = "\
    POST /a?secret=1 HTTP/1.1\r\nhOsT: Api:8080\r\nContent-Length: 20\r\n\r\n\
    POST /x HTTP/1.1\r\n\r\n\
    \r\nPUT /b HTTP/1.1\r\nTransfer-Encoding: gzip, Chunked\r\nidempotency-KEY:  k \r\n\r\n\
    14;x=y\r\nPOST /x HTTP/1.1\r\n\r\n\r\n0\r\nTrailer: 1\r\n\r\n\
    DELETE http://user:secret@Far:81/c/d?secret HTTP/1.1\r\nHost: other\r\n\r\n\
    GET http://[::1] HTTP/1.0\n\n";
const CALLS: [&str; 4] = [
    "POST api:80/a",
    "PUT api:80/b 8254c329a92850f6",
    "DELETE far:81/c/d",
    "GET [::1]:80/",
];

struct Client {
    stream: Stream,
    plaintexts: Plaintexts,
    offset: u32,
    events: Vec<Event>,
}

impl Client {
    fn new() -> Self {
        Self {
            stream: Stream::new(None, ([127, 0, 0, 1], 80).into()),
            plaintexts: Plaintexts::default(),
            offset: 0,
            events: Vec::new(),
        }
    }

    /// TCP sends each segment twice.
    fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        for _ in 0..2 {
            let place = (self.offset, bytes.len() as u32);
            (self.events).extend(self.stream.read(place, bytes, &mut self.plaintexts));
        }
        self.lose(bytes.len() as u32)
    }

    fn lose(&mut self, len: u32) -> &mut Self {
        self.offset = self.offset.wrapping_add(len);
        self
    }

    /// A record of TLS 1.3 that a probe has read.
    fn encrypt(&mut self, plaintext: &[u8], first: u8) -> Vec<u8> {
        let record = record(0x17, plaintext.len() + 17, first);
        let token = token(record.first_chunk().unwrap());
        (self.plaintexts).insert(token, plaintext.len() as u32, plaintext);
        record
    }

    /// The calls, and each cause of unseen traffic.
    fn found(&mut self) -> Vec<String> {
        self.events.extend(self.stream.finish());
        let mut found = Vec::from_iter(self.events.iter().map(|event| match event {
            Event::Call(it) => {
                let key = it.key.iter().map(|key| format!(" {key}"));
                let key = String::from_iter(key);
                format!("{} {}:{}{}{key}", it.method, it.host, it.port, it.path)
            }
            Event::UnseenTraffic(it) => format!("{:?}", it.why),
            other => panic!("{other:?}"),
        }));
        found.dedup_by(|one, other| one == other && !one.contains(' '));
        found
    }
}

fn record(kind: u8, len: usize, first: u8) -> Vec<u8> {
    let [high, low] = (len as u16).to_be_bytes();
    [vec![kind, 3, 3, high, low, first], vec![0; len - 1]].concat()
}

/// A ClientHello, and then records of these kinds and lengths that no probe has read.
fn handshake(rest: &[(u8, usize)]) -> Vec<u8> {
    let rest = rest.iter().flat_map(|&(kind, len)| record(kind, len, 0));
    record(0x16, 300, 1).into_iter().chain(rest).collect()
}

#[test]
fn each_request_counts_once_however_the_stream_is_split() {
    for size in 1..=PIPELINE.len() {
        let mut client = Client::new();
        for part in PIPELINE.as_bytes().chunks(size) {
            client.send(part);
        }
        assert_eq!(client.found(), CALLS, "{size}");
    }
}

#[test]
fn requests_under_tls_count_once_however_records_and_segments_are_split() {
    for size in 2..120 {
        let mut client = Client::new();
        let plaintexts = PIPELINE.as_bytes().chunks(size).zip(2..);
        let records = plaintexts.flat_map(|(part, first)| client.encrypt(part, first));
        let records = Vec::from_iter(records.chain(record(0x17, 19, 0)));
        client.send(handshake(&[(0x14, 1), (0x17, 69)]));
        for part in records.chunks(size - 1) {
            client.send(part);
        }
        assert_eq!(client.found(), CALLS, "{size}");
    }
}

#[test]
fn a_loss_is_harmless_only_within_a_body() {
    let head = "POST /a HTTP/1.1\r\nContent-Length: 5000000000\r\n\r\n";
    let (call, mut client) = ("POST 127.0.0.1:80/a", Client::new());
    client.send(head);
    for _ in 0..5 {
        client.lose(999_999_999).send("x");
    }
    assert_eq!(client.send(head).found(), [call, call]);
    let found = Client::new().send("PO").lose(2).send(&head[4..]).found();
    assert_eq!(found, ["FullRing"]);
}

#[test]
fn other_protocols_are_unseen_and_counted_to_the_byte() {
    let cases: [(&[u8], _); 4] = [
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", WhyUnseen::Http2),
        (b"*1\r\n$4\r\nPING\r\n", WhyUnseen::NotHttp),
        (b"EHLO me\r\n", WhyUnseen::NotHttp),
        (b"hello", WhyUnseen::NotHttp),
    ];
    for (bytes, why) in cases {
        let mut client = Client::new();
        assert_eq!(client.send(bytes).found(), [format!("{why:?}")]);
        let counted = client.events.iter().map(|event| match event {
            Event::UnseenTraffic(unseen) => unseen.bytes,
            _ => 0,
        });
        assert_eq!(counted.sum::<u64>(), bytes.len() as u64);
    }
}

#[test]
fn a_handshake_is_no_traffic_and_any_unread_record_after_it_is() {
    let handshakes: [&[(u8, usize)]; 4] = [
        &[(0x14, 1), (0x17, 53), (0x17, 19)],
        &[(0x14, 1), (0x16, 400), (0x17, 900), (0x17, 281), (0x17, 69)],
        &[(0x16, 37), (0x14, 1), (0x16, 40), (0x15, 26)],
        &[(0x17, 69)],
    ];
    for records in handshakes {
        let mut client = Client::new();
        assert_eq!(client.send(handshake(records)).found(), [""; 0]);
        assert_eq!(client.send(record(0x17, 69, 0)).found(), ["Tls"]);
    }
    let early_data = handshake(&[(0x17, 200), (0x17, 21), (0x17, 69)]);
    assert_eq!(Client::new().send(early_data).found(), ["Tls"]);
}

#[test]
fn a_tunnel_is_no_call_and_names_where_calls_go() {
    let mut client = Client::new();
    let request = client.encrypt(b"POST /a HTTP/1.1\r\nHost: far\r\n\r\n", 2);
    client.send("CONNECT far:8443 HTTP/1.1\r\nHost: far:8443\r\n\r\n");
    client.send(handshake(&[(0x17, 69)])).send(request);
    assert_eq!(client.found(), ["POST far:8443/a"]);
}

#[test]
fn no_damage_makes_the_reader_panic_or_store_a_query() {
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..3000 {
        let mut client = Client::new();
        let mut bytes = PIPELINE.as_bytes().to_vec();
        if round % 2 == 1 {
            bytes = [handshake(&[(0x17, 69)]), client.encrypt(&bytes, 2)].concat();
        }
        let at = random.usize(..bytes.len());
        bytes[at] = random.u8(..);
        let (first, second) = bytes.split_at(random.usize(..bytes.len()));
        let found = client
            .send(first)
            .lose(random.u32(..2))
            .send(second)
            .found();
        assert!(!found.concat().contains('?'), "{found:?}");
    }
}
