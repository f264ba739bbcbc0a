//! Ranks users, for a user or for an item. Each answer reads all histories.

use crate::history::Attitude;
use crate::model::Model;

/// An item's users are found by so many items that are like it.
const NEIGHBOURS: usize = 100;

impl Model {
    /// For any user, the cosine of their liked items with those of a person's `users`. A rare item
    /// counts for more.
    pub fn likeness_to<'a>(&'a self, users: &[u32]) -> impl Fn(u32) -> f32 + use<'a> {
        let likes = |item: u32| self.trends.stored_likes(item);
        let everyone = self.histories.stored_users() as f32;
        let rarity = |item| (1.0 + (everyone + 1.0) / (likes(item).max(0.0) + 1.0)).ln();
        let own = users.iter().flat_map(|&user| self.liked(user));
        self.overlap(own.map(|item| (item, rarity(item))))
    }

    /// For any user, the cosine of their liked items with `item` and those that are like it.
    pub fn interest_in<'a>(&'a self, item: u32) -> impl Fn(u32) -> f32 + use<'a> {
        let alike = self.similar(&[item], &|_| true, &[]).into_iter().take(NEIGHBOURS);
        self.overlap(alike.map(|it| (it.item, it.score.max(0.0).powi(2))).chain([(item, 1.0)]))
    }

    fn liked(&self, user: u32) -> impl Iterator<Item = u32> {
        let known = self.histories.known(user);
        known.filter(|&(_, attitude)| attitude == Attitude::Likes).map(|(item, _)| item)
    }

    fn overlap<'a>(
        &'a self,
        items: impl Iterator<Item = (u32, f32)>,
    ) -> Box<dyn Fn(u32) -> f32 + 'a> {
        let mut weights = vec![0.0_f32; self.items()];
        items.for_each(|(item, weight)| weights[item as usize] = weight);
        let length = weights.iter().map(|it| it * it).sum::<f32>().sqrt();
        Box::new(move |user| {
            let add = |(sum, count): (f32, f32), item| (sum + weights[item as usize], count + 1.0);
            let (sum, count) = self.liked(user).fold((0.0, 0.0), add);
            if sum > 0.0 { sum / (length * count.sqrt()) } else { 0.0 }
        })
    }
}
