//! Cray inventories. Each in testdata/basil has the nodes 20 to 24, with 4 CPUs and 4 GiB, and a job on the first.

use serde_json::{Value, json};

use crate::site::{Site, project, testdata};

fn basil(name: &str) -> String {
    testdata(&format!("basil/{name}.xml"))
}

fn text(name: &str) -> String {
    std::fs::read_to_string(basil(name)).unwrap()
}

fn inventory(site: &Site, arguments: &str) -> Value {
    serde_json::from_str(&site.ok(&format!("inventory --json {arguments}"))).unwrap()
}

#[test]
fn every_protocol_gives_the_same_machine() {
    let site = Site::new();
    for name in ["1.0", "1.1", "1.2", "1.3", "1.3-node-level-memory"] {
        let found = inventory(&site, &basil(name));
        let each =
            |key: &str| found["nodes"].as_array().unwrap().iter().map(|node| node[key].clone()).collect::<Vec<_>>();
        assert_eq!((each("cpus"), each("memory_bytes")), (vec![json!(4); 5], vec![json!(4u64 << 30); 5]), "{name}");
        let gpus: Vec<_> = each("gpus").iter().map(|gpus| gpus.as_array().unwrap().len()).collect();
        assert_eq!(gpus, if name >= "1.2" { [1, 0, 1, 1, 0] } else { [0; 5] });
        let held = &found["reservations"][0];
        assert_eq!(
            json!([held["nodes"], held["cpus"], held["memory_bytes"], held["gpus"]]),
            json!([["nid00020"], 4, 1 << 30, gpus[0]])
        );
    }
}

#[test]
fn depth_layout_and_unknown_elements_change_nothing() {
    let (site, original) = (Site::new(), text("1.3"));
    let expected = inventory(&site, &basil("1.3"));
    let unknown =
        "<Cache size='1'><Memory page_size_kb='4' page_count='9'/><Accelerator/></Cache><!-- <Node> --></Node>";
    for variant in [
        original.replace('\n', "").replace('"', "'"),
        format!("\u{feff}{}", original.replace("><", ">\r\n\t<").replace("\"1.3\"", "\"1.9\"")),
        original.replace("<AcceleratorArray>", "").replace("</AcceleratorArray>", ""),
        original.replace("</Node>", unknown).replace("\"UP\"", "\"up\""),
    ] {
        site.write("variant.xml", variant);
        assert_eq!(inventory(&site, "variant.xml"), expected);
    }
    let piped = site.shell(&format!("gzip <{} | $SLEDGER inventory --json -", basil("1.3"))).success();
    assert_eq!(serde_json::from_str::<Value>(&piped).unwrap(), expected);
}

const FAILURE: &str = "<BasilResponse protocol=''><ResponseData status='FAILURE' error_class='PERMANENT' error_source='SYNTAX'>\
                       <Message severity='ERROR'>no such &lt;protocol&gt;</Message></ResponseData></BasilResponse>";

#[test]
fn a_bad_reply_is_refused_with_its_cause() {
    let (site, good) = (Site::new(), text("1.3"));
    let entity = good
        .replace("<BasilResponse", "<!DOCTYPE a [<!ENTITY e SYSTEM 'file:///etc/passwd'>]><BasilResponse")
        .replace("c0-0c0s5n0", "&e;");
    let system = |ids| {
        format!(
            "<BasilResponse><ResponseData><System><Nodes compute_units='3' cpus_per_cu='4'>{ids}</Nodes></System></ResponseData></BasilResponse>"
        )
    };
    for (reply, cause) in [
        (FAILURE.to_owned(), "ALPS answered FAILURE, PERMANENT, SYNTAX: no such <protocol>"),
        (good[..good.find("</NodeArray>").unwrap()].to_owned(), "ends before its elements are closed"),
        (good.replacen("</Socket>", "</Segment>", 1), "broken XML"),
        (good.replace("\"1048576\"", "\"many\""), "\"many\" is not a whole number"),
        (entity, "entities are not expanded"),
        (format!("<BasilResponse>{}", "<a>".repeat(100)), "more than 64 deep"),
        (format!("<BasilResponse a='{}'/>", "a".repeat(5 << 20)), "longer than"),
        (system("0-4000000000"), "more than 1048576 nodes"),
        ("<?xml version='1.0'?><html/>".to_owned(), "<html> is not a BASIL reply"),
    ] {
        site.write("bad.xml", reply);
        site.call("inventory bad.xml").fails_with(cause);
        site.call("import bad.xml").fails_with(cause);
    }
    site.write("system.xml", system("7,9-10"));
    assert_eq!(site.ok("inventory --slurm-conf system.xml"), "NodeName=nid[00007,00009-00010] CPUs=12\n");
}

#[test]
fn apbasil_is_asked_in_the_newest_protocol_that_it_speaks() {
    let site = Site::new();
    site.write("failure.xml", FAILURE);
    site.write(
        "apbasil",
        format!(
            "if grep -q 'protocol=\"1.2\" method=\"QUERY\" type=\"INVENTORY\"'; then cat {}; else cat failure.xml; fi",
            basil("1.2")
        ),
    );
    assert_eq!(inventory(&site, "--apbasil 'sh apbasil'"), inventory(&site, &basil("1.2")));
    site.call("inventory --apbasil 'cat failure.xml'").fails_with("ALPS answered FAILURE");
    site.call("inventory --apbasil false").fails_with("it exited with 1");
}

#[test]
fn an_inventorys_text_cannot_add_to_slurms_configuration() {
    let site = Site::new();
    site.write("odd.xml", text("1.2").replace("Tesla_K20X", "K&#10;Prolog=/x #").replace("=big", "=a b,c"));
    let expected = "GresTypes=gpu\n\
                    NodeName=nid[00020,00022] CPUs=4 RealMemory=4096 Gres=gpu:k_prolog_x:1\n\
                    NodeName=nid00021 CPUs=4 RealMemory=4096 Features=a_b_c\n\
                    NodeName=nid00023 CPUs=4 RealMemory=4096 State=DOWN Reason=\"SUSPECT in ALPS\"\n";
    assert_eq!(site.ok("inventory --slurm-conf odd.xml"), expected);
}

#[test]
fn an_import_keeps_the_newest_inventory_and_makes_jobs_of_reservations() {
    let site = Site::new();
    site.write("later.xml", text("1.3").replace("1400000600", "1400003600").replace("SUSPECT", "UP"));
    assert_eq!(site.ok("import later.xml"), "cray: 5 nodes with 1 job; 1 new, 0 updated, 0 unchanged\n");
    site.ok(&format!("import {} later.xml", basil("1.3")));
    assert_eq!(inventory(&site, "--stored"), inventory(&site, "later.xml"));
    let fields = "-a -S 2014-01-01 -o JobID,User,Account,Cluster,NodeList,Start,Elapsed,AllocTRES";
    assert_eq!(
        site.list(fields),
        ["900|ada|physics|cray|nid00020|2014-05-13T16:53:20|01:00:00|cpu=4,gres/gpu=1,mem=1G,node=1"]
    );
    assert!(site.list("-a -S 2014-06-01").is_empty());
}

#[test]
fn slurms_record_of_the_same_job_gains_its_gpus() {
    let listing = "JobID|Cluster|JobName|Submit|Start|End|State|AllocTRES\n\
                   900|cray|real|2014-05-13T16:00:00|2014-05-13T16:53:21|2014-05-13T18:00:00|COMPLETED|cpu=4,node=1\n";
    for sources in [format!("listing {}", basil("1.3")), format!("{} listing", basil("1.3"))] {
        let site = Site::new();
        site.write("listing", listing);
        site.ok(&format!("import {sources}"));
        assert_eq!(site.list("-a -D -S 2014-01-01 -o JobName,State,Elapsed"), ["real|COMPLETED|01:06:39"]);
        assert_eq!(site.job("900")["gpus"], 1);
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_real_slurm_on_generated_lines_gives_a_gpu_job_a_node_that_has_one() {
    let (_lab, site) = (crate::lab::whole_lab(), crate::lab::in_lab());
    site.write("nodes.conf", site.ok(&format!("inventory --slurm-conf {}", basil("1.3"))));
    site.write("gres.conf", site.ok(&format!("inventory --gres-conf {}", basil("1.3"))));
    let placed = crate::lab::lab_shell(&site, &project("lab/generated-cluster").display().to_string()).success();
    assert_eq!(placed, "gpu: nid00020 0\ngpu: nid00022 0\nbig: nid00021\nthree GPU nodes: refused\n");
}
