/* The input is a header, a record for each lane, and then what those point into. So is the output, with no header. */
enum { STEP, MAX_STEPS, EVENT_ROOM, WEIGHTS_AT, HEADER };
enum { START_AT, TIMES_AT, COUNT, KNOTS_AT, KNOT_COUNT, DRIVE_AT, DRIVE_WIDTH, RESULTS_AT, RECORD };
enum { STATUS, TIME, SAMPLED, ATTEMPTS, FIRED, ENDING };

typedef struct {
    const double *drive;
    double *ending, *samples, *events;
    long long width, room;
} Buffers;

HELPER void put_sample(Lane *lane, const double *state) { copy(((Buffers *)lane->user)->samples + lane->sampled * STATES, state, STATES); }

HELPER void put_event(Lane *lane, int event, int mark, double time) {
    Buffers *own = (Buffers *)lane->user;
    long long index = (long long)own->ending[FIRED]++;
    if (index < own->room) own->events[3 * index] = event, own->events[3 * index + 1] = mark, own->events[3 * index + 2] = time;
}

HELPER void take_knot(Lane *lane) {
    Buffers *own = (Buffers *)lane->user;
    copy(lane->state + STATES - own->width, own->drive + lane->knots_passed * own->width, (int)own->width);
}

#ifdef __CUDACC__
extern "C" __global__
#endif
void lanes(int count, const double *input, double *output) {
    long long index = (long long)blockIdx.x * blockDim.x + threadIdx.x, record[RECORD];
    if (index >= count) return;
    for (int k = 0; k < RECORD; k++) record[k] = (long long)input[HEADER + index * RECORD + k];
    double *ending = output + record[RESULTS_AT], *samples = ending + ENDING + STATES;
    Buffers own = {input + record[DRIVE_AT], ending, samples, samples + record[COUNT] * STATES, record[DRIVE_WIDTH], (long long)input[EVENT_ROOM]};
    Lane lane = {input + (long long)input[WEIGHTS_AT], input + record[TIMES_AT], input + record[KNOTS_AT],
                 record[COUNT], record[KNOT_COUNT], (long long)input[MAX_STEPS], input[STEP], &own};
    solve_lane(&lane, input + record[START_AT]);
    ending[STATUS] = lane.status, ending[TIME] = now(&lane), ending[SAMPLED] = (double)lane.sampled, ending[ATTEMPTS] = (double)lane.attempts;
    copy(ending + ENDING, lane.state, STATES);
}
