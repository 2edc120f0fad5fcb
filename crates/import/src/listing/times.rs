//! The times in a listing, which are local unless they say otherwise.

use jiff::civil::DateTime;
use jiff::fmt::strtime;
use sledger_model::Timestamp;
use sledger_slurm::Invalid;

use super::Options;

/// Those that can mean only one day. 01/02/2027 cannot.
const DATES: [&str; 8] =
    ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d %Y", "%b %d, %Y"];
const CLOCKS: [&str; 4] = ["%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

/// The two differ in the hour that comes twice when clocks go back.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub early: Timestamp,
    pub late: Timestamp,
}

impl Moment {
    /// The first of its meanings that is not before `earlier`.
    pub fn after(self, earlier: Option<Timestamp>) -> Timestamp {
        if Some(self.early) >= earlier { self.early } else { self.late }
    }
}

fn exactly(time: jiff::Timestamp) -> Moment {
    Moment { early: Timestamp(time.as_second()), late: Timestamp(time.as_second()) }
}

pub fn parse(text: &str, options: &Options) -> Result<Option<Moment>, Invalid> {
    if ["", "unknown", "none", "n/a", "0"].iter().any(|word| word.eq_ignore_ascii_case(text)) || text.starts_with('#') {
        return Ok(None);
    }
    let local = |time: DateTime| {
        let meanings = || options.zone.to_ambiguous_timestamp(time);
        Some(Moment { late: exactly(meanings().later().ok()?).late, ..exactly(meanings().compatible().ok()?) })
    };
    let by_format = |format: &str| {
        let parsed = strtime::parse(format, text).ok()?;
        parsed.to_timestamp().map(exactly).ok().or_else(|| local(parsed.to_datetime().ok()?))
    };
    let moment = match (&options.time_format, text.parse::<i64>()) {
        (Some(format), _) => by_format(format),
        (None, Ok(seconds)) => {
            jiff::Timestamp::from_second(seconds).ok().filter(|_| seconds > 100_000_000).map(exactly)
        }
        (None, Err(_)) => {
            let spellings = || {
                DATES.iter().flat_map(|date| {
                    CLOCKS.iter().flat_map(move |clock| [' ', 'T'].map(|mark| format!("{date}{mark}{clock}")))
                })
            };
            let standard = (text.len() == 19).then(|| local(text.parse().ok()?)).flatten();
            standard
                .or_else(|| text.parse().ok().map(exactly))
                .or_else(|| spellings().find_map(|format| by_format(&format)))
        }
    };
    let moment = moment.filter(|moment| moment.early.0 > 0 && moment.late <= Timestamp::MAX);
    moment.map(Some).ok_or_else(|| {
        Invalid::new(text, "a time that can be read in only one way: give --time-format, such as '%d/%m/%Y %H:%M'")
    })
}
