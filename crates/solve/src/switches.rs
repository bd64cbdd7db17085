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

impl<'g> Finder<'g> {
    fn rewrite(&mut self, node: Var<'g>) -> Var<'g> {
        let zero = node.graph().number(0.0);
        match node.op() {
            _ if node.shape() != Shape::SCALAR => node,
            Op::Unary(op @ (Unary::Sign | Unary::Abs)) => {
                let x = node.arg(0);
                let pair = if x.op() == Op::Binary(Binary::Sub) { [x.arg(1), x.arg(0)] } else { [zero, x] };
                self.side(pair, op == Unary::Sign).unwrap_or(node)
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
        // `x < 0`, `x > 0` and `sign(x)` are one switch.
        let known = self.found.iter().position(|(pair, ..)| [[a, b], [b, a]].contains(pair));
        let index = known.unwrap_or_else(|| {
            self.found.push(([a, b], a.graph().input(Shape::SCALAR), false));
            self.found.len() - 1
        });
        let (pair, side, any_jumps) = &mut self.found[index];
        *any_jumps |= jumps;
        jumps.then_some(if *pair == [a, b] { *side } else { -*side })
    }
}
