//! Batch scripts, their options and their steps. The expected values are what the lab's sbatch and srun give.

use rustix::process::Signal;

use crate::site::{MIB, Site, eventually, signal};

fn with_script(body: &str) -> Site {
    let site = Site::new();
    site.write("job.sh", format!("#!/bin/bash\n{body}\n"));
    site
}

fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

#[test]
fn directives_set_the_request_and_the_command_line_overrides_them() {
    let site = with_script(
        "# a comment\n\n#SBATCH --job-name=\"two words\" -A physics # why\n#SBATCH -n2 --cpus-per-t 3 --mem-per-cpu=1g\n\
         ##SBATCH --mem=1\n#SBATCH --gres=gpu:a100:2 -t 1-2\n\
         echo $1 $SLURM_JOB_ID $SLURM_JOB_NAME $SLURM_NTASKS $SLURM_CPUS_PER_TASK $SLURM_CPUS_ON_NODE \
         $SLURM_MEM_PER_CPU/$SLURM_MEM_PER_NODE $SLURM_GPUS_ON_NODE $SLURM_NNODES\n#SBATCH --mem=2",
    );
    assert_eq!(site.ok("run job.sh first"), "first 1 two words 2 3 6 1024/ 2 1\n");
    assert_eq!(site.ok("run --mem 300 -J other -c1 ./job.sh -J"), "-J 2 other 2 1 2 /300 2 1\n");
    let expected = [
        "two words|physics|1-02:00:00|6G|cpu=6,gres/gpu:a100=2,gres/gpu=2,mem=6G,node=1",
        "other|physics|1-02:00:00|300M|cpu=2,gres/gpu:a100=2,gres/gpu=2,mem=300M,node=1",
    ];
    assert_eq!(site.list("-X -o JobName,Account,Timelimit,ReqMem,AllocTRES"), expected);
    let job = site.job("1");
    assert_eq!((job["requested_memory_bytes"].as_f64(), &job["gpus"]), (Some(6144.0 * MIB), &2.into()));
}

#[test]
fn what_was_not_asked_for_is_null() {
    let site = Site::new();
    site.ok("run true");
    let job = site.job("");
    assert!(job["requested_memory_bytes"].is_null() && job["memory_efficiency"].is_null() && job["gpus"] == 0, "{job}");
    assert_eq!(site.list("-X -o ReqMem,Timelimit"), ["|UNLIMITED"]);
}

#[test]
fn an_option_that_means_nothing_here_is_named_once() {
    let site = with_script(
        "#SBATCH --mail-type=END -C intel --exclusive\n#SBATCH --mail-type FAIL\nsrun -C intel --mpi=pmix true; srun --mpi none true",
    );
    let outcome = site.call("run -Q --array=1 -p gpu job.sh");
    let named = ["--mail-type", "--constraint", "--exclusive", "--partition", "--mpi"]
        .map(|option| outcome.err.matches(option).count());
    assert_eq!((outcome.status, named), (Some(0), [1; 5]), "{outcome:?}");
}

#[test]
fn a_bad_script_or_option_is_refused_with_its_cause() {
    with_script("#SBATCH -n 1\n#SBATCH --mem=lots")
        .call("run job.sh")
        .fails_with("job.sh, line 3: invalid value 'lots'");
    with_script("#SBATCH --no-such-thing")
        .call("run job.sh")
        .fails_with("line 2: unexpected argument '--no-such-thing'");
    with_script("#SBATCH --time = 5").call("run job.sh").fails_with("line 2");
    with_script("#SBATCH -J two words").call("run job.sh").fails_with("\"words\" is not an option");
    with_script("#SBATCH -J 'open").call("run job.sh").fails_with("line 2 has a quote");
    let site = Site::new();
    site.write("dos.sh", "#!/bin/bash\r\n#SBATCH -n 1\r\ntrue\r\n");
    site.call("run dos.sh").fails_with("Windows line breaks");
    site.write("bare.sh", "#SBATCH -n 1\ntrue\n");
    site.call("run bare.sh").fails_with("must start with #!");
    site.call("run --array=1-99999999999 true").fails_with("up to 4000000");
    site.call("run -n 5000 true").fails_with("limit of 4096");
    site.call("run -D missing true").fails_with("cannot run in missing");
    assert_eq!(site.list(""), [""; 0]);
    site.call("run -o missing/out true").fails_with("cannot open missing/out");
    assert_eq!(site.list("-o JobID,State"), ["1|FAILED"]);
}

#[test]
fn output_goes_to_the_files_that_the_patterns_name() {
    let site = with_script("#SBATCH -J name -o %x-%3j-%%.out\necho out; echo err >&2");
    site.write("name-001-%.out", "what was there before, at length\n");
    assert_eq!(site.ok("run job.sh"), "");
    assert_eq!(site.read("name-001-%.out"), "out\nerr\n");
    std::fs::create_dir(site.path("there")).unwrap();
    site.ok("run -D there -o log -e errors job.sh");
    site.ok("run -D there -o log -e errors --open-mode=append job.sh");
    assert_eq!((site.read("there/log"), site.read("there/errors")), ("out\nout\n".into(), "err\nerr\n".into()));
}

#[test]
fn the_time_limit_ends_every_process() {
    let site = with_script("#SBATCH -t 0:02\nsetsid sleep 300 & srun -n 1 sleep 300");
    assert_eq!(site.call("run job.sh").status, Some(143));
    assert_eq!(site.list("-o JobID,State,ExitCode"), ["1|TIMEOUT|0:0", "1.batch|CANCELLED|0:15", "1.0|CANCELLED|0:15"]);
    assert!(site.job("")["elapsed_seconds"].as_f64() >= Some(2.0));
    assert_eq!(site.call("run -t 0:01 -- sh -c 'trap \"\" TERM; sleep 300'").status, Some(137));
    assert_eq!(site.call("run -t 0:01 -- sh -c 'trap \"exit 0\" TERM; sleep 300 & wait'").status, Some(124));
    assert_eq!(site.list("-X -o State"), ["TIMEOUT"; 3]);
    assert_eq!(
        site.ok(
            "run -t 0:30 --signal=B:USR1@29 -- sh -c 'trap \"echo warned; kill \\$!\" USR1; sleep 300 & wait; true'"
        ),
        "warned\n"
    );
}

#[test]
fn each_srun_is_a_numbered_step() {
    let site = with_script(
        "#SBATCH -n 2 -c 2 --mem-per-cpu=100\nsrun -l bash -c 'echo $SLURM_STEP_ID/$SLURM_NTASKS; exit $SLURM_PROCID'; echo status $?\n\
         mkdir sub; cd sub; ulimit -Ss 4000; export FOO=bar\necho piped | srun -n 1 -J named bash -c 'echo $(cat) $FOO ${PWD##*/} $(ulimit -s)'\n\
         srun -n 1 bash -c 'kill -9 $$'; echo status $?\nsrun -o task-%s-%t cat <../job.sh; cmp task-3-1 ../job.sh\nsrun -K1 sh -c '[ $SLURM_PROCID = 0 ] && sleep 300'; true",
    );
    assert_eq!(sorted(&site.ok("run job.sh")), ["0: 0/2", "1: 0/2", "piped bar sub 4000", "status 1", "status 137"]);
    let expected = [
        "1|job.sh|COMPLETED|0:0||cpu=4,mem=400M,node=1",
        "1.batch|batch|COMPLETED|0:0|1|cpu=4,mem=400M,node=1",
        "1.0|bash|FAILED|1:0|2|cpu=4,mem=400M,node=1",
        "1.1|named|COMPLETED|0:0|1|cpu=2,mem=200M,node=1",
        "1.2|bash|CANCELLED|0:9|1|cpu=2,mem=200M,node=1",
        "1.3|cat|COMPLETED|0:0|2|cpu=4,mem=400M,node=1",
        "1.4|sh|CANCELLED|0:9|2|cpu=4,mem=400M,node=1",
    ];
    assert_eq!(site.list("-o JobID,JobName,State,ExitCode,NTasks,AllocTRES"), expected);
}

/// Notes in `log` how many copies of it run at once.
const COUNT_COMPANY: &str = "mkdir -p busy; touch busy/$$; sleep 0.4; ls busy | wc -l >>log; rm busy/$$";

fn most_at_once(site: &Site) -> Option<u32> {
    site.read("log").lines().map(|count| count.trim().parse().unwrap()).max()
}

#[test]
fn steps_wait_for_free_cpus() {
    let site = with_script(&format!(
        "#SBATCH -n 2\nfor i in 1 2 3 4 5 6; do srun -n 1 --exact sh -c '{COUNT_COMPANY}' & done; wait\nsrun srun -n 1 true"
    ));
    site.ok("run job.sh");
    assert_eq!((most_at_once(&site), site.list("-o State")), (Some(2), vec!["COMPLETED".to_owned(); 11]));
}

#[test]
fn inside_a_slurm_job_srun_and_the_variables_stay_slurms() {
    let site = with_script("#SBATCH -n 3\nsrun hello; echo $SLURM_JOB_ID $SLURM_NTASKS");
    let outcome = site.shell("printf '#!/bin/sh\\necho real $1' >srun; chmod +x srun; PATH=$PWD:$PATH SLURM_JOB_ID=77 SLURM_NTASKS=8 $SLEDGER run job.sh");
    assert_eq!(outcome.success(), "real hello\n77 8\n");
    assert_eq!(
        (site.list("-o JobID"), &site.job("")["enclosing_job"]),
        (vec!["1".into(), "1.batch".into()], &"Slurm job 77".into())
    );
}

#[test]
fn a_run_inside_a_run_is_a_job_of_its_own() {
    let site = with_script("srun sh -c 'echo $SLURM_JOB_ID/$SLURM_NTASKS'");
    assert_eq!(site.shell("$SLEDGER run -n 2 $SLEDGER run job.sh").success(), "2/1\n");
    assert_eq!(site.list("-o JobID"), ["1", "1.batch", "2", "2.batch", "2.0"]);
}

#[test]
fn an_array_runs_each_task_as_a_job() {
    let site = with_script(&format!(
        "#SBATCH --array=1-9:2%3 -o out-%A_%a\n{COUNT_COMPANY}\n\
         echo $SLURM_JOB_ID $SLURM_ARRAY_TASK_ID $SLURM_ARRAY_TASK_COUNT $SLURM_ARRAY_TASK_MAX $SLURM_ARRAY_TASK_STEP\n\
         exit $((SLURM_ARRAY_TASK_ID == 5))"
    ));
    assert_eq!(site.call("run job.sh").status, Some(1));
    assert_eq!((site.read("out-1_3"), most_at_once(&site)), ("3 3 5 9 2\n".into(), Some(3)));
    let expected = ["1_1|2|COMPLETED", "1_3|3|COMPLETED", "1_5|4|FAILED", "1_7|5|COMPLETED", "1_9|1|COMPLETED"];
    assert_eq!(site.list("-X -j 1 -o JobID,JobIDRaw,State"), expected);
    assert_eq!(site.job("1_5")["state"], "FAILED");
    assert_eq!(site.ok("run sh -c 'echo $SLURM_JOB_ID'"), "6\n");
}

#[test]
fn cancelling_an_array_starts_no_more_tasks() {
    let site = Site::new();
    let mut run = site.start("run --array=1-6%1 -- sh -c 'touch ready; sleep 300'");
    site.await_file("ready");
    eventually(|| site.list("-X -o JobID,State") == ["1_1|RUNNING", "1_[2-6%1]|PENDING"]);
    signal(&run, Signal::TERM);
    assert_eq!(run.wait().unwrap().code(), Some(143));
    let by = format!("CANCELLED by {}", rustix::process::getuid().as_raw());
    assert_eq!(site.list("-X -o JobID,State"), [format!("1_1|{by}"), format!("1_[2-6%1]|{by}")]);
}
