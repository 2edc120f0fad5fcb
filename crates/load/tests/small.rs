//! The scenarios at a small size, so that they keep up with the protocol.

use std::path::Path;
use std::process::Command;

fn play(words: &str) -> String {
    let generator = Path::new(env!("CARGO_BIN_EXE_sledger-load"));
    let output = Command::new(generator).arg(generator.with_file_name("sledger")).args(words.split(' ')).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs sledger built beside it"]
fn backlogs_and_large_jobs_arrive_whole() {
    assert!(play("backlog --nodes 50 --jobs 4").contains("| Jobs in the ledger | 200 |"));
    assert_eq!(play("large --nodes 20 --steps 300 --tasks 200").matches("| Many ").count(), 12);
}
