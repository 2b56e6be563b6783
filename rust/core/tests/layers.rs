//! Each module imports only from those before it in the table of `lib.rs`.

use std::fs;
use std::path::Path;

fn sources(path: &Path) -> Vec<String> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![fs::read_to_string(path.with_extension("rs")).unwrap()],
    }
}

#[test]
fn imports_run_one_way() {
    let root = include_str!("../src/lib.rs");
    let first_cells = root
        .lines()
        .filter_map(|line| line.strip_prefix("//! | ")?.split('|').next());
    let order: Vec<_> = first_cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .collect();
    assert_eq!(order.len(), root.matches("\nmod ").count());
    for (index, module) in order.iter().enumerate() {
        for source in sources(
            &Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("src")
                .join(module),
        ) {
            for later in &order[index + 1..] {
                assert!(
                    !source.contains(&format!("crate::{later}")),
                    "{module} imports {later}"
                );
            }
        }
    }
}
