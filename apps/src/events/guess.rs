//! Works out which column of a file of events has which role, from their names and first values.

use foldhash::HashSet;

use super::roles::{Fit, Named, Role, named};
use super::time;
use super::usual::usual_strength;
use crate::delimited::{
    DateOrder, Mapping, column, compact_date, is_among, is_date, is_number, is_numbered, name_list,
    parse_number, plain_name, suggestion, words,
};

/// Columns with such names are neither users nor items, wherever they stand.
const NO_IDS: &str = "price amount cost total revenue currency country city region category status comment text title description genres tags year";
/// Columns with such names are neither strengths nor times.
const NO_AMOUNTS: &str = "id code no number category year age";

/// Each role's column.
pub(super) type Places = [Option<usize>; 5];

/// How an app uses events.
pub(crate) struct Uses<'a> {
    /// Whether it uses baskets. Such an app also prefers a column of event names to one of numbers.
    pub baskets: bool,
    /// Whether a field is a number, or the name of an event that has a weight.
    pub is_strength: &'a (dyn Fn(&str) -> bool + Sync),
    /// What a negative quantity does.
    pub of_returns: &'static str,
}

/// A header, if there is one, and the first rows.
pub(super) struct File<'a> {
    pub header: Option<&'a [String]>,
    pub width: usize,
    /// Whether the columns have an order, which the fields of a JSON object lack.
    pub has_order: bool,
    pub rows: &'a [Vec<String>],
    pub uses: &'a Uses<'a>,
}

impl File<'_> {
    pub fn roles(&self) -> &'static [Role] {
        &Role::ALL[..4 + usize::from(self.uses.baskets)]
    }

    pub fn name(&self, at: usize) -> String {
        self.header.map_or(at.to_string(), |names| format!("{:?}", names[at]))
    }

    fn are_most(&self, at: usize, test: impl Fn(&str) -> bool) -> bool {
        let values = || column(self.rows, at).take(100);
        2 * values().filter(|it| test(it)).count() > values().count()
    }

    fn suggestion(&self, places: Places) -> String {
        let pairs = self.roles().iter().filter_map(|&it| Some((it.name(), places[it as usize]?)));
        suggestion("--columns", self.header, pairs)
    }

    /// A user or an item that the mapping leaves out goes by its name.
    pub fn mapped(&self, mapping: &Mapping, is_given: bool) -> Result<Places, String> {
        let mut places = [None; 5];
        // As without a mapping, a row may end after its user and item.
        let width = if is_given || self.header.is_some() { self.width } else { usize::MAX };
        for (role, at) in mapping.resolve(self.header, width)? {
            if at >= self.width && role > Role::Item as usize {
                continue;
            }
            if at >= self.width {
                return Err(format!("it has no column {at}"));
            }
            if places.contains(&Some(at)) {
                return Err(format!("column {} has two roles", self.name(at)));
            }
            let own = self.header.and_then(|names| named(&names[at]));
            if !is_given
                && mapping.has_numbers()
                && own.is_some_and(|it| it.role < Role::Basket && it.role as usize != role)
            {
                return Err("its header says otherwise".into());
            }
            places[role] = Some(at);
        }
        for role in [Role::User, Role::Item] {
            let mut named = self.candidates(role).into_iter().map(|it| Some(it.0));
            let free = places[role as usize].or_else(|| named.find(|at| !places.contains(at))?);
            places[role as usize] = Some(free.ok_or(format!("they name no {}", role.name()))?);
        }
        Ok(places)
    }

    /// The columns that are named for a role, from the best fit down.
    fn candidates(&self, role: Role) -> Vec<(usize, Named)> {
        let all = self.header.unwrap_or_default().iter().enumerate();
        let all =
            all.filter_map(|(at, name)| Some((at, named(name).filter(|it| it.role == role)?)));
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|(_, named)| named.fit);
        all
    }

    pub fn understood(&self, warnings: &mut Vec<String>) -> Result<Places, String> {
        let Some(header) = self.header.filter(|names| !is_numbered(names)) else {
            return Ok(self.by_position(warnings));
        };
        let unindexed = Vec::from_iter((0..header.len()).filter(|&at| !is_index(&header[at])));
        let usual =
            Role::ALL.map(|role| unindexed.get(role as usize).copied().filter(|_| self.has_order));
        let (mut places, mut doubts) = ([None; 5], Vec::new());
        for role in [Role::User, Role::Item] {
            let (chosen, rival) = self.id_column(role, usual[role as usize]);
            places[role as usize] = chosen;
            if let Some([one, other]) =
                chosen.zip(rival).map(|(a, b)| [a, b].map(|at| self.name(at)))
            {
                doubts.push(format!("both {one} and {other} may be the {}", role.name()));
            }
        }
        places[2] = self.strength_column(usual[2], warnings);
        places[3] = self.time_column();
        places[4] = self.candidates(Role::Basket).first().map(|it| it.0);
        let unnamed =
            Vec::from_iter(unindexed.iter().copied().filter(|&at| named(&header[at]).is_none()));
        let (by_name, guessed) = (places, self.fill_by_position(&mut places, usual, &unindexed));
        if places[..2].contains(&None) {
            places = by_name;
        }
        if places[..2] == usual[..2] {
            let typed = self.suggestion(places);
            warnings.extend(
                doubts.drain(..).map(|doubt| format!("{doubt}; it is read as with {typed}")),
            );
        }
        for role in [Role::User, Role::Item] {
            if places[role as usize].is_none() {
                // Only as an example: any column that is free.
                let basket = places[4].filter(|_| role == Role::User);
                let likely = basket
                    .into_iter()
                    .chain(unnamed.iter().copied().filter(|&at| self.may_be_id(at)));
                let mut free = likely.chain(unindexed.iter().copied());
                places[role as usize] = free.find(|&at| !places[..4].contains(&Some(at)));
                places[4] = places[4].filter(|&at| Some(at) != places[role as usize]);
                doubts.push(format!("none is named like the {}", role.name()));
            }
        }
        let typed = self.suggestion(places);
        if !doubts.is_empty() {
            let (names, doubts) = (name_list(header), doubts.join(", and "));
            return Err(match places[..2].contains(&None) {
                true => {
                    format!("of its columns ({names}), {doubts}; an event needs a user and an item")
                }
                false => format!(
                    "of its columns ({names}), {doubts}; name the right ones, as in {typed} or, over HTTP, with ?columns="
                ),
            });
        }
        if !guessed.is_empty() {
            let guessed = guessed.join(", ");
            warnings.push(format!(
                "by position, not by name, it takes {guessed}; to change that, start from {typed}"
            ));
        }
        Ok(places)
    }

    /// Gives open roles to some of the `columns`, where the named ones stand in their `usual` places or
    /// no other is left. Returns what it did, in words.
    fn fill_by_position(
        &self,
        places: &mut Places,
        usual: Places,
        columns: &[usize],
    ) -> Vec<String> {
        let is_in_place = |role: usize| places[role].is_none() || places[role] == usual[role];
        let (is_in_order, is_short) = ((0..4).all(is_in_place), usual[4].is_none());
        let is_plain = is_short || places[2..4].iter().any(Option::is_some);
        // Then the first two columns are the ids, whatever else their names may mean.
        let leads_with_ids = is_short
            && places[2] == usual[2]
            && is_in_place(3)
            && places[..2].iter().flatten().all(|&at| usual[..2].contains(&Some(at)));
        let open =
            Vec::from_iter(columns.iter().copied().filter(|&at| !places.contains(&Some(at))));
        let is_forced = open.len() == places[..2].iter().filter(|it| it.is_none()).count();
        let role_of = |at: usize| named(&self.header?[at]).map(|it| it.role);
        let mut guessed = Vec::new();
        for &role in Role::ALL[..4].iter().filter(|_| self.has_order) {
            let is_free = |at: &usize| !places[..4].contains(&Some(*at));
            // A `watch_time` is no time, and so may be the strength.
            let is_open =
                |at: &usize| is_free(at) && role_of(*at).is_none_or(|it| it == Role::Time);
            let at_place =
                |role: Role| usual[role as usize].filter(|at| is_in_order && is_open(at));
            let guess = match role {
                _ if places[role as usize].is_some() => continue,
                Role::Strength => at_place(role).filter(|&at| self.may_be_strength(at)),
                Role::Time => {
                    let third =
                        || at_place(Role::Strength).filter(|&at| self.may_be_time(at, false));
                    at_place(role).filter(|&at| self.may_be_time(at, true)).or_else(third)
                }
                _ if leads_with_ids => usual[..2].iter().flatten().copied().find(is_free),
                _ if is_forced => open.iter().copied().find(is_open),
                _ => at_place(role).filter(|&at| is_plain && !self.never_repeats(at)),
            };
            let guess = guess.filter(|&at| role > Role::Item || self.may_be_id(at));
            guessed.extend(guess.map(|at| format!("{} as the {}", self.name(at), role.name())));
            places[role as usize] = guess;
            places[4] = places[4].filter(|&at| Some(at) != guess);
        }
        guessed
    }

    /// Whether every row has another value, as in a column of the rows' own ids.
    fn never_repeats(&self, at: usize) -> bool {
        self.rows.len() >= 20 && HashSet::from_iter(column(self.rows, at)).len() == self.rows.len()
    }

    fn by_position(&self, warnings: &mut Vec<String>) -> Places {
        let first = usize::from(self.header.is_some_and(|names| names[0] == "index"));
        let (roles, width) = (self.roles().len(), self.width);
        if width > first + roles
            && (first + roles..width).any(|at| column(self.rows, at).next().is_some())
        {
            warnings.push(format!(
                "only {roles} of its {width} columns are used; --columns chooses others"
            ));
        }
        let counts_up =
            column(self.rows, first).zip(0_u32..).all(|(value, row)| value == row.to_string());
        if counts_up && width > 2 && self.rows.len() >= 10 {
            warnings
                .push("its users count up from 0; if those are row numbers, give --columns".into());
        }
        Role::ALL.map(|role| Some(first + role as usize))
    }

    /// The best column, and one with as good a claim that holds other ids.
    fn id_column(&self, role: Role, usual: Option<usize>) -> (Option<usize>, Option<usize>) {
        let all = self.candidates(role);
        let in_place = all.iter().find(|(at, it)| Some(*at) == usual && it.fit <= Fit::Word);
        let is_shadowed =
            |own: &Named| all.iter().any(|(_, it)| it.word == own.word && it.fit < own.fit);
        let in_place = in_place.filter(|(_, it)| !is_shadowed(it));
        let Some(&(at, best)) = in_place.or(all.first()) else { return (None, None) };
        let is_rival = |&&(other, it): &&(usize, Named)| {
            let is_as_good = it.fit == best.fit || it.fit <= Fit::Word && it.word != best.word;
            other != at && is_as_good && best.fit != Fit::Label && !self.are_alike(at, other)
        };
        (Some(at), all.iter().find(is_rival).map(|it| it.0))
    }

    /// Whether each value of one column goes with just one of the other, as a code does with its name.
    fn are_alike(&self, one: usize, other: usize) -> bool {
        let pairs = HashSet::from_iter(self.rows.iter().map(|row| (row.get(one), row.get(other))));
        let (ones, others): (HashSet<_>, HashSet<_>) = pairs.iter().copied().unzip();
        // Values that never repeat would match whatever they were.
        ones.len() == pairs.len()
            && others.len() == pairs.len()
            && 10 * pairs.len() < 9 * self.rows.len()
    }

    fn strength_column(&self, usual: Option<usize>, warnings: &mut Vec<String>) -> Option<usize> {
        let mut all = self.candidates(Role::Strength);
        all.retain(|&(at, it)| {
            let is_sparse =
                Some(at) != usual && 2 * column(self.rows, at).count() < self.rows.len();
            let is_sound =
                it.fit <= Fit::Word || self.are_most(at, |value| self.is_strength(value));
            is_sound && !(is_sparse && it.is_vague())
        });
        // A blank deletes, so a column that has none is the safer one.
        let has_blanks = |at| column(self.rows, at).count() < self.rows.len();
        all.sort_by_key(|&(at, it)| {
            let is_preferred = self.uses.baskets && it.names_events();
            (!is_preferred, Some(at) != usual, has_blanks(at), it.fit, at)
        });
        if let [(chosen, _), (other, _), ..] = all[..] {
            let [chosen, other] = [chosen, other].map(|at| self.name(at));
            warnings.push(format!(
                "the strength is {chosen}, rather than {other}; --columns changes that"
            ));
        }
        all.first().map(|it| it.0)
    }

    fn time_column(&self) -> Option<usize> {
        let all = self.candidates(Role::Time);
        let is_sound = |(at, it): &&(usize, Named)| self.may_be_time(*at, it.fit == Fit::Word);
        let is_coarse = |at| self.are_most(at, |it| compact_date(it).is_some());
        let sound = all.iter().filter(is_sound).min_by_key(|(at, _)| is_coarse(*at));
        sound.or(all.first().filter(|(_, it)| it.fit == Fit::Word)).map(|it| it.0)
    }

    fn is_strength(&self, value: &str) -> bool {
        (self.uses.is_strength)(value) || is_number(value) || usual_strength(value).is_some()
    }

    /// Whether its numbers are labels, or facts about the user or the item.
    fn is_no_amount(&self, at: usize) -> bool {
        let words = self.header.map(|names| words(&names[at])).unwrap_or_default();
        words.last().is_some_and(|last| is_among(NO_AMOUNTS, last))
    }

    fn may_be_id(&self, at: usize) -> bool {
        let words = self.header.map(|names| words(&names[at])).unwrap_or_default();
        let is_of_rows = ["id", "reviewid", "eventid", "rowid"].contains(&&*words.concat())
            && self.never_repeats(at);
        let is_other = words.last().is_some_and(|last| is_among(NO_IDS, last));
        let is_measure =
            self.are_most(at, |value| parse_number(value).is_some_and(|it| it.fract() != 0.0));
        !(is_of_rows || is_other || is_measure)
    }

    fn may_be_strength(&self, at: usize) -> bool {
        !self.is_no_amount(at)
            && self.are_most(at, |it| self.is_strength(it))
            && !self.may_be_time(at, false)
    }

    /// With `takes_small`, also numbers that only put events in order.
    fn may_be_time(&self, at: usize, takes_small: bool) -> bool {
        let is_time = |value: &str| match parse_number(value) {
            Some(count) => {
                (takes_small || count >= 3e8) && time::parse(value, DateOrder::Unknown).is_ok()
            }
            None => is_date(value),
        };
        !self.is_no_amount(at) && self.are_most(at, is_time)
    }
}

/// What pandas and R call the row numbers that they write.
fn is_index(name: &str) -> bool {
    ["", "unnamed0", "index", "indexlevel0", "level0"].contains(&plain_name(name).as_str())
}
