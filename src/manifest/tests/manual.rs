//! Holds the manual's examples to the decoder.

use crate::manifest::{Object, read};
use crate::model::JobSpec;

#[test]
fn the_example_is_a_valid_job() {
    let (_, example) = include_str!("../../../docs/jobs.md").split_once("```yaml\n").unwrap();
    let (example, _) = example.split_once("```").unwrap();
    assert_eq!(read("jobs.md", example.as_bytes()).unwrap().len(), 1);
}

#[test]
fn a_mode_without_quotes_stays_octal() {
    let job = "{apiVersion: orch.io/v1, kind: Job, metadata: {name: a}, spec: {groups: [{name: g, tasks: [
        {name: t, process: {command: x}, templates: [{data: x, destination: local/a, perms: MODE}]}]}]}}";
    for mode in ["0640", "640", "0o640"] {
        let documents = read("job.yaml", job.replace("MODE", mode).as_bytes()).unwrap();
        let Object::Job(job) = &documents[0].object else { panic!("not a job") };
        let spec = JobSpec::decode(&job.spec).unwrap();
        assert_eq!(spec.groups[0].tasks[0].templates[0].perms.as_deref(), Some("0640"));
    }
}
