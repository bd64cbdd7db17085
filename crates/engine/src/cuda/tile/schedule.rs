//! Puts statements into phases, between which the threads wait for each other.

use super::statements::{Statement, Statements, View, Work};

/// Whether a thread that runs both statements in one loop reads just the element that it wrote.
pub fn is_passed_on(writer: &Statement, reader: &Statement, operand: View) -> bool {
    let extent = |statement: &Statement| (statement.target.shape, statement.target.lane > 0);
    writer.is_loop()
        && matches!(reader.work, Work::Copy | Work::Elementwise(_))
        && operand == writer.target
        && extent(writer) == extent(reader)
}

/// Each statement's phase: the earliest that it can have, unless its result is no smaller than what it reads. Then it
/// is the latest, so that less is kept.
pub fn phases(Statements { all, buffers, .. }: &Statements) -> Vec<usize> {
    let (mut writers, mut phases) = (vec![Vec::<usize>::new(); buffers.len()], vec![0; all.len()]);
    // For each statement, those that must follow it, and by how many phases.
    let mut followers = vec![Vec::new(); all.len()];
    for (index, statement) in all.iter().enumerate() {
        let is_sum = matches!(statement.work, Work::AddProducts { .. } | Work::AddValues { .. });
        for &view in statement.operands.iter().chain(is_sum.then_some(&statement.target)) {
            let earlier = view.buffer().map_or(&[][..], |buffer| &writers[buffer]);
            for &writer in earlier {
                let gap = usize::from(earlier.len() > 1 || !is_passed_on(&all[writer], statement, view));
                phases[index] = phases[index].max(phases[writer] + gap);
                followers[writer].extend((view != statement.target).then_some((index, gap)));
            }
        }
        writers[statement.target.buffer().expect("only buffers are written")].push(index);
    }
    // An axis that repeats takes no room.
    let size = |view: &View| {
        let lengths = [view.shape.rows, view.shape.cols].into_iter().zip(view.at.steps);
        lengths.map(|(length, step)| if step > 0 { length } else { 1 }).product::<usize>() * usize::from(view.lane > 0)
    };
    for (index, statement) in all.iter().enumerate().rev() {
        let latest = followers[index].iter().map(|&(follower, gap)| phases[follower] - gap).min();
        if let Some(latest) = latest.filter(|_| size(&statement.target) >= statement.operands.iter().map(size).sum()) {
            phases[index] = latest;
        }
    }
    phases
}
