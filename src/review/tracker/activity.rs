//! What has been running in a project since the last scan, and so whose its changes are.

use std::path::PathBuf;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    id::Id,
    journal::Cause,
    storage::{load_json, save_json},
};

/// Something that can change files without rouse seeing it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Activity {
    /// A tool call that the agent `owner` is waiting for. `root` is the top-level agent above `owner`.
    Call { root: Id, owner: Id, call: String, is_inline: bool },
    /// Work that such a call started.
    Background { root: Id, owner: Id, call: Option<String>, work: Id },
    /// The user's `!command`, or work in a project that lies inside this one or around it.
    Foreign { owner: Id, work: Id },
    /// The user's `:AgentGit`. The number tells two apart.
    Git(u64),
    /// A call of this top-level agent was running when the previous host died.
    Lost(Id),
}

/// The activities, oldest first. They are also kept in a file, for the next host.
pub struct Activities {
    file: PathBuf,
    list: Mutex<Vec<Activity>>,
}

impl Activity {
    /// The top-level agent to which the activity's changes may belong.
    pub fn root(&self) -> Option<&Id> {
        match self {
            Self::Call { root, .. } | Self::Background { root, .. } | Self::Lost(root) => Some(root),
            Self::Foreign { .. } | Self::Git(_) => None,
        }
    }

    /// The owner and the id of the activity's work, if it is work.
    pub fn work(&self) -> Option<(&Id, &Id)> {
        match self {
            Self::Background { owner, work, .. } | Self::Foreign { owner, work } => Some((owner, work)),
            Self::Call { .. } | Self::Git(_) | Self::Lost(_) => None,
        }
    }
}

impl Activities {
    /// Takes over the activities that the previous host left.
    pub fn load(file: PathBuf) -> Self {
        let left = load_json::<Vec<Activity>>(&file).unwrap_or_default().into_iter();
        let list = left.filter_map(|activity| match activity {
            Activity::Call { root, .. } => Some(Activity::Lost(root)),
            Activity::Git(_) => None,
            other => Some(other),
        });
        Self { file, list: Mutex::new(list.collect()) }
    }

    pub fn all(&self) -> Vec<Activity> {
        self.list.lock().clone()
    }

    pub fn any(&self, wanted: impl Fn(&Activity) -> bool) -> bool {
        self.list.lock().iter().any(wanted)
    }

    /// Whether a change made now could be an agent's.
    pub fn concern_an_agent(&self) -> bool {
        self.any(|activity| activity.root().is_some())
    }

    pub fn begin(&self, activity: Activity) {
        let mut list = self.list.lock();
        list.push(activity);
        self.save(&list);
    }

    pub fn end(&self, has_ended: impl Fn(&Activity) -> bool) {
        let mut list = self.list.lock();
        if list.extract_if(.., |activity| has_ended(activity)).count() > 0 {
            self.save(&list);
        }
    }

    fn save(&self, list: &[Activity]) {
        // Without the file, a crash costs only the naming of changes that undo would leave alone anyway.
        let _ = save_json(&self.file, &list);
    }
}

/// The top-level agents that record the changes made while `activities` ran, and the cause that they record.
/// With no agents, the changes are somebody else's.
pub fn attribute(activities: &[Activity]) -> (Vec<&Id>, Cause) {
    let roots = |wanted: fn(&Activity) -> bool| {
        let mut roots: Vec<&Id> =
            activities.iter().filter(|it| wanted(it)).filter_map(Activity::root).collect();
        roots.sort_by_key(|root| root.as_str());
        roots.dedup();
        roots
    };
    let inline = roots(|activity| matches!(activity, Activity::Call { is_inline: true, .. }));
    let has_rival = activities.iter().any(|it| it.root().is_none() || matches!(it, Activity::Lost(_)));
    match (inline.len(), activities.last()) {
        (1, _) if !has_rival => (inline, Cause::Command),
        (0, Some(Activity::Git(_))) => (Vec::new(), Cause::Unknown),
        _ => (roots(|_| true), Cause::Unknown),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::id::Kind;

    #[test]
    fn a_change_is_an_agents_only_if_it_alone_was_waiting_for_a_command() {
        let (a, b) = (Id::random(Kind::Agent), Id::random(Kind::Agent));
        let call = |id: &Id| Activity::Call {
            root: id.clone(),
            owner: id.clone(),
            call: "c".into(),
            is_inline: true,
        };
        let job = |id: &Id| Activity::Background {
            root: id.clone(),
            owner: id.clone(),
            call: None,
            work: id.clone(),
        };
        let shell = Activity::Foreign { owner: a.clone(), work: a.clone() };
        for (activities, agents, cause) in [
            (vec![call(&a), call(&a), job(&a)], 1, Cause::Command),
            (vec![job(&b), call(&a)], 1, Cause::Command),
            (vec![call(&a), call(&b)], 2, Cause::Unknown),
            (vec![job(&a)], 1, Cause::Unknown),
            (vec![shell, call(&a)], 1, Cause::Unknown),
            (vec![call(&a), Activity::Git(1)], 1, Cause::Unknown),
            (vec![job(&a), Activity::Git(1)], 0, Cause::Unknown),
            (vec![Activity::Lost(a.clone())], 1, Cause::Unknown),
        ] {
            let (roots, found) = attribute(&activities);
            assert_eq!((roots.len(), found), (agents, cause));
        }
    }
}
