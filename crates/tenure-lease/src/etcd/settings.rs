//! Etcd's members, from the store's address, and the credentials, from the environment.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use crate::Error;

/// The usual places of the system's bundle of certificate authorities.
const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

/// Not `Debug`: it holds a password.
pub struct Settings {
    /// `HOST:PORT` of each member.
    pub members: Vec<String>,
    pub prefix: String,
    pub tls: Option<TlsConfig>,
    /// A user's name and password.
    pub login: Option<(String, String)>,
}

impl Settings {
    pub fn of(repo: &Path, spec: &str) -> Result<Settings, Error> {
        let malformed = |cause: &str| {
            Error::invalid(format!("cannot use the store's address: {cause}")).with_hint(
                "write it as etcd://HOST:PORT,HOST:PORT/PREFIX, with one prefix for each backlog",
            )
        };
        let (scheme, rest) = spec.split_once("://").unwrap_or_default();
        let (members, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let (members, prefix) = (members.split(',').map(str::trim), prefix.trim_matches('/'));
        if spec.contains(['?', '#']) {
            return Err(malformed("it takes no options"));
        } else if prefix.is_empty() {
            return Err(malformed("it has no prefix"));
        } else if let Some(member) = members.clone().find(|member| !is_member(member)) {
            return Err(malformed(&format!("`{member}` is not HOST:PORT")));
        }
        let file = |name: &str| PemFile::named_by(repo, name);
        let (authority, certificate, key) = (file("CACERT")?, file("CERT")?, file("KEY")?);
        // Naming any certificate turns TLS on, so that a password is never sent unencrypted by
        // mistake.
        let secure =
            scheme == "etcds" || authority.is_some() || certificate.is_some() || key.is_some();
        Ok(Settings {
            members: members.map(str::to_owned).collect(),
            prefix: format!("/{prefix}/"),
            tls: secure.then(|| tls(authority, certificate, key)).transpose()?,
            login: login(repo)?,
        })
    }
}

fn is_member(member: &str) -> bool {
    let authority = member.parse::<ureq::http::uri::Authority>();
    authority.is_ok_and(|it| !it.host().is_empty() && it.port_u16().is_some())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(format!("TENURE_ETCD_{name}")).ok().filter(|value| !value.is_empty())
}

/// The file that a variable names. A relative path starts at the repository, where workers, too,
/// will find it. The value is not repeated in an error, in case it is the secret itself.
fn read(repo: &Path, name: &str) -> Result<Option<Vec<u8>>, Error> {
    let read = variable(name).map(|path| std::fs::read(repo.join(path))).transpose();
    read.map_err(|cause| {
        Error::invalid(format!("cannot read the file that TENURE_ETCD_{name} names: {cause}"))
    })
}

fn login(repo: &Path) -> Result<Option<(String, String)>, Error> {
    let saved = read(repo, "PASSWORD_FILE")?;
    let saved =
        saved.map(|it| String::from_utf8_lossy(&it).trim_end_matches(['\r', '\n']).to_owned());
    match (variable("USER"), variable("PASSWORD").or(saved)) {
        (Some(user), Some(password)) => Ok(Some((user, password))),
        (None, None) => Ok(None),
        _ => Err(Error::invalid("etcd needs both a user and a password, or neither").with_hint(
            "set TENURE_ETCD_USER, and TENURE_ETCD_PASSWORD or TENURE_ETCD_PASSWORD_FILE",
        )),
    }
}

struct PemFile {
    /// How errors refer to the file.
    source: String,
    bytes: Vec<u8>,
}

impl PemFile {
    fn named_by(repo: &Path, name: &str) -> Result<Option<PemFile>, Error> {
        let source = format!("the file that TENURE_ETCD_{name} names");
        Ok(read(repo, name)?.map(|bytes| PemFile { source, bytes }))
    }

    fn of_the_system() -> Result<PemFile, Error> {
        let chosen = std::env::var_os("SSL_CERT_FILE").map(PathBuf::from);
        let mut paths = chosen.into_iter().chain(SYSTEM_BUNDLES.map(PathBuf::from));
        let read = |path: PathBuf| {
            Some(PemFile { bytes: std::fs::read(&path).ok()?, source: path.display().to_string() })
        };
        paths.find_map(read).ok_or_else(|| {
            Error::invalid("this system has no list of certificate authorities")
                .with_hint("set TENURE_ETCD_CACERT to the certificate that signed etcd's")
        })
    }

    fn lacks(&self, what: &str) -> Error {
        Error::invalid(format!("{} holds no {what} in PEM format", self.source))
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        let all = CertificateDer::pem_slice_iter(&self.bytes).collect::<Result<Vec<_>, _>>();
        all.ok().filter(|all| !all.is_empty()).ok_or_else(|| self.lacks("certificate"))
    }
}

fn tls(
    authority: Option<PemFile>,
    certificate: Option<PemFile>,
    key: Option<PemFile>,
) -> Result<TlsConfig, Error> {
    #[allow(
        deprecated,
        reason = "the other provider adds minutes to a build, for post-quantum keys"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let owned = |all: &[CertificateDer<'_>]| {
        Vec::from_iter(all.iter().map(|it| Certificate::from_der(it).to_owned()))
    };
    let identity = match (certificate, key) {
        (None, None) => None,
        (Some(certificate), Some(key)) => {
            let (chain, no_key) =
                (certificate.certificates()?, || key.lacks("unencrypted private key"));
            // Ureq panics on a key that rustls refuses, so rustls is asked first.
            let der = PrivateKeyDer::from_pem_slice(&key.bytes).map_err(|_| no_key())?;
            CertifiedKey::from_der(chain.clone(), der, &provider).map_err(|cause| {
                Error::invalid(format!("cannot use TENURE_ETCD_KEY with TENURE_ETCD_CERT: {cause}"))
            })?;
            let key = PrivateKey::from_pem(&key.bytes).map_err(|_| no_key())?;
            Some(ClientCert::new_with_certs(&owned(&chain), key))
        }
        _ => {
            return Err(Error::invalid(
                "set both TENURE_ETCD_CERT and TENURE_ETCD_KEY, or neither",
            ));
        }
    };
    let roots = authority.map_or_else(PemFile::of_the_system, Ok)?.certificates()?;
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(RootCerts::from(owned(&roots)))
        .client_cert(identity)
        .build())
}
