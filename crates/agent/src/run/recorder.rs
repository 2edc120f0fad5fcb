//! Keeps a job's record up to date, in memory and in the spool.

use std::io;
use std::time::{Duration, Instant, SystemTime};

use sledger_model::{
    HardwareSeries, HardwareUse, Measurement, Point, Progress, Record, Series, Step, StepId, StepMeasurement,
    StepSeries, Usage,
};

use crate::measure::Budget;
use crate::spool::{HEARTBEAT, Slot};

pub struct Recorder {
    pub record: Record,
    /// They enter the job's series as the record is written.
    pub hardware_series: HardwareSeries,
    slot: Option<Slot>,
    began: Instant,
    saved: Instant,
    budget: Budget,
}

/// Steps are kept in the order of their ids, which have no gaps.
fn index(step: StepId) -> usize {
    if let StepId::Numbered(number) = step { number as usize + 1 } else { 0 }
}

impl Recorder {
    pub fn new(record: Record, slot: Option<Slot>) -> Self {
        let now = Instant::now();
        let budget = Budget::new(10_000, Duration::from_millis(3));
        Self { record, hardware_series: HardwareSeries::default(), slot, began: now, saved: now, budget }
    }

    fn measurement(&mut self) -> &mut Measurement {
        self.record.measurement.get_or_insert_default()
    }

    pub fn next_step_number(&self) -> u32 {
        self.record.steps.len() as u32 - 1
    }

    /// `origin` is the first point of its series.
    pub fn add_step(&mut self, step: Step, origin: Point) {
        let series = &mut self.record.series;
        if series.len() == 1 {
            // Until now the script's series was the job's.
            let without_hardware = HardwareSeries::default().laid_over(&series[0].series, &HardwareUse::default());
            series.push(StepSeries { step: Some(StepId::Batch), series: without_hardware });
        }
        series.push(StepSeries { step: Some(step.id).filter(|id| *id != StepId::Batch), series: Series::default() });
        series.last_mut().expect("just pushed").series.push(origin);
        self.measurement().steps.push(StepMeasurement { id: step.id, ..StepMeasurement::default() });
        self.record.steps.push(step);
    }

    pub fn update_step(&mut self, measured: StepMeasurement, point: Point) {
        let index = index(measured.id);
        self.measurement().steps[index] = measured;
        if let Some(own) = self.record.series.get_mut(index + 1) {
            own.series.push(point);
        }
    }

    pub fn update_job(&mut self, usage: Usage, hardware: HardwareUse, point: Point) {
        let measurement = self.measurement();
        measurement.hardware = hardware;
        measurement.usage = measurement.steps.iter().fold(usage, |job, step| job.covering(&step.usage));
        measurement.elapsed = measurement.steps[0].elapsed;
        measurement.taken = Some(SystemTime::now().into());
        self.record.series[0].series.push(point);
    }

    pub fn end_step(&mut self, step: StepId, outcome: Progress) {
        end(&mut self.record.steps[index(step)].progress, outcome);
        self.measurement().steps[index(step)].come_to_rest();
        if let Some(own) = self.record.series.get_mut(index(step) + 1) {
            own.series = own.series.compacted();
        }
    }

    /// When the record must next be written to show that we are alive.
    pub fn heartbeat_due(&self) -> Instant {
        self.saved + HEARTBEAT
    }

    /// If `run` is killed, it loses the last second or a tenth of the job's time, and never more than a minute.
    pub fn save_if_due(&mut self) {
        let interval = (self.began.elapsed() / 10).max(Duration::from_millis(500));
        if self.heartbeat_due().min((self.saved + interval).max(self.budget.next_allowed())) <= Instant::now() {
            self.save();
        }
    }

    pub fn save(&mut self) {
        self.record.job.revision += 1;
        if let Some(slot) = &self.slot {
            // A later write may succeed. If the last does not, that is reported.
            let _ = self.budget.spend(|| {
                enter(&self.hardware_series, &mut self.record);
                slot.update(&self.record)
            });
        }
        self.saved = Instant::now();
    }

    /// Also tells whether the record was stored, if there is anywhere to store it.
    pub fn finish(mut self, outcome: Progress) -> (Record, Option<io::Result<()>>) {
        end(&mut self.record.job.progress, outcome);
        enter(&self.hardware_series, &mut self.record);
        if let Some(measured) = &mut self.record.measurement {
            (measured.usage.present, measured.hardware.gpu_load_now, measured.taken) = (None, None, None);
        }
        self.record.job.revision += 1;
        let stored = self.slot.map(|slot| slot.finish(&self.record));
        (self.record, stored)
    }
}

fn enter(hardware: &HardwareSeries, record: &mut Record) {
    if let (Some(of_job), Some(measured), false) = (record.series.first_mut(), &record.measurement, hardware.is_empty())
    {
        of_job.series = hardware.laid_over(&of_job.series, &measured.hardware);
    }
}

fn end(progress: &mut Progress, outcome: Progress) {
    *progress = Progress { start: progress.start, end: Some(SystemTime::now().into()), ..outcome };
}
