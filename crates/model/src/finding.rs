//! What can be wrong with an imported record.

/// A repair, or a doubt where the truth cannot be told. Found whenever a record is shown, and never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finding {
    MemoryFlag,
    MemoryConversion,
    WholeNodeMemory,
    TaskCpu,
    LostCpu,
    ShrunkenDisk,
    Unset,
    NoEnergyMeter,
    KilledButCompleted,
    NeverHeld,
    WholeCores,
    ImpossibleCpu,
    UnrecordedCpu,
    FirstNodeOnly,
    OutOfMemory,
    PageCache,
    NodeEnergy,
    Runaway,
}

#[rustfmt::skip]
const DESCRIPTIONS: [(&str, &str); 18] = [
    ("memory-flag", "a request per CPU from before 17.02 read as petabytes per node"),
    ("memory-conversion", "an upgrade mistook a huge request per node for one per CPU"),
    ("whole-node-memory", "a request for all of a node's memory was recorded as another size"),
    ("task-cpu", "the tasks' CPU times contradicted each other or their step's total"),
    ("lost-cpu", "a step's total CPU time contradicted what its samples had counted"),
    ("shrunken-disk", "the upgrade to 18.08 made disk figures 1024 times too small"),
    ("unset", "a marker for \"no value\" stood as a figure"),
    ("no-energy-meter", "energy that nothing measured stood as 0"),
    ("killed-but-completed", "a script that a signal killed stood as COMPLETED"),
    ("never-held", "an allocation stood for a job that was never given a node"),
    ("whole-cores", "whole cores were allocated, so efficiency goes by the CPUs asked for"),
    ("impossible-cpu", "more CPU time than the allocation could give; left out"),
    ("unrecorded-cpu", "a step ran and no CPU time was recorded; left out"),
    ("first-node-only", "only the first node was measured; nothing is known of the others"),
    ("out-of-memory", "killed for memory, so it needed more than it had"),
    ("page-cache", "memory at its limit may be page cache; no efficiency is given"),
    ("node-energy", "energy is that of whole nodes, shared with any other jobs on them"),
    ("runaway", "still running long past its time limit; counted up to the limit"),
];

impl Finding {
    pub fn name(self) -> &'static str {
        DESCRIPTIONS[self as usize].0
    }

    pub fn explanation(self) -> &'static str {
        DESCRIPTIONS[self as usize].1
    }

    /// Otherwise it is a doubt.
    pub fn is_repair(self) -> bool {
        self < Self::ImpossibleCpu
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings(Vec<Finding>);

impl Findings {
    pub fn add(&mut self, finding: Finding) {
        if let Err(index) = self.0.binary_search(&finding) {
            self.0.insert(index, finding);
        }
    }

    pub fn remove(&mut self, findings: &[Finding]) {
        self.0.retain(|finding| !findings.contains(finding));
    }

    pub fn has(&self, finding: Finding) -> bool {
        self.0.contains(&finding)
    }

    pub fn iter(&self) -> impl Iterator<Item = Finding> {
        self.0.iter().copied()
    }

    /// Without the one that holds for every job on most sites.
    pub fn notable(&self) -> impl Iterator<Item = Finding> {
        self.iter().filter(|finding| *finding != Finding::NoEnergyMeter)
    }

    pub fn doubt_cpu(&self) -> bool {
        self.has(Finding::ImpossibleCpu) || self.has(Finding::UnrecordedCpu)
    }
}
