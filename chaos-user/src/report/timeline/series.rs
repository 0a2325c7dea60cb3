//! Values over time in a bounded number of columns, which widen as the run goes on.

const MOST_COLUMNS: usize = 4096;
/// Seconds.
const NARROWEST: f64 = 0.00025;

pub trait Column: Copy + Default {
    fn then(self, later: Self) -> Self;
}

/// A count of events.
impl Column for u32 {
    fn then(self, later: Self) -> Self {
        self.saturating_add(later)
    }
}

impl Column for f64 {
    fn then(self, later: Self) -> Self {
        self + later
    }
}

/// The faults that hit, a bit for each.
#[derive(Clone, Copy, Default)]
pub struct Faults(u32);

const _: () = assert!(chaos_ebpf::MAX_RULES <= u32::BITS as usize);

impl Faults {
    pub fn only(fault: usize) -> Self {
        Self(1u32.unbounded_shl(fault.try_into().unwrap_or(u32::MAX)))
    }

    pub fn has(self, fault: usize) -> bool {
        self.0 & Self::only(fault).0 != 0
    }
}

impl Column for Faults {
    fn then(self, later: Self) -> Self {
        Self(self.0 | later.0)
    }
}

/// What a level was set to within a column. `None` where it did not change.
pub type Gauge<T> = Option<Levels<T>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Levels<T> {
    pub low: T,
    pub high: T,
    pub last: T,
}

impl<T: Copy + Ord> Column for Gauge<T> {
    fn then(self, later: Self) -> Self {
        let both = self.zip(later).map(|(earlier, later)| Levels {
            low: earlier.low.min(later.low),
            high: earlier.high.max(later.high),
            last: later.last,
        });
        both.or(self).or(later)
    }
}

fn steady<T: Copy>(level: T) -> Gauge<T> {
    Some(Levels {
        low: level,
        high: level,
        last: level,
    })
}

/// The columns in which a span of time is drawn.
#[derive(Clone, Copy)]
pub struct Grid {
    doublings: u32,
    pub columns: usize,
}

impl Grid {
    /// The finest that covers `seconds` in at most so many columns.
    pub fn covering(seconds: f64, most_columns: usize) -> Self {
        let last = (seconds / NARROWEST) as usize;
        let most = most_columns.clamp(1, MOST_COLUMNS);
        let doublings = (last / most).checked_ilog2().map_or(0, |log| log + 1);
        let columns = (last >> doublings) + 1;
        Self { doublings, columns }
    }

    /// A column's width, in seconds.
    pub fn width(self) -> f64 {
        NARROWEST * f64::from(self.doublings).exp2()
    }
}

#[derive(Default)]
pub struct Series<C> {
    doublings: u32,
    columns: Vec<C>,
}

impl<C: Column> Series<C> {
    pub fn add(&mut self, seconds: f64, value: C) {
        let grid = Grid::covering(seconds, MOST_COLUMNS);
        if grid.doublings > self.doublings {
            (self.columns, self.doublings) = (self.on(grid), grid.doublings);
        }
        let index = (seconds / NARROWEST) as usize >> self.doublings;
        if index >= self.columns.len() {
            self.columns.resize(index + 1, C::default());
        }
        self.columns[index] = self.columns[index].then(value);
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    pub fn whole(&self) -> C {
        self.columns.iter().copied().fold(C::default(), C::then)
    }

    /// The grid must cover everything that was added.
    pub fn on(&self, grid: Grid) -> Vec<C> {
        let joined = self.columns.chunks(1 << (grid.doublings - self.doublings));
        let mut columns: Vec<C> = joined
            .map(|chunk| chunk.iter().copied().fold(C::default(), C::then))
            .collect();
        columns.resize(grid.columns, C::default());
        columns
    }
}

impl Series<f64> {
    /// Evenly, for an amount that is known only to have come between two times.
    pub fn spread(&mut self, from: f64, until: f64, amount: f64) {
        if until <= from {
            return self.add(until, amount);
        }
        self.add(until, 0.0);
        let width = NARROWEST * f64::from(self.doublings).exp2();
        let (from, until) = (from / width, until / width);
        for (index, column) in self.columns.iter_mut().enumerate().skip(from as usize) {
            let overlap = until.min(index as f64 + 1.0) - from.max(index as f64);
            *column += amount * overlap.max(0.0) / (until - from);
        }
    }
}

impl<T: Copy + Ord> Series<Gauge<T>> {
    pub fn set(&mut self, seconds: f64, level: T) {
        self.add(seconds, steady(level));
    }

    /// Each column's levels, with the one that it inherits. `None` before the first.
    pub fn levels(&self, grid: Grid) -> Vec<Gauge<T>> {
        let mut inherited = None;
        let carry = |column: Gauge<T>| {
            let levels = Column::then(inherited, column);
            inherited = levels.and_then(|levels| steady(levels.last));
            levels
        };
        self.on(grid).into_iter().map(carry).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_every_count_in_a_bounded_space() {
        let mut series = Series::<u32>::default();
        (0..100_000).for_each(|step| series.add(f64::from(step) * 0.036, 1));
        assert!(series.columns.len() <= MOST_COLUMNS);
        let columns = series.on(Grid::covering(3600.0, 100));
        assert!((50..=100).contains(&columns.len()));
        assert_eq!(columns.iter().sum::<u32>(), 100_000);
    }

    #[test]
    fn a_samples_gain_is_shared_among_the_columns_since_the_last() {
        let (grid, mut series) = (Grid::covering(1.0, 4), Series::<f64>::default());
        series.spread(0.5 * grid.width(), 3.0 * grid.width(), 10.0);
        let columns: Vec<_> = series.on(grid).into_iter().map(f64::round).collect();
        assert_eq!(columns, [2.0, 4.0, 4.0, 0.0]);
    }

    #[test]
    fn a_dip_shorter_than_a_column_still_shows() {
        let mut series = Series::<Gauge<u32>>::default();
        for (at, level) in [(0.0, 4), (1800.0, 1), (1800.001, 4)] {
            series.set(at, level);
        }
        let columns = series.levels(Grid::covering(3600.0, 100));
        let lows = columns.iter().map(|levels| levels.unwrap().low);
        assert_eq!(lows.filter(|&low| low != 4).collect::<Vec<_>>(), [1]);
    }
}
