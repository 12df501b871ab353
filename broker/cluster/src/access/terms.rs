//! The words that ACLs are made of, under Kafka's names and numbers.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One of a fixed set of words, each with a number in Kafka's protocol.
pub trait Term: Copy + fmt::Display + 'static {
    /// Every one.
    const ALL: &[Self];

    /// Its number.
    fn code(self) -> i8;

    /// The one with this number.
    fn from_code(code: i8) -> Option<Self> {
        Self::ALL.iter().copied().find(|term| term.code() == code)
    }
}

macro_rules! terms {
    ($(#[$doc:meta] $name:ident { $($term:ident = $code:literal),* $(,)? })*) => {$(
        #[$doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[expect(missing_docs, reason = "each variant is Kafka's of the same name")]
        pub enum $name {
            $($term = $code),*
        }

        impl Term for $name {
            const ALL: &[$name] = &[$($name::$term),*];

            fn code(self) -> i8 {
                self as i8
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self, f)
            }
        }
    )*};
}

terms! {
    /// What is done to a resource.
    Operation {
        All = 2, Read = 3, Write = 4, Create = 5, Delete = 6, Alter = 7, Describe = 8,
        ClusterAction = 9, DescribeConfigs = 10, AlterConfigs = 11, IdempotentWrite = 12,
        CreateTokens = 13, DescribeTokens = 14, TwoPhaseCommit = 15,
    }
    /// What sort of thing a resource is. No request asks for the last two, but their ACLs are kept.
    ResourceKind { Topic = 2, Group = 3, Cluster = 4, TransactionalId = 5, DelegationToken = 6, User = 7 }
    /// Whether an ACL names one resource, or all whose names begin so.
    Pattern { Literal = 3, Prefixed = 4 }
    /// What an ACL says of what it matches.
    Permission { Deny = 2, Allow = 3 }
}

impl Operation {
    /// Whether being allowed this is also being allowed `other`. A denial implies nothing.
    pub(super) fn implies(self, other: Operation) -> bool {
        use Operation::*;
        matches!(
            (self, other),
            (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs)
        )
    }
}

impl ResourceKind {
    /// The operations that Kafka lists for it.
    pub fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            ResourceKind::Topic => {
                &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs]
            }
            ResourceKind::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            ResourceKind::Cluster => &[
                Create,
                Alter,
                Describe,
                ClusterAction,
                DescribeConfigs,
                AlterConfigs,
                IdempotentWrite,
            ],
            ResourceKind::TransactionalId => &[Write, Describe, TwoPhaseCommit],
            ResourceKind::DelegationToken => &[Describe],
            ResourceKind::User => &[CreateTokens, DescribeTokens],
        }
    }
}
