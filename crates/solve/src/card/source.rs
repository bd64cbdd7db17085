//! The routines and the text of each kernel.

use saltus_engine::Program;

use crate::Stepping;
use crate::hybrid::Regime;
use crate::portable::{dispatch, has_rest, status_source};
use crate::programs::{Link, Problem, Role};

#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    Solve {
        is_taped: bool,
    },
    Forward,
    /// With `is_spread`, samples are differentiated as the dense output that they are.
    Reverse {
        is_spread: bool,
    },
}

impl Task {
    /// The programs, with steps last so that they wait for each other, and the text that follows them.
    pub fn source(self, problem: &Problem, regimes: &[Regime]) -> (Vec<(String, Program)>, String) {
        let (mut programs, text) = match self {
            Task::Solve { is_taped } => solving(problem, regimes, is_taped),
            Task::Forward => replaying(problem, regimes, Role::Forward, Link::Advance),
            Task::Reverse { is_spread: true } => replaying(problem, regimes, Role::Reverse, Link::Spread),
            Task::Reverse { is_spread: false } => replaying(problem, regimes, Role::Reverse, Link::Advance),
        };
        programs.sort_by_key(|(name, _)| name.starts_with('a'));
        let weights = programs[0].1.shared_size();
        (programs, format!("#define WEIGHTS {weights}\n{text}"))
    }
}

fn solving(problem: &Problem, regimes: &[Regime], is_taped: bool) -> (Vec<(String, Program)>, String) {
    let is_probed = is_taped && matches!(problem.settings.stepping, Stepping::Adaptive { .. });
    let own = regimes.iter().enumerate().flat_map(|(number, regime)| problem.programs_in(number, regime, is_probed));
    let text = [
        &status_source(),
        &problem.lane_source(regimes, is_probed),
        &format!("#define IS_TAPED {is_taped}\n"),
        include_str!("course.cu"),
        include_str!("solve.cu"),
    ];
    (problem.common_programs().into_iter().chain(own).collect(), text.concat())
}

fn replaying(
    problem: &Problem,
    regimes: &[Regime],
    role: fn(Link) -> Role,
    step: Link,
) -> (Vec<(String, Program)>, String) {
    let (mut programs, mut cases, events) = (Vec::new(), Vec::new(), problem.system.events.len());
    for (number, regime) in regimes.iter().enumerate() {
        let is_free = |guard: &usize| regime.held.iter().all(|held| held.0 != *guard);
        let crossed = (0..problem.guards).filter(|&guard| guard < events || problem.switches.jumps[guard - events]);
        let links =
            crossed.filter(is_free).map(|guard| (format!("cross{guard}_"), guard.to_string(), Link::Cross(guard)));
        let others = [("advance", "ADVANCE", step), ("settle", "SETTLING", Link::Settle)];
        let others = others.into_iter().take(1 + usize::from(has_rest(problem, regime)));
        for (name, code, link) in links.chain(others.map(|(name, code, link)| (name.to_owned(), code.to_owned(), link)))
        {
            programs.push((format!("{name}{number}"), problem.program(regime, role(link))));
            cases.push((format!("which == {number} && link == {code}"), format!("{name}{number}")));
        }
    }
    let stiff: String =
        (0..regimes.len()).filter(|&k| regimes[k].is_stiff).map(|k| format!(" || (regime) == {k}")).collect();
    let facts = format!(
        "#define IS_FORWARD {}\n#define IS_SPREAD {}\n#define DIRECTION {}\n#define IS_STIFF(regime) (0{stiff})\n",
        u8::from(matches!(role(step), Role::Forward(_))),
        u8::from(step == Link::Spread),
        problem.direction_size(),
    );
    let text = [
        &problem.constants(false),
        &facts,
        &dispatch("apply_link", "int which, int link", cases.into_iter()),
        include_str!("course.cu"),
        include_str!("replay.cu"),
    ];
    (programs, text.concat())
}
