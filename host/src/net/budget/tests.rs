use futures_util::future::join_all;
use tokio::time::sleep;

use super::*;
use crate::Limits;

const PATIENCE: Duration = Duration::from_secs(15);

fn budget(burst: u32, per_second: f64) -> Arc<Budget> {
    let limit = serde_json::json!({"burst": burst, "per_second": per_second});
    Budget::new(Some(&serde_json::from_value(limit).unwrap()))
}

/// The number of requests that were sent, as an error if the call was refused.
async fn call(budget: &Arc<Budget>, class: Class, requests: u32) -> Result<u32, u32> {
    let mut grant = budget.admit(class, PATIENCE).await.map_err(|_| 0_u32)?;
    for sent in 0..requests {
        let wait = grant.take(&Limits::default()).map_err(|_| sent)?;
        sleep(wait + Duration::from_millis(80)).await;
    }
    Ok(requests)
}

#[tokio::test(start_paused = true)]
async fn a_call_sends_all_of_its_requests_or_none() {
    for requests in [3, 20] {
        let budget = budget(50, 2.5);
        let outcomes = join_all((0..200).map(|_| call(&budget, Class::Create, requests))).await;
        assert!(outcomes.iter().all(|it| [Ok(requests), Err(0)].contains(it)), "{outcomes:?}");
        let sent: u32 = outcomes.iter().flatten().sum();
        assert!(sent >= 70, "only {sent} requests were sent");
    }
}

#[tokio::test(start_paused = true)]
async fn only_deletes_use_the_reserve() {
    let budget = budget(100, 0.001);
    while call(&budget, Class::Get, 1).await.is_ok() {}
    assert_eq!(budget.left(), Some(20));
    for class in [Class::Create, Class::List] {
        assert_eq!(call(&budget, class, 1).await, Err(0));
    }
    let outcomes = join_all((0..30).map(|_| call(&budget, Class::Delete, 1))).await;
    assert_eq!(outcomes.iter().flatten().count(), 20);
}

#[tokio::test(start_paused = true)]
async fn deletes_overtake_waiting_calls_and_take_turns_with_listings() {
    use Class::*;
    let (budget, order) = (budget(10, 2.0), Mutex::new(Vec::new()));
    call(&budget, Other, 12).await.unwrap();
    join_all([Create, Resume, Get, Delete, Delete, Delete, List, List].map(async |class| {
        call(&budget, class, 1).await.unwrap();
        locked(&order).push(class);
    }))
    .await;
    assert_eq!(*locked(&order), [List, Delete, List, Delete, Delete, Get, Resume, Create]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_given_up_holds_nobody_back() {
    let budget = budget(20, 0.001);
    let held = join_all([(); 2].map(|()| budget.admit(Class::Create, PATIENCE))).await;
    let waiting = budget.admit(Class::Get, PATIENCE);
    assert!(timeout(Duration::from_secs(1), waiting).await.is_err());
    drop(held);
    assert_eq!(call(&budget, Class::Create, 8).await, Ok(8));
}

#[tokio::test(start_paused = true)]
async fn no_burst_of_creates_follows_a_pause() {
    let budget = budget(100, 1.0);
    budget.pause(Duration::from_secs(60), "slow down");
    sleep(Duration::from_secs(60)).await;
    let creates = async || {
        let outcomes = join_all((0..10).map(|_| call(&budget, Class::Create, 8))).await;
        outcomes.iter().flatten().count()
    };
    assert_eq!(creates().await, 2);
    sleep(PACED_FOR).await;
    assert_eq!(creates().await, 10);
}
