//! Readings of a node's hardware, which come at other times than the samples of a job's processes.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};

use super::Series;
use super::point::{FIGURES, OF_HARDWARE, Point};
use super::resample::forget_after;
use crate::{Bytes, GpuLoad, Hardware, HardwareUse, Metric, Micros};

impl Point {
    /// The figures of one kind of hardware. None if a series has none of that kind.
    pub fn of_hardware(
        hardware: Hardware,
        gpu_load: GpuLoad,
        amount: impl Fn(Hardware, Metric) -> Option<u64>,
    ) -> Option<Self> {
        use Metric::*;
        let (size, none) = (|metric| amount(hardware, metric).map(Bytes), Self::default());
        match hardware {
            Hardware::Gpu => Some(Self { gpu_busy: gpu_load.busy, gpu_memory: gpu_load.peak_memory, ..none }),
            Hardware::Lustre => Some(Self { lustre_read: size(ReadBytes), lustre_written: size(WrittenBytes), ..none }),
            Hardware::Fabric => {
                Some(Self { fabric_received: size(ReceivedBytes), fabric_sent: size(SentBytes), ..none })
            }
            Hardware::LustreJobs | Hardware::Network | Hardware::Energy => None,
        }
    }
}

impl HardwareUse {
    /// Its totals and its peak of one kind.
    pub fn as_point(&self, hardware: Hardware) -> Point {
        let gpu_load = self.gpu_load.unwrap_or(GpuLoad::UNKNOWN);
        Point::of_hardware(hardware, gpu_load, |hardware, metric| self.amount(hardware, metric)).unwrap_or_default()
    }
}

/// A series for each kind, with the times at which it was read.
#[derive(Clone, Debug, Default, Encode, Decode)]
#[cbor(transparent)]
pub struct HardwareSeries(#[n(0)] BTreeMap<Hardware, Series>);

impl HardwareSeries {
    pub fn push(&mut self, hardware: Hardware, reading: Point) {
        let series = self.0.entry(hardware).or_default();
        if series.is_empty() {
            series.push(Point::of_hardware(hardware, GpuLoad::IDLE, |_, _| Some(0)).unwrap_or_default());
        }
        series.push(Point { time: reading.time.max(Micros(1)), ..reading });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The samples with these in place of any hardware figures that they had. What a counter rose by between two
    /// readings is spread over the samples between them. A figure that `totals` does not vouch for is left out.
    pub fn laid_over(&self, samples: &Series, totals: &HardwareUse) -> Series {
        let mut points = samples.unpacked();
        points.iter_mut().for_each(|point| OF_HARDWARE.iter().for_each(|field| (field.set)(point, None)));
        let [start, end] = samples.span().unwrap_or_default();
        for (hardware, series) in &self.0 {
            // The hardware is read just before the first sample, and may be just after the last.
            let times: Vec<_> = series.times().into_iter().map(|time| time.max(start).min(end)).collect();
            let (totals, figures) = (totals.as_point(*hardware), FIGURES.iter().zip(series.readings(&times)));
            for (field, mut readings) in
                figures.skip(FIGURES.len() - OF_HARDWARE.len()).filter(|(field, _)| (field.get)(&totals).is_some())
            {
                points.iter_mut().for_each(|point| (field.set)(point, readings.until(point.time)));
                forget_after(&mut points, field, readings.last_time().unwrap_or_default());
            }
        }
        Series { resolution: samples.resolution, ..Series::of(points) }.compacted()
    }
}
