//! Memory follows the line. `benches/run memory` does the same up to the frame limit.

use crate::support::large::SHAPES;

#[test]
fn a_line_of_very_many_small_values_costs_at_most_ten_times_its_size() {
    let costs = SHAPES.map(|shape| (shape.name, shape.cost(2 << 20, 20)));
    assert!(costs.iter().all(|(_, cost)| *cost <= 10.0), "{costs:#?}");
}
