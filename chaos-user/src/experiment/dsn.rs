//! A libpq connection string.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// libpq's keywords and their values. `Debug`, `Display` and `Serialize` leave the password out.
#[derive(Clone, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub struct Dsn(BTreeMap<String, String>);

impl Dsn {
    pub fn from_pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let owned = pairs.into_iter().map(|(key, value)| (key.into(), value.into()));
        Self(owned.collect())
    }

    /// The value of a libpq keyword such as `host`, `user`, `password`, `dbname` or `sslmode`.
    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.0.get(keyword).map(String::as_str)
    }

    pub fn port(&self) -> u16 {
        unimplemented!()
    }

    /// The URL for `DATABASE_URL`, with the password.
    pub fn url_with_password(&self) -> String {
        unimplemented!()
    }

    /// `PGHOST`, `PGPORT`, `PGPASSWORD` and the like.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        unimplemented!()
    }
}
