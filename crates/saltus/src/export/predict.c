typedef struct {
    const double *inputs;
    double *states;
    saltus_event *events;
    long long room, fired;
} Buffers;

HELPER void put_sample(Lane *lane, const double *state) {
    double *row = ((Buffers *)lane->user)->states + lane->sampled * SALTUS_STATES;
    for (int k = 0; k < SALTUS_STATES; k++) {
        row[k] = state[k] * SCALES[k] + MEANS[k];
        if (TURNS[k] > 0 && lane->sampled > 0) row[k] -= TURNS[k] * floor((row[k] - TURNS_BEGIN[k]) / TURNS[k]);
    }
}

HELPER void put_event(Lane *lane, int event, int mark, double time) {
    Buffers *own = (Buffers *)lane->user;
    const char *name = event_name(event, mark);
    if (name && own->fired < own->room) own->events[own->fired].time = time, own->events[own->fired].name = name;
    own->fired += name != 0;
}

/* The last states are the value and the rate of each input. */
HELPER void take_knot(Lane *lane) {
    long long knot = lane->knots_passed;
    for (int input = 0, k = STATES - 2 * SALTUS_INPUTS; input < SALTUS_INPUTS; input++, k += 2) {
        const double *value = ((Buffers *)lane->user)->inputs + knot * SALTUS_INPUTS + input;
        int is_linear = IS_LINEAR[input] != 0 && knot + 1 < lane->count;
        double rate = is_linear ? (value[SALTUS_INPUTS] - *value) / (lane->times[knot + 1] - lane->times[knot]) : 0;
        lane->state[k] = (*value - MEANS[k]) / SCALES[k], lane->state[k + 1] = (rate - MEANS[k + 1]) / SCALES[k + 1];
    }
}

HELPER void put_link(Lane *lane, int link, double first, double second, int output, int advances) {
    (void)lane, (void)link, (void)first, (void)second, (void)output, (void)advances;
}

HELPER int is_wanted(const Lane *lane) { return (void)lane, 1; }

saltus_outcome saltus_predict(const double *start, const double *times, long long count, const double *inputs,
                              double *states, saltus_event *events, long long room) {
    saltus_outcome outcome = {SALTUS_UNDEFINED, 0, 0, 0};
    Buffers own = {inputs, states, events, room, 0};
    Lane lane = {0};
    double given[1 + SALTUS_STATES], whole[STATES];
    for (long long row = 0; row < count; row++)
        if (!(fabs(times[row]) < INFINITE) || (row > 0 && times[row] <= times[row - 1])) return outcome;
    if (count < 1 || (SALTUS_INPUTS > 0 && !inputs)) return outcome;
    lane.weights = WEIGHTS, lane.times = lane.knots = times, lane.count = count, lane.knot_count = SALTUS_INPUTS > 0 ? count : 0;
    lane.step = STEP, lane.user = &own;
    lane.max_steps = MAX_STEPS + (IS_FIXED ? (long long)fmin((times[count - 1] - times[0]) / lane.step, 1e15) : 0);
    given[0] = times[0];
    copy(given + 1, start, SALTUS_STATES);
    complete(given, WEIGHTS, whole);
    if (!all_finite(whole)) return outcome;
    solve_lane(&lane, whole);
    outcome.status = lane.status, outcome.rows = lane.sampled, outcome.events = own.fired, outcome.time = now(&lane);
    return outcome;
}

#ifdef SALTUS_MAIN
#include <stdio.h>
#include <stdlib.h>

/* Reads numbers: the start, and then each time with its inputs. Prints the rows, and on standard error the events. */
int main(void) {
    enum { MOST_ROWS = 1000000, MOST_EVENTS = 100000 };
    static saltus_event events[MOST_EVENTS];
    double start[SALTUS_STATES + 1], *times = (double *)malloc(sizeof(double) * MOST_ROWS * (1 + SALTUS_INPUTS + SALTUS_STATES));
    if (!times) return 2;
    double *inputs = times + MOST_ROWS, *states = inputs + (size_t)MOST_ROWS * SALTUS_INPUTS, more;
    long long count = 0;
    int is_whole = 1;
    for (int k = 0; k < SALTUS_STATES; k++) is_whole &= scanf("%lf", start + k) == 1;
    for (; count < MOST_ROWS && scanf("%lf", times + count) == 1; count++)
        for (int k = 0; k < SALTUS_INPUTS; k++) is_whole &= scanf("%lf", inputs + count * SALTUS_INPUTS + k) == 1;
    if (!is_whole || count == 0 || scanf("%lf", &more) != EOF) {
        fprintf(stderr, "give %d start values, and then up to %d times, each with %d inputs\n", SALTUS_STATES, MOST_ROWS, SALTUS_INPUTS);
        return 2;
    }
    saltus_outcome outcome = saltus_predict(start, times, count, inputs, states, events, MOST_EVENTS);
    for (long long row = 0; row < outcome.rows; row++) {
        printf("%.17g", times[row]);
        for (int k = 0; k < SALTUS_STATES; k++) printf(",%.17g", states[row * SALTUS_STATES + k]);
        printf("\n");
    }
    for (long long k = 0; k < outcome.events && k < MOST_EVENTS; k++) fprintf(stderr, "%.17g,%s\n", events[k].time, events[k].name);
    free(times);
    return outcome.status <= SALTUS_STOPPED ? 0 : 3;
}
#endif
