//! The readers of Lustre's and DRM's text, on generated and on damaged files.

use std::fs;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use sledger_collect::Root;
use sledger_collect::hardware::{Choice, Reader};
use sledger_model::{Device, Hardware, Metric};

const STATS: &str = "proc/fs/lustre/llite/a-1/stats";
const SERVER: &[u8] =
    include_bytes!("../../../testdata/node/lustre-server/sys/kernel/debug/lustre/obdfilter/scratch-OST0001/job_stats");
const CLIENT: &[u8] =
    b"drm-pdev: 0:1\ndrm-client-id: 4\ndrm-engine-gfx: 18446744073709551615 ns\ndrm-engine-capacity-gfx: 0\n\
                        drm-cycles-a: 10\ndrm-total-cycles-a: 20\ndrm-memory-vram: 18446744073709551615 MiB\n";

/// Reads with each of these contents in the file in turn, and gives the last reading.
fn read(hardware: Hardware, file: &str, contents: &[&[u8]]) -> Vec<Device> {
    let root = tempfile::tempdir().unwrap();
    let write = |file: &str, content: &[u8]| {
        fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
        fs::write(root.path().join(file), content).unwrap();
    };
    write("sys/class/drm/card0/device/uevent", b"DRIVER=xe\nPCI_SLOT_NAME=0:1\n");
    let mut reader = Reader::new(hardware, Root(root.path().into()), Choice::default());
    contents.iter().fold(Vec::new(), |_, content| {
        write(file, content);
        reader.read(&[1])
    })
}

proptest! {
    #[test]
    fn bytes_are_the_sum_of_the_line_with_that_very_name(
        (bytes, other) in any::<(u64, u64)>(),
        square in prop::option::of(any::<i64>()),
        mut names in Just(vec!["read", "hybrid_read_bytes", "read_bytes", "osc_read", "write_bytes"]).prop_shuffle(),
    ) {
        let line = |name| {
            let sum = if name == "read_bytes" { bytes } else { other };
            format!("{name} 3 samples [bytes] 1 2 {sum} {}\n", square.map(|square| square.to_string()).unwrap_or_default())
        };
        let text: String = names.drain(..).map(line).collect();
        prop_assert_eq!(read(Hardware::Lustre, STATS, &[text.as_bytes()])[0].counter(Metric::ReadBytes), Some(bytes));
    }

    #[test]
    fn no_damage_crashes_a_reader(damage in vec((any::<Index>(), select(b"019-:,{}\"\\x \n\xc3".to_vec())), 1..6)) {
        let damaged = |text: &[u8]| {
            let mut text = text.to_vec();
            damage.iter().for_each(|(place, byte)| *place.get_mut(&mut text) = *byte);
            text
        };
        prop_assert!(read(Hardware::LustreJobs, "proc/fs/lustre/mdt/a/job_stats", &[&damaged(SERVER)]).len() <= 3);
        let gpu = read(Hardware::Gpu, "proc/1/fdinfo/3", &[CLIENT, &damaged(CLIENT)]).remove(0).gpu.unwrap();
        prop_assert!(gpu.clients.iter().all(|client| client.busy.is_some_and(|busy| busy.is_finite() && busy >= 0.0)));
    }
}
