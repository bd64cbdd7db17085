/* Runs some work for each lane, with a thread to a lane. The work calls the programs' routines, and knows nothing of how
   they run. */
struct Lanes {
    Count count;
    const real *shared;
    /* Each block's memory, which begins with its sums. */
    real *far;
};

#ifndef LANES
/* Each thread runs its own routines, whose outputs end with the terms of the sums. */
#define LANE_KERNEL(name, Arguments) KERNEL(name, Arguments, 32, 1)
enum { OWN_SUMS = SUMS };

template <class Work> INLINE void each_lane(const Lanes &lanes, Work work) {
    double sums[SUMS + 1] = {0};
    for (Count lane = blockIdx.x * 32 + threadIdx.x; lane < lanes.count; lane += gridDim.x * 32) work(lane, sums);
    for (int k = 0; k < SUMS; k++) {
        const double sum = shared_sum<32>(sums[k]);
        if (threadIdx.x == 0) lanes.far[(Count)blockIdx.x * SUMS + k] = sum;
    }
}
#else
/* The last warp of a block has the lanes' threads. A routine only asks for its program, and the other warps run that for
   all the lanes that want it. The program with the lowest number goes first. */
#define LANE_KERNEL(name, Arguments) KERNEL(name, Arguments, WORKERS + 32, NEIGHBOURS)
enum { OWN_SUMS = 0, NOTHING = 1 << 30 };

/* The program of the round in hand. */
static __shared__ int chosen;

/* One round: the lanes say what they need, and wait for it. Gives the program that was run. */
ROUTINE int take_turn(int need) {
    int first = need;
    UNROLL(5) for (int apart = 16; apart > 0; apart /= 2) {
        const int other = OF_THREAD_APART(first, apart);
        first = other < first ? other : first;
    }
    const unsigned live = shared_sum<32>((unsigned)(need == first) << threadIdx.x % 32);
    if (threadIdx.x == WORKERS) tile.live = live, tile.is_fresh = chosen < 0, chosen = first;
    meet_all();
    meet_all();
    return first;
}

template <int TAKES, int GIVES> INLINE void ask(int program, const double *in, double *out) {
    real *far = tile.far, *inputs = INPUTS(threadIdx.x % 32), *outputs = OUTPUTS(threadIdx.x % 32);
    UNROLL(16) for (int k = 0; k < TAKES; k++) inputs[k] = in[k];
    while (take_turn(program) != program) {}
    UNROLL(16) for (int k = 0; k < GIVES; k++) out[k] = outputs[k];
}

INLINE void serve() {
    for (meet_all(); chosen != NOTHING; meet_all(), meet_all()) run_program(chosen);
    for (int k = threadIdx.x; k < FAR_SIZE && tile.is_fresh; k += WORKERS) tile.far[k] = 0;
    meet_all();
}

template <class Work> INLINE void each_lane(const Lanes &lanes, Work work) {
    real *far = lanes.far + (Count)blockIdx.x * FAR_SIZE;
    const unsigned slot = threadIdx.x - WORKERS;
    /* Lanes that have no part in a round are computed too, and must not hold what was never written. */
    for (real *at = INPUTS(0) + threadIdx.x; at < INPUTS(LANES); at += WORKERS + 32) *at = 0;
    if (threadIdx.x == 0) tile.far = far, tile.shared = lanes.shared, chosen = -1;
    meet_all();
    if (threadIdx.x < WORKERS) return serve();
    for (Count lane = blockIdx.x * LANES + slot; slot < LANES && lane < lanes.count; lane += gridDim.x * LANES) work(lane, (double *)0);
    while (take_turn(NOTHING) != NOTHING) {}
}
#endif

/* What the caller of a routine does with the outputs that follow the lane's own. */
INLINE void add_sums(double *sums, const double *terms) { for (int k = 0; k < OWN_SUMS; k++) sums[k] += terms[k]; }
