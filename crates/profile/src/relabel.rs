//! Changing a profile's resources, labels or frames. Each change is called once for each distinct
//! entry, and rows that become equal are added up.

use std::convert::Infallible;
use std::sync::Arc;

use crate::rows::regrouped;
use crate::{Frame, IndexSet, Labels, Profile, Row, intern};

impl Profile {
    /// Also changes those of its events and gauges.
    pub fn map_resources<E>(
        &self,
        mut change: impl FnMut(&Labels) -> Result<Labels, E>,
    ) -> Result<Self, E> {
        let (resources, new) = mapped(&self.resources, &mut change)?;
        let mut result = self.regrouped(|row| [new[row.resource as usize], row.stack, row.labels]);
        result.resources = resources;
        let old: IndexSet<Labels> = self.timeline.resources().cloned().collect();
        let (changed, new) = mapped(&old, &mut change)?;
        for resource in Arc::make_mut(&mut result.timeline).resources_mut() {
            if let Some(index) = old.get_index_of(resource) {
                *resource = changed[new[index] as usize].clone();
            }
        }
        Ok(result)
    }

    /// Events and gauges keep theirs: two gauges without their pids would be one.
    pub fn map_labels(&self, change: impl Fn(&Labels) -> Labels) -> Self {
        let Ok((label_sets, new)) = mapped(&self.label_sets, |it| Ok::<_, Infallible>(change(it)));
        Self {
            label_sets,
            ..self.regrouped(|row| [row.resource, row.stack, new[row.labels as usize]])
        }
    }

    pub fn map_frames<E>(&self, change: impl FnMut(&Frame) -> Result<Frame, E>) -> Result<Self, E> {
        let frames: Result<Vec<_>, E> = self.stacks.frames().iter().map(change).collect();
        let (stacks, new) = self.stacks.expand(frames?.into_iter().map(|it| vec![it]));
        Ok(Self {
            stacks: Arc::new(stacks),
            ..self.regrouped(|row| [row.resource, new[row.stack as usize], row.labels])
        })
    }

    /// With equal rows added up.
    pub fn summed(&self) -> Self {
        self.regrouped(|row| [row.resource, row.stack, row.labels])
    }

    fn regrouped(&self, key_of: impl FnMut(&Row) -> [u32; 3]) -> Self {
        self.with_rows(regrouped(&self.rows, key_of))
    }
}

/// The new table, and each old entry's index in it.
fn mapped<E>(
    table: &IndexSet<Labels>,
    mut change: impl FnMut(&Labels) -> Result<Labels, E>,
) -> Result<(Arc<IndexSet<Labels>>, Vec<u32>), E> {
    let mut result = IndexSet::default();
    let indices = (table.iter()).map(|it| Ok(intern(&mut result, &change(it)?)));
    let indices = indices.collect::<Result<_, E>>()?;
    Ok((Arc::new(result), indices))
}
