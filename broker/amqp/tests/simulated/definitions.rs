//! Imports and deletions of vhosts take many steps, and are still all or nothing.

use warren_core::{
    Administrator, BindingDefinition, Command, DestinationName, Import, Operator, QueueDefinition,
};
use warren_routing::Table;

use crate::world::*;

const QUEUE_COUNT: usize = 100;

fn owner() -> Administrator {
    Operator::owner().try_into().unwrap()
}

fn add_vhost() -> Command {
    let name = "shop".to_owned();
    Command::PutVhost { name }
}

fn shop() -> Vec<Command> {
    let names = || (0..QUEUE_COUNT).map(|number| format!("q{number}"));
    let queues = names().map(|name| {
        Command::DeclareQueue(QueueDefinition {
            vhost: "shop".to_owned(),
            name,
            durable: true,
            exclusive: false,
            auto_delete: false,
            arguments: Table::from_iter([("x-expires", 60_000)]),
        })
    });
    let bindings = names().map(|name| {
        Command::Bind(BindingDefinition {
            vhost: "shop".to_owned(),
            source: "amq.direct".to_owned(),
            routing_key: name.clone(),
            destination: DestinationName::Queue(name),
            arguments: Table::new(),
        })
    });
    Vec::from_iter([add_vhost()].into_iter().chain(queues).chain(bindings))
}

fn with_shop(seed: u64) -> World {
    let mut world = World::new(seed);
    (world.broker.import(&owner(), &mut Import::new(shop()))).unwrap();
    world.broker.sync().unwrap();
    world
}

fn delete_shop(world: &mut World) {
    let name = "shop".to_owned();
    world.broker.apply(&Command::DeleteVhost { name }).unwrap();
}

/// The shop's queues and bindings, and all the queues and other definitions in the store.
fn counts(world: &mut World) -> [usize; 4] {
    let broker = &mut world.broker;
    let queues = broker.count_objects(&owner()).unwrap().queues;
    let exchange = broker.find_exchange(&owner(), "shop", "amq.direct");
    let bindings = exchange.map_or(0, |key| broker.ends_from(key).len());
    let store = broker.store();
    let stored = [store.queues().count(), store.definitions().count()];
    [queues, bindings, stored[0], stored[1]]
}

#[test]
fn power_cut_at_any_step_of_an_import_leaves_all_or_nothing() {
    let (nothing, all) = (counts(&mut World::new(0)), counts(&mut with_shop(0)));
    let mut outcomes = Vec::new();
    for step_count in 0.. {
        let (mut world, mut import) = (World::new(step_count), Import::new(shop()));
        let has_more = (0..step_count).all(|_| {
            let has_more = world.broker.advance_import(&owner(), &mut import).unwrap();
            world.settle();
            has_more
        });
        outcomes.push(counts(&mut world.crash()));
        if !has_more {
            break;
        }
    }
    let before_seal = outcomes.iter().take_while(|it| **it == nothing).count();
    let after_seal = &outcomes[before_seal..];
    assert!(before_seal > 10 && after_seal.len() > 10);
    assert!(after_seal.iter().all(|it| *it == all), "{outcomes:?}");
}

#[test]
fn refused_import_is_never_seen() {
    let (mut world, mut commands) = (World::new(1), shop());
    let nothing = counts(&mut world);
    commands.remove(QUEUE_COUNT);
    let (last, mut import) = (commands.len() - 1, Import::new(commands));
    let refused = loop {
        match world.broker.advance_import(&owner(), &mut import) {
            Ok(has_more) => assert!(has_more && counts(&mut world) == nothing),
            Err((at, _)) => break at,
        }
    };
    assert_eq!(refused, last);
}

#[test]
fn import_that_would_fill_the_disk_is_refused_whole() {
    let mut world = World::new(1);
    let nothing = counts(&mut world);
    world.settle();
    world.disk.fill(0);
    let parameters = (0..4000).map(|number| Command::PutGlobalParameter {
        name: format!("p{number}"),
        value: "x".repeat(500).as_str().into(),
    });
    let mut import = Import::new(parameters.chain(shop()).collect());
    let cause = loop {
        match world.broker.advance_import(&owner(), &mut import) {
            Ok(has_more) => assert!(has_more),
            Err((_, cause)) => break cause,
        }
        world.settle();
    };
    assert!(cause.to_string().contains("the disk is full"));
    assert_eq!(counts(&mut world), nothing);
}

#[test]
fn vhost_that_is_deleted_during_its_import_stays_deleted() {
    let (mut world, mut import) = (World::new(1), Import::new(shop()));
    let nothing = counts(&mut world);
    while counts(&mut world)[0] < QUEUE_COUNT / 2 {
        world.broker.advance_import(&owner(), &mut import).unwrap();
    }
    delete_shop(&mut world);
    while world.broker.advance_import(&owner(), &mut import).unwrap() {}
    world.settle();
    assert_eq!(counts(&mut world), nothing);
}

#[test]
fn deleted_vhost_goes_in_steps_and_wholly_even_after_a_power_cut() {
    let nothing = counts(&mut World::new(0));
    for step_count in 0..5 {
        let mut world = with_shop(step_count);
        delete_shop(&mut world);
        (0..step_count).for_each(|_| assert!(world.round()));
        world.broker.sync().unwrap();
        let [listed, _, stored, _] = counts(&mut world);
        assert!(listed == 0 && stored > 0);

        let mut world = world.crash();
        assert_eq!(counts(&mut world)[..2], [0, 0]);
        world.settle();
        assert_eq!(counts(&mut world), nothing);
    }
}

#[test]
fn new_vhost_inherits_nothing_from_a_namesake_that_is_still_going() {
    let mut world = with_shop(1);
    delete_shop(&mut world);
    // Its queues expire meanwhile.
    world.skip(std::time::Duration::from_secs(61));
    world.round();
    world.broker.apply(&add_vhost()).unwrap();
    world.broker.sync().unwrap();
    let mut world = world.crash();
    world.settle();
    assert_eq!(counts(&mut world)[..3], [0, 0, 0]);
    assert!(world.broker.vhost_view(&owner(), "shop").is_ok());
}
