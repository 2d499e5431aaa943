//! A request's own connection to the broker, for what has to wait: a sync, a message or a confirm.

use std::sync::Arc;
use std::task::Wake;

use tokio::sync::Notify;
use warren_core::{Broker, Command, ConnectionId, Operator, Outgoing, Session, Stop};

use crate::api::Api;
use crate::error::{ApiError, Outcome, created_unless, no_content};

#[derive(Default)]
struct Bell(Notify);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// Dropping it, as when the client hangs up, requeues whatever it has not settled.
pub(crate) struct Link<'a> {
    api: &'a Api,
    bell: Arc<Bell>,
    pub id: ConnectionId,
}

impl<'a> Link<'a> {
    pub fn open(api: &'a Api) -> Self {
        let bell = Arc::new(Bell::default());
        let id = api.with(|broker| broker.connect(Arc::clone(&bell).into()));
        Self { api, bell, id }
    }

    pub fn enter(&self, operator: &Operator, vhost: &str) -> Outcome<Session> {
        self.turn(|broker| Ok(broker.begin_operator_session(self.id, operator, vhost)?))
    }

    pub fn turn<T>(&self, act: impl FnOnce(&mut Broker) -> Outcome<T>) -> Outcome<T> {
        self.api.with_clock(
            |broker, clock| match (broker.stop(), broker.eviction(self.id)) {
                (Some(Stop::Shutdown), _) => Err(ApiError::unavailable("the broker is stopping")),
                (Some(Stop::Failure(cause)), _) => Err(ApiError::unavailable(cause)),
                (None, Some(reason)) => Err(ApiError::not_authorised(reason)),
                (None, None) => {
                    broker.begin_turn(self.id, clock);
                    let outcome = act(broker);
                    broker.end_turn(self.id, &mut Outgoing::default());
                    outcome
                }
            },
        )
    }

    /// Takes a turn now and whenever the broker calls, until `act` has a result.
    pub async fn until<T>(
        &self,
        mut act: impl FnMut(&mut Broker) -> Outcome<Option<T>>,
    ) -> Outcome<T> {
        loop {
            if let Some(result) = self.turn(&mut act)? {
                return Ok(result);
            }
            self.bell.0.notified().await;
        }
    }

    /// Waits until changed policies and deleted vhosts have taken their full effect, durably.
    pub async fn settled(&self) -> Outcome<()> {
        (self.until(|broker| Ok(broker.await_definitions(self.id).then_some(())))).await?;
        self.synced().await
    }

    /// Waits until every change so far is on the device.
    pub async fn synced(&self) -> Outcome<()> {
        // The broker hands this byte over only then.
        self.turn(|broker| {
            broker.hold_output_until_synced(self.id);
            broker.output(self.id).buffer().push(0);
            Ok(())
        })?;
        loop {
            self.turn(|_| Ok(()))?;
            // A failed store drops the byte too, which the next turn reports.
            if self
                .api
                .with(|it| !it.has_output(self.id) && it.stop().is_none())
            {
                return Ok(());
            }
            self.bell.0.notified().await;
        }
    }
}

impl Drop for Link<'_> {
    fn drop(&mut self) {
        (self.api).with_clock(|broker, clock| broker.disconnect(self.id, clock));
    }
}

impl Api {
    /// Makes a change, and waits until it has taken effect and is durable.
    pub async fn change<T>(&self, act: impl FnOnce(&mut Broker) -> Outcome<T>) -> Outcome<T> {
        let link = Link::open(self);
        let result = link.turn(act)?;
        link.settled().await.map(|()| result)
    }

    /// The same, with the operator's permissions in a vhost.
    pub async fn change_in<T>(
        &self,
        operator: &Operator,
        vhost: &str,
        act: impl FnOnce(&mut Broker, &Session) -> Outcome<T>,
    ) -> Outcome<T> {
        let link = Link::open(self);
        let session = link.enter(operator, vhost)?;
        let result = link.turn(|broker| act(broker, &session))?;
        (link.until(|broker| Ok((!broker.is_acknowledging(link.id)).then_some(())))).await?;
        link.synced().await.map(|()| result)
    }

    pub async fn put(&self, operator: &Operator, command: Command) -> Outcome {
        let existed = self.change(|broker| Ok(broker.operate(operator, &command)?));
        existed.await.map(created_unless)
    }

    pub async fn delete(&self, operator: &Operator, command: Command) -> Outcome {
        let existed = self.change(|broker| Ok(broker.operate(operator, &command)?));
        match existed.await? {
            true => Ok(no_content()),
            false => Err(ApiError::not_found("Not Found")),
        }
    }
}
