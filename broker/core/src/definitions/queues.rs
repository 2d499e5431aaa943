//! Adding and removing queues.

use super::{Command, Destination, Origin, QueueDefinition, VhostDetails, check_name_length};
use crate::broker::Broker;
use crate::error::BrokerError;
use crate::queue::{Queue, QueueKey, Settings};

impl QueueDefinition {
    /// Checks the declaration of a new queue, and gives its settings under no policy.
    pub(super) fn new_settings(&self) -> Result<Settings, BrokerError> {
        check_name_length("queue name", &self.name)?;
        Settings::parse(self)
    }
}

impl Broker {
    /// Sets the type of a queue that is declared with none, in a vhost that names none either.
    pub fn set_default_queue_type(&mut self, name: &'static str) {
        self.definitions.default_queue_type = Some(name);
    }

    pub(super) fn default_queue_type<'a>(&self, vhost: &'a VhostDetails) -> Option<&'a str> {
        (vhost.default_queue_type.as_deref()).or(self.definitions.default_queue_type)
    }

    pub(super) fn put_queue(
        &mut self,
        origin: Origin,
        definition: &QueueDefinition,
    ) -> Result<(), BrokerError> {
        let vhost_key = self.definitions.vhost_key(&definition.vhost)?;
        let vhost = &self.definitions.vhosts[vhost_key];
        let existing =
            (vhost.queues.get(&definition.name)).map(|&key| &self.queues[key].definition);
        // A queue from before its vhost had a default must still be declarable without a type.
        let default_type = (self.default_queue_type(&vhost.details))
            .filter(|&default| existing.is_none_or(|queue| queue.type_name() == default));
        let definition = definition.clone().with_explicit_type(default_type);
        let is_new = u64::from(matches!(origin, Origin::New | Origin::Import));
        self.statistics.churn.queues_declared += is_new;
        if let Some(existing) = existing {
            return definition.check_equivalent(existing);
        }
        let settings = definition.new_settings()?;
        if matches!(origin, Origin::New) {
            self.check_queue_limit(&definition, vhost.queues.len())?;
        }
        if definition.is_stored() {
            self.check_room(origin)?;
        }

        let command = Command::DeclareQueue(definition.clone());
        let id = self.keep_queue(origin, definition.is_stored().then_some(&command));
        self.store.set_mode(id, settings.mode);
        let name = definition.name.clone();
        let queue = Queue::new(id, vhost_key, definition, settings, self.clock.monotonic);
        let key = self.queues.insert(queue);
        self.queue_keys.insert(id, key);
        self.statistics.churn.queues_created += is_new;
        self.definitions.vhosts[vhost_key].queues.insert(name, key);
        self.review_queue(key);
        self.touch(key);
        Ok(())
    }

    pub(super) fn remove_queue(&mut self, key: QueueKey) {
        self.dismiss_readers(key);
        let abandoned = self.remove_bindings_to(Destination::Queue(key));
        self.remove_exchanges(abandoned);

        self.links.forget(Destination::Queue(key));
        self.write_off_queue(key);
        let queue = self.queues.remove(key).expect("its vhost lists it");
        self.schedule.forget(key, &queue.slot);
        self.queue_keys.remove(&queue.id);
        self.definitions.vhosts[queue.vhost]
            .queues
            .swap_remove(&queue.definition.name);
        if let Some(owner) = queue.owner {
            self.connections[owner].exclusive_queues.remove(&key);
        }
        self.store.delete_queue(queue.id);
        if let Some(line) = queue.retry_line {
            self.remove_delay_line(line);
        }
        if queue.definition.is_stored() {
            self.note_stored_change();
        }
    }

    /// Deletes a queue whose time has come: it has expired, or lost its owner or last consumer.
    pub(crate) fn retire_queue(&mut self, key: QueueKey) {
        self.definitions.generation += 1;
        self.remove_queue(key);
    }
}
