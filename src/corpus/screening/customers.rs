//! Counts different customers.

/// How many must have been told something before the bot may say it.
pub const ENOUGH: usize = 3;

/// Who heard a reply.
#[derive(Clone, Copy)]
pub struct Hearer {
    /// A hash of the customer's name; or of the dialogue, where the corpus names nobody.
    pub customer: u64,
    /// A hash of the dialogue up to the reply, which its copies share.
    pub conversation: u64,
}

/// Up to [`ENOUGH`] hearers who are surely different people.
#[derive(Clone, Default)]
pub struct Customers(Vec<Hearer>);

impl Customers {
    pub fn are_enough(&self) -> bool {
        self.0.len() >= ENOUGH
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn add(&mut self, hearer: Hearer) {
        let is_same = |known: &Hearer| {
            known.customer == hearer.customer || known.conversation == hearer.conversation
        };
        if !self.are_enough() && !self.0.iter().any(is_same) {
            self.0.push(hearer);
        }
    }

    pub fn merge(&mut self, others: &Self) {
        others.0.iter().for_each(|&hearer| self.add(hearer));
    }
}
