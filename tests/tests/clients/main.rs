//! What drives the daemon: the Python client, Chaos Toolkit and the live page.

mod chaos_toolkit;
mod live_page;
mod python;

use std::path::{Path, PathBuf};
use std::process::Command;

use pgchaos_tests::{Pgchaos, host, output_of};

const TLS: &str = "--tls-cert host.crt --tls-key host.key";

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn python_tool(name: &str) -> PathBuf {
    let environment = host::installed("PGCHAOS_TEST_PYTHON");
    environment.join("bin").join(name)
}

/// Writes the files of [`TLS`], and gives the certificate, which is its own authority.
fn certify(pgchaos: &Pgchaos, address: &str) -> PathBuf {
    let request = format!(
        "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN={address} \
         -addext subjectAltName=IP:{address} -keyout host.key -out host.crt"
    );
    let mut openssl = Command::new(host::program("openssl"));
    openssl.args(request.split_whitespace());
    output_of(openssl.current_dir(pgchaos.folder()));
    pgchaos.path("host.crt")
}
