//! Kafka's quotas on the bytes that users and client ids produce and fetch, and which one applies.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{AccessError, check_count, check_name};

/// Kafka's word for a user, in a quota.
pub const USER_TYPE: &str = "user";
/// Its word for a client id.
pub const CLIENT_ID_TYPE: &str = "client-id";
const MAX_ENTITIES: usize = 10_000;

/// Which way bytes go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Flow {
    /// To the node.
    Produce,
    /// From it.
    Fetch,
}

impl Flow {
    /// Both.
    pub const ALL: [Flow; 2] = [Flow::Produce, Flow::Fetch];

    /// Kafka's name for its quota.
    pub fn key(self) -> &'static str {
        match self {
            Flow::Produce => "producer_byte_rate",
            Flow::Fetch => "consumer_byte_rate",
        }
    }
}

/// What a quota says of a user, or of a client id.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Name {
    /// Nothing: all share it.
    #[default]
    Unstated,
    /// Each that has none of its own gets as much.
    Default,
    /// It is this one's.
    Is(String),
}

/// Whose a quota is.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each field is Kafka's entity type of that name")]
pub struct Entity {
    pub user: Name,
    pub client_id: Name,
}

impl Entity {
    /// The names that it states, each with Kafka's word for its type.
    pub fn parts(&self) -> impl Iterator<Item = (&'static str, &Name)> {
        let parts = [(USER_TYPE, &self.user), (CLIENT_ID_TYPE, &self.client_id)];
        parts.into_iter().filter(|(_, name)| **name != Name::Unstated)
    }
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.parts().map(|(what, name)| match name {
            Name::Is(name) => format!("{what} {name:?}"),
            _ => format!("each {what}"),
        });
        f.write_str(&parts.collect::<Vec<_>>().join(" with "))
    }
}

/// The quota that applies to a client. All that agree in `shared_by` draw on it together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allotment<'a> {
    /// How much.
    pub bytes_per_second: u64,
    /// The client's user and client id, each unless the quota leaves it unstated.
    pub shared_by: (Option<&'a str>, Option<&'a str>),
}

type Rates = BTreeMap<Flow, u64>;

/// Something for some names, for the default, and for no name at all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct ByName<T> {
    named: BTreeMap<String, T>,
    default: T,
    unstated: T,
}

impl<T: Default + PartialEq> ByName<T> {
    /// What bears on `name`, the most specific first.
    fn find<'n>(&self, name: &'n str) -> impl Iterator<Item = (&T, Option<&'n str>)> {
        let own = self.named.get(name).map(|own| (own, Some(name)));
        own.into_iter().chain([(&self.default, Some(name)), (&self.unstated, None)])
    }

    fn iter(&self) -> impl Iterator<Item = (Name, &T)> {
        let named = self.named.iter().map(|(name, own)| (Name::Is(name.clone()), own));
        [(Name::Unstated, &self.unstated), (Name::Default, &self.default)].into_iter().chain(named)
    }

    fn change(&mut self, name: Name, change: impl FnOnce(&mut T)) {
        change(match name {
            Name::Unstated => &mut self.unstated,
            Name::Default => &mut self.default,
            Name::Is(name) => self.named.entry(name).or_default(),
        });
        self.named.retain(|_, own| *own != T::default());
    }
}

/// Every quota, by user and then by client id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quotas(ByName<ByName<Rates>>);

impl Quotas {
    /// The most specific quota on a client's flow, if any applies. Its user counts before its id.
    pub fn find<'a>(&self, user: &'a str, client_id: &'a str, flow: Flow) -> Option<Allotment<'a>> {
        self.0.find(user).find_map(|(of_user, user)| {
            of_user.find(client_id).find_map(|(rates, client_id)| {
                Some(Allotment {
                    bytes_per_second: *rates.get(&flow)?,
                    shared_by: (user, client_id),
                })
            })
        })
    }

    /// Each entity that has any, with its rates.
    pub fn iter(&self) -> impl Iterator<Item = (Entity, &BTreeMap<Flow, u64>)> {
        self.0.iter().flat_map(|(user, of_user)| {
            let stated = of_user.iter().filter(|(_, rates)| !rates.is_empty());
            stated.map(move |(client_id, rates)| (Entity { user: user.clone(), client_id }, rates))
        })
    }

    pub(super) fn change(
        &mut self,
        entity: Entity,
        rates: Vec<(Flow, Option<u64>)>,
    ) -> Result<(), AccessError> {
        if entity == Entity::default() {
            return Err(AccessError::Invalid("a quota names a user, a client id or both".into()));
        }
        for name in [&entity.user, &entity.client_id] {
            if let Name::Is(name) = name {
                check_name("a quota's name", name)?;
            }
        }
        if rates.iter().any(|(_, rate)| *rate == Some(0)) {
            return Err(AccessError::Invalid("a quota is at least one byte a second".into()));
        }
        if rates.iter().any(|(_, rate)| rate.is_some()) {
            let others = self.iter().filter(|(other, _)| *other != entity).count();
            check_count("quotas", others + 1, MAX_ENTITIES)?;
        }
        let set = |own: &mut Rates| {
            for (flow, rate) in rates {
                match rate {
                    Some(rate) => own.insert(flow, rate),
                    None => own.remove(&flow),
                };
            }
        };
        self.0.change(entity.user, |of_user| of_user.change(entity.client_id, set));
        Ok(())
    }
}
