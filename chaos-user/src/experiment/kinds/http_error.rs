//! `error` with a `status`: the agent reads an HTTP error in reply to its request, and then end
//! of file. The server never gets the request.

use chaos_ebpf::{ACK, Directions, TCP_CLOSE_WAIT, TCP_ESTABLISHED};
use hyper::StatusCode;
use serde_json::json;

use super::close::close_with;
use super::{Cut, Ending, ForgedSegment, Reset};
use crate::experiment::Side;

pub struct HttpError {
    pub status: u16,
    pub message: String,
}

impl Ending for HttpError {
    fn end(&self, cut: &Cut) -> Vec<ForgedSegment> {
        match cut.numbers.state {
            _ if cut.is_encrypted => Reset {}.end(cut),
            TCP_ESTABLISHED => close_with(cut, response(self.status, &self.message).as_bytes()),
            TCP_CLOSE_WAIT => acknowledgment(cut).into_iter().collect(),
            _ => vec![cut.reset_for_agent()],
        }
    }

    /// Most HTTP clients read nothing until they have written the whole request.
    fn drains(&self, cut: &Cut) -> bool {
        !cut.is_encrypted
    }
}

/// The body has the shape in which model providers report errors, so their SDKs show `message`.
fn response(status: u16, message: &str) -> String {
    let reason = StatusCode::from_u16(status).map_or(None, |code| code.canonical_reason());
    let body = json!({ "error": { "code": status, "message": message, "type": "pgchaos" } });
    format!(
        "HTTP/1.1 {status} {}\r\nContent-Type: application/json\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n{body}",
        reason.unwrap_or("Error"),
        body.to_string().len()
    )
}

/// For more of the request; or for the control segment that began the draining, so that TCP sends the rest.
fn acknowledgment(cut: &Cut) -> Option<ForgedSegment> {
    let received = match cut.packet.direction {
        Directions::REQUEST if cut.packet.payload != 0 => cut.packet.end(),
        Directions::REPLY if cut.packet.flags == 0 => cut.numbers.snd_nxt,
        _ => return None,
    };
    Some(ForgedSegment {
        window: u16::MAX,
        ..ForgedSegment::bare(Side::Agent, ACK, cut.numbers.rcv_nxt, received)
    })
}

#[test]
fn the_message_stays_one_string_of_the_body() {
    let response = response(429, "é\"\r\n\r\nHTTP/1.1 200 OK");
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with("HTTP/1.1 429 Too Many Requests\r\n"));
    assert!(head.contains(&format!("Content-Length: {}\r\n", body.len())));
    let body: serde_json::Value = serde_json::from_str(body).unwrap();
    assert_eq!(body["error"]["message"], "é\"\r\n\r\nHTTP/1.1 200 OK");
}
