//! `orchd init`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{der, text};
use crate::harness::{Cluster, Setup};

fn files(folder: &Path) -> BTreeMap<PathBuf, String> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { [(path.clone(), text(path))].into() }).collect()
}

#[test]
fn init_makes_only_what_is_missing_and_renews_on_request() {
    let cluster = Cluster::stopped(Setup::default());
    let (pki, mode) = (cluster.pki(), |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777);
    cluster.orchd("init pki --host orch.example --etcd-host 192.0.2.7").ok();
    let first = files(&pki);
    assert_eq!((first.len(), mode(&pki)), (38, 0o700), "{:?}", first.keys());
    for path in first.keys() {
        assert_eq!(mode(path), if path.extension().unwrap() == "crt" { 0o644 } else { 0o600 }, "{path:?}");
    }
    assert!(text(pki.join("admin.kubeconfig")).contains("https://orch.example:7646"));
    assert_eq!(cluster.orchd("init pki").ok(), "pki has every credential\n");
    assert!(cluster.orchd("init pki --host other.example").err().contains("not for other.example: add --renew"));
    assert!(cluster.orchd("init pki --server https://localhost:1").err().contains("add --renew"));
    assert!(cluster.orchd("init pki --host https://a:1").err().contains("no scheme or port"));
    assert!(files(&pki) == first);

    let changed = |before: &BTreeMap<PathBuf, String>| -> Vec<String> {
        let changed = files(&pki).into_iter().filter(|(path, text)| before.get(path) != Some(text));
        changed.map(|(path, _)| path.strip_prefix(&pki).unwrap().display().to_string()).collect()
    };
    fs::remove_file(pki.join("monitor/tls.key")).unwrap();
    cluster.orchd("init pki").ok();
    assert_eq!(changed(&first), ["monitor/tls.crt", "monitor/tls.key"]);

    let second = files(&pki);
    cluster.orchd("init pki --renew --host other.example").ok();
    let renewed = changed(&second);
    assert_eq!(renewed.len(), 11, "ten certificates and the kubeconfig: {renewed:?}");
    assert!(renewed.iter().all(|path| !path.ends_with(".key") && !path.contains("ca/")), "{renewed:?}");
    let served = String::from_utf8_lossy(&der(pki.join("controller/tls/tls.crt"))).into_owned();
    assert!(["orch.example", "other.example", "localhost"].iter().all(|host| served.contains(host)));

    fs::remove_file(pki.join("controller/secrets.key")).unwrap();
    for line in ["init pki", "init pki --renew"] {
        let said = cluster.orchd(line).ok();
        assert!(said.contains("secrets.key is missing") && !pki.join("controller/secrets.key").exists(), "{said}");
    }

    fs::rename(pki.join("ca"), cluster.dir().join("offline")).unwrap();
    assert!(cluster.orchd("init pki").err().contains("put it back"));
}
