//! A certificate authority whose key is at hand.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyUsagePurpose, PublicKeyData,
    SerialNumber,
};
use rustls::pki_types::CertificateDer;
use time::OffsetDateTime;
use x509_parser::extensions::GeneralName;
use x509_parser::parse_x509_certificate;

use super::{Key, certificates, files};
use crate::net::tls::{CERTIFICATE_FILE, KEY_FILE};

/// For machines whose clocks are behind the signer's.
const BACKDATED_BY: Duration = Duration::from_secs(300);
const AUTHORITY_LIFETIME: Duration = Duration::from_secs(3650 * 24 * 3600);

/// What a certificate says.
pub(crate) struct Profile<'a> {
    pub name: &'a str,
    pub usage: Usage<'a>,
    pub lifetime: Duration,
}

#[derive(Clone, Copy)]
pub(crate) enum Usage<'a> {
    Client,
    /// At these host names and addresses.
    ClientAndServer(&'a [String]),
}

pub(crate) struct Authority {
    /// Its own certificate.
    pub pem: String,
    der: CertificateDer<'static>,
    issuer: Issuer<'static, Key>,
}

impl Authority {
    /// From a folder with `tls.crt` and `tls.key`.
    pub fn read(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(CERTIFICATE_FILE);
        let (pem, key) = (files::read(&path)?, Key::read(&folder.join(KEY_FILE))?);
        let parse = || {
            let der = certificates(&pem)?.swap_remove(0);
            let (_, parsed) = parse_x509_certificate(&der)?;
            ensure!(parsed.is_ca(), "it is not a CA's certificate");
            ensure!(*parsed.public_key().subject_public_key.data == *key.der_bytes(), "{KEY_FILE} is not its key");
            Ok((Issuer::from_ca_cert_der(&der, key)?, der))
        };
        let (issuer, der) = parse().with_context(|| format!("cannot sign with {}", path.display()))?;
        Ok(Self { pem, der, issuer })
    }

    /// Writes a new one to `folder`. Its name gets a random ending, to tell it from the next during a rotation.
    pub fn make(folder: &Path, name: &str) -> anyhow::Result<()> {
        let key = Key::read_or_make(&folder.join(KEY_FILE))?;
        let mut params = params(&format!("{name} {:08x}", fastrand::u32(..)), &[], AUTHORITY_LIFETIME)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        files::write_public(&folder.join(CERTIFICATE_FILE), &params.self_signed(&key)?.pem())
    }

    /// A certificate in PEM.
    pub fn issue(&self, profile: &Profile<'_>, key: &impl PublicKeyData) -> anyhow::Result<String> {
        let (hosts, usages) = match profile.usage {
            Usage::Client => (&[][..], vec![ClientAuth]),
            Usage::ClientAndServer(hosts) => (hosts, vec![ClientAuth, ServerAuth]),
        };
        let mut params = params(profile.name, hosts, profile.lifetime)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = usages;
        params.use_authority_key_identifier_extension = true;
        Ok(params.signed_by(key, &self.issuer)?.pem())
    }

    /// Whether it signed `pem` for that key, and less than half has passed both of its life and of `lifetime`.
    pub fn stands_by(&self, pem: &str, key: &impl PublicKeyData, lifetime: Duration) -> bool {
        let check = || {
            let der = certificates(pem).ok()?.swap_remove(0);
            let ((_, leaf), (_, own)) = (parse_x509_certificate(&der).ok()?, parse_x509_certificate(&self.der).ok()?);
            leaf.verify_signature(Some(own.public_key())).ok()?;
            let issued = leaf.validity().not_before.to_datetime().checked_add(BACKDATED_BY.try_into().ok()?)?;
            let life = (leaf.validity().not_after.to_datetime() - issued).min(lifetime.try_into().ok()?);
            let is_young = OffsetDateTime::now_utc() - issued < life / 2;
            Some(is_young && *leaf.public_key().subject_public_key.data == *key.der_bytes())
        };
        check().unwrap_or(false)
    }
}

fn params(name: &str, hosts: &[String], lifetime: Duration) -> anyhow::Result<CertificateParams> {
    let (mut params, now) = (CertificateParams::new(hosts)?, OffsetDateTime::now_utc());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(SerialNumber::from_slice(uuid::Uuid::new_v4().as_bytes()));
    params.not_before = now - BACKDATED_BY;
    params.not_after = lifetime.try_into().ok().and_then(|it| now.checked_add(it)).context("its life is too long")?;
    Ok(params)
}

/// The host names and addresses that a certificate is good for.
pub(crate) fn hosts_of(pem: &str) -> anyhow::Result<Vec<String>> {
    let der = certificates(pem)?.swap_remove(0);
    let (_, parsed) = parse_x509_certificate(&der)?;
    let host = |name: &GeneralName<'_>| match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok().map(|ip| ip.to_string())
        }
        _ => None,
    };
    let names = parsed.subject_alternative_name()?;
    Ok(names.iter().flat_map(|names| &names.value.general_names).filter_map(host).collect())
}
