//! Holds the manual's page on jobs to the schema.

use super::specs::leaf_fields;
use crate::manifest::read;

const PAGE: &str = include_str!("../../../docs/jobs.md");

#[test]
fn the_example_is_a_valid_job() {
    let (_, example) = PAGE.split_once("```yaml\n").unwrap();
    let (example, _) = example.split_once("```").unwrap();
    assert_eq!(read("jobs.md", example.as_bytes()).unwrap().len(), 1);
}

#[test]
fn every_field_has_a_row() {
    let first_cells = PAGE.lines().filter_map(|line| line.strip_prefix("| ")?.split(" |").next());
    let rows: Vec<_> = first_cells.flat_map(|cell| cell.split(", ")).map(|name| name.trim_matches('`')).collect();
    for field in leaf_fields() {
        assert!(rows.iter().any(|row| format!(".{field}").ends_with(&format!(".{row}"))), "jobs.md lacks {field}");
    }
}
