//! The count of a family's requests and their cost, which is rebuilt from the top-level agent's journal.

use crate::{config::Budget, journal::Spending, text};

/// With no bound set, the user is told whenever a message has cost this many dollars more.
const NOTIFY_EVERY: f64 = 10.0;

/// What a family has spent since the user's last message, or since the user last let it go on.
#[derive(Default)]
pub struct Meter {
    pub requests: u32,
    pub cost: f64,
    /// True if the user was asked for more and said no. Nobody asks again before the next message.
    pub is_refused: bool,
    /// The requests that hold a permit. They count already, so that children cannot overshoot together.
    pub in_flight: u32,
}

impl Meter {
    pub fn apply(&mut self, spending: Spending) {
        match spending {
            Spending::Request { cost } => {
                self.requests += 1;
                self.cost += cost;
            }
            Spending::Discarded { cost } => self.cost += cost,
            Spending::Carried { requests, cost } => (self.requests, self.cost) = (requests, cost),
            Spending::Renewed => *self = Self { in_flight: self.in_flight, ..Self::default() },
            Spending::Refused => self.is_refused = true,
        }
    }

    /// Says which bound has been reached, if any has.
    pub fn reached(&self, budget: &Budget) -> Option<String> {
        let requests = self.requests + self.in_flight;
        if let Some(most) = budget.requests.filter(|most| requests >= most.get()) {
            let made = text::count(requests as usize, "request");
            return Some(format!("this message has made {made}, and budget.requests is {most}"));
        }
        let most = budget.cost.filter(|most| self.cost >= *most)?;
        Some(format!("this message has cost ${:.2}, and budget.cost is {most}", self.cost))
    }

    /// The last multiple of [`NOTIFY_EVERY`] that the cost has passed, unless a bound is set.
    pub fn dollars_passed(&self, budget: &Budget) -> Option<u32> {
        let is_unbounded = budget.requests.is_none() && budget.cost.is_none();
        let passed = (self.cost / NOTIFY_EVERY).floor() * NOTIFY_EVERY;
        (is_unbounded && passed > 0.0).then_some(passed as u32)
    }
}
