//! Changes to one setting among others.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::values::items;
use super::{Scope, SettingError, Settings, Type, check};

/// A change to one setting. A list that is not stated starts from what it `inherited`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "`items` and `inherited` are lists, with commas between items")]
pub enum Edit {
    /// State this value.
    Set(String),
    /// Go back to the default.
    Delete,
    /// Add the items that a list lacks.
    Append { items: String, inherited: String },
    /// Take these items out of a list.
    Subtract { items: String, inherited: String },
}

impl Edit {
    /// The caller checks the settings that result.
    pub(crate) fn apply(
        self,
        scope: Scope,
        name: String,
        settings: &mut Settings,
    ) -> Result<(), SettingError> {
        let list = |inherited| match check::find(scope, &name)?.kind() {
            Type::List => Ok(items(settings.get(&name).unwrap_or(inherited))),
            _ => Err(SettingError::NotAList { name: name.clone() }),
        };
        let value = match &self {
            Edit::Set(value) => value.clone(),
            Edit::Delete => {
                settings.remove(&name);
                return Ok(());
            }
            Edit::Append { items: added, inherited } => {
                let (all, mut seen) = (list(inherited)?.chain(items(added)), BTreeSet::new());
                all.filter(|item| seen.insert(*item)).collect::<Vec<_>>().join(",")
            }
            Edit::Subtract { items: taken, inherited } => {
                let taken: BTreeSet<&str> = items(taken).collect();
                list(inherited)?.filter(|item| !taken.contains(item)).collect::<Vec<_>>().join(",")
            }
        };
        settings.insert(name, value);
        Ok(())
    }
}
