use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};
use std::time::{Duration, SystemTime};

use minicbor::{Decode, Encode};

/// An amount that cannot be negative. Arithmetic saturates, since imported figures can be absurd.
macro_rules! amount {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
        #[cbor(transparent)]
        pub struct $name(#[n(0)] pub u64);

        impl $name {
            #[must_use]
            pub fn times(self, count: impl Into<u64>) -> Self {
                Self(self.0.saturating_mul(count.into()))
            }

            /// The fraction of `whole` that this is, unless the whole is nothing.
            pub fn share_of(self, whole: Self) -> Option<f64> {
                (whole.0 > 0).then(|| self.0 as f64 / whole.0 as f64)
            }
        }

        impl Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
                amounts.fold(Self(0), Add::add)
            }
        }
    };
}

amount!(Bytes);
amount!(
    /// The unit in which memory is requested and allocated.
    Mebibytes
);
amount!(Seconds);
amount!(Micros);
amount!(Joules);

impl Bytes {
    pub const fn from_kib(kib: u64) -> Self {
        Self(kib.saturating_mul(1024))
    }
}

impl Mebibytes {
    pub const fn bytes(self) -> Bytes {
        Bytes(self.0.saturating_mul(1 << 20))
    }
}

impl Seconds {
    pub const HOUR: Self = Self(3600);
    pub const fn micros(self) -> Micros {
        Micros(self.0.saturating_mul(1_000_000))
    }
}

impl Micros {
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis.saturating_mul(1000))
    }

    pub const fn millis(self) -> u64 {
        self.0 / 1000
    }

    pub const fn whole_seconds(self) -> Seconds {
        Seconds(self.0 / 1_000_000)
    }

    pub fn as_seconds(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

impl From<Duration> for Micros {
    fn from(duration: Duration) -> Self {
        Self(duration.as_micros().try_into().unwrap_or(u64::MAX))
    }
}

/// Whole seconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct Timestamp(#[n(0)] pub i64);

impl Timestamp {
    /// The latest time that a ledger can file a job under, in the year 2514.
    pub const MAX: Self = Self((1 << 34) - 1);

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Seconds {
        Seconds(self.0.saturating_sub(earlier.0).max(0) as u64)
    }
}

impl Add<Seconds> for Timestamp {
    type Output = Self;
    fn add(self, seconds: Seconds) -> Self {
        Self(self.0.saturating_add_unsigned(seconds.0))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs() as i64))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct CpuTime {
    #[n(0)]
    pub user: Micros,
    #[n(1)]
    pub system: Micros,
    /// What a source gave only as part of a total.
    #[n(2)]
    pub unsplit: Option<Micros>,
}

impl CpuTime {
    pub fn new(user: Micros, system: Micros) -> Self {
        Self { user, system, unsplit: None }
    }

    pub fn unsplit(total: Micros) -> Self {
        Self { unsplit: Some(total), ..Self::default() }
    }

    pub fn total(self) -> Micros {
        self.user + self.system + self.unsplit.unwrap_or_default()
    }

    /// Itself if all but what a listing rounds away is known to be user or system time.
    pub fn if_split(self) -> Option<Self> {
        let split = self.user + self.system;
        self.unsplit.is_none_or(|rest| split.0 > 0 && rest <= Micros(2_000_000 + split.0 / 1000)).then_some(self)
    }

    /// `total`, divided between user and system as this is. With nothing to go by, it is all user time.
    #[must_use]
    pub fn scaled_to(self, total: Micros) -> Self {
        let system = Micros(self.system.share_of(self.total()).map_or(0, |share| (total.0 as f64 * share) as u64));
        Self::new(total - system, system)
    }
}

impl Add for CpuTime {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let unsplit = self.unsplit.into_iter().chain(other.unsplit).reduce(Add::add);
        Self { user: self.user + other.user, system: self.system + other.system, unsplit }
    }
}

impl Sum for CpuTime {
    fn sum<I: Iterator<Item = Self>>(times: I) -> Self {
        times.fold(Self::default(), Add::add)
    }
}
