//! The tags of the messages in a dump's mailboxes, which are the application's data.

use beamprof_process::AddressSpace;

use super::memory::message_tags;
use super::{Dump, Dumper, Order};

/// Only so many of the longest mailboxes are looked into.
const MAX_MAILBOXES: usize = 1000;
const ATTEMPTS: usize = 10;

impl<P: AddressSpace> Dumper<P> {
    pub(super) fn add_message_tags(&mut self, dump: &mut Dump) {
        let longest = dump.select(Some(Order::Mailbox), MAX_MAILBOXES + 1);
        let longest: Vec<_> = longest
            .into_iter()
            .filter(|it| it.mailbox > Some(0))
            .collect();
        if longest.len() > MAX_MAILBOXES {
            self.warn(format!(
                "only the {MAX_MAILBOXES} longest mailboxes have their tags counted"
            ));
        }
        let counted = longest.iter().take(MAX_MAILBOXES).map(|process| {
            let mut attempts = (0..ATTEMPTS).map(|_| message_tags(dump, &self.vm.process, process));
            Some((process.id, attempts.find_map(Result::ok)?))
        });
        let counted: Vec<_> = counted.collect();
        if let missing @ 1.. = counted.iter().filter(|it| it.is_none()).count() {
            self.warn(format!(
                "mailboxes whose tags are left out, because they were changing or could not be \
                 read: {missing}"
            ));
        }
        dump.message_tags = counted.into_iter().flatten().collect();
    }
}
