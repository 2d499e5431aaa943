//! Adding and removing queues.

use super::{Command, Destination, Origin, QueueDefinition, check_name_length};
use crate::broker::Broker;
use crate::error::BrokerError;
use crate::queue::{Queue, QueueKey, Settings};

impl Broker {
    /// Sets the type of a queue that is declared with none, in a vhost that names none either.
    pub fn set_default_queue_type(&mut self, name: &'static str) {
        self.definitions.default_queue_type = Some(name);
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
        let default_type = (vhost.details.default_queue_type.as_deref())
            .or(self.definitions.default_queue_type)
            .filter(|&default| existing.is_none_or(|queue| queue.type_name() == default));
        let definition = definition.clone().with_explicit_type(default_type);
        let is_new = u64::from(matches!(origin, Origin::New));
        self.statistics.churn.queues_declared += is_new;
        if let Some(existing) = existing {
            return definition.check_equivalent(existing);
        }
        check_name_length("queue name", &definition.name)?;
        let settings = Settings::parse(&definition)?;
        if matches!(origin, Origin::New) {
            self.check_queue_limit(vhost_key, &definition)?;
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
            .remove(&queue.definition.name);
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
        let QueueDefinition { vhost, name, .. } = self.queues[key].definition.clone();
        self.apply(&Command::DeleteQueue { vhost, name })
            .expect("a queue's vhost exists");
    }
}
