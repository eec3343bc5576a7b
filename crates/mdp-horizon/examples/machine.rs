//! Plans thirty days of running and repairing a machine, and measures the risk.

use mdp_horizon::{Distribution, Dynamics, Horizon, Task};

fn main() -> mdp_horizon::Result<()> {
    const RUN: usize = 0;
    const REPAIR: usize = 1;
    let machine =
        Dynamics::from_outcomes([(0, RUN, 0, 0.9), (0, RUN, 1, 0.1), (1, RUN, 1, 1.0), (1, REPAIR, 0, 1.0)])?;
    let profit = Task::new(&machine)
        .reward(|t| if t.action == REPAIR { -20.0 } else { [10.0, 4.0][t.state] })
        .build()?;
    let (month, new) = (Horizon::new(&profit, 30), Distribution::point(2, 0)?);
    let plan = month.plan()?;
    let last_repair = (0..30).rfind(|&day| plan.action(day, 1) == Some(REPAIR));
    let returns = month.distribution(plan.schedule(), &new, None)?;
    println!("expect {:.2}, and {} in a bad month", plan.value(0), returns.quantile(0.05));
    println!("the last day worth repairing is {last_repair:?}");
    Ok(())
}
