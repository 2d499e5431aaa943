//! How links reach the broker that they run in.

use std::sync::Arc;
use std::task::{Wake, Waker};

use tokio::sync::Notify;
use warren_client::Socket;
use warren_core::{Broker, Login, WatchId};

/// Whatever owns the broker.
pub trait Host: Send + Sync {
    /// Calls `visit` once with the broker.
    fn visit(&self, visit: &mut dyn FnMut(&mut Broker));

    /// Opens an AMQP connection within the process. Without a `login` it must give credentials.
    fn connect(self: Arc<Self>, login: Option<Login>) -> Box<dyn Socket>;
}

impl dyn Host {
    pub(crate) fn with<T>(&self, act: impl FnOnce(&mut Broker) -> T) -> T {
        let (mut act, mut result) = (Some(act), None);
        self.visit(&mut |broker| result = act.take().map(|act| act(broker)));
        result.expect("the host calls once")
    }
}

/// Lets the broker wake a task. A ring is kept until somebody waits for it.
#[derive(Default)]
pub struct Bell(pub Notify);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// A watch on a queue or an exchange, which ends when this is dropped.
pub struct Watch {
    host: Arc<dyn Host>,
    id: WatchId,
    pub bell: Arc<Bell>,
}

impl Watch {
    pub fn begin(host: &Arc<dyn Host>, begin: impl FnOnce(&mut Broker, Waker) -> WatchId) -> Self {
        let bell = Arc::new(Bell::default());
        Self {
            id: host.with(|broker| begin(broker, Arc::clone(&bell).into())),
            host: Arc::clone(host),
            bell,
        }
    }

    pub fn look<T>(&self, look: impl FnOnce(&mut Broker, WatchId) -> T) -> T {
        self.host.with(|broker| look(broker, self.id))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.look(Broker::unwatch);
    }
}
