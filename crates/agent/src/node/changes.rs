//! News of cgroups that are made, joined and removed, from inotify(7).

use std::collections::BTreeSet;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use sledger_model::StepId;
use sledger_slurm::cgroup as names;

use super::layout::JobName;

/// What must be looked at again. Each comes before what it holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// News was lost.
    Everything,
    Bases,
    Jobs,
    Job(JobName),
    Step(JobName, StepId),
}

pub struct Changes {
    queue: OwnedFd,
    watched: HashMap<i32, (PathBuf, Subject)>,
    /// The kernel allowed no more watches.
    pub is_full: bool,
}

impl AsFd for Changes {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

impl Changes {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            queue: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
            watched: HashMap::default(),
            is_full: false,
        })
    }

    pub fn watch(&mut self, folder: &Path, subject: &Subject) {
        let joining = if matches!(subject, Subject::Job(_) | Subject::Step(..)) {
            WatchFlags::MODIFY
        } else {
            WatchFlags::empty()
        };
        match inotify::add_watch(
            &self.queue,
            folder,
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::ONLYDIR | joining,
        ) {
            Ok(watch) => drop(self.watched.insert(watch, (folder.to_owned(), subject.clone()))),
            Err(error) => self.is_full |= error == Errno::NOSPC,
        }
    }

    /// Removing a cgroup does not end the watch on it, which would keep it in the kernel's memory.
    pub fn forget(&mut self, is_over: impl Fn(&Path, &Subject) -> bool) {
        for (watch, _) in self.watched.extract_if(|_, (folder, subject)| is_over(folder, subject)) {
            let _ = inotify::remove_watch(&self.queue, watch);
        }
    }

    /// Does not wait.
    pub fn take(&mut self) -> BTreeSet<Subject> {
        let (mut buffer, mut changed) = ([MaybeUninit::uninit(); 4096], BTreeSet::new());
        let mut reader = inotify::Reader::new(&self.queue, &mut buffer);
        while let Ok(event) = reader.next() {
            let name = event.file_name().and_then(|name| name.to_str().ok()).unwrap_or_default();
            let matters = event.events().contains(ReadFlags::ISDIR) || ["cgroup.procs", "tasks"].contains(&name);
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                changed.insert(Subject::Everything);
            }
            match self.watched.get(&event.wd()).filter(|_| matters) {
                Some((_, Subject::Job(job))) if let Some(step) = names::step(name) => {
                    changed.extend([Subject::Job(job.clone()), Subject::Step(job.clone(), step)]);
                }
                // Each login makes a cgroup or two that are none of Slurm's.
                Some((_, Subject::Bases)) if !name.contains("slurm") && !name.ends_with(".slice") => {}
                Some((_, subject)) => drop(changed.insert(subject.clone())),
                None => {}
            }
        }
        changed
    }
}
