//! Who may see and do what, on every route.

use serde_json::Value;
use sledger_model::{Query, encode};
use sledger_protocol::{Question, route};

use crate::daemons::Served;
use crate::recorded::read;
use crate::shipments::{final_report, ship, ship_with};
use crate::site::{Site, testdata};

const EVERYONE: &str = "sacct -anPXD -S 2020-01-01";
const USAGE: &str = "sreport -nP -t sec cluster AccountUtilizationByUser start=2027-01-02 end=2027-01-02T15:00 format=account,login,used";

/// In the history, astro is below physics. Here ben coordinates physics, and Slurm calls u001 an operator.
fn served(settings: &str) -> Served {
    let site = Site::new();
    let more =
        "INSERT INTO `acct_coord_table` VALUES (1,1,0,'physics','ben'),(1,1,1,'physics','cy');\n-- Dump completed";
    let dump = read("24.11/dump.sql.zst").replace("-- Dump completed", more).replace(",0,'u001',1)", ",0,'u001',2)");
    site.write("dump.sql", dump);
    site.ok("import dump.sql");
    let served = Served::new(site, settings);
    served.record([900], "RUNNING");
    ship(&served, vec![final_report(900, "n1", 7)]).unwrap();
    served
}

fn lines_where(text: &str, is_kept: impl Fn(&str) -> bool) -> String {
    text.split_inclusive('\n').filter(|line| is_kept(line)).collect()
}

#[test]
fn nobody_gets_nothing_and_each_role_only_its_routes() {
    let served = served("");
    let callers = ["--user cy", "--user u001", "--user a --role administrator", "--user n1 --role agent"]
        .map(|whose| served.token(whose));
    let document = served.http("GET /openapi.json", &[]).json();
    for (path, methods) in document["paths"].as_object().unwrap() {
        // A body that is empty is a bad request, from whoever gets that far.
        let (method, statuses) = match path.as_str() {
            "/health" | "/openapi.json" => continue,
            "/v1/jobs" | "/v1/usage" | "/v1/status" => ("get", [200, 200, 200, 403]),
            "/v1/jobs/{id}" => ("get", [404, 200, 200, 403]),
            "/v1/nodes" | "/metrics" => ("get", [403, 200, 200, 403]),
            route::BACKUP => ("get", [403, 403, 200, 403]),
            route::PAGES | route::DIGESTS | route::QUESTIONS => ("post", [400, 400, 400, 403]),
            route::BATCHES => ("post", [403, 403, 400, 403]),
            route::SHIPMENTS => ("post", [403, 403, 403, 400]),
            _ => panic!("nobody has said who may use {path}"),
        };
        assert!(methods[method].is_object(), "{path}");
        let request = format!("{} {}", method.to_uppercase(), path.replace("{id}", "900"));
        for shown in [
            &[][..],
            &["Authorization: Bearer sledger_00"],
            &["Authorization: Munge MUNGE:x:"],
            &["Authorization: Basic cm9vdDo="],
            &["X-Remote-User: root"],
        ] {
            assert_eq!(served.http(&request, shown).status, 401, "{request} {shown:?}");
        }
        assert_eq!(
            callers.each_ref().map(|token| served.http(&request, &[&format!("Authorization: Bearer {token}")]).status),
            statuses,
            "{request}"
        );
    }
    assert!(
        ship_with(&served, Some(&callers[0]), vec![final_report(900, "n2", 9)]).is_err()
            && served.job(900)["cpu_seconds"] == 7.0
    );
}

#[test]
fn a_user_sees_their_own_jobs_a_coordinator_their_accounts_and_an_operator_all() {
    let served = served("");
    let fields = format!("{EVERYONE} -o User,Account,JobID");
    let all = served.site.ok(&fields);
    let seen_by = |user: &str| served.call_with(&served.token(&format!("--user {user}")), &fields).success();
    assert_eq!(seen_by("cy"), lines_where(&all, |line| line.starts_with("cy|")));
    assert_eq!(
        seen_by("ben"),
        lines_where(&all, |line| line.starts_with("ben|") || line.contains("|physics|") || line.contains("|astro|"))
    );
    assert!(seen_by("ben").contains("cy|astro|") && seen_by("cy").lines().count() == 10);
    assert_eq!((seen_by("u001"), seen_by("stranger")), (all, String::new()));
}

#[test]
fn nothing_of_anothers_job_comes_through_any_command_count_or_export() {
    let served = served("");
    let cy = served.token("--user cy");
    let adas = served.ok(&format!("{EVERYONE} -u ada -o JobIDRaw")).trim().replace('\n', ",");
    for arguments in [
        format!("sacct -n -j {adas}"),
        format!("sacct -n -B -j {adas}"),
        format!("sstat -an -j {adas}"),
        format!("{EVERYONE} -u ada,u000"),
        "sreport -n job SizesByAccount users=ada start=2026-01-01 end=2027-02-01 flatview".into(),
        "sreport -n user top users=ada start=2026-01-01 end=2027-02-01".into(),
        "sreport -n reservation utilization start=2026-01-01 end=2027-02-01".into(),
        "jobs -u ada -S 2026 -E 2100".into(),
        "usage -u ada -S 2026 -E 2100 --by job,name --json".into(),
        "waste -u ada -S 2026 -E 2100 --json".into(),
        "advise -u ada -S 2026 -E 2100 --json".into(),
        "export jobs -u ada -E 2100".into(),
        "export steps -u ada -E 2100".into(),
        "export series -u ada -E 2100".into(),
    ] {
        let shown = |text: String| text.chars().any(|letter| ('1'..='9').contains(&letter));
        assert!(shown(served.ok(&arguments)) && !shown(served.call_with(&cy, &arguments).success()), "{arguments}");
    }
    for (arguments, cause) in [
        ("job 900", "no such job"),
        ("audit", "only an operator"),
        ("nodes", "only an operator"),
        ("sreport cluster utilization", "only an operator"),
        ("rollup", "only an administrator"),
        ("backup stolen.db", "only an administrator"),
        (&format!("import {}", testdata("26.05/dump.sql")), "only an administrator"),
        ("token", "cannot be used to get another"),
        ("token --revoke --user ada", "only an administrator"),
    ] {
        served.call_with(&cy, arguments).fails_with(cause);
    }
    assert!(
        served.call_with(&cy, "top").success().starts_with("0 jobs running")
            && served.call_with(&cy, "seff 900").status == Some(2)
    );
    assert_eq!(served.call_with(&cy, USAGE).success(), "root||12\nbiology||12\nbiology|cy|12\n");
    assert_eq!(served.get(&cy, "/v1/jobs/900").body, served.get(&cy, "/v1/jobs/901").body);
    for (path, list) in [("jobs?since=0", "jobs"), ("usage?since=0", "usage")] {
        let listed = served.get(&cy, &format!("/v1/{path}")).json();
        let users: Vec<&Value> = listed[list].as_array().unwrap().iter().map(|each| &each["user"]).collect();
        assert!(!users.is_empty() && users.iter().all(|user| **user == "cy"), "{listed}");
    }
}

/// A command of someone's own making shows whatever it is sent.
#[test]
fn nothing_of_anothers_is_even_sent() {
    let served = served("");
    crate::site::eventually(|| served.site.ok("nodes").contains("n1"));
    let mentions_ada = |bytes: &[u8]| bytes.windows(4).any(|text| text == b"\x63ada");
    let everything =
        Query { parts: sledger_model::Parts::ALL, every_run: true, never_eligible: true, ..Query::default() };
    let by_id = Query {
        jobs: (0..1000).map(|id| sledger_slurm::job_id::parse_selector(&id.to_string()).unwrap()).collect(),
        ..everything.clone()
    };
    for (token, is_allowed) in [(served.token("--user cy"), false), (served.token("--user u001"), true)] {
        let mut client = served.client(Some(&token));
        for query in [&everything, &by_id] {
            assert_eq!(client.pages(query).unwrap().any(|page| mentions_ada(&page.unwrap())), is_allowed);
            let search =
                sledger_model::Search { query: query.clone(), newest_first: false, now: sledger_model::Timestamp::MAX };
            assert_eq!(client.digests(&search).unwrap().any(|parcel| mentions_ada(&parcel.unwrap())), is_allowed);
            let latest: Option<(Vec<sledger_model::NodeReport>, sledger_model::Record)> =
                client.post(route::QUESTIONS, &Question::Latest(Box::new(query.clone()))).unwrap();
            assert_eq!(latest.unwrap().1.job.id.0 == 900, is_allowed);
        }
        for kind in [
            "user",
            "coordinator",
            "association",
            "wckey",
            "account",
            "reservation",
            "event",
            "script",
            "import",
            "agent",
        ] {
            let records: Vec<sledger_model::SiteRecord> =
                client.post(route::QUESTIONS, &Question::Site { kind: kind.into(), window: None }).unwrap();
            let is_own_part = ["association", "wckey"].contains(&kind) && !mentions_ada(&encode(&records));
            assert_eq!(!records.is_empty() && !is_own_part, is_allowed, "{kind}");
        }
    }
}

#[test]
fn a_site_can_open_things_up_but_scripts_stay_private() {
    let served = served("private = ['nodes']\nadministrators = ['u002']");
    let cy = served.token("--user cy");
    for arguments in [EVERYONE, USAGE, "sreport -n cluster utilization start=2026-03-01 end=2026-03-02"] {
        assert_eq!(served.call_with(&cy, arguments).success(), served.ok(arguments), "{arguments}");
    }
    let scripts =
        format!("sacct -B -j {}", served.ok(&format!("{EVERYONE} -u ada -o JobIDRaw")).trim().replace('\n', ","));
    assert!(served.ok(&scripts).contains("#!/") && !served.call_with(&cy, &scripts).success().contains("#!/"));
    served.call_with(&cy, "nodes").fails_with("only an operator");
    served.call_with(&served.token("--user u002"), "rollup").success();
}

#[test]
fn only_the_named_proxy_is_believed() {
    let served = served("proxy_user = 'gateway'");
    let [proxy, cy] =
        ["gateway", "cy"].map(|user| format!("Authorization: Bearer {}", served.token(&format!("--user {user}"))));
    let status = |headers: &[&str]| served.http("GET /v1/jobs/900", headers).status;
    assert_eq!(status(&[&proxy, "X-Remote-User: ada"]), 200);
    assert_eq!(status(&[&proxy, "X-Remote-User: cy"]), 404);
    assert_eq!(status(&[&cy, "X-Remote-User: ada"]), 404);
    assert_eq!(status(&[&proxy]), 401);
    assert_eq!(status(&[&proxy, "X-Remote-User: ada", "X-Remote-User: cy"]), 401);
    assert_eq!(served.http(&format!("POST {}", route::SHIPMENTS), &[&proxy, "X-Remote-User: root"]).status, 403);
}

#[test]
fn tokens_expire_can_be_revoked_and_are_not_stored() {
    let served = Served::new(Site::new(), "");
    let (token, expired) = (served.token("--user ada"), served.token("--user ben --days 0"));
    served.call_with(&expired, "sacct").fails_with("expired");
    let mut open_connection = served.client(Some(&token));
    let mut ask = || open_connection.post::<bool>(route::QUESTIONS, &Question::KnowsUser(String::new()));
    assert!(ask().is_ok() && served.site.shell(&format!("grep -l {} ledger.db* *.log", &token[8..])).out.is_empty());
    assert_eq!(served.ok("token --revoke --user ada"), "1 token revoked\n");
    assert!(ask().unwrap_err().to_string().contains("revoked"));
    // The refusal arrives whether or not the request had been sent whole.
    for size in [10, 20_000, 2_000_000].into_iter().cycle().take(150) {
        let refusal = open_connection.post_bytes::<bool>(route::QUESTIONS, &vec![0; size]).unwrap_err().to_string();
        assert!(refusal.contains("revoked"), "{size}: {refusal}");
    }
}

#[test]
#[ignore = "needs root"]
fn the_socket_knows_its_callers() {
    let served = served("");
    std::fs::copy(crate::site::BINARY, served.site.path("sledger")).unwrap();
    let as_nobody = |arguments: &str| {
        served.site.shell(&format!("setpriv --reuid=65534 --regid=65534 --clear-groups env -u SLEDGER_DB ./sledger --server ./socket {arguments}"))
    };
    assert_eq!(as_nobody(EVERYONE).success(), "");
    assert!(as_nobody("doctor").out.contains("by peer credentials as nobody, with the role user"));
    as_nobody("token --user ada").fails_with("only an administrator");
    as_nobody("token --role agent").fails_with("only an administrator");
    assert_eq!(served.get(as_nobody("token").success().trim(), "/v1/status").json()["caller"], "nobody");
}

#[test]
fn usage_that_is_open_to_all_tells_nothing_of_private_jobs() {
    let served = served("private = ['jobs']");
    served.site.write("prices.toml", "[[price]]\ncpu_hour = 1");
    let cy = served.token("--user cy");
    let shows_ada =
        |more: &str| served.call_with(&cy, &format!("usage -S 2026 -E 2100 --csv {more}")).success().contains("ada");
    assert!(shows_ada("--by user,account,month"));
    for more in [
        "--by user,name",
        "--by user,job",
        "--by user --name wrap",
        "--by user -N n1",
        "--by user -s failed",
        "--by user --prices prices.toml",
    ] {
        assert!(
            !shows_ada(more) && served.ok(&format!("usage -S 2026 -E 2100 --csv {more}")).contains("ada"),
            "{more}"
        );
    }
}
