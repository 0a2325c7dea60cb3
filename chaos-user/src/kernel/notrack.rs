//! Keeps connection tracking away from the segments that pgchaos delivers to an agent.
//!
//! Where the agent's own namespace translates a connection, such a segment matches no tracked
//! connection. It would start a new one that clashes with the real one, and NAT would settle the
//! clash by changing its port.

use std::io;

use chaos_ebpf::FORGED_MARK;
use netlink_packet_core::{NLM_F_ACK, NLM_F_CREATE, NetlinkMessage, NetlinkPayload};
use netlink_packet_netfilter::nftables::{
    ChainAttribute, ChainMessage, Cmp, DataAttribute, ExpressionAttribute, Expressions, Hook,
    InetHookNumber, ListAttribute, Meta, MetaKey, NfTablesMessage, Operator, Register,
    RuleAttribute, RuleMessage, TableAttribute, TableFlags, TableMessage,
};
use netlink_packet_netfilter::none::ControlMessage;
use netlink_packet_netfilter::{NetfilterHeader, NetfilterMessage, NetfilterProtoFamily};

use crate::target::{Namespace, netlink};

const CHAIN: &str = "output";

/// An nftables table that its socket owns: the kernel removes it however the socket closes.
pub struct Notrack {
    _owner: netlink_sys::Socket,
}

impl Notrack {
    pub fn install(namespace: &Namespace) -> io::Result<Self> {
        let owner = netlink::connect(namespace, netlink_sys::protocols::NETLINK_NETFILTER)?;
        // Several runs may share a namespace, and none can touch another's table.
        let name = format!("pgchaos-{}-{:08x}", std::process::id(), fastrand::u32(..));
        let changes = [table(&name), chain(&name), rule(&name)];
        let answers = changes.len();
        owner.send(&transaction(changes), 0)?;
        for _ in 0..answers {
            read_acknowledgement(&owner)?;
        }
        Ok(Self { _owner: owner })
    }
}

fn table(name: &str) -> NfTablesMessage {
    let attributes = vec![
        TableAttribute::Name(name.into()),
        TableAttribute::Flags(TableFlags::Owner),
    ];
    NfTablesMessage::NewTable(TableMessage { attributes })
}

/// At the `raw` priority, which comes before connection tracking.
fn chain(table: &str) -> NfTablesMessage {
    let attributes = vec![
        ChainAttribute::Table(table.into()),
        ChainAttribute::Name(CHAIN.into()),
        ChainAttribute::Type("filter".into()),
        ChainAttribute::Hook(vec![
            Hook::Number(InetHookNumber::LocalOut.into()),
            Hook::Priority(libc::NF_IP_PRI_RAW.cast_unsigned()),
        ]),
    ];
    NfTablesMessage::NewChain(ChainMessage { attributes })
}

/// `meta mark FORGED_MARK notrack`
fn rule(table: &str) -> NfTablesMessage {
    let load_mark = Expressions::Meta(vec![
        Meta::Key(MetaKey::Mark),
        Meta::DestinationRegister(Register::Reg1),
    ]);
    let is_forged = Expressions::Cmp(vec![
        Cmp::SourceRegister(Register::Reg1),
        Cmp::Op(Operator::Equal),
        Cmp::Data(DataAttribute::Value(FORGED_MARK.to_ne_bytes().into())),
    ]);
    let notrack = ListAttribute::Element(vec![ExpressionAttribute::Name("notrack".into())]);
    let attributes = vec![
        RuleAttribute::Table(table.into()),
        RuleAttribute::Chain(CHAIN.into()),
        RuleAttribute::Expressions(vec![load_mark.into(), is_forged.into(), notrack]),
    ];
    NfTablesMessage::NewRule(RuleMessage { attributes })
}

/// In the `inet` family, which covers IPv4 and IPv6.
fn transaction(changes: impl IntoIterator<Item = NfTablesMessage>) -> Vec<u8> {
    let bracket = |control: ControlMessage| {
        let subsystem = libc::NFNL_SUBSYS_NFTABLES as u16;
        let header = NetfilterHeader::new(NetfilterProtoFamily::Unspec, 0, subsystem);
        netlink::request(NetfilterMessage::new(header, control), None, 0)
    };
    let mut bytes = bracket(ControlMessage::BatchBegin);
    for change in changes {
        let header = NetfilterHeader::new(NetfilterProtoFamily::Inet, 0, 0);
        let message = NetfilterMessage::new(header, change);
        bytes.extend(netlink::request(message, None, NLM_F_CREATE | NLM_F_ACK));
    }
    bytes.extend(bracket(ControlMessage::BatchEnd));
    bytes
}

/// The kernel answers before `send` returns, so this need never hold up the run's loop.
fn read_acknowledgement(socket: &netlink_sys::Socket) -> io::Result<()> {
    let mut bytes = Vec::with_capacity(1 << 12);
    socket.recv(&mut bytes, libc::MSG_DONTWAIT)?;
    let answer = NetlinkMessage::<NetfilterMessage>::deserialize(&bytes);
    match answer.map_err(io::Error::other)?.payload {
        NetlinkPayload::Error(error) if error.code.is_some() => Err(error.to_io()),
        _ => Ok(()),
    }
}
