//! The TLS libraries that uprobes can read, and where in a file those go.

use std::fs::File;

use super::uretprobes::require_safe_return_probes;
use crate::target::go_functions::GoFunctions;
use crate::target::symbols::Elf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsLibrary {
    /// Whichever it has, since the probes are on the server's own functions.
    Server,
    OpenSsl,
    Go,
    Rustls,
}

impl TlsLibrary {
    pub const ALL: [Self; 4] = [Self::Server, Self::OpenSsl, Self::Go, Self::Rustls];

    pub fn name(self) -> &'static str {
        match self {
            Self::Server => "a Postgres on this host",
            Self::OpenSsl => "OpenSSL",
            Self::Go => "Go's crypto/tls",
            Self::Rustls => "rustls",
        }
    }

    /// How the names of its programs start.
    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Server => "pgchaos_server_",
            Self::OpenSsl => "pgchaos_agent_",
            Self::Go => "pgchaos_go_",
            Self::Rustls => "pgchaos_rustls_",
        }
    }

    pub(super) fn require_safe_probes(self) -> anyhow::Result<()> {
        match self {
            Self::Go => Ok(()),
            _ => require_safe_return_probes(),
        }
    }
}

/// A function, with the programs for it. Those for a return come first, and those that start the
/// reading last, so that no call is half seen.
pub type Point = (&'static str, &'static [&'static str]);

const OPENSSL: [Point; 5] = [
    ("BIO_write", &["pgchaos_agent_encrypts"]),
    ("SSL_read", &[HAS_READ, "pgchaos_agent_reads"]),
    ("SSL_read_ex", &[HAS_READ, "pgchaos_agent_reads_ex"]),
    ("SSL_write", WRITES),
    ("SSL_write_ex", WRITES),
];
const HAS_READ: &str = "pgchaos_agent_has_read";
const WRITES: &[&str] = &["pgchaos_agent_has_written", "pgchaos_agent_writes"];

/// A function, the program for its returns and that for its start.
const GO: [[&str; 3]; 2] = [
    [
        "crypto/tls.(*halfConn).decrypt",
        "pgchaos_go_has_decrypted",
        "pgchaos_go_decrypts",
    ],
    [
        "crypto/tls.(*halfConn).encrypt",
        "pgchaos_go_has_encrypted",
        "pgchaos_go_encrypts",
    ],
];

/// A trait, its method, and the programs for each implementation.
const RUSTLS: [(&str, &str, [&str; 2]); 2] = [
    (
        "MessageDecrypter",
        "decrypt",
        ["pgchaos_rustls_has_decrypted", "pgchaos_rustls_decrypts"],
    ),
    (
        "MessageEncrypter",
        "encrypt",
        ["pgchaos_rustls_has_encrypted", "pgchaos_rustls_encrypts"],
    ),
];

#[derive(Clone, Copy)]
pub struct Uprobe {
    pub library: TlsLibrary,
    pub function: &'static str,
    pub program: &'static str,
    pub offset: u64,
}

/// What one file holds.
#[derive(Clone, Default)]
pub struct Contents {
    /// In the order in which to attach them.
    pub uprobes: Vec<Uprobe>,
    /// Why a TLS library in it cannot be read; each is to follow the file's name.
    pub obstacles: Vec<String>,
}

impl Contents {
    pub fn of_server(file: &File, points: &[Point]) -> Self {
        let mut contents = Self::default();
        Elf::with(file, |elf| contents.add(elf, TlsLibrary::Server, points));
        contents
    }

    pub fn of_agent(file: &File) -> Self {
        let mut contents = Self::default();
        Elf::with(file, |elf| {
            contents.add(elf, TlsLibrary::OpenSsl, &OPENSSL);
            contents.add_go(elf);
            contents.add_rustls(elf);
        });
        contents
    }

    pub fn has(&self, function: &str) -> bool {
        self.uprobes.iter().any(|it| it.function == function)
    }

    /// The libraries whose requests these uprobes read. OpenSSL can be spread over two files.
    pub fn readable(&self) -> Vec<TlsLibrary> {
        let is_read = |&library: &TlsLibrary| match library {
            TlsLibrary::OpenSsl => {
                self.has("BIO_write") && (self.has("SSL_write") || self.has("SSL_write_ex"))
            }
            _ => self.uprobes.iter().any(|it| it.library == library),
        };
        TlsLibrary::ALL.into_iter().filter(is_read).collect()
    }

    fn push(
        &mut self,
        library: TlsLibrary,
        function: &'static str,
        program: &'static str,
        offset: u64,
    ) {
        self.uprobes.push(Uprobe {
            library,
            function,
            program,
            offset,
        });
    }

    fn add(&mut self, elf: &Elf, library: TlsLibrary, points: &[Point]) {
        let offsets = elf.function_offsets(&Vec::from_iter(points.iter().map(|it| it.0)));
        for &(function, programs) in points {
            if let Some(&offset) = offsets.get(function) {
                (programs.iter()).for_each(|program| self.push(library, function, program, offset));
            }
        }
    }

    fn add_go(&mut self, elf: &Elf) {
        let found = GoFunctions::of(elf).and_then(|table| {
            let table = table.filter(|it| it.has_package("crypto/tls"));
            let functions = table
                .iter()
                .flat_map(|it| GO.map(|[name, ..]| it.find(name)));
            functions.collect::<anyhow::Result<Vec<_>>>()
        });
        let found = found.unwrap_or_else(|error| {
            self.obstacles.push(format!("is a Go program, but {error}"));
            Vec::new()
        });
        for (function, [name, on_return, on_entry]) in found.into_iter().zip(GO) {
            for offset in function.returns {
                self.push(TlsLibrary::Go, name, on_return, offset);
            }
            self.push(TlsLibrary::Go, name, on_entry, function.entry);
        }
    }

    fn add_rustls(&mut self, elf: &Elf) {
        let found = RUSTLS.map(|(of_trait, method, _)| {
            elf.functions_where(of_trait, |symbol| implements(symbol, of_trait, method))
        });
        if found.iter().all(|offsets| !offsets.is_empty()) {
            for (offsets, (_, method, programs)) in found.into_iter().zip(RUSTLS) {
                for (offset, program) in itertools::iproduct!(offsets, programs) {
                    self.push(TlsLibrary::Rustls, method, program, offset);
                }
            }
        // rustls's panics name its source files.
        } else if elf.section_has(".comment", "rustc") && elf.section_has(".rodata", "/rustls") {
            self.obstacles.push(match elf.has_symbols() {
                true => "has a rustls other than 0.23".into(),
                false => "has rustls but is stripped of its symbols, which `strip = false` in its Cargo profile keeps".into(),
            });
        }
    }
}

/// Whether a symbol, in either of Rust's manglings, is a cipher's `method` of this trait. A
/// closure within it is not, nor a part that the compiler has split off and jumps to.
fn implements(symbol: &str, of_trait: &str, method: &str) -> bool {
    let symbol = symbol.split_once(".llvm.").map_or(symbol, |it| it.0);
    let method = format!("{}{method}", method.len());
    let legacy = format!("$u20$as$u20$rustls..crypto..cipher..{of_trait}$GT${method}17h");
    let v0 = format!("6cipher{}{of_trait}{method}", of_trait.len());
    let ending = match symbol.starts_with("_RNvX") {
        true => symbol.split_once(&v0),
        false => symbol.split_once(&legacy),
    };
    // This one stands in until the handshake has made a key.
    !symbol.contains("InvalidMessage") && ending.is_some_and(|(_, rest)| !rest.contains('.'))
}

#[test]
fn only_a_ciphers_own_method_is_probed_in_either_mangling() {
    const LEGACY: &str = "_ZN111_$LT$rustls..crypto..ring..tls13..Tls13MessageEncrypter$u20$as$u20$rustls..crypto..cipher..MessageEncrypter$GT$7encrypt";
    const V0: &str = "vXs_NtNtNtCs5Xo2_6rustls6crypto4ring5tls13NtB4_21Tls13MessageEncrypterNtNtB8_6cipher16MessageEncrypter7encrypt";
    let is_probed = |symbol: String| implements(&symbol, "MessageEncrypter", "encrypt");
    for method in [format!("{LEGACY}17h13ca3c33bb0fc098E"), format!("_RN{V0}")] {
        assert!(is_probed(format!("{method}.llvm.123")));
        assert!(!is_probed(format!("{method}.cold.1")));
        assert!(!is_probed(method.replace("Tls13", "Invalid")));
        assert!(!is_probed(
            method.replace("7encrypt", "21encrypted_payload_len")
        ));
        assert!(is_probed(method));
    }
    assert!(!is_probed(format!("_RNCN{V0}0B9_")));
    assert!(!is_probed(format!(
        "{LEGACY}28_$u7b$$u7b$closure$u7d$$u7d$17h61a3b0047b12ec3eE"
    )));
}
