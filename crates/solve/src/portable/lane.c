/* One trajectory's bookkeeping: its clock, its guards' sides, and which of the routines above comes next. */
enum { UNKNOWN, CROSSED, STRUCK, NO_NEWS };
enum { CARRIED = (IS_PROBED ? 4 : 2) * STATES, INTERRUPTED = RUNNING + 1 };
enum { VALUE, RATE, BEND, ROUNDING, HOLD, RELEASE_SIDE, INSPECTED };

typedef struct {
    double side, band, peak, held_peak, seat, struck_side, value, speed, doubt, root;
    int held, news, is_grazed, is_touched, is_pending; /* `held` is zero, or two more than the side that it rests on */
    long long times_fired;
} Guard;

typedef struct {
    const real *weights;
    const double *times, *knots;
    long long count, knot_count, max_steps;
    double step; /* the fixed one, or the first; zero leaves the first open */
    void *user;
    double state[STATES], carried[CARRIED], levels[LEVELS + 1];
    Guard guards[GUARDS + 1];
    double elapsed, size, wanted, stop, origin, whole_steps;
    long long attempts, sampled, knots_passed, grazes;
    int status, regime, is_pinned, was_rejected, standstill, is_shaken, is_stopped, is_stiff, misfit, is_homing, approaches;
} Lane;

/* What the user of a lane supplies. */
HELPER void put_sample(Lane *lane, const double *state);
HELPER void put_event(Lane *lane, int event, int mark, double time);
HELPER void take_knot(Lane *lane);
HELPER void put_link(Lane *lane, int link, double first, double second, int output, int advances);
HELPER int is_wanted(const Lane *lane);

HELPER double span(const Lane *lane) { return lane->times[lane->count - 1] - lane->times[0]; }
HELPER int is_done(const Lane *lane) { return lane->elapsed >= span(lane); }
HELPER double now(const Lane *lane) { return is_done(lane) ? lane->times[lane->count - 1] : lane->times[0] + lane->elapsed; }
HELPER double smallest(const Lane *lane) { return 4 * EPSILON * lane->elapsed + 1e-30 * span(lane); }
HELPER int cannot_shrink(const Lane *lane) { return IS_FIXED || lane->size <= smallest(lane); }
HELPER double side_of(double x) { return (x > 0) - (x < 0); }
HELPER int fires_from(int guard, double side) { return guard < EVENTS && facts(guard).direction != (side > 0 ? 1 : -1); }

HELPER double slack(const Lane *lane) {
    double rounding = 4 * EPSILON * (fabs(lane->times[0]) + lane->elapsed + lane->wanted);
    return IS_FIXED ? fmin(rounding + 1e-9 * lane->wanted, 0.01 * lane->wanted) : 0;
}

HELPER int all_finite(const double *values) {
    for (int k = 0; k < STATES; k++) if (!(fabs(values[k]) < INFINITE)) return 0;
    return 1;
}

HELPER void copy(double *to, const double *from, int count) { for (int k = 0; k < count; k++) to[k] = from[k]; }

/* Writes the inputs that every routine begins with, and gives the place after them. */
HELPER double *write_point(const Lane *lane, const double *state, double *in) {
    in[0] = now(lane);
    copy(in + 1, state, STATES);
    for (int g = 0; g < GUARDS; g++) in[1 + STATES + g] = lane->guards[g].side;
    return in + 1 + STATES + GUARDS;
}

HELPER int take_inputs(Lane *lane) {
    long long before = lane->knots_passed;
    for (; lane->knots_passed < lane->knot_count; lane->knots_passed++) {
        if (lane->elapsed < lane->knots[lane->knots_passed] - lane->times[0]) break;
        take_knot(lane);
    }
    return lane->knots_passed > before;
}

HELPER void unsettle_switches(Lane *lane) {
    for (Guard *guard = lane->guards + EVENTS; guard < lane->guards + GUARDS; guard++)
        if (guard->news == NO_NEWS && !guard->is_pending) guard->news = UNKNOWN;
}

HELPER void jump(Lane *lane, const double *state, const double *changes) {
    copy(lane->state, state, STATES);
    for (int k = 0; k < LEVELS; k++) lane->levels[k] += changes[k];
}

HELPER int stands_still_too_long(Lane *lane) {
    if (++lane->standstill > MOST_STANDSTILL + 4 * GUARDS) lane->status = SALTUS_EVENT_CASCADE;
    return lane->status != RUNNING;
}

HELPER void change_regime(Lane *lane) {
    int held[GUARDS + 1];
    for (int g = 0; g < GUARDS; g++) held[g] = lane->guards[g].held;
    if ((lane->regime = regime_of(held, lane->is_stiff)) < 0) lane->status = SALTUS_UNFORESEEN_REST;
}

/* Holds a guard, or with a `held` of zero lets it go. */
HELPER void set_hold(Lane *lane, int index, int held, double side, double band) {
    Guard *guard = lane->guards + index;
    guard->held = held, guard->held_peak = 0, guard->side = side, guard->band = band, guard->news = NO_NEWS;
    change_regime(lane);
}

HELPER void settle(Lane *lane, int index) {
    double in[1 + STATES + GUARDS], out[STATES + 1 + LEVELS];
    if (lane->status != RUNNING) return;
    write_point(lane, lane->state, in);
    settle_in(lane->regime, in, lane->weights, out);
    if (out[STATES] != 0 && all_finite(out)) {
        put_link(lane, SETTLING, 0, 0, NO_OUTPUT, 1);
        jump(lane, out, out + STATES + 1), lane->is_shaken = 0;
    } else set_hold(lane, index, 0, 2 - lane->guards[index].held, 0);
}

/* A guard that is clear of zero is on the side of its sign. This and the next two say whether the flow changed. */
HELPER int take_side(Lane *lane, int index, const double *seen) {
    Guard *guard = lane->guards + index;
    double value = seen[VALUE], depth = fabs(value) + 0.5 * seen[RATE] * seen[RATE] / fabs(seen[BEND]);
    if (lane->attempts == 0 && value * seen[BEND] > 0 && facts(index).has_update && !fires_from(index, value) &&
        depth < 64 * ROUNDOFF * fabs(seen[BEND]) * span(lane) * span(lane))
        guard->band = 2 * fabs(value);
    if (guard->held || fabs(value) <= guard->band + seen[ROUNDING]) return 0;
    int is_moved = lane->attempts == 0 || fabs(value - guard->value) > guard->doubt + seen[ROUNDING];
    if (!(is_moved && (guard->news == UNKNOWN || lane->standstill > 0 || lane->knot_count > 0)) && value * guard->side < 0) {
        guard->band = 2 * fabs(value);
        return 0;
    }
    int turned = guard->side != side_of(value);
    guard->value = value, guard->side = side_of(value), guard->band = 0, guard->news = NO_NEWS;
    return turned && facts(index).is_jump;
}

HELPER int check_hold(Lane *lane, int index, const double *seen) {
    Guard *guard = lane->guards + index;
    if (!guard->held) return 0;
    double reach = TOLERANCE * guard->peak + seen[ROUNDING], height = TOUCH * guard->peak + seen[ROUNDING];
    int is_shaken = index < EVENTS && lane->is_shaken && seen[RATE] != 0;
    int is_thrown = is_shaken && seen[RATE] * seen[RATE] > 2 * height * fabs(seen[HOLD]);
    int is_moved = lane->standstill > 0 && fabs(seen[VALUE] - guard->seat) > HOLD_REACH * reach;
    if (guard->news == CROSSED || !(seen[HOLD] >= -TOLERANCE * guard->held_peak) || is_moved || is_thrown) {
        double side = is_moved && index >= EVENTS ? side_of(seen[VALUE]) : seen[RELEASE_SIDE] > 0 ? 1 : -1;
        set_hold(lane, index, 0, side, is_moved ? seen[ROUNDING] : 2 * fabs(seen[VALUE]) + reach);
        guard->value = seen[VALUE];
        return 1;
    }
    guard->news = NO_NEWS;
    if (is_shaken) settle(lane, index);
    return is_shaken;
}

HELPER int leave_zero(Lane *lane, int index, const double *seen) {
    Guard *guard = lane->guards + index;
    int news = guard->news, is_jump = facts(index).is_jump;
    double rate = seen[RATE], bend = seen[BEND], before = guard->side;
    guard->news = NO_NEWS;
    if (!guard->held) guard->seat = seen[VALUE];
    if (news == CROSSED && is_jump && rate * guard->side < 0) return set_hold(lane, index, 2, 1, 0), 1;
    if (news == NO_NEWS || news == CROSSED) return 0;
    if (news == UNKNOWN && is_jump) {
        guard->side = side_of(rate), guard->news = rate == 0 ? NO_NEWS : CROSSED;
        return guard->side != before || guard->side != 0;
    }
    double came_from = news == STRUCK ? guard->struck_side : -side_of(bend), kept = news == STRUCK ? fabs(rate) / guard->speed : 0;
    guard->side = news == STRUCK && kept < TOLERANCE ? came_from : side_of(rate == 0 ? bend : rate);
    if (bend * came_from >= 0 || !facts(index).has_update || !fires_from(index, came_from)) return 0;
    double lowest = (fabs(kept - 1) < 1e-6 ? 0 : TOUCH * guard->peak) + (news == UNKNOWN ? guard->band : 0);
    if (0.5 * rate * rate / fabs(bend) <= lowest + 1e3 * seen[ROUNDING]) {
        set_hold(lane, index, 2 + (int)came_from, 1, 0);
        return settle(lane, index), 1;
    }
    if (!IS_FIXED && guard->side == came_from && rate != 0) lane->wanted = fmin(lane->wanted, 3 * fabs(rate / bend));
    return 0;
}

/* Makes the sides and the regime agree with the state. */
ROUTINE void inspect(Lane *lane) {
    double in[1 + STATES + GUARDS], out[STATES + INSPECTED * GUARDS];
    for (int changed = 1; changed && lane->status == RUNNING;) {
        write_point(lane, lane->state, in);
        inspect_in(lane->regime, in, lane->weights, out);
        copy(lane->carried, out, STATES);
        changed = 0;
        for (int g = 0; g < GUARDS; g++) changed |= take_side(lane, g, out + STATES + INSPECTED * g);
        for (int g = 0; g < GUARDS && !changed; g++) changed = check_hold(lane, g, out + STATES + INSPECTED * g);
        for (int g = 0; g < GUARDS && !changed; g++) changed = leave_zero(lane, g, out + STATES + INSPECTED * g);
        if (changed) stands_still_too_long(lane);
    }
}

/* Goes through the crossed guards in their order. */
ROUTINE void fire_pending(Lane *lane) {
    double in[1 + STATES + GUARDS], out[STATES + LEVELS];
    for (int index = 0; index < GUARDS; index++) {
        Guard *guard = lane->guards + index;
        if (!guard->is_pending) continue;
        guard->is_pending = 0;
        if (stands_still_too_long(lane)) return;
        Facts event = facts(index);
        int is_crossed = guard->news != UNKNOWN && !guard->held, fires = is_crossed && fires_from(index, guard->side), mark = 0;
        int stops = fires && ++guard->times_fired == event.stop_after;
        if (fires) put_link(lane, index, guard->is_grazed ? INFINITE - INFINITE : 1, 0, EVENT_TIME, stops || event.has_update);
        else if (is_crossed && event.is_jump) put_link(lane, index, 1, 0, NO_OUTPUT, 1);
        guard->struck_side = guard->side, guard->side = -guard->side, guard->news = CROSSED;
        if (!fires) continue;
        lane->grazes += guard->is_grazed;
        lane->is_stopped |= stops;
        if (event.has_update) {
            write_point(lane, lane->state, in);
            update_by(index, in, lane->weights, out);
            if (all_finite(out)) jump(lane, out, out + STATES); else lane->status = SALTUS_UNDEFINED;
            lane->is_shaken = 1, guard->news = STRUCK, mark = event.mark < 0 ? 0 : (int)lane->state[event.mark];
            if (event.countdown >= 0) {
                guard->side = 1, guard->band = 0, guard->news = NO_NEWS, guard->value = lane->state[event.countdown];
                if (guard->value <= 0) lane->status = SALTUS_EVENT_CASCADE;
            }
            unsettle_switches(lane);
        }
        put_event(lane, index, mark, now(lane));
        if (lane->status != RUNNING) return;
    }
    if (lane->is_stopped) lane->status = SALTUS_STOPPED;
    else if (take_inputs(lane)) unsettle_switches(lane);
    inspect(lane);
}

/* Brings a guard to where the step ends, and marks it if it is crossed there. */
HELPER void follow(Lane *lane, int index, const double *coefficients, double reached) {
    Guard *guard = lane->guards + index;
    Polynomial p = polynomial_of(coefficients, 1, 0);
    double slope, other, value = value_at(p, reached, &slope), *peak = guard->held ? &guard->held_peak : &guard->peak;
    guard->value = value, guard->speed = fabs(slope) / lane->size;
    *peak = fmax(fmax(*peak, fabs(value)), fmax(fabs(value_at(p, 0.5 * reached, &other)), fabs(p.c[0])));
    double depth = TOUCH * *peak, root = guard->root, window = 64 * ROUNDOFF * (1 + fabs(now(lane) / lane->size));
    int may_graze = !guard->held && guard->side != 0 && fires_from(index, guard->side) && facts(index).countdown < 0;
    if (root <= reached + window + fmin(guard->doubt / fabs(slope), sqrt(TOLERANCE))) {
        value_at(p, root + 1e-4, &other);
        double bend = (other - slope) * 1e4, turn = -slope / bend;
        value_at(p, root + 2 * turn, &other);
        int turns_back = 0 <= turn && turn < 1 && slope * slope < 2 * depth * fabs(bend) && other * slope <= 0;
        int creeps = guard->speed * span(lane) < fmin(depth, TOUCH * coefficients[TERMS + 1] / ROUNDOFF);
        guard->band = guard->doubt + fabs(value), guard->is_grazed = may_graze && (turns_back || (creeps && root > 0));
        if (guard->side == 0) {
            double falls = first_fall(p, guard->doubt / 4), rises = first_fall(polynomial_of(coefficients, -1, 0), guard->doubt / 4);
            guard->side = falls <= rises ? 1 : -1, guard->news = UNKNOWN;
        }
        guard->is_touched = 0, guard->is_pending = 1;
        return;
    }
    if (fabs(value) > 2 * guard->band) guard->band = 0;
    p = polynomial_of(coefficients, guard->side, depth);
    guard->is_touched |= may_graze && p.c[0] > 0 && first_fall(p, 0) <= reached;
    if (guard->is_touched && guard->side * value > 2 * depth) guard->is_touched = 0, lane->grazes++;
}

HELPER int is_implicit(const Lane *lane) { return IS_IMPLICIT || (MAY_STIFFEN && lane->is_stiff); }

/* Whether the guards are known well enough over the step. It may lower `growth`, and finds where the step is `cut`.
   An implicit method closes in on a root by whole steps, and `is_homing` says that the next try is one. */
HELPER int watch(Lane *lane, const double *polynomials, double *growth, double *cut) {
    double worst = 0, wander = 0;
    for (int g = 0; g < GUARDS; g++) wander = lane->guards[g].held ? 1 : wander;
    for (int g = 0; g < GUARDS; g++) {
        Guard *guard = lane->guards + g;
        const double *values = polynomials + g * (TERMS + 2), error = values[TERMS];
        if (!(fabs(error) < INFINITE)) return *growth = 0.25, 0;
        Polynomial p = polynomial_of(values, guard->side < 0 ? -1 : 1, 0);
        double low = hull(&p, 1), range = -hull(&p, -1) - low, peak = guard->held ? guard->held_peak : guard->peak;
        double rounding = values[TERMS + 1] + 8 * ROUNDOFF * (wander * peak + range), band = guard->band + rounding;
        worst = fmax(worst, error / (fmax(SAFE_ERROR * low, TOLERANCE * range) + 8 * rounding + guard->band * TOLERANCE));
        guard->root = fmin(first_fall(p, band), guard->side == 0 ? first_fall(polynomial_of(values, -1, 0), band) : INFINITE);
        guard->doubt = 4 * (error + rounding), *cut = fmin(*cut, guard->root);
    }
    if (GUARDS > 0 && worst * pow(fmax(*growth, 1.0) / 0.8, TERMS - 2.0) > 1) {
        double ideal = fmax(0.8 * pow(worst, -1.0 / (TERMS - 2)), 0.1);
        if (worst > 1 && !cannot_shrink(lane)) return *growth = ideal, 0;
        *growth = fmin(*growth, fmax(ideal, 0.5));
    }
    lane->is_homing = is_implicit(lane) && !cannot_shrink(lane) && *cut > 0 && *cut <= 1 && lane->approaches < APPROACHES;
    if (lane->is_homing) return *growth = *cut * (1 - NEARNESS), 0;
    for (int g = 0; g < GUARDS; g++) follow(lane, g, polynomials + g * (TERMS + 2), fmin(*cut, 1.0));
    return 1;
}

/* The change of the state over a fraction of the step. */
HELPER void interpolate(const double *dense, double fraction, double *change) {
    int piece = (int)fmin(fraction * PIECES, PIECES - 1.0);
    double theta = fraction * PIECES - piece;
    for (int k = 0; k < STATES; k++) {
        change[k] = 0;
        for (int row = ROWS - 1; row >= 0; row--)
            change[k] = (change[k] + dense[(piece * ROWS + row) * STATES + k]) * (row % 2 ? 1 - theta : theta);
        for (int earlier = 0; earlier < piece; earlier++) change[k] += dense[earlier * ROWS * STATES + k];
    }
}

HELPER double largest(const double *a, const double *b) {
    double most = 0;
    for (int k = 0; k < STATES; k++) {
        double size = fabs(a[k] - (b ? b[k] : 0));
        most = size > most || size != size ? size : most;
    }
    return most;
}

/* The state after a change, on the invariants' level set if there is one. A fixed step first solves FINDE's Eq. 11. */
ROUTINE void project(Lane *lane, const double *change, double *next) {
    double in[1 + 3 * STATES + GUARDS + LEVELS], out[STATES + 1], last = INFINITE;
    double *increment = write_point(lane, lane->state, in), *guess = increment + STATES;
    for (int k = 0; k < STATES; k++) next[k] = lane->state[k] + (increment[k] = change[k]);
    copy(guess + STATES, lane->levels, LEVELS);
    for (int is_polishing = !IS_FIXED, round = 1; LEVELS > 0; round++) {
        copy(guess, next, STATES);
        for (int k = 0; k < STATES && is_polishing; k++) in[1 + k] = next[k], increment[k] = 0;
        project_once(in, lane->weights, out);
        double moved = largest(out, guess), size = largest(guess, 0), step = largest(increment, 0);
        int is_hopeless = !(moved < INFINITE) || round == MOST_ITERATIONS;
        copy(next, out, STATES);
        if (is_polishing) {
            int succeeded = moved <= 100 * ROUNDOFF * size || (moved >= last && moved <= 10 * sqrt(ROUNDOFF) * size);
            if (succeeded ? out[STATES] == 0 : is_hopeless) lane->status = SALTUS_PROJECTION_FAILED;
            if (succeeded || is_hopeless) return;
            last = moved;
        } else if (moved <= sqrt(ROUNDOFF) * step + 4 * ROUNDOFF * size || is_hopeless) {
            for (int k = 0; k < STATES && is_hopeless && !(moved <= 0.01 * step); k++) next[k] = lane->state[k] + change[k];
            is_polishing = 1, round = 0;
        }
    }
}

/* Where no step can be taken: crosses the guards that are all but reached, or else says why the trajectory ends. */
HELPER void meet_edge(Lane *lane, const double *start) {
    int crosses = 0, explodes = 0;
    for (int g = 0; g < EVENTS; g++) {
        Guard *guard = lane->guards + g;
        if (!guard->held && guard->is_touched && fires_from(g, guard->side))
            guard->band = TOUCH * guard->peak, guard->is_grazed = guard->is_touched = 0, crosses = guard->is_pending = 1;
    }
    for (int k = 0; k < STATES; k++) {
        double size = fmax(fabs(lane->state[k]), fabs(start[k])), rate = fabs(lane->carried[k]);
        explodes |= (size > 0 && rate * span(lane) > 1e6 * size) || rate > (IS_SINGLE ? 1e19 : 1e150);
    }
    if (crosses) fire_pending(lane); else lane->status = explodes ? SALTUS_BLOW_UP : SALTUS_UNDEFINED;
}

HELPER void advance(Lane *lane, double fraction, double growth) {
    int is_whole = fraction == 1;
    lane->elapsed = lane->is_pinned && is_whole ? lane->stop : lane->elapsed + fraction * lane->size;
    if (IS_FIXED && is_whole && !lane->is_pinned) lane->elapsed = lane->origin + ++lane->whole_steps * lane->wanted;
    else if (IS_FIXED) lane->origin = lane->elapsed, lane->whole_steps = 0;
    else {
        growth = lane->was_rejected || !is_whole ? fmin(growth, 1.0) : growth;
        lane->wanted = fmax(lane->is_pinned && growth >= 1 ? lane->wanted : 0, lane->size * growth);
        lane->was_rejected = 0;
    }
}

/* Changes between the explicit method and the implicit one, given the step times the largest eigenvalue. */
HELPER void weigh_stiffness(Lane *lane, double stiffness) {
    int has_far_to_go = (span(lane) - lane->elapsed) / lane->size > FEWEST_STIFF_STEPS;
    int is_misfit = lane->is_stiff ? stiffness < STIFFNESS_LIMIT : stiffness > STIFFNESS_LIMIT && has_far_to_go;
    lane->misfit += is_misfit ? 1 : -(lane->misfit > 0);
    if (lane->misfit == MISFITS) lane->misfit = 0, lane->is_stiff ^= 1, change_regime(lane);
}

ROUTINE void try_step(Lane *lane, const double *start) {
    double in[3 + STATES + GUARDS + CARRIED], out[3 + STATES + CARRIED + GUARDS * (TERMS + 2) + PIECES * ROWS * STATES];
    double *own = write_point(lane, lane->state, in), change[STATES], next[STATES], cut = INFINITE;
    double *polynomials = out + 3 + STATES + CARRIED, *dense = polynomials + GUARDS * (TERMS + 2);
    double wanted = fmax(lane->wanted, smallest(lane));
    lane->stop = fmin(span(lane), lane->knots_passed < lane->knot_count ? lane->knots[lane->knots_passed] - lane->times[0] : INFINITE);
    lane->is_pinned = lane->stop - lane->elapsed <= wanted + slack(lane);
    own[0] = lane->size = lane->is_pinned ? lane->stop - lane->elapsed : wanted;
    own[1] = lane->size <= 16 * EPSILON * span(lane);
    copy(own + 2, lane->carried, CARRIED);
    for (int k = STIFF_ROWS * STATES; k < ROWS * STATES && MAY_STIFFEN && lane->is_stiff; k++) dense[k] = 0;
    attempt_in(lane->regime, in, lane->weights, out);
    lane->attempts++;
    int was_homing = lane->is_homing, is_end_sampled = 0;
    if (out[0] == 0 || !watch(lane, polynomials, out + 1, &cut)) {
        if (cannot_shrink(lane)) meet_edge(lane, start); else lane->wanted = lane->size * out[1], lane->was_rejected = 1;
        return;
    }
    double reached = fmin(cut, 1.0);
    for (; lane->sampled < lane->count; lane->sampled++) {
        double offset = lane->times[lane->sampled] - lane->times[0] - lane->elapsed;
        double fraction = offset < lane->size - slack(lane) ? fmax(offset / lane->size, 0.0) : 1;
        if (offset > lane->size + slack(lane) || fraction > reached) break;
        put_link(lane, ADVANCE, fraction * lane->size, 1, SAMPLE, 0);
        interpolate(dense, fraction, change);
        project(lane, change, next);
        if (lane->status != RUNNING) return;
        put_sample(lane, next);
        is_end_sampled = fraction == 1;
    }
    put_link(lane, ADVANCE, reached * lane->size, reached == 1 && lane->is_pinned, NO_OUTPUT, 1);
    interpolate(dense, reached, change);
    /* A state on a guard is not projected, which would move it off. */
    if (cut <= 1) for (int k = 0; k < STATES; k++) next[k] = lane->state[k] + change[k];
    else if (LEVELS == 0) copy(next, out + 3, STATES);
    else if (!is_end_sampled) project(lane, change, next);
    copy(lane->state, next, STATES);
    copy(lane->carried, out + 3 + STATES, CARRIED);
    if (reached * lane->size > 16 * smallest(lane)) lane->standstill = 0;
    if (MAY_STIFFEN && lane->status == RUNNING) weigh_stiffness(lane, sqrt(out[2]));
    advance(lane, reached, out[1]);
    lane->approaches = was_homing && cut > 1 ? lane->approaches + 1 : 0;
    if (lane->approaches > 0) lane->wanted = fmin(lane->wanted, 2 * NEARNESS * lane->size);
    int is_crossed = 0;
    for (int g = 0; g < GUARDS; g++) is_crossed |= lane->guards[g].is_pending;
    if (lane->status != RUNNING) return;
    if (is_crossed) fire_pending(lane);
    else if (is_done(lane)) return;
    else if (take_inputs(lane)) unsettle_switches(lane), inspect(lane);
    else if (LEVELS > 0) inspect(lane);
}

/* The lane must be all zeros, but for the fields before its state. */
HELPER void solve_lane(Lane *lane, const double *start) {
    double in[1 + STATES + GUARDS], most = largest(start, 0);
    lane->status = RUNNING, lane->wanted = lane->step > 0 ? lane->step : FIRST_SHARE * span(lane);
    copy(lane->state, start, STATES);
    for (int k = 0; k < STATES; k++)
        lane->carried[STATES + k] = ATOL >= 0 ? ATOL : start[k] == 0 ? 0.01 * EPSILON * most : TOLERANCE * PEAK_SHARE * fabs(start[k]);
    /* The probe only has to be in no special direction. */
    for (int k = 0; k < CARRIED / 2 - STATES; k++) {
        double size = most == 0 ? 1 : start[k] == 0 ? PEAK_SHARE * most : start[k];
        lane->carried[CARRIED / 2 + k] = size * (1.5 + sin(k + 1.0));
        lane->carried[CARRIED - STATES + k] = TOLERANCE * PEAK_SHARE * fabs(size);
    }
    take_inputs(lane);
    for (; lane->sampled < lane->count && lane->times[lane->sampled] <= lane->times[0]; lane->sampled++) put_sample(lane, lane->state);
    write_point(lane, lane->state, in);
    levels_of(in, lane->weights, lane->levels);
    if (!is_done(lane)) inspect(lane);
    while (lane->status == RUNNING) {
        if (is_done(lane)) lane->status = SALTUS_OK;
        else if (lane->attempts >= lane->max_steps) lane->status = SALTUS_STEP_LIMIT;
        else if (!is_wanted(lane)) lane->status = INTERRUPTED;
        else try_step(lane, start);
    }
    if (lane->grazes > 0 && (lane->status == SALTUS_OK || lane->status == SALTUS_STOPPED)) lane->status = SALTUS_GRAZE;
}
