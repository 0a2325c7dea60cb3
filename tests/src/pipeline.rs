//! Messages of the extended protocol, for tests that decide what shares a segment.

use bytes::BytesMut;
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;

/// Everything in one pipeline is sent in one write. Only the unnamed portal is executed.
#[derive(Default)]
pub struct Pipeline(BytesMut);

impl Pipeline {
    pub fn query(mut self, sql: &str) -> Self {
        frontend::query(sql, &mut self.0).unwrap();
        self
    }

    pub fn parse(mut self, name: &str, sql: &str) -> Self {
        frontend::parse(name, sql, [], &mut self.0).unwrap();
        self
    }

    /// Bind and Execute.
    pub fn execute(mut self, name: &str, parameters: &[&str]) -> Self {
        let as_text = |text: &&str, out: &mut BytesMut| {
            out.extend_from_slice(text.as_bytes());
            Ok(IsNull::No)
        };
        assert!(frontend::bind("", name, [], parameters, as_text, [], &mut self.0).is_ok());
        frontend::execute("", 0, &mut self.0).unwrap();
        self
    }

    pub fn bind(mut self, portal: &str, name: &str) -> Self {
        let no_value = |(), _: &mut BytesMut| Ok(IsNull::Yes);
        assert!(frontend::bind(portal, name, [], [], no_value, [], &mut self.0).is_ok());
        self
    }

    pub fn flush(mut self) -> Self {
        frontend::flush(&mut self.0);
        self
    }

    pub fn sync(mut self) -> Self {
        frontend::sync(&mut self.0);
        self
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}
