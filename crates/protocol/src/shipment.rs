//! What an agent sends.

use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};
use sledger_model::{Micros, NodeReport, NodeStatus, Seconds, Text, Timestamp};

use crate::sealed;

/// A node's two clocks. Only one of them can be set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Moment {
    #[n(0)] pub boot: Text,
    #[n(1)] pub uptime: Micros,
    #[n(2)] pub time: Timestamp,
}

/// Reports whose times all go by the clock as it stood at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Parcel {
    #[n(0)] pub made: Moment,
    #[n(1)] pub reports: Vec<NodeReport>,
}

impl Parcel {
    const KIND: &str = "reports";

    /// What rounding and the way to the server can explain.
    const JITTER: u64 = 3;

    pub fn seal(parcels: &[Self]) -> Vec<u8> {
        sealed::seal(Self::KIND, &parcels)
    }

    pub fn unseal(bytes: &[u8]) -> Result<Vec<Self>, sealed::Error> {
        sealed::unseal(Self::KIND, bytes)
    }

    /// Its reports by the server's clock, however wrong the node's is or was.
    pub fn into_reports(self, sent: &Moment, received: Timestamp) -> impl Iterator<Item = NodeReport> + use<> {
        let age = match self.made.boot == sent.boot {
            true => (sent.uptime - self.made.uptime).whole_seconds(),
            false => sent.time.since(self.made.time),
        };
        let shift = received.0.saturating_sub_unsigned(age.0).saturating_sub(self.made.time.0);
        let shift = if shift.unsigned_abs() > Self::JITTER { shift } else { 0 };
        self.reports.into_iter().map(move |mut report| {
            report.visit.began.0 = report.visit.began.0.saturating_add(shift);
            report
        })
    }
}

/// The server answers only once `lasting` is safely stored.
#[derive(Clone, Debug, Default, Encode, Decode)]
#[rustfmt::skip]
pub struct Shipment {
    #[n(0)] pub sent: Moment,
    #[n(1)] pub status: NodeStatus,
    /// Each is sealed parcels.
    #[n(2)] pub lasting: Vec<ByteVec>,
    /// Likewise, on all that runs on the node now. The server keeps it in memory, in place of the last.
    #[n(3)] pub live: Option<ByteVec>,
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Acknowledgement {
    /// How often the server wants live reports.
    #[n(0)]
    pub live_interval: Seconds,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn began(made: (&str, u64, i64), sent: (&str, u64, i64), received: i64) -> i64 {
        let moment = |(boot, uptime, time): (&str, _, _)| Moment {
            boot: boot.into(),
            uptime: Seconds(uptime).micros(),
            time: Timestamp(time),
        };
        let mut report = NodeReport::default();
        report.visit.began = Timestamp(made.2 - 60);
        let parcel = Parcel { made: moment(made), reports: vec![report] };
        parcel.into_reports(&moment(sent), Timestamp(received)).next().unwrap().visit.began.0
    }

    #[test]
    fn a_visit_that_began_a_minute_before_its_report_keeps_its_true_time() {
        assert_eq!(began(("a", 100, 5000), ("a", 400, 5300), 5301), 4940, "right clocks");
        assert_eq!(began(("a", 100, 9000), ("a", 400, 9300), 5300), 4940, "always ahead");
        assert_eq!(began(("a", 100, 1000), ("a", 400, 5300), 5300), 4940, "set right while it lay in the spool");
        assert_eq!(began(("a", 100, 5000), ("a", 400, 1300), 5300), 4940, "set wrong meanwhile");
        assert_eq!(began(("a", 100, 5000), ("b", 20, 5300), 5300), 4940, "across a reboot");
    }
}
