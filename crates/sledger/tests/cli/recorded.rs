//! The drop-in commands, through their links, against what real Slurm printed for the same databases.

use std::fs;

use crate::site::{Site, testdata};

pub const NOW_OF_26_05: &str = "2027-01-02T06:15:27";

fn linked(dump: &str) -> Site {
    let site = Site::with(dump);
    site.ok("link links");
    site
}

pub fn read(file: &str) -> String {
    let bytes = fs::read(testdata(file)).unwrap();
    let bytes = if file.ends_with(".zst") { zstd::decode_all(&*bytes).unwrap() } else { bytes };
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Without the names that come from the machine's own users and groups.
fn portable(output: &str) -> String {
    let group = output.lines().next().and_then(|header| header.split('|').position(|field| field == "Group"));
    let line = |line: &str| {
        let key = line.trim_start().trim_start_matches("!!str ").trim_start_matches('"');
        if ["group", "kill_request_user"].iter().any(|name| key.starts_with(name)) {
            return String::new();
        }
        let kept = line.split('|').enumerate().filter(|(place, _)| Some(*place) != group);
        kept.map(|(_, cell)| cell).collect::<Vec<_>>().join("|")
    };
    let (jobs, caller) = output.rsplit_once("client").unwrap_or((output, ""));
    let caller = caller.split_inclusive('\n').filter(|line| !line.contains("user"));
    jobs.split_inclusive('\n').chain(caller).map(line).collect()
}

#[track_caller]
fn assert_prints(site: &Site, version: &str, command: &str, slurms: &str) {
    let settings = format!("PATH=$PWD/links:$PATH SLEDGER_AS_RECORDED=1 SLEDGER_SLURM_VERSION={version}");
    let ours = site.shell(&format!("export {settings} SLEDGER_NOW={NOW_OF_26_05}; {command}"));
    let (ours, errors, slurms) = (portable(&ours.out), ours.err, portable(slurms));
    let first =
        ours.split(['\n', '|']).zip(slurms.split(['\n', '|'])).enumerate().find(|(_, (ours, slurms))| ours != slurms);
    assert!(ours == slurms, "{command}\n{first:?}\n{errors}");
}

/// Each command follows `$ `, and an empty line follows its output.
fn assert_all_print(site: &Site, version: &str, file: &str) -> usize {
    let recorded = format!("\n{}$ ", read(file));
    let queries: Vec<_> = recorded.split("\n$ ").filter_map(|query| query.split_once('\n')).collect();
    queries.iter().for_each(|(command, output)| assert_prints(site, version, command, output));
    queries.len()
}

#[test]
fn the_queries_of_26_05() {
    assert_eq!(assert_all_print(&linked("26.05/dump.sql"), "26.05.3", "26.05/queries.txt"), 51);
}

#[test]
fn random_queries_of_24_11() {
    assert_eq!(assert_all_print(&linked("24.11/dump.sql.zst"), "24.11.5", "24.11/queries.txt.zst"), 200);
}

#[test]
fn whole_listings() {
    let site = linked("26.05/dump.sql");
    for (version, arguments, file) in [
        ("26.05.3", "-a -D -S 2020-01-01 -P -o ALL", "sacct.txt"),
        ("24.11.7", "-a -D -S 2020-01-01 -P -o ALL", "sacct-24.11-client.txt"),
        ("26.05.3", "-a -S 2020-01-01", "sacct-default.txt"),
        ("26.05.3", "-a -D -S 2020-01-01 --json", "sacct.json"),
        ("26.05.3", "--helpformat", "helpformat.txt"),
    ] {
        assert_prints(&site, version, &format!("sacct {arguments}"), &read(&format!("26.05/{file}")));
    }
    // The wait of a job that is due in 2030 tells when this one was made.
    let by_id = "SLEDGER_NOW=2027-01-02T06:18:48 sacct -a -D -j $(seq -s, 50) -P -o ALL";
    assert_prints(&site, "26.05.3", by_id, &read("26.05/sacct-by-id.txt"));
}

#[test]
fn the_release_follows_the_history_and_is_24_11_at_least() {
    for (history, release, now) in
        [("23.02", "24.11", "06:18:42"), ("24.11", "24.11", "06:18:42"), ("26.05", "26.05", "06:18:45")]
    {
        let site = linked(&format!("upgrade-chain/{history}/dump.sql"));
        assert_eq!(site.ok("sacct -V"), format!("slurm {release}.0\n"));
        for (arguments, file) in [("-S 2020-01-01", "sacct.txt"), ("-j $(seq -s, 50)", "sacct-by-id.txt")] {
            let slurms = read(&format!("upgrade-chain/{release}/{file}"));
            assert_prints(
                &site,
                "",
                &format!("SLEDGER_NOW=2027-01-02T{now} sacct -a -D -P -o ALL {arguments}"),
                &slurms,
            );
        }
    }
    for (listing, release) in [("sacct.json", "26.05"), ("sacct.txt", "26.05"), ("sacct-24.11-client.txt", "24.11")] {
        assert_eq!(Site::with(&format!("26.05/{listing}")).ok("sreport -V"), format!("slurm {release}.0\n"));
    }
}
