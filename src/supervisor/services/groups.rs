//! What is done for a group of shards as a whole: orders that cover it, and moving items between its shards.

use futures::future::join_all;

use super::shared::Services;
use crate::problem::{Problem, Result};
use crate::process::Environment;
use crate::protocol::{Order, Reply};
use crate::run::{Handover, Request, Run, RunId, State};
use crate::supervisor::job::Job;

pub fn covers_group(order: &Order) -> bool {
    matches!(order, Order::Say { .. } | Order::Pause | Order::Resume | Order::Set { .. } | Order::Discard { .. })
}

fn is_stopped_midway(run: &Run) -> bool {
    let is_stopped = matches!(run.state(), State::Paused | State::Interrupted | State::Failed);
    !run.is_spent_shard() && (is_stopped || run.requests.iter().any(Request::is_alert))
}

/// What an order to the group means for one of its runs.
fn order_for(run: &Run, group: &Run, order: &Order) -> Option<Order> {
    // Its own agent has begun on the merged files, and the shards are done.
    let is_groups_turn = group.conversation.briefed;
    let applies = match order {
        _ if run.phase == State::Discarded => false,
        Order::Discard { .. } => true,
        _ if run.phase == State::Accepted || run.is_spent_shard() => false,
        Order::Say { .. } if run.id == group.id && !is_groups_turn => {
            return is_stopped_midway(run).then_some(Order::Resume);
        }
        Order::Say { .. } => (run.id == group.id) == is_groups_turn,
        Order::Pause => run.phase.is_active(),
        Order::Resume => is_stopped_midway(run),
        Order::Set { .. } if run.id == group.id && !is_groups_turn => {
            return matches!(order, Order::Set { approve: Some(_), model: None, effort: None }).then(|| order.clone());
        }
        _ => true,
    };
    applies.then(|| order.clone())
}

/// Replies with the group. If a shard refuses, the others have still had the order.
pub async fn steer_group(services: Services, group: Run, order: Order, environment: Environment) -> Result<Reply> {
    let (runs, _) = services.hub.journal.runs(Some(&group.assignment.project)).await?;
    let submit = |run, order| services.registry.submit(run, Job::Order(order), Some(environment.clone()));
    let shards = runs.iter().filter(|run| run.is_shard_of(&group));
    let orders: Vec<_> = shards.filter_map(|shard| Some((shard, order_for(shard, &group, &order)?))).collect();
    if orders.is_empty() {
        return submit(group.id, order).await;
    }
    let own = order_for(&group, &group, &order);
    // The shards come first, so that a group is never discarded while one of them refuses.
    let results = join_all(orders.iter().map(|(shard, order)| submit(shard.id, order.clone()))).await;
    for ((shard, _), result) in orders.iter().zip(results) {
        result.map_err(|problem: Problem| problem.during(shard.name()))?;
    }
    let job = own.map_or(Job::Wake, Job::Order);
    services.registry.submit(group.id, job, Some(environment.clone())).await
}

/// The takers come first, so a crash in between leaves an item with two shards rather than none. The next call mends that.
pub async fn hand_over_items(
    Services { hub, registry, .. }: Services,
    group: RunId,
    environment: Environment,
) -> Result<()> {
    let project = hub.run(group).await?.assignment.project;
    let shared = hub.project(&project);
    let _alone = shared.begin_landing().await;
    let (runs, _) = hub.journal.runs(Some(&project)).await?;
    let find = |id: RunId| runs.iter().find(|run| run.id == id);
    let group = find(group).filter(|group| group.phase.is_active() && group.awaits_parents());
    let Some(Handover { from, items, to }) = group.and_then(|group| group.next_handover(&runs)) else { return Ok(()) };
    let name = |id: Option<RunId>| id.and_then(find).map_or("a discarded shard", Run::name).to_owned();
    let submit = |run, order| registry.submit(run, Job::Order(order), Some(environment.clone()));
    let takers = to.iter().map(|(taker, _)| name(Some(*taker))).collect();
    for (taker, items) in to {
        submit(taker, Order::TakeOver { items, from: name(from) }).await?;
    }
    if let Some(from) = from {
        submit(from, Order::HandOver { items, to: takers }).await?;
    }
    Ok(())
}
