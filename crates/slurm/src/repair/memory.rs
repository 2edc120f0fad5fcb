//! Memory requests, and what Slurm's peaks are worth.

use sledger_model::{Bytes, Finding, Job, Mebibytes, MemoryRequest, Record, State, reported_usage};

/// Until 17.02 this bit meant "per CPU". Upgrades first left it in place, and then moved it wherever they saw it.
const OLD_FLAG: u64 = 1 << 31;

/// 16 TiB, more than any machine has for a CPU.
const MOST_FOR_A_CPU: u64 = 1 << 24;

/// Whether bit 31 over `amount` was the flag, and not part of a huge request. No upgrade touches the TRES totals.
fn was_flag(job: &Job, amount: u64) -> bool {
    let total = job.requested.memory.or(job.allocated.memory);
    let cpus = job.cpus().map_or(1, u64::from);
    match total {
        // A listing may have rounded it.
        Some(total) => {
            total.0 < OLD_FLAG - OLD_FLAG / 100 || (amount <= MOST_FOR_A_CPU && amount * cpus >= total.0 / 2)
        }
        None => amount <= MOST_FOR_A_CPU,
    }
}

fn true_request(job: &Job) -> Option<(MemoryRequest, Finding)> {
    match job.memory_request? {
        MemoryRequest::PerNode(Mebibytes(whole)) if (OLD_FLAG..2 * OLD_FLAG).contains(&whole) => {
            let each = whole - OLD_FLAG;
            let request = if each == 0 { MemoryRequest::WholeNode } else { MemoryRequest::PerCpu(Mebibytes(each)) };
            was_flag(job, each).then_some((request, Finding::MemoryFlag))
        }
        MemoryRequest::PerCpu(Mebibytes(each)) if each < OLD_FLAG && !was_flag(job, each) => {
            // Had it been for each CPU, the total would be a whole number of them, and within reach of this one.
            let total = job.requested.memory.map(|total| total.0);
            let adds_up =
                total.is_some_and(|total| total.abs_diff(each * job.cpus().map_or(1, u64::from)) <= total / 100);
            (!adds_up).then_some((MemoryRequest::PerNode(Mebibytes(each + OLD_FLAG)), Finding::MemoryConversion))
        }
        _ => None,
    }
}

pub fn repair(Record { job, steps, findings, .. }: &mut Record) {
    if let Some((request, finding)) = true_request(job) {
        job.memory_request = Some(request);
        findings.add(finding);
    }
    // For --mem=0, old releases store the node's size and no total; new ones store the total of some other node.
    let lacks_total = job.requested.cpus.is_some() && job.requested.memory.is_none();
    let is_whole_node = job.memory_request == Some(MemoryRequest::WholeNode)
        || (lacks_total && matches!(job.memory_request, Some(MemoryRequest::PerNode(_))));
    if is_whole_node && job.allocated.memory.is_some() && job.requested.memory != job.allocated.memory {
        (job.memory_request, job.requested.memory) = (Some(MemoryRequest::WholeNode), job.allocated.memory);
        findings.add(Finding::WholeNodeMemory);
    }
    if steps
        .iter()
        .map(|step| &step.progress)
        .chain([&job.progress])
        .any(|progress| progress.state == Some(State::OutOfMemory))
    {
        findings.add(Finding::OutOfMemory);
    } else if let Some(limit) = job.requested_memory() {
        // A cgroup's figure includes the page cache, which fills whatever the limit leaves free.
        let traffic = |usage: sledger_model::Usage| {
            usage.read.into_iter().chain(usage.written).map(|each| each.value).sum::<Bytes>()
        };
        let is_near = |step: &sledger_model::Step| {
            step.peak(&sledger_model::Resource::Memory)
                .and_then(|peak| peak.share_of(limit))
                .is_some_and(|share| (0.98..=1.02).contains(&share))
        };
        if steps.iter().any(is_near) && traffic(reported_usage(steps)) >= limit {
            findings.add(Finding::PageCache);
        }
    }
}
