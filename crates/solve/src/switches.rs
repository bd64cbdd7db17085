//! Finds the jumps and kinks inside a flow, so that they can be located as events are.

use saltus_graph::{Binary, Function, Graph, Op, Shape, Unary, Var};

/// A flow whose branches follow the sides that it is told, so that it stays smooth throughout a step.
pub struct Switches {
    /// From the time, the state, the weights and each switch's side, to the flow and then each switch's guard.
    /// A side is −1, 1, or 0 for a guard that stays at zero.
    pub function: Function,
    /// Whether the flow jumps at each switch. Elsewhere it only has a kink, and ignores the side.
    pub jumps: Vec<bool>,
}

struct Finder<'g> {
    moving: [Var<'g>; 2],
    /// The guard is the second of the pair less the first.
    found: Vec<([Var<'g>; 2], Var<'g>, bool)>,
}

impl Switches {
    pub fn of(flow: &Function) -> Self {
        let graph = Graph::new();
        let inputs = graph.inputs(&flow.input_shapes());
        let mut finder = Finder { moving: [inputs[0], inputs[1]], found: Vec::new() };
        let values = flow.replay(&inputs, |node, args| finder.rewrite(graph.apply(&node.op, args, node.shape)));
        let sides = finder.found.iter().map(|&(_, side, _)| side);
        // A comparison with NaN is false, and may sit in a branch that is not taken.
        let guards = finder.found.iter().map(|&([a, b], ..)| is_finite(b - a).select(b - a, graph.number(-1.0)));
        let outputs: Vec<Var<'_>> = [values[flow.outputs()[0]]].into_iter().chain(guards).collect();
        let function = Function::new(&inputs.iter().copied().chain(sides).collect::<Vec<_>>(), &outputs);
        Switches { function, jumps: finder.found.iter().map(|&(.., jumps)| jumps).collect() }
    }
}

pub fn is_finite(x: Var<'_>) -> Var<'_> {
    x.abs().less(x.graph().number(f64::INFINITY))
}

fn has_domain(value: Var<'_>) -> bool {
    Var::ancestors(&[value]).iter().any(|node| match node.op() {
        Op::Unary(Unary::Sqrt | Unary::Log) => true,
        Op::Binary(Binary::Pow) => node.arg(1).as_number().is_none_or(|power| power.fract() != 0.0),
        _ => false,
    })
}

/// A value as a sum of constant multiples of other nodes.
fn linear_terms(value: Var<'_>) -> Vec<(Var<'_>, f64)> {
    // Shared parts could make the sum grow without bound.
    const MOST_PARTS: usize = 200;
    let (mut terms, mut pending) = (Vec::<(Var<'_>, f64)>::new(), vec![(value, 1.0)]);
    for visited in 0.. {
        let Some((node, factor)) = pending.pop() else { break };
        let args = if visited < MOST_PARTS { node.args() } else { Vec::new() };
        match (node.op(), &args[..], args.iter().map(|arg| arg.as_number()).collect::<Vec<_>>().as_slice()) {
            (Op::Unary(Unary::Neg), &[x], _) => pending.push((x, -factor)),
            (Op::Binary(Binary::Add), &[a, b], _) => pending.extend([(a, factor), (b, factor)]),
            (Op::Binary(Binary::Sub), &[a, b], _) => pending.extend([(a, factor), (b, -factor)]),
            (Op::Binary(Binary::Mul), &[x, _], &[_, Some(k)]) | (Op::Binary(Binary::Mul), &[_, x], &[Some(k), _]) => {
                pending.push((x, factor * k))
            }
            (Op::Binary(Binary::Div), &[x, _], &[_, Some(k)]) => pending.push((x, factor / k)),
            _ => {
                let (atom, factor) =
                    node.as_number().map_or((node, factor), |k| (node.graph().number(1.0), factor * k));
                match terms.iter_mut().find(|(known, _)| *known == atom) {
                    Some((_, sum)) => *sum += factor,
                    None => terms.push((atom, factor)),
                }
            }
        }
    }
    terms.retain(|&(_, factor)| factor != 0.0);
    terms
}

/// What the first sum is of the second, if it is a constant multiple.
fn ratio<'g>(first: &[(Var<'g>, f64)], second: &[(Var<'g>, f64)]) -> Option<f64> {
    let of = |&(atom, factor): &(Var<'g>, f64)| {
        second.iter().find(|(other, _)| *other == atom).map(|(_, other)| factor / other)
    };
    let ratio = of(first.first()?)?;
    let is_multiple =
        first.iter().all(|term| of(term).is_some_and(|own| (own / ratio - 1.0).abs() <= 4.0 * f64::EPSILON));
    (first.len() == second.len() && is_multiple).then_some(ratio)
}

impl<'g> Finder<'g> {
    fn rewrite(&mut self, node: Var<'g>) -> Var<'g> {
        let zero = node.graph().number(0.0);
        match node.op() {
            _ if node.shape() != Shape::SCALAR => node,
            Op::Unary(op @ (Unary::Sign | Unary::Abs)) => {
                self.side([zero, node.arg(0)], op == Unary::Sign).unwrap_or(node)
            }
            Op::Select if node.arg(0).op() == Op::Binary(Binary::Less) => {
                let ([a, b], [then, otherwise]) = ([0, 1].map(|k| node.arg(0).arg(k)), [1, 2].map(|k| node.arg(k)));
                let is_min_or_max = [[a, b], [b, a]].contains(&[then, otherwise]);
                let Some(side) = self.side([a, b], !is_min_or_max) else { return node };
                // A step carries a branch a little past its switch, where it may not be defined.
                let extended =
                    |own: Var<'g>, other| if has_domain(own) { is_finite(own).select(own, other) } else { own };
                zero.less(side).select(extended(then, otherwise), extended(otherwise, then))
            }
            _ => node,
        }
    }

    /// Notes the switch between a pair, and gives the sign of its second less its first if the flow is to follow it.
    fn side(&mut self, [a, b]: [Var<'g>; 2], jumps: bool) -> Option<Var<'g>> {
        let is_side = |node: &Var<'g>| self.found.iter().any(|(_, side, _)| side == node);
        if !Var::ancestors(&[a, b]).iter().any(|node| self.moving.contains(node) || is_side(node)) {
            return None;
        }
        // `x < 0`, `sign(-x)` and `2 * x > 0` are one switch, and must slide as one.
        let terms = linear_terms(b - a);
        let known = self
            .found
            .iter()
            .enumerate()
            .find_map(|(index, ([a, b], ..))| Some((index, ratio(&terms, &linear_terms(*b - *a))?)));
        let (index, ratio) = known.unwrap_or_else(|| {
            self.found.push(([a, b], a.graph().input(Shape::SCALAR), false));
            (self.found.len() - 1, 1.0)
        });
        let (_, side, any_jumps) = &mut self.found[index];
        *any_jumps |= jumps;
        jumps.then_some(*side * ratio.signum())
    }
}
