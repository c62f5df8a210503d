//! Whom a certificate names.

use x509_parser::x509::AttributeTypeAndValue;

/// As Kubernetes reads a certificate: the common name is the user, and each organisation a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Subject {
    /// Empty unless there is exactly one common name.
    pub name: String,
    pub groups: Vec<String>,
    /// In seconds since 1970, as is `not_after`.
    pub not_before: i64,
    pub not_after: i64,
    /// The [`sha256`] of its public key.
    pub key_hash: String,
}

impl Subject {
    /// This checks no signature.
    pub fn of(der: &[u8]) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
        let text = |part: &AttributeTypeAndValue<'_>| part.as_str().ok().map(str::to_owned);
        let names: Vec<_> = certificate.subject().iter_common_name().collect();
        Some(Self {
            name: if let [name] = names.as_slice() { text(name)? } else { String::new() },
            groups: certificate.subject().iter_organization().filter_map(text).collect(),
            not_before: certificate.validity().not_before.timestamp(),
            not_after: certificate.validity().not_after.timestamp(),
            key_hash: sha256(&certificate.public_key().subject_public_key.data),
        })
    }
}

/// As `sha256:HEX`.
pub(crate) fn sha256(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref().iter().fold("sha256:".to_owned(), |text, byte| text + &format!("{byte:02x}"))
}
