//! Inventories and asset prices.

use mdp_core::{Distribution, Dynamics, Labels, Signal};

use super::{check_size, model};
use crate::{Model, Result};

const PRICE: f64 = 4.0;
const UNIT_COST: f64 = 2.0;
const DELIVERY_COST: f64 = 3.0;
const HOLDING_COST: f64 = 0.1;
/// The probability of each day's demand, from 0 up.
const DEMAND: [f64; 5] = [0.125, 0.25, 0.25, 0.25, 0.125];

/// The state is the stock and the action is the order, which arrives before the day's demand. Unmet demand is lost.
fn shop(capacity: usize) -> Result<Dynamics> {
    check_size(&[capacity + 1, capacity + 1, DEMAND.len()])?;
    Ok(Dynamics::from_fn(capacity + 1, capacity + 1, |stock, order| {
        let on_hand = stock + order;
        let sales = (0..DEMAND.len().min(on_hand + 1)).filter(move |_| on_hand <= capacity);
        sales.map(move |sold| {
            (on_hand - sold, if sold == on_hand { DEMAND[sold..].iter().sum() } else { DEMAND[sold] })
        })
    })?)
}

fn profit(stock: usize, order: usize, left: usize) -> f64 {
    let ordering = if order == 0 { 0.0 } else { DELIVERY_COST + UNIT_COST * order as f64 };
    PRICE * (stock + order - left) as f64 - ordering - HOLDING_COST * left as f64
}

pub(super) fn inventory(capacity: usize) -> Result<Model> {
    let dynamics = shop(capacity)?;
    let reward = Signal::from_fn(&dynamics, |t| profit(t.state, t.action, t.next));
    let mut model = model(dynamics, Labels::indices(capacity + 1), Labels::indices(capacity + 1), reward)?;
    model.start = Some(Distribution::point(capacity + 1, 0)?);
    Ok(model)
}

/// A day in a regime is discounted by 1 / (1 + its interest rate), which is above 1 while the rate is negative.
pub(super) fn switching_inventory(capacity: usize, persistence: f64) -> Result<Model> {
    const REGIMES: [(&str, f64); 2] = [("low", -0.01), ("high", 0.08)];
    let rates =
        Dynamics::from_fn(2, 1, |regime, _| [(regime, persistence), (1 - regime, 1.0 - persistence)])?;
    let dynamics = Dynamics::with_exogenous(&[shop(capacity)?], &rates)?;
    let reward = Signal::from_fn(&dynamics, |t| profit(t.state / 2, t.action, t.next / 2));
    let states = 0..dynamics.state_count();
    let gamma = Signal::per_state(states.clone().map(|state| 1.0 / (1.0 + REGIMES[state % 2].1)).collect());
    let labels = Labels::new(states.map(|state| format!("{}-{}", state / 2, REGIMES[state % 2].0)))?;
    let mut model = model(dynamics, labels, Labels::indices(capacity + 1), reward)?;
    model.columns.gamma = Some(gamma);
    Ok(model)
}

/// Dividends grow by g(s′), and the pricing kernel is β g^−aversion. The price-dividend ratio then solves
/// v = E[β g^(1 − aversion) (1 + v′)], so that factor is both the reward and the discount.
pub(super) fn pricing(beta: f64, aversion: f64) -> Result<Model> {
    const GROWTH: [f64; 2] = [1.03, 0.96];
    let dynamics = Dynamics::from_outcomes([(0, 0, 0, 0.9), (0, 0, 1, 0.1), (1, 0, 0, 0.5), (1, 0, 1, 0.5)])?;
    let factor = Signal::per_next_state(GROWTH.map(|growth| beta * growth.powf(1.0 - aversion)).into());
    let mut model = model(dynamics, Labels::new(["boom", "slump"])?, Labels::new(["hold"])?, factor.clone())?;
    model.columns.gamma = Some(factor);
    Ok(model)
}
