//! Visitors that were merged into accounts.

use foldhash::HashMap;

/// The most ids of one person. It also ends a walk round a circle, which two racing merges can make.
pub(crate) const MAX_IDS: usize = 10_000;

#[derive(Debug, Default)]
pub(crate) struct Merges {
    /// By visitor. An account may be a visitor of another.
    accounts: HashMap<Box<str>, Box<str>>,
    visitors: HashMap<Box<str>, Vec<Box<str>>>,
}

impl Merges {
    pub fn is_empty(&self) -> bool {
        self.accounts.is_empty()
    }

    /// Each visitor with its account.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.accounts.iter().map(|(visitor, account)| (&**visitor, &**account))
    }

    /// The id that stands for whoever has `id`.
    pub fn account<'a>(&'a self, id: &'a str) -> &'a str {
        let mut chain =
            std::iter::successors(Some(id), |id| self.accounts.get(*id).map(|it| &**it));
        let last = chain.by_ref().take(MAX_IDS).last().unwrap_or(id);
        if chain.next().is_some() { id } else { last }
    }

    /// All ids of whoever has `id`: the account, and then its visitors in order.
    pub fn ids_of<'a>(&'a self, id: &'a str) -> Vec<&'a str> {
        let (mut ids, mut next) = (vec![self.account(id)], 0);
        while let Some(&id) = ids.get(next) {
            let (first, visitors) = (ids[0], self.visitors.get(id).into_iter().flatten());
            ids.extend(visitors.map(|it| &**it).filter(|&visitor| visitor != first));
            next += 1;
        }
        ids[1..].sort_unstable();
        ids
    }

    /// Of two racing merges of one visitor, the first counts.
    pub fn add(&mut self, visitor: &str, account: &str) {
        if !self.accounts.contains_key(visitor) {
            self.accounts.insert(visitor.into(), account.into());
            self.visitors.entry(account.into()).or_default().push(visitor.into());
        }
    }

    pub fn remove(&mut self, visitor: &str) {
        let Some(account) = self.accounts.remove(visitor) else { return };
        let visitors = self.visitors.entry(account.clone()).or_default();
        visitors.retain(|it| **it != *visitor);
        if visitors.is_empty() {
            self.visitors.remove(&account);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chains_lead_to_one_account_and_a_circle_ends() {
        let mut merges = Merges::default();
        [("v", "a"), ("a", "b"), ("w", "b"), ("v", "z"), ("x", "y"), ("y", "x")]
            .into_iter()
            .for_each(|(visitor, account)| merges.add(visitor, account));
        assert_eq!(merges.ids_of("v"), ["b", "a", "v", "w"]);
        assert_eq!([merges.ids_of("z"), merges.ids_of("x")], [vec!["z"], vec!["x", "y"]]);
        merges.remove("a");
        assert_eq!(merges.ids_of("w"), ["b", "w"]);
    }
}
