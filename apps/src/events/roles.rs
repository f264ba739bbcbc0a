//! What a column's name says of its role in an event.

use crate::delimited::{is_among, words};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub(crate) enum Role {
    User,
    Item,
    Strength,
    Time,
    Basket,
}

impl Role {
    /// In the order of a row without a header.
    pub const ALL: [Self; 5] = [Self::User, Self::Item, Self::Strength, Self::Time, Self::Basket];
    pub const NAMES: [&str; 5] = ["user", "item", "strength", "time", "basket"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// How surely a name means its role, from the most down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    /// `customer_id`, `sku`
    Id,
    /// `customer`, `rating`
    Word,
    /// `billing_customer_id`, `review_date`
    Qualified,
    /// `session_id`, `email`
    StandIn,
    /// `customer_name`
    Label,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Named {
    pub role: Role,
    pub fit: Fit,
    /// The word that gives the role.
    pub word: &'static str,
}

impl Named {
    /// Whether the column holds the names of events, and not numbers.
    pub fn names_events(self) -> bool {
        is_among(EVENTS, self.word)
    }

    /// Whether the word may as well measure something else, as `value` does.
    pub fn is_vague(self) -> bool {
        is_among(MEASURES, self.word)
    }

    pub fn is_quantity(self) -> bool {
        is_among(QUANTITIES, self.word)
    }
}

const USERS: &str = "user customer cust household visitor member client person reviewer buyer \
    shopper subscriber consumer purchaser viewer listener reader player guest rater student";
const USER_STAND_INS: &str =
    "session account email anonymous distinct device cookie profile login author";
const ITEMS: &str = "item product prod movie artist book article song track joke video film stock \
    goods game anime recipe business app course hotel restaurant beer album episode listing";
/// These are ids in themselves.
const ITEM_CODES: &str = "sku isbn asin upc ean gtin barcode";
const ITEM_STAND_INS: &str = "content variant page post url handle";
const EVENTS: &str = "event action behavior behaviour interaction activity";
const QUANTITIES: &str = "quantity qty units";
const RATINGS: &str =
    "strength rating ratings stars preference overall plays playcount clicks views";
/// With another word in front, these mean something else, as in `credit_score`.
const MEASURES: &str = "weight score value count";
const TIMES: &str = "time timestamp ts date datetime dt epoch unixtime timems when tdat created";
const BASKETS: &str = "basket order invoice transaction receipt bill";

const IDS: &str = "id key no nr num number code uuid guid ref idx hash";
const LABELS: &str = "name title description desc";
/// These say nothing of what a column is, as in `user_pseudo_id` and `time_ms`.
const FILLERS: &str = "pseudo unique full lineitem ms utc gmt unix type at on";
/// Times and measures of something other than the event.
const OTHERS: &str = "ship shipping shipped delivery delivered birth release released signup \
    registration due expiry update updated modified cancel cancelled first last previous join \
    avg average mean total min max is has new";

pub(crate) fn named(name: &str) -> Option<Named> {
    let own = || name.rsplit_once('.').and_then(|(_, own)| of_words(words(own)));
    of_words(words(name)).or_else(own)
}

/// How surely a name is that of an item's column.
pub(crate) fn item_fit(name: &str) -> Option<Fit> {
    named(name).filter(|it| it.role == Role::Item).map(|it| it.fit)
}

/// Whether a name says that its column holds the ids of users, items or orders.
pub(crate) fn is_id_name(name: &str) -> bool {
    named(name).is_some_and(|it| it.fit == Fit::Id || it.role == Role::User)
}

fn of_words(mut words: Vec<String>) -> Option<Named> {
    let joined = words.concat();
    match joined.as_str() {
        "uid" => return Some(Named { role: Role::User, fit: Fit::Id, word: "user" }),
        "iid" => return Some(Named { role: Role::Item, fit: Fit::Id, word: "item" }),
        "type" => return Some(Named { role: Role::Strength, fit: Fit::StandIn, word: "event" }),
        "description" | "title" => {
            return Some(Named { role: Role::Item, fit: Fit::Label, word: "item" });
        }
        _ => {}
    }
    let is_type = joined.ends_with("type");
    words.retain(|word| !is_among(FILLERS, word));
    // Words may run together, as in `customerid` and `INVOICEDATE`.
    let whole = split_ending(&words.concat());
    let (before, head, ending) = match (whole, &words[..]) {
        (Some(whole), _) => whole,
        (None, [before @ .., head, ending])
            if is_among(IDS, ending) || is_among(LABELS, ending) =>
        {
            (before.last().cloned(), known(head)?, ending.clone())
        }
        (None, [.., before, head]) => (Some(before.clone()), known(head)?, String::new()),
        _ => return None,
    };
    let (is_id, is_label) = (is_among(IDS, &ending), is_among(LABELS, &ending));
    let is_other = words.iter().chain(&before).any(|word| is_among(OTHERS, word));
    let is = |list| is_among(list, head);
    let role = match () {
        _ if is_other || is_type && !is(EVENTS) => return None,
        _ if is(USERS) || is(USER_STAND_INS) => Role::User,
        _ if is(ITEMS) || is(ITEM_CODES) || is(ITEM_STAND_INS) => Role::Item,
        _ if is(BASKETS) && !is_label => Role::Basket,
        _ if is_id || is_label && !is(EVENTS) => return None,
        _ if is(TIMES) => Role::Time,
        _ if is(MEASURES)
            && !before.as_deref().is_none_or(|it| is_among("event review play click view", it)) =>
        {
            return None;
        }
        _ => Role::Strength,
    };
    let is_id = is_id || is(ITEM_CODES);
    let fit = match role {
        Role::User | Role::Item if is_label => Fit::Label,
        _ if is(USER_STAND_INS) || is(ITEM_STAND_INS) => Fit::StandIn,
        // `stock` and `app` alone may be a count, or where the event came from.
        Role::Item if ["stock", "app"].contains(&head) && !is_id => Fit::Label,
        Role::User | Role::Item | Role::Basket if before.is_some() && !is_id => return None,
        _ if before.is_some() => Fit::Qualified,
        _ if is_id => Fit::Id,
        _ => Fit::Word,
    };
    Some(Named { role, fit, word: head })
}

fn known(word: &str) -> Option<&'static str> {
    let ids = [USERS, USER_STAND_INS, ITEMS, ITEM_CODES, ITEM_STAND_INS, BASKETS];
    let lists = ids.into_iter().chain([EVENTS, QUANTITIES, RATINGS, MEASURES, TIMES]);
    lists.flat_map(|list| list.split(' ')).find(|it| *it == word)
}

/// A known word with any ending, or the time of something such as an order.
fn split_ending(name: &str) -> Option<(Option<String>, &'static str, String)> {
    let name = name.replace("unix", "");
    let name = ["type", "at"].iter().find_map(|it| known(name.strip_suffix(it)?)).unwrap_or(&name);
    let mut endings = [""].into_iter().chain(IDS.split(' ')).chain(LABELS.split(' '));
    let ended = endings.find_map(|it| Some((None, known(name.strip_suffix(it)?)?, it.to_owned())));
    ended.or_else(|| {
        let is_event = |it: &str| {
            is_among(EVENTS, it) || is_among(BASKETS, it) || is_among("purchase review rating", it)
        };
        let time = TIMES.split(' ').find(|it| name.strip_suffix(it).is_some_and(is_event))?;
        Some((None, time, String::new()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_names_have_their_roles_in_any_spelling() {
        for (role, names) in [
            (
                Some(Role::User),
                "user,uid,CustomerID,Customer ID,CUSTOMER_NO,visitorid,user_id:token",
            ),
            (
                Some(Role::User),
                "user_pseudo_id,fullVisitorId,Member_number,reviewerID,user.id,User-ID",
            ),
            (
                Some(Role::Item),
                "StockCode,SKU,item_id:token,Lineitem sku,parent_asin,properties.sku",
            ),
            (Some(Role::Item), "movieId,itemDescription,Product Name,PRODUCTKEY,article_id"),
            (
                Some(Role::Strength),
                "Quantity,qty,rating:float,Book-Rating,event_name,EVENTTYPE,overall",
            ),
            (
                Some(Role::Time),
                "InvoiceDate,ORDERDATE,order date,created_at,createdat,unixReviewTime",
            ),
            (
                Some(Role::Time),
                "timestamp:float,event_time,t_dat,time_ms,timems,unixtime,TimeStamp",
            ),
            (Some(Role::Basket), "InvoiceNo,Order ID,transactionid,basket,ordernumber"),
            (
                None,
                "u,u1,user1,user_1,UnitPrice,Country,event_id,Ship Date,avg_rating,credit_score",
            ),
            (None, "product_category,customer_type,is_member,order_status,item_price,id,"),
        ] {
            for name in names.split(',') {
                assert_eq!(named(name).map(|it| it.role), role, "{name}");
            }
        }
    }
}
